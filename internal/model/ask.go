package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/piharness/pi-harness/internal/core/failure"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// A reply has to fit in one event of the journal.
	maxReplyBytes = 4 << 20
	// A request may need both a new key and a change of form.
	mostAdaptations = 2
)

// Ask sends the conversation and returns the whole reply, which it does not append. onDelta, which may
// be nil, sees the text as it arrives. If ctx ends the error is ctx's; any other is a *failure.Error.
// Either is wrapped in an *Incomplete if the provider may bill the request.
func (c *Conversation) Ask(ctx context.Context, onDelta func(text, reasoning string)) (*harnessv1.ModelReply, error) {
	return c.ask(ctx, nil, onDelta)
}

// ask sends f, or if that is nil the conversation itself.
func (c *Conversation) ask(ctx context.Context, f *forwarded, onDelta func(text, reasoning string)) (*harnessv1.ModelReply, error) {
	e := c.endpoint
	closedFor, err := e.gate.enter(ctx, c.settings.Model)
	if err != nil {
		return nil, err
	}
	if closedFor > 0 {
		limited := e.fail(failure.Transient, failure.ModelRateLimited, "asked for a pause that lasts another %s", closedFor.Round(time.Second))
		limited.RetryAfter = closedFor
		return nil, limited
	}
	defer e.gate.leave()

	start := time.Now()
	d, err := c.send(ctx, f, func(text, reasoning string) {
		if onDelta != nil && (text != "" || reasoning != "") {
			onDelta(validText(text), validText(reasoning))
		}
	})
	if err != nil {
		return nil, err
	}
	c.Response = Response{validText(d.response.ID), validText(d.response.Model)}
	reply, err := c.finish(d)
	if err != nil {
		return nil, err
	}
	reply.Duration = durationpb.New(time.Since(start))
	return reply, nil
}

// send makes the request, and makes it again if the provider turns it away for something that can be put right at once.
func (c *Conversation) send(ctx context.Context, f *forwarded, onDelta func(text, reasoning string)) (*decoded, error) {
	for tries := 0; ; tries++ {
		x := &exchange{Conversation: c, endpoint: c.endpoint, decoder: c.endpoint.protocol.decoder(), mayAdapt: tries < mostAdaptations, forwarded: f}
		d, err := x.run(ctx, onDelta)
		if err == nil {
			return d, nil
		}
		if !errors.Is(err, errAskAgain) {
			return nil, x.counted(cmp.Or(ctx.Err(), err))
		}
	}
}

// finish makes a reply that holds the same promises whichever provider sent it.
func (c *Conversation) finish(d *decoded) (*harnessv1.ModelReply, error) {
	e := c.endpoint
	msg := &harnessv1.Message{Role: harnessv1.Role_ROLE_ASSISTANT, Text: validText(d.text), Reasoning: validText(d.reasoning), ToolUses: d.calls}
	size := len(d.text) + len(d.reasoning) + len(d.replay)
	seen := make(map[string]bool, len(d.calls))
	for i, use := range d.calls {
		use.Id, use.Name, use.Arguments = validText(use.Id), validText(cmp.Or(c.toolNames[use.Name], use.Name)), validText(use.Arguments)
		if blank(use.Arguments) {
			use.Arguments = "{}"
		}
		for n := i; use.Id == "" || seen[use.Id]; n++ {
			use.Id = fmt.Sprintf("call_%d_%d", c.callCount(), n)
		}
		seen[use.Id] = true
		size += len(use.Id) + len(use.Name) + len(use.Arguments)
	}
	u := c.replyUsage(d.usage, msg)
	if size > maxReplyBytes {
		return nil, &Incomplete{Err: e.fail(failure.Logic, failure.ModelRejected, "sent a reply of more than 4 MiB; lower its max_output_tokens"), Usage: u}
	}
	if len(d.replay) > 0 {
		msg.ProviderData = &harnessv1.ProviderData{Api: c.settings.Api, Model: c.settings.Model, Data: d.replay}
	}

	if d.stop == stopLength && size == 0 && PromptTokens(u)*100 >= c.settings.ContextWindow*99 {
		return nil, &Incomplete{Err: e.overflow("it had no room to reply"), Usage: u}
	}
	switch {
	case d.stop == stopUnknown && u.OutputTokens >= c.settings.MaxOutputTokens:
		d.stop = stopLength
	// Some servers finish a reply that has calls with a plain stop.
	case (d.stop == stopEnd || d.stop == stopUnknown) && len(d.calls) > 0:
		d.stop = stopToolUse
	case d.stop == stopUnknown:
		d.stop = stopEnd
	case d.stop == stopToolUse && len(d.calls) == 0:
		d.stop = stopMalformed
	}
	u.Steps = 1
	return &harnessv1.ModelReply{Message: msg, StopReason: d.stop, StopDetails: e.quote(d.stopDetails), Usage: u}, nil
}
