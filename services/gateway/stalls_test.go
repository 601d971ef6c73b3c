package gateway_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func (r *rig) sql(statement string) {
	conn, err := pgx.Connect(r.ctx, r.DatabaseURL)
	require.NoError(r.t, err)
	defer func() { _ = conn.Close(r.ctx) }()
	_, err = conn.Exec(r.ctx, statement)
	require.NoError(r.t, err)
}

// awaitReadiness returns the status of /readyz once its text passes the check.
func (r *rig) awaitReadiness(check func(text string) bool) int {
	for {
		response := r.request("GET", "/readyz", "", "")
		text, err := io.ReadAll(response.Body)
		require.NoError(r.t, err)
		if check(string(text)) {
			return response.StatusCode
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (r *rig) awaitStall(cause string) int {
	return r.awaitReadiness(func(text string) bool { return strings.Contains(text, cause) })
}

func (r *rig) assertWaitsFor(id, cause string) {
	task, err := r.admin.Tasks.GetTask(r.ctx, &harnessv1.GetTaskRequest{Id: id})
	require.NoError(r.t, err)
	assert.True(r.t, slices.ContainsFunc(task.GetWaits(), func(wait *harnessv1.Wait) bool {
		return wait.GetKind() == harnessv1.WaitKind_WAIT_KIND_SERVICE && strings.Contains(wait.GetMessage(), cause)
	}), "%v", task.GetWaits())
	assert.LessOrEqual(r.t, task.GetHealth(), int32(50))
}

func TestADatabaseThatRefusesWritesForRoomIsNamedUntilItTakesThem(t *testing.T) {
	r := newRig(t)
	task, viewer := r.submit(&harnessv1.TaskSpec{Goal: "x"}), r.dial(r.token("default", "viewer").GetSecret())
	pipeline := r.own(task, "pipeline")
	// This is the error that Postgres gives when it cannot extend a table.
	r.sql(`CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full USING MESSAGE = 'could not extend /private/path'; END $$;
		CREATE TRIGGER no_room BEFORE INSERT ON recent_events EXECUTE FUNCTION no_room()`)
	commit := r.Client.Append(r.ctx, &checkpointv1.Append{Stream: pipeline.id, Epoch: pipeline.epoch, Number: 1, Events: [][]byte{{}}})

	assert.Equal(t, http.StatusServiceUnavailable, r.awaitStall("disk is full"))
	r.assertWaitsFor(task, "disk is full")
	forAdmin, err := r.admin.Access.GetServer(r.ctx, &harnessv1.GetServerRequest{})
	require.NoError(t, err)
	assert.Contains(t, forAdmin.String(), "/private/path")
	forViewer, err := viewer.Access.GetServer(r.ctx, &harnessv1.GetServerRequest{})
	require.NoError(t, err)
	assert.Contains(t, forViewer.String(), "disk is full")
	assert.NotContains(t, forViewer.String(), "/private/path")

	r.sql(`DROP TRIGGER no_room ON recent_events`)
	_, err = commit.Wait(r.ctx)
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, r.awaitReadiness(func(text string) bool { return text == "ok\n" }))
}

func TestAQueueThatCannotStoreWorkIsNamed(t *testing.T) {
	r := newRig(t)
	js, err := jetstream.New(r.NATS)
	require.NoError(t, err)
	queue, err := js.Stream(r.ctx, "PI_HARNESS_WORK")
	require.NoError(t, err)
	full := queue.CachedInfo().Config
	full.MaxBytes, full.Discard = 1, jetstream.DiscardNew
	_, err = js.UpdateStream(r.ctx, full)
	require.NoError(t, err)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	assert.Equal(t, http.StatusServiceUnavailable, r.awaitStall("NATS cannot store work"))
	r.assertWaitsFor(task, "NATS cannot store work")

	r.NATS.Close()
	r.awaitStall("NATS cannot be reached")
}

func TestWorkThatNoOrchestratorTakesIsNamed(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	assert.Equal(t, http.StatusServiceUnavailable, r.awaitStall("no orchestrator is running"))
	r.assertWaitsFor(task, "no orchestrator is running")

	other := r.submit(&harnessv1.TaskSpec{Goal: "taken"})
	r.own(other, "pipeline")
	assert.Equal(t, http.StatusOK, r.awaitStall("not taking new work"), "a backlog does not stop the tasks that are running")
	r.assertWaitsFor(task, "not taking new work")
	taken, err := r.admin.Tasks.GetTask(r.ctx, &harnessv1.GetTaskRequest{Id: other})
	require.NoError(t, err)
	assert.Empty(t, taken.GetWaits())
}

func TestExecutorsWithFullDisksAreNamed(t *testing.T) {
	r := newRig(t)
	for _, step := range []struct {
		name, cause string
		full        bool
		status      int
	}{
		{"a", "full on 1 of 1 executors", true, http.StatusServiceUnavailable},
		{"b", "full on 1 of 2 executors", false, http.StatusOK},
	} {
		executor, err := r.Client.Attend(r.ctx, &checkpointv1.Process{Name: step.name, Address: step.name}, nil)
		require.NoError(t, err)
		defer executor.Leave()
		executor.ReportDisk(step.full)
		assert.Equal(t, step.status, r.awaitStall(step.cause))
	}
}

func TestATaskThatAnOrchestratorCannotRunIsNamed(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	r.own(task, "pipeline")
	r.writer.ReportFault(task, time.Minute)
	assert.Equal(t, http.StatusOK, r.awaitStall("internal error"))
	r.assertWaitsFor(task, "internal error")

	r.writer.ReportFault(task, 0)
	r.awaitReadiness(func(text string) bool { return text == "ok\n" })
}
