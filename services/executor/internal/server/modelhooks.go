package server

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/hooks"
)

// RunModelHooks implements ExecutorService. The reply has no message unless a hook added or changed one.
func (s *Server) RunModelHooks(ctx context.Context, req *executorv1.RunModelHooksRequest) (*executorv1.RunModelHooksResponse, error) {
	if req.Point != hooks.BeforeModel && req.Point != hooks.AfterModel || req.Message == nil {
		return nil, status.Error(codes.InvalidArgument, "a model hook needs a message, and the point before_model or after_model")
	}
	message, event := req.Message, hooks.NewEvent(req.Point, req.Caller)
	event.Role, event.Text = strings.ToLower(strings.TrimPrefix(message.Role.String(), "ROLE_")), &message.Text
	for _, use := range message.ToolUses {
		event.ToolCalls = append(event.ToolCalls, hooks.ToolCall{Tool: use.Name, Arguments: use.Arguments})
	}
	blocked, err := s.replica.Hooks.Run(ctx, event)
	if err != nil {
		return nil, s.replica.Status(ctx, err)
	}
	response := &executorv1.RunModelHooksResponse{Blocked: s.replica.Clean(blocked)}
	switch {
	case blocked != "":
	case len(event.Add) > 0:
		response.Message = &harnessv1.Message{Role: harnessv1.Role_ROLE_USER, Text: s.replica.Clean(strings.Join(event.Add, "\n\n"))}
	case *event.Text != message.Text:
		// The provider's own copy of the reply would be replayed in place of the new text.
		response.Message = &harnessv1.Message{Role: message.Role, Text: s.replica.Clean(*event.Text), ToolUses: message.ToolUses}
	}
	return response, nil
}
