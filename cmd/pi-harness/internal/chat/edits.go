package chat

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/policy"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// A syncRecord is what a conversation, on all its branches, has exchanged with the working tree.
type syncRecord struct {
	// Follows is set if the conversation began from the working tree, and so is sent its edits.
	Follows bool `json:"follows,omitempty"`
	// Edits holds all that were sent, in order. Each branch has merged some of them.
	Edits []*harnessv1.Edits `json:"edits,omitempty"`
	// These describe the last apply, and how many Edits there were at the time.
	appliedFiles
	EditsByThen int `json:"edits_by_then,omitempty"`
}

// appliedFiles are a step's files with some edits merged in. They are named so, and not by their snapshot, since the
// server keeps a step's files and merged edits for as long as the task, and other snapshots for hours.
type appliedFiles struct {
	Task string             `json:"id,omitempty"`
	Step int32              `json:"step,omitempty"`
	With []*harnessv1.Edits `json:"with,omitempty"`
}

// missingFrom returns the edits whose ids are not among those that a branch has merged.
func (r *syncRecord) missingFrom(merged []string) []*harnessv1.Edits {
	return slices.DeleteFunc(slices.Clone(r.Edits), func(e *harnessv1.Edits) bool { return slices.Contains(merged, e.GetId()) })
}

func (c *conversation) recordPath() string {
	return filepath.Join(c.StateDir, "applied-"+checkoutKey(c.Repository+"\x00"+c.task.GetSpec().GetLabels()[conversationLabel]))
}

func (c *conversation) loadRecord() (*syncRecord, error) {
	record := &syncRecord{}
	text, err := os.ReadFile(c.recordPath())
	if errors.Is(err, fs.ErrNotExist) {
		return record, nil
	}
	if err != nil {
		return nil, err
	}
	return record, json.Unmarshal(text, record)
}

func (c *conversation) saveRecord(record *syncRecord) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	path := c.recordPath()
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// sharedFiles returns the snapshot that the working tree and the conversation last agreed on. What the working tree has
// beyond it is the user's own.
func (c *conversation) sharedFiles(ctx context.Context, record *syncRecord) (string, error) {
	switch {
	case len(record.Edits) > record.EditsByThen:
		return record.Edits[len(record.Edits)-1].GetAfter(), nil
	case record.Task != "":
		return c.snapshotOf(ctx, record.appliedFiles)
	}
	return c.task.GetSpec().GetSource().GetSnapshot(), nil
}

func (c *conversation) snapshotOf(ctx context.Context, files appliedFiles) (string, error) {
	diff, err := retryCall(ctx, c.Client.Tasks.GetDiff, &harnessv1.GetDiffRequest{Id: files.Task, Step: files.Step, SummaryOnly: true})
	id := diff.GetSnapshot()
	for _, edits := range files.With {
		if err == nil {
			id, _, err = snapshot.Merge(ctx, c.Client.BlobStore(), edits.GetBefore(), edits.GetAfter(), id)
		}
	}
	return id, err
}

// unsentEdits records what the user has changed in the working tree, and returns all the edits that a branch lacks.
// Protected files stay out, since a result that changes them is refused.
func (c *conversation) unsentEdits(ctx context.Context, merged, protect []string) ([]*harnessv1.Edits, error) {
	const mostNamed = 20
	record, err := c.loadRecord()
	if err != nil || !record.Follows {
		return nil, err
	}
	before, err := c.sharedFiles(ctx, record)
	if err != nil {
		return nil, err
	}
	protected := func(path string) bool {
		_, matches := policy.MatchPath(protect, path)
		return matches
	}
	after, paths, err := checkout.Edits(ctx, c.Repository, c.Client.BlobStore(), before, filepath.Join(c.StateDir, "cache"), protected)
	if err != nil {
		return nil, err
	}
	if len(paths) > mostNamed {
		paths = append(paths[:mostNamed], fmt.Sprintf("%d more files", len(paths)-mostNamed))
	}
	if len(paths) > 0 {
		record.Edits = append(record.Edits, &harnessv1.Edits{Id: rand.Text(), Before: before, After: after, Paths: paths})
		err = c.saveRecord(record)
	}
	return record.missingFrom(merged), err
}
