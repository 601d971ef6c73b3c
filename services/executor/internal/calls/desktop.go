package calls

import (
	"context"
	"fmt"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/desktoptools"
)

// lookupOnDesktop finds a tool of the submitter's desktop, which asks for approval unless its owner has said otherwise.
func (a *attachment) lookupOnDesktop(ctx context.Context, req *executorv1.CallRequest, checked *checkedCall) error {
	desktop, err := desktoptools.Reach(ctx, a.replica.Journal.Relay, req.Caller)
	if err != nil {
		return err
	}
	checked.tool = desktop.Lookup(req.Tool)
	if checked.tool == nil {
		return fmt.Errorf("the desktop has no tool named %q", req.Tool)
	}
	if !desktop.Unattended[req.Tool] {
		checked.askAnyway = "it works on the computer of the person who submitted the task"
	}
	return nil
}
