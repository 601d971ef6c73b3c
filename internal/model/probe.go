package model

import (
	"context"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Probe does what an agent's first two steps do: it offers a tool, and sends back the result of the model's call.
// It reports whether the model made the call.
func (r *Registry) Probe(ctx context.Context, settings *harnessv1.ModelSettings) (called bool, err error) {
	tools := []*harnessv1.ToolSpec{{
		Name: "echo", Description: "Returns its text.", Parameters: `{"type":"object","required":["text"],"properties":{"text":{"type":"string"}}}`,
	}}
	c, err := r.NewConversation(settings, "This is a test of the connection.", tools, "")
	if err != nil {
		return false, err
	}
	c.Append(&harnessv1.Message{Role: harnessv1.Role_ROLE_USER, Text: "Call the echo tool with the text OK, and then reply with the one word that it returns."})
	reply, err := c.Ask(ctx, nil)
	if err != nil || len(reply.Message.ToolUses) == 0 {
		return false, err
	}
	c.Append(reply.Message)
	for _, use := range reply.Message.ToolUses {
		c.Append(&harnessv1.Message{Role: harnessv1.Role_ROLE_TOOL, ToolUseId: use.Id, Text: "OK"})
	}
	_, err = c.Ask(ctx, nil)
	return true, err
}
