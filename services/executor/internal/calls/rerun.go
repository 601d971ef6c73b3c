package calls

import (
	"context"
	"errors"
	"fmt"
	"strings"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

// errTryAgain says that an attempt may have failed through no fault of the call's, and counts for nothing.
var errTryAgain = errors.New("the call has to run again")

// errFullDisk is errTryAgain for a command that complained of a full disk.
var errFullDisk = fmt.Errorf("%w: it reported a full disk", errTryAgain)

const ranTwice = "This is the command's second run. The first reported a full disk, so its changes to the workspace were undone."

// A call that starts with free space and ends on a full disk this many times is taken to be the cause.
const maxDiskFills = 3

// diskFills counts how often one call has ended on a full disk.
type diskFills struct {
	callID string
	count  int
}

// reportedFullDisk reports whether a command changed files or failed while it complained of a full disk. The disk may have
// room again by now, and a script goes on after a failed write, so neither its state nor the exit code would tell.
func reportedFullDisk(result *harnessv1.ToolResult) bool {
	if tools.NamesPath(result.Tool) || !result.IsError && result.Snapshot == nil {
		return false
	}
	output := strings.ToLower(result.Output)
	return strings.Contains(output, "no space left on device") || strings.Contains(output, "disk quota exceeded")
}

// abandonOnFullDisk throws away the work of a call that ended on a full disk, since any file that it wrote may be cut
// short. Scratch space goes too, in case that is what filled up. The error makes the session wait and call again.
func (a *attachment) abandonOnFullDisk(ctx context.Context, req *executorv1.CallRequest, result *harnessv1.ToolResult, full error) error {
	a.closeFiles()
	if a.fills.callID != req.CallId {
		a.fills = diskFills{callID: req.CallId}
	}
	a.fills.count++
	if a.fills.count < maxDiskFills {
		return a.replica.Status(ctx, full)
	}
	result.IsError = true
	if tools.NamesPath(req.Tool) {
		result.Output = ""
	}
	a.note(result, "This call fills the executor's disk. Its changes were undone, and $TMPDIR and $HOME were emptied.")
	return nil
}
