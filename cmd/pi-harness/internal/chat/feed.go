package chat

import (
	"context"
	"errors"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// A call's diff is a glance at what it did, so a large or slow one gives way to the names of the files.
	patchBytes = 32 << 10
	patchTime  = 3 * time.Second
	// endedPoll is how soon the resuming of an ended task shows.
	endedPoll = 300 * time.Millisecond
	// historyBatch is how many old events go in one message, since the screen is laid out after each.
	historyBatch = 500
)

// feedItem is one item of a feed.
type feedItem struct {
	from *feed
	*harnessv1.WatchEventsResponse
	// patch is what a tool call changed.
	patch string
	err   error
}

// feed follows one task's journal from its start.
type feed struct {
	client *piharness.Client
	// task is as it was when opened: its events up to then are history.
	task *harnessv1.Task
	stop context.CancelFunc
}

func (f *feed) run(ctx context.Context, send func(tea.Msg)) {
	store := snapshot.Staged(snapshot.Cached(f.client.BlobStore()))
	files := map[string]string{}
	var batch []feedItem
	for seq := int64(0); ctx.Err() == nil; time.Sleep(endedPoll) {
		for item, err := range f.client.Watch(ctx, f.task.GetId(), seq, true) {
			next, event := feedItem{from: f, WatchEventsResponse: item, err: err}, item.GetEvent()
			seq = max(seq, event.GetSeq())
			if begin := event.GetStepBegin(); begin != nil {
				files[event.GetSession()] = begin.GetSnapshot()
			} else if result := event.GetToolResult(); result != nil && result.Snapshot != nil {
				if seq > f.historyEnd() {
					next.patch = patchOf(ctx, store, files[event.GetSession()], result.GetSnapshot())
				}
				files[event.GetSession()] = result.GetSnapshot()
			}
			batch = append(batch, next)
			if err != nil || seq >= f.historyEnd() || len(batch) == historyBatch {
				send(batch)
				batch = nil
			}
			if err != nil {
				return
			}
		}
	}
}

func (f *feed) historyEnd() int64 {
	return max(f.task.GetLastSeq(), f.task.GetForkedFrom().GetSeq())
}

// patchOf leaves out what git ignores. It returns as much as it got, which may be nothing.
func patchOf(ctx context.Context, store snapshot.Store, before, after string) string {
	ctx, cancel := context.WithTimeout(ctx, patchTime)
	defer cancel()
	var patch shortPatch
	if delivery, err := snapshot.Deliverable(ctx, store, before, after); err == nil {
		_ = snapshot.Patch(ctx, store, before, delivery.Snapshot, &patch)
	}
	return patch.text.String()
}

type shortPatch struct{ text strings.Builder }

func (p *shortPatch) Write(more []byte) (int, error) {
	n, _ := p.text.Write(more[:min(len(more), patchBytes-p.text.Len())])
	if n < len(more) {
		return n, errors.New("the patch is long enough")
	}
	return n, nil
}
