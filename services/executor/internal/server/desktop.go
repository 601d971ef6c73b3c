package server

import (
	"context"
	"fmt"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/desktoptools"
)

// lookupOnDesktop finds a tool of the submitter's desktop, which asks for approval unless its owner has said otherwise.
func (s *Server) lookupOnDesktop(ctx context.Context, req *executorv1.CallRequest, j *judgement) error {
	desktop, err := desktoptools.Reach(ctx, s.Journal.Relay, req.Caller)
	if err != nil {
		return err
	}
	if j.tool = desktop.Lookup(req.Tool); j.tool == nil {
		return fmt.Errorf("the desktop has no tool named %q", req.Tool)
	}
	if !desktop.Unattended[req.Tool] {
		j.askAnyway = "it works on the computer of the person who submitted the task"
	}
	return nil
}
