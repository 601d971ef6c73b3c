//go:build linux && long

package acp

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// countingStore adds up the sizes of the distinct blobs that are read.
type countingStore struct {
	snapshot.Store
	seen  map[string]bool
	bytes int
}

func (c *countingStore) Get(ctx context.Context, hashes [][]byte) ([]*harnessv1.Blob, error) {
	blobs, err := c.Store.Get(ctx, hashes)
	for _, blob := range blobs {
		if !c.seen[string(blob.GetHash())] {
			c.seen[string(blob.GetHash())], c.bytes = true, c.bytes+len(blob.GetData())
		}
	}
	return blobs, err
}

func TestALongSessionsJournalGrowsLinearly(t *testing.T) {
	const length = 500
	eachAgent(t, func(s site) {
		script := newScript(func(r *scripted.Request) scripted.Reply {
			if results(r) == length {
				return scripted.Text("All done.")
			}
			return s.shell(fmt.Sprintf("echo %d | tee step.txt", results(r))).Using(1000, 10)
		})
		_, events := s.succeeds(s.submit(script, &harnessv1.TaskSpec{}))
		require.Len(s, events.of("model.reply"), length+1)

		store := &countingStore{Store: s.Client.BlobStore(), seen: map[string]bool{}}
		var eventBytes, firstHalf int
		var state string
		for _, event := range events {
			eventBytes += proto.Size(event)
			saved := event.GetCheckpointSave().GetAgent().GetSnapshot()
			if saved == "" {
				continue
			}
			changes, err := snapshot.Diff(s.Context(), store, state, saved)
			require.NoError(s, err)
			var entries []*snapshot.Entry
			for _, change := range changes {
				entries = append(entries, change.New)
			}
			require.NoError(s, snapshot.ReadAll(s.Context(), store, entries, func(int, []byte) error { return nil }))
			state = saved
			if event.GetStep() == length/2 {
				firstHalf = eventBytes + store.bytes
			}
		}
		secondHalf := eventBytes + store.bytes - firstHalf
		s.Logf("events and agent state: %d KB in the first half, %d KB in the second; events alone are %d KB", firstHalf>>10, secondHalf>>10, eventBytes>>10)
		// Quadratic growth would make it three times.
		require.Less(s, float64(secondHalf), 1.3*float64(firstHalf))
	}, "claude", "codex", "opencode")
}
