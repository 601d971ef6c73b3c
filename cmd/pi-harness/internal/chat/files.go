package chat

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/files/checkout"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const listedFiles = 50

var errNoStep = errors.New("the agent has not finished a step yet")

func (c *conversation) showDiff(ctx context.Context, step int32, out *terminal.Printer) error {
	if step == 0 {
		return errNoStep
	}
	wholeDiff := func(ctx context.Context, request *harnessv1.GetDiffRequest, _ ...grpc.CallOption) (*harnessv1.GetDiffResponse, error) {
		return repository.WholeDiff(ctx, c.Client, request)
	}
	diff, err := insist(ctx, wholeDiff, &harnessv1.GetDiffRequest{Id: c.task.GetId(), Step: step})
	if err != nil {
		return err
	}
	out.Patch(string(diff.GetPatch()))
	render.Diffstat(out, "", diff.GetChanges(), nil, listedFiles)
	return nil
}

// apply merges the files of a step into the working tree. Unless told to take all, it brings only what differs from the
// conversation's last apply, so that the agent's second thoughts do not conflict with its first.
func (c *conversation) apply(ctx context.Context, step int32, all bool, out *terminal.Printer) error {
	if step == 0 {
		return errNoStep
	}
	now := &harnessv1.GetDiffRequest{Id: c.task.GetId(), Step: step, SummaryOnly: true}
	diff, err := insist(ctx, c.Client.Tasks.GetDiff, now)
	if err != nil {
		return err
	}
	base := diff.GetBaseSnapshot()
	record := filepath.Join(c.StateDir, "applied-"+checkoutKey(c.Repository+"\x00"+c.task.GetSpec().GetLabels()[conversationLabel]))
	if !all {
		if base, err = c.lastApplied(ctx, record, base); err != nil {
			return fmt.Errorf("cannot tell what was applied before, so use `/apply all`: %w", err)
		}
	}
	changed, err := checkout.Apply(ctx, c.Repository, c.Client.BlobStore(), base, diff.GetSnapshot())
	if conflict, ok := errors.AsType[*checkout.ConflictError](err); ok {
		return fmt.Errorf("nothing was applied, because your own edits to %s conflict with the agent's: undo them, or /finish and merge the branch",
			render.Some(conflict.Paths))
	} else if err != nil {
		return err
	}
	switch {
	case len(changed) > 0:
		out.Printf("%s Applied %s\n", render.Mark(true), render.Some(changed))
	case base == diff.GetBaseSnapshot():
		out.Printf("There is nothing to apply.\n")
	default:
		out.Printf("There is nothing new to apply. `/apply all` brings back what you have undone.\n")
	}
	text, err := protojson.Marshal(now)
	if err != nil {
		return err
	}
	return os.WriteFile(record, text, 0o600)
}

// lastApplied asks the server again, since it keeps a step's files for as long as the task, and a diff's for less.
func (c *conversation) lastApplied(ctx context.Context, record, otherwise string) (string, error) {
	text, err := os.ReadFile(record)
	if errors.Is(err, fs.ErrNotExist) {
		return otherwise, nil
	}
	var request harnessv1.GetDiffRequest
	if err := errors.Join(err, protojson.Unmarshal(text, &request)); err != nil {
		return "", err
	}
	diff, err := insist(ctx, c.Client.Tasks.GetDiff, &request)
	return diff.GetSnapshot(), err
}
