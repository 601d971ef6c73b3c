package checkpoint_test

import (
	"crypto/sha256"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestRequestIDMakesOneTask(t *testing.T) {
	r := newRig(t)
	replicas := []*rig{r, rigOn(t, r.Replica(t))}
	var created atomic.Int32
	var racing sync.WaitGroup
	ids := make([]string, 12)
	for i := range ids {
		racing.Go(func() {
			response := must(replicas[i%2].Client.Journal.CreateTask(r.ctx, &checkpointv1.CreateTaskRequest{
				Task: &harnessv1.Task{Id: strconv.Itoa(i), Tenant: tenant}, RequestId: "same\x00",
			}))
			ids[i] = response.Task.Id
			if response.Created {
				created.Add(1)
			}
		})
	}
	racing.Wait()
	assert.EqualValues(t, 1, created.Load())
	assert.Subset(t, ids[:1], ids)
	assert.Equal(t, 1, r.count(`SELECT count(*) FROM tasks`))
}

func TestSummaryCannotChangeWhatTheServiceKeeps(t *testing.T) {
	r := newRig(t)
	must(r.tryCreate(&harnessv1.Task{Id: "t", Tenant: tenant, SubmittedBy: "ci", Spec: &harnessv1.TaskSpec{Goal: "fix"}}))
	l := r.claim(pipelineOf("t"))
	l.commit(&checkpointv1.Append{Task: &harnessv1.Task{Health: 10, Setbacks: 1}})
	l.commit(&checkpointv1.Append{Task: &harnessv1.Task{
		Id: "x", Tenant: "x", SubmittedBy: "x", Spec: &harnessv1.TaskSpec{Model: "x"}, LastSeq: 9, Usage: &harnessv1.Usage{Steps: 9},
		State: harnessv1.TaskState_TASK_STATE_RUNNING, Health: 90,
	}}, "a")
	task := r.task("t")
	assert.Equal(t, []any{"t", tenant, "ci", "fix", "", int64(1), int64(0)},
		[]any{task.Id, task.Tenant, task.SubmittedBy, task.Goal, task.Spec.Model, task.LastSeq, task.Usage.Steps})
	assert.Equal(t, []any{harnessv1.TaskState_TASK_STATE_RUNNING, int32(90), int32(0)}, []any{task.State, task.Health, task.Setbacks})
}

func TestListingPagesAndFilters(t *testing.T) {
	r := newRig(t)
	for i := range 7 {
		labels := map[string]string{"odd": strconv.FormatBool(i%2 == 1), "team": "a"}
		must(r.tryCreate(&harnessv1.Task{Id: strconv.Itoa(i), Tenant: tenant, Spec: &harnessv1.TaskSpec{Labels: labels, Goal: []string{"Fix the Émail 100%", "fix a typo"}[i%3/2]}}))
	}
	r.claim(pipelineOf("3")).end()
	r.claim(pipelineOf("4")).end()
	list := func(request *checkpointv1.ListTasksRequest) (ids string) {
		for request.Tenant, request.PageSize = tenant, 2; ; {
			page := must(r.Client.Journal.ListTasks(r.ctx, request))
			for _, task := range page.Tasks {
				ids += task.Id
			}
			request.PageToken = page.NextPageToken
			if request.PageToken == "" {
				return ids
			}
		}
	}
	ended, odd := []harnessv1.TaskState{harnessv1.TaskState_TASK_STATE_SUCCEEDED}, map[string]string{"odd": "true", "team": "a"}
	assert.Equal(t, "6543210", list(&checkpointv1.ListTasksRequest{}))
	assert.Equal(t, "43", list(&checkpointv1.ListTasksRequest{States: ended}))
	assert.Equal(t, "531", list(&checkpointv1.ListTasksRequest{Labels: odd}))
	assert.Equal(t, "3", list(&checkpointv1.ListTasksRequest{States: ended, Labels: odd}))
	for search, want := range map[string]string{"émail FIX": "64310", "%": "64310", "typo 5": "5", "typo mail": ""} {
		assert.Equal(t, want, list(&checkpointv1.ListTasksRequest{Search: search}), search)
	}
	assert.Equal(t, "31", list(&checkpointv1.ListTasksRequest{Search: "mail", Labels: odd}))
	assert.Equal(t, codes.InvalidArgument, codeOf(r.Client.Journal.ListTasks(r.ctx, &checkpointv1.ListTasksRequest{PageToken: "?"})))
}

func TestForkSharesAPrefixCutAnywhere(t *testing.T) {
	r := newRig(t)
	pipeline := r.begin("root")
	pipeline.append("p0", "p1")
	session := pipeline.session("s")
	session.append("s0", "s1", "s2")
	pipeline.append("p2")
	all := r.texts("root")

	for cut, next := range [][2]int64{{0, 0}, {1, 0}, {2, 0}, {2, 1}, {2, 2}, {2, 3}, {3, 3}} {
		id := strconv.Itoa(cut)
		r.fork(id, "root", int64(cut))
		l := r.claim(pipelineOf(id))
		assert.Equal(t, "root", l.Lineage)
		require.Equal(t, next[0], l.NextIndex)
		assert.False(t, r.tryClaim(streamID(id, "s"), r.process.Incarnation()).Claimed, "a fork's sessions are parked")
		s := l.session("s")
		require.Equal(t, next[1], s.NextIndex)
		require.Len(t, s.History.Events, int(next[1]))
		s.append("own")
		assert.Equal(t, append(all[:cut:cut], "own"), textsOf(r.read(id, 2)))
	}
	assert.Equal(t, 3+7, r.count(`SELECT count(*) FROM events`), "no row is copied")

	r.fork("grandchild", "4", 5)
	r.fork("early", "4", 3)
	assert.Equal(t, []string{"p0", "p1", "s0", "s1", "own"}, r.texts("grandchild"))
	assert.Equal(t, []string{"p0", "p1", "s0"}, r.texts("early"))
	assert.Equal(t, codes.InvalidArgument, codeOf(r.tryCreate(&harnessv1.Task{
		Id: "x", Tenant: tenant, ForkedFrom: &harnessv1.ForkPoint{TaskId: "root", Seq: 7},
	})))
}

func TestTenantsSeeNothingOfEachOther(t *testing.T) {
	r := newRig(t)
	l := r.begin("t")
	l.append("secret")
	l.end()
	blob := blobOf([]byte("secret"))
	require.NoError(t, r.Client.Blobs(tenant).Put(r.ctx, []*harnessv1.Blob{blob}))
	must(r.Client.Tokens.PutToken(r.ctx, &checkpointv1.PutTokenRequest{Token: &harnessv1.Token{Id: "k", Tenant: tenant}, Hash: []byte("h")}))

	const other = "other"
	j := r.Client.Journal
	for call, code := range map[string]codes.Code{
		"get":    codeOf(j.GetTask(r.ctx, &checkpointv1.GetTaskRequest{Tenant: other, Id: "t"})),
		"read":   codeOf(j.ReadEvents(r.ctx, &checkpointv1.ReadEventsRequest{Tenant: other, TaskId: "t"})),
		"send":   codeOf(j.Send(r.ctx, &checkpointv1.SendRequest{Tenant: other, Stream: l.stream})),
		"delete": codeOf(j.DeleteTask(r.ctx, &checkpointv1.DeleteTaskRequest{Tenant: other, Id: "t"})),
		"fork":   codeOf(r.tryCreate(&harnessv1.Task{Id: "f", Tenant: other, ForkedFrom: &harnessv1.ForkPoint{TaskId: "t", Seq: 1}})),
		"blob":   codeOf(r.Client.Blobs(other).Get(r.ctx, [][]byte{blob.Hash})),
		"token":  codeOf(r.Client.Tokens.DeleteToken(r.ctx, &checkpointv1.DeleteTokenRequest{Tenant: other, Id: "k"})),
	} {
		assert.Equal(t, codes.NotFound, code, call)
	}
	assert.Equal(t, codes.AlreadyExists, codeOf(r.tryCreate(&harnessv1.Task{Id: "t", Tenant: other})))
	assert.Empty(t, must(j.ListTasks(r.ctx, &checkpointv1.ListTasksRequest{Tenant: other})).Tasks)
	assert.Empty(t, must(r.Client.Tokens.ListTokens(r.ctx, &checkpointv1.ListTokensRequest{Tenant: other})).Tokens)
	assert.Len(t, must(r.Client.Blobs(other).FindMissing(r.ctx, [][]byte{blob.Hash})), 1)
}

func blobOf(data []byte) *harnessv1.Blob {
	sum := sha256.Sum256(data)
	return &harnessv1.Blob{Hash: sum[:], Data: data}
}

func TestBlobsComeBackInOrderAndMustMatchTheirHash(t *testing.T) {
	r := newRig(t)
	store := r.Client.Blobs(tenant)
	blobs := []*harnessv1.Blob{blobOf(nil), blobOf(nil)}
	for i := range 5 {
		blobs = append(blobs, blobOf(make([]byte, 1<<20-i)))
	}
	for i := range 2500 {
		blobs = append(blobs, blobOf([]byte(strconv.Itoa(i))))
	}
	var hashes [][]byte
	for _, blob := range blobs {
		hashes = append(hashes, blob.Hash)
	}
	assert.Len(t, must(store.FindMissing(r.ctx, hashes)), len(hashes))
	require.NoError(t, store.Put(r.ctx, blobs))
	require.NoError(t, store.Put(r.ctx, blobs[:3]))
	assert.Empty(t, must(store.FindMissing(r.ctx, hashes)))
	for i, blob := range must(store.Get(r.ctx, hashes)) {
		require.Equal(t, blobs[i].Hash, blobOf(blob.Data).Hash)
	}
	assert.Len(t, must(r.Client.BlobStore.Get(r.ctx, &checkpointv1.GetRequest{Tenant: tenant, Hashes: hashes})).Blobs, 4)
	assert.ErrorContains(t, store.Put(r.ctx, []*harnessv1.Blob{{Hash: hashes[0], Data: []byte("forged")}}), "does not match")
	assert.Equal(t, codes.InvalidArgument, codeOf(store.FindMissing(r.ctx, [][]byte{{1}})))
}

func TestTokenIsFoundUntilItIsDeleted(t *testing.T) {
	r := newRig(t)
	tokens := r.Client.Tokens
	put := &checkpointv1.PutTokenRequest{Token: &harnessv1.Token{Id: "k", Tenant: tenant, Role: "viewer"}, Hash: []byte("h")}
	find := &checkpointv1.FindTokenRequest{Hash: put.Hash}
	must(tokens.PutToken(r.ctx, put))
	must(tokens.PutToken(r.ctx, put))
	assert.Equal(t, codes.AlreadyExists, codeOf(tokens.PutToken(r.ctx, &checkpointv1.PutTokenRequest{Token: put.Token, Hash: []byte("i")})))
	assert.Equal(t, "viewer", must(tokens.FindToken(r.ctx, find)).Token.Role)
	assert.Len(t, must(tokens.ListTokens(r.ctx, new(checkpointv1.ListTokensRequest))).Tokens, 1)
	must(tokens.DeleteToken(r.ctx, &checkpointv1.DeleteTokenRequest{Id: "k"}))
	assert.Equal(t, codes.NotFound, codeOf(tokens.FindToken(r.ctx, find)))
}
