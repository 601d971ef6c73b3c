package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/postgres/postgrestest"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestAPrunedTaskKeepsItsResultAndForksOnlyFromItsEnd(t *testing.T) {
	t.Parallel()
	s := use(t, shared[modes[0]])
	id := s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Goal: s.coding("echo one > a", "echo two > a", "echo three > a")})
	s.finish(id, succeeded)
	require.Contains(t, s.cli("", 0, "storage").stdout, "only in middle steps")
	require.Contains(t, s.cli("", 0, "prune", "--older-than", "1d").stdout, "Pruned 0 snapshots")
	require.Contains(t, s.cli("", 0, "diff", id, "--step", "2").stdout, "+two")

	require.Contains(t, s.cli("", 0, "prune", id).stdout, "Pruned 2 snapshots of 1 task")
	_, err := s.Client.Tasks.GetDiff(s.ctx(), &harnessv1.GetDiffRequest{Id: id, Step: 2})
	require.ErrorContains(t, err, "pruned")
	_, err = s.Client.Tasks.ForkTask(s.ctx(), &harnessv1.ForkTaskRequest{Id: id, Step: 2})
	require.ErrorContains(t, err, "pruned")
	fork, err := s.Client.Tasks.ForkTask(s.ctx(), &harnessv1.ForkTaskRequest{Id: id, Step: 3})
	require.NoError(t, err)
	s.finish(fork.GetId(), succeeded)
	require.Contains(t, s.patch(id), "+three")
	require.Equal(t, s.patch(id), s.patch(fork.GetId()))
}

func TestABackupMovesTasksFromTheManagedDatabaseToYourOwn(t *testing.T) {
	t.Parallel()
	old, moved, second, s := laptop(t), laptop(t), laptop(t), &site{T: t}
	backup, own := filepath.Join(t.TempDir(), "backup"), []string{"PI_HARNESS_DATABASE_URL=" + postgrestest.URL(t)}
	ok := func(result outcome) string {
		t.Helper()
		require.Zero(t, result.status, result.all)
		return result.stdout
	}
	require.Contains(t, old("", "", nil, "backup", backup).all, "has no database")
	id := strings.TrimSpace(ok(old(repository(t, nil), model.Config(scripted.Chat), nil, "run", s.coding("echo kept > a"), "--pipeline", "solo", "--detach")))
	old("", "", nil, "attach", id)
	ok(old("", "", nil, "backup", backup))
	ok(old("", "", nil, "server", "stop"))
	require.Contains(t, ok(old("", "", nil, "backup", backup)), "1 task")
	require.Contains(t, old("", "", nil, "restore", backup).all, "overwrites nothing")

	ok(moved("", "", own, "restore", backup))
	require.Contains(t, ok(moved("", "", own, "diff", id)), "+kept")
	require.Contains(t, second("", "", own, "list").all, "server is using the database")
	ok(moved("", "", nil, "server", "stop"))
	without := moved("", "", nil, "list")
	require.Equal(t, 2, without.status, without.all)
	require.Contains(t, without.all, "PI_HARNESS_DATABASE_URL")
}
