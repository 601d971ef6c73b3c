package checkpoint_test

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint/internal/store"
)

func TestPruningFreesMiddleSnapshotsButNoneThatAForkShares(t *testing.T) {
	r := newRig(t)
	large := make([]byte, 100_000)
	must(rand.Read(large))
	first, shared, middle, last := r.upload("first"), r.upload("shared"), r.upload(string(large)), r.upload("last")
	r.upload("unused")
	l := r.begin("t")
	for _, s := range []snapshot{first, shared, middle, last} {
		l.commit(&checkpointv1.Append{Snapshots: []string{s.id()}}, "before", "after")
	}
	r.fork("early", "t", 3)
	room := must(r.Client.Measure(r.ctx, tenant))
	assert.InDelta(t, len(large), room.StepFileBytes, 1000)
	assert.Greater(t, room.FileBytes, room.StepFileBytes)
	assert.Positive(t, room.UnusedFileBytes)
	assert.Positive(t, room.JournalBytes)
	assert.Equal(t, []any{int64(2), "t", room.FileBytes}, []any{room.Tasks, room.Largest[0].Id, room.Largest[0].FileBytes})
	assert.Zero(t, must(r.Client.Measure(r.ctx, "another")).FileBytes)

	unpin := &checkpointv1.UnpinRequest{Tenant: tenant, TaskId: "t", LastSeq: 8, Snapshots: []string{shared.id(), middle.id()}, BeforeSeq: 7}
	assert.Equal(t, codes.FailedPrecondition, codeOf(r.Client.BlobStore.Unpin(r.ctx, unpin)))
	l.end()
	assert.EqualValues(t, 1, must(r.Client.BlobStore.Unpin(r.ctx, unpin)).Unpinned)
	r.collectFully()
	assert.Equal(t, []int{3, 3, 0, 3}, []int{r.stored(first), r.stored(shared), r.stored(middle), r.stored(last)})

	r.fork("late", "t", 7)
	for _, parent := range []string{"t", "late"} {
		point := &harnessv1.ForkPoint{TaskId: parent, Seq: 6}
		assert.Equal(t, codes.FailedPrecondition, codeOf(r.tryCreate(&harnessv1.Task{Id: "pruned", Tenant: tenant, ForkedFrom: point})))
	}
}

// wideSnapshot has more files and folders than one statement of a clean-up takes. Its root is last.
func wideSnapshot(name string) (blobs []*harnessv1.Blob) {
	root := new(harnessv1.Tree)
	for i := range 2100 {
		file := blobOf(fmt.Append(nil, name, i))
		folder := treeOf(harnessv1.EntryKind_ENTRY_KIND_FILE, file)
		blobs = append(blobs, file, folder)
		root.Entries = append(root.Entries, &harnessv1.TreeEntry{Name: fmt.Append(nil, i), Kind: harnessv1.EntryKind_ENTRY_KIND_FOLDER, Blobs: [][]byte{folder.Hash}})
	}
	return append(blobs, blobOf(must(proto.Marshal(root))))
}

func TestCleanUpWorksThroughEachTenantInPieces(t *testing.T) {
	r := newRig(t)
	kept := wideSnapshot("kept")
	require.NoError(t, r.Client.Blobs(tenant).Put(r.ctx, append(wideSnapshot("unused"), kept...)))
	require.NoError(t, r.Client.Blobs("z-other").Put(r.ctx, kept))
	r.collectAfter(0)
	r.begin("t").commit(&checkpointv1.Append{Snapshots: []string{hex.EncodeToString(kept[len(kept)-1].Hash)}})
	r.collectFully()
	assert.Equal(t, len(kept), r.count(`SELECT count(*) FROM blobs`))
	assert.Equal(t, len(kept), r.count(`SELECT count(*) FROM blobs WHERE tenant = $1 AND condemned_at IS NULL`, tenant))
}

func TestOneReplicaTakesAChoreInEachPeriod(t *testing.T) {
	r := newRig(t)
	db := must(store.Open(r.DatabaseURL, r.NATS))
	defer db.Close()
	begin := func() bool { return must(db.BeginPeriodicJob(r.ctx, "test", time.Hour)) }
	assert.False(t, begin())
	must(r.sql().Exec(r.ctx, `UPDATE chores SET began_at = began_at - interval '2 hours' WHERE name = 'test'`))
	assert.Equal(t, []bool{true, false}, []bool{begin(), begin()})
}
