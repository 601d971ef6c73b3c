package checkpoint_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/postgres"
	"github.com/piharness/pi-harness/internal/platform/postgres/postgrestest"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint"
	"github.com/piharness/pi-harness/services/checkpoint/checkpointtest"
	"github.com/piharness/pi-harness/services/checkpoint/internal/store"
)

var recordTo = flag.String("record", "", "write a dump of the sample data in today's schema to this file")

var longEvent = strings.Repeat("compressed ", 100)

// storeSample leaves a task in mid-flight, with a fork, a snapshot, a call and unread mail, an ended task and a token.
func storeSample(r *rig) {
	must(r.tryCreate(&harnessv1.Task{Id: "t", Tenant: tenant, Spec: &harnessv1.TaskSpec{Goal: "fix", Labels: map[string]string{"team": "a"}}}))
	l := r.claim(pipelineOf("t"))
	l.commit(&checkpointv1.Append{
		InboxRead: 1, Snapshots: []string{r.upload("file").id()}, Spent: &harnessv1.Usage{Steps: 2},
		Task: &harnessv1.Task{State: harnessv1.TaskState_TASK_STATE_RUNNING},
	}, "short", longEvent)
	l.claimCall("c", r.process.Incarnation(), nil)
	l.finishCall("c", "deployed", false)
	r.fork("f", "t", 1)
	r.send(l.stream, "steer")
	must(r.Client.Tokens.PutToken(r.ctx, &checkpointv1.PutTokenRequest{Token: &harnessv1.Token{Id: "k", Role: "admin"}, Hash: []byte("h")}))
	ended := r.begin("ended")
	ended.append(longEvent)
	ended.end()
	r.awaitRepack()
	r.process.Leave()
}

// checkSample starts a replica with an empty NATS on a database that holds the sample, and carries on.
func checkSample(t *testing.T, databaseURL string) *rig {
	r := rigOn(t, checkpointtest.Start(t, func(cfg *checkpoint.Config) { cfg.DatabaseURL = databaseURL }))
	l := r.claimWhenWoken(r.work(), pipelineOf("t"))
	require.Len(t, l.Inbox, 1)
	assert.Equal(t, "steer", string(l.Inbox[0].Mail))
	l.append("new")
	assert.Equal(t, []string{"short", longEvent, "new"}, r.texts("t"))
	assert.Equal(t, []string{"short"}, r.texts("f"))
	assert.Equal(t, "deployed", string(l.claimCall("c", r.process.Incarnation(), nil).Result))
	assert.Equal(t, "admin", must(r.Client.Tokens.FindToken(r.ctx, &checkpointv1.FindTokenRequest{Hash: []byte("h")})).Token.Role)

	r.create("newer")
	listed := must(r.Client.Journal.ListTasks(r.ctx, &checkpointv1.ListTasksRequest{Tenant: tenant, Labels: map[string]string{"team": "a"}})).Tasks
	require.Len(t, listed, 1)
	assert.Equal(t, []any{"fix", int64(2), harnessv1.TaskState_TASK_STATE_RUNNING}, []any{listed[0].Goal, listed[0].Usage.Steps, listed[0].State})
	l.end()
	r.awaitRepack()
	assert.Equal(t, []string{"short", longEvent, "new"}, r.texts("t"))
	assert.Equal(t, []string{"short"}, r.texts("f"))
	r.collectFully()
	assert.Equal(t, "file", string(must(r.Client.Blobs(tenant).Get(r.ctx, [][]byte{snapshotOf("file")[0].Hash}))[0].Data))
	return r
}

func runClientProgram(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	dir, _ := postgres.Installed(t.Context())
	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, program), args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	require.NoError(t, err, program)
	return out
}

// The commands are those of docs/storage.md.
func TestBackupOfALiveDatabaseRestores(t *testing.T) {
	r := newRig(t)
	storeSample(r)
	backup, restored := filepath.Join(t.TempDir(), "pi-harness.dump"), postgrestest.URL(t)
	runClientProgram(t, "pg_dump", "--format=custom", "--file", backup, r.DatabaseURL)
	runClientProgram(t, "pg_restore", "--no-owner", "--no-acl", "--single-transaction", "--dbname", restored, backup)
	checkSample(t, restored)

	if *recordTo != "" {
		dump := runClientProgram(t, "pg_dump", "--no-owner", "--no-acl", "--inserts", r.DatabaseURL)
		dump = regexp.MustCompile(`(?m)^(--.*|\\.*)?\n`).ReplaceAll(dump, nil)
		require.NoError(t, os.WriteFile(*recordTo, dump, 0o644))
	}
}

func TestDataOfEverySchemaStillOpens(t *testing.T) {
	t.Parallel()
	dumps := must(filepath.Glob("testdata/schema-*.sql"))
	require.GreaterOrEqual(t, len(dumps), len(must(os.ReadDir("internal/store/schema")))-1, "record each released schema's dump with -record")
	for _, dump := range dumps {
		t.Run(filepath.Base(dump), func(t *testing.T) {
			databaseURL := postgrestest.URL(t)
			runClientProgram(t, "psql", "--no-psqlrc", "--single-transaction", "--set", "ON_ERROR_STOP=1", "--file", dump, databaseURL)
			assert.Equal(t, []string{longEvent}, checkSample(t, databaseURL).texts("ended"))
		})
	}
}

func TestReplicasMigrateTogetherAndRefuseANewerSchema(t *testing.T) {
	t.Parallel()
	r := &rig{Fixture: &checkpointtest.Fixture{DatabaseURL: postgrestest.URL(t)}, t: t, ctx: t.Context()}
	migrate := func() error {
		db := must(store.Open(r.DatabaseURL, nil))
		defer db.Close()
		return db.Migrate(r.ctx)
	}
	var starting sync.WaitGroup
	for range 4 {
		starting.Go(func() { assert.NoError(t, migrate()) })
	}
	starting.Wait()

	must(r.sql().Exec(r.ctx, `INSERT INTO schema_versions (version) VALUES (999)`))
	err := migrate()
	assert.ErrorIs(t, err, store.ErrUnknownSchema)
	assert.False(t, store.IsOutage(err), "a replica must give up instead of waiting")
}
