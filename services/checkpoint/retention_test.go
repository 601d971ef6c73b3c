package checkpoint_test

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint"
	"github.com/piharness/pi-harness/services/checkpoint/internal/store"
)

func treeOf(kind harnessv1.EntryKind, contents *harnessv1.Blob) *harnessv1.Blob {
	return blobOf(must(proto.Marshal(&harnessv1.Tree{
		Entries: []*harnessv1.TreeEntry{{Name: []byte("x"), Kind: kind, Blobs: [][]byte{contents.Hash}}},
	})))
}

// snapshot is a file in a folder in a root: three blobs, the root last.
type snapshot []*harnessv1.Blob

func snapshotOf(content string) snapshot {
	file := blobOf([]byte(content))
	folder := treeOf(harnessv1.EntryKind_ENTRY_KIND_FILE, file)
	return snapshot{file, folder, treeOf(harnessv1.EntryKind_ENTRY_KIND_FOLDER, folder)}
}

func (s snapshot) id() string { return hex.EncodeToString(s[2].Hash) }

func (r *rig) upload(content string) snapshot {
	s := snapshotOf(content)
	require.NoError(r.t, r.Client.Blobs(tenant).Put(r.ctx, s))
	return s
}

// stored counts a snapshot's blobs without pinning them.
func (r *rig) stored(s snapshot) int {
	return r.count(`SELECT count(*) FROM blobs WHERE hash IN ($1, $2, $3)`, s[0].Hash, s[1].Hash, s[2].Hash)
}

// collectAfter lets time pass for the blobs that are condemned, then runs a clean-up with two hours' grace.
func (r *rig) collectAfter(elapsed time.Duration) {
	must(r.sql().Exec(r.ctx, `UPDATE blobs SET condemned_at = condemned_at - $1::interval`, elapsed))
	db := must(store.Open(r.DatabaseURL, r.NATS))
	defer db.Close()
	must(db.CollectBlobs(r.ctx, 2*time.Hour))
}

func (r *rig) collectFully() {
	r.collectAfter(0)
	r.collectAfter(3 * time.Hour)
}

func TestForkOutlivesItsAncestorAndThenNothingIsLeft(t *testing.T) {
	r := newRig(t)
	source, shared, later, result := r.upload("source"), r.upload("shared"), r.upload("later"), r.upload("result")
	must(r.tryCreate(&harnessv1.Task{Id: "root", Tenant: tenant, Spec: &harnessv1.TaskSpec{Source: &harnessv1.Source{Snapshot: source.id()}}}))
	root := r.claim(pipelineOf("root"))
	root.commit(&checkpointv1.Append{Snapshots: []string{"", shared.id()}}, "a", "b")
	root.append("c")
	root.commit(&checkpointv1.Append{Snapshots: []string{later.id()}}, "d")
	must(r.Client.Ledger.FinishCall(r.ctx, &checkpointv1.FinishCallRequest{CallId: "c", Stream: root.stream, Snapshot: result.id()}))
	r.fork("child", "root", 1)
	child := r.claim(pipelineOf("child"))
	child.append("e")
	r.fork("grandchild", "child", 2)
	r.collectFully()
	assert.Equal(t, 3, r.stored(later))

	assert.Equal(t, codes.FailedPrecondition, codeOf(r.Client.Journal.DeleteTask(r.ctx, &checkpointv1.DeleteTaskRequest{Tenant: tenant, Id: "root"})))
	root.end()
	child.end()
	r.delete("root")
	r.delete("child")
	r.collectFully()
	assert.Equal(t, []string{"a", "e"}, r.texts("grandchild"))
	assert.Equal(t, 2, r.count(`SELECT count(*) FROM events`))
	assert.Equal(t, []int{3, 3, 3, 0}, []int{r.stored(source), r.stored(shared), r.stored(result), r.stored(later)})

	r.claim(pipelineOf("grandchild")).end()
	r.delete("grandchild")
	r.collectFully()
	for _, table := range []string{"tasks", "heads", "events", "repacks", "prefixes", "deleted", "streams", "letters", "calls", "pins", "blobs"} {
		assert.Zero(t, r.count(`SELECT count(*) FROM `+table), table)
	}
}

func TestBlobThatAClientSawStaysWithAllItRefersTo(t *testing.T) {
	r := newRig(t)
	blobs := r.Client.Blobs(tenant)
	found, read, put, built, unused := r.upload("found"), r.upload("read"), r.upload("put"), snapshotOf("built"), r.upload("unused")
	require.NoError(t, blobs.Put(r.ctx, built[:2]))
	r.collectAfter(0)
	r.collectAfter(110 * time.Minute)

	require.Empty(t, must(blobs.FindMissing(r.ctx, [][]byte{found[2].Hash})))
	must(blobs.Get(r.ctx, [][]byte{read[2].Hash}))
	require.NoError(t, blobs.Put(r.ctx, []*harnessv1.Blob{put[2], built[2]}))
	r.collectAfter(0)
	r.collectAfter(110 * time.Minute)
	assert.Equal(t, []int{3, 3, 3, 3, 0}, []int{r.stored(found), r.stored(read), r.stored(put), r.stored(built), r.stored(unused)})

	r.collectAfter(time.Hour)
	assert.Zero(t, r.count(`SELECT count(*) FROM blobs`))
}

func TestTreeFoundDuringACleanUpKeepsItsContents(t *testing.T) {
	r := newRig(t)
	s := r.upload("contested")
	must(r.sql().Exec(r.ctx, `UPDATE blobs SET condemned_at = now() - interval '1 day'`))
	// This stands for a FindMissing that commits after the clean-up has made its plan.
	finding := must(r.sql().Begin(r.ctx))
	must(finding.Exec(r.ctx, `UPDATE blobs SET condemned_at = NULL WHERE hash = $1`, s[2].Hash))
	db := must(store.Open(r.DatabaseURL, r.NATS))
	defer db.Close()
	deleted := make(chan int)
	go func() { deleted <- must(db.CollectBlobs(r.ctx, time.Hour)) }()
	r.eventually(func() bool {
		return r.count(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) > 0
	}, "the clean-up reaches the tree")
	require.NoError(t, finding.Commit(r.ctx))
	assert.Zero(t, receive(t, deleted))
	assert.Equal(t, 3, r.stored(s))
}

func TestOnlyTasksThatEndedLongAgoExpire(t *testing.T) {
	r := newRig(t)
	r.begin("running")
	for _, id := range []string{"old", "recent", "resuming"} {
		l := r.begin(id)
		l.append(id)
		l.end()
	}
	r.send(pipelineOf("resuming"), "resume")
	must(r.sql().Exec(r.ctx, `
		UPDATE tasks SET ended_at = now() - interval '2 days' WHERE key IN (SELECT task FROM heads WHERE id IN ('old', 'resuming'))`))
	r.Replica(t, func(cfg *checkpoint.Config) { cfg.Retention = 24 * time.Hour })
	r.eventually(func() bool { return r.count(`SELECT count(*) FROM events`) < 3 }, "the old task's events go")
	assert.Equal(t, 3, r.count(`SELECT count(*) FROM heads`))
	assert.Equal(t, codes.NotFound, codeOf(r.Client.Journal.GetTask(r.ctx, &checkpointv1.GetTaskRequest{Tenant: tenant, Id: "old"})))
}
