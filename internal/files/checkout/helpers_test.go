package checkout

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// TestMain gives the tests a user with no git configuration, and so with no identity.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "checkout-test-")
	if err != nil {
		panic(err)
	}
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": home, "GIT_CONFIG_NOSYSTEM": "1"} {
		_ = os.Setenv(name, value)
	}
	code := m.Run()
	_ = os.RemoveAll(home)
	os.Exit(code)
}

// sh runs a script as the user or the agent would, and returns its output.
func sh(t testing.TB, dir, script string) string {
	t.Helper()
	const prelude = `git() { command git -c user.name=Test -c user.email=test@example.com -c init.defaultBranch=trunk -c protocol.file.allow=always "$@"; }
commit() { git add -A; git commit -qm "${1:-change}"; }
`
	cmd := exec.Command("sh", "-ec", prelude+script)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", script, output, &stderr)
	return strings.TrimSuffix(string(output), "\n")
}

// newRepository runs script in an empty repository, and returns the folder in which the script ends.
func newRepository(t testing.TB, script string) string {
	t.Helper()
	return sh(t, t.TempDir(), "{ mkdir repo; cd repo; git init -q\n"+script+"\n} >&2; pwd -P")
}

type task struct {
	t      *testing.T
	store  snapshot.Store
	source *harnessv1.Source
	// copy is the agent's.
	copy string
}

func startTask(t *testing.T, dir string, opts ImportOptions) *task {
	t.Helper()
	store := &snapshot.MemoryStore{}
	source, err := Import(t.Context(), dir, store, opts)
	require.NoError(t, err)
	return taskOn(t, store, source)
}

func taskOn(t *testing.T, store snapshot.Store, source *harnessv1.Source) *task {
	t.Helper()
	k := &task{t: t, store: store, source: source, copy: filepath.Join(t.TempDir(), "copy")}
	require.NoError(t, snapshot.Restore(t.Context(), store, k.copy, "", source.Snapshot, snapshot.Options{}))
	return k
}

// finish runs the agent's script and returns the task's result.
func (k *task) finish(script string) Result {
	k.t.Helper()
	sh(k.t, k.copy, script)
	id, err := snapshot.Capture(k.t.Context(), k.store, k.copy, snapshot.Options{})
	require.NoError(k.t, err)
	delivery, err := snapshot.Deliverable(k.t.Context(), k.store, k.source.Snapshot, id)
	require.NoError(k.t, err)
	return Result{
		TaskID: "t1", BaseSnapshot: k.source.Snapshot, BaseCommit: k.source.Checkout.GetCommit(),
		Uncommitted: k.source.Checkout.GetUncommitted(), Snapshot: delivery.Snapshot, Message: "Do the task",
	}
}

func (k *task) deliver(dir string, result Result) Branch {
	k.t.Helper()
	branch, err := Deliver(k.t.Context(), dir, k.store, result)
	require.NoError(k.t, err)
	return branch
}

// userState describes everything of the user's that a task must leave alone.
func userState(t *testing.T, dir string) string {
	t.Helper()
	return sh(t, dir, `cd "$(git rev-parse --show-toplevel)"
find . -name .git -prune -o -type f -exec cksum {} + | sort
for name in index HEAD config; do cksum "$(git rev-parse --git-path $name)" 2>&1 || true; done
ls "$(git rev-parse --git-path hooks)"
git for-each-ref | grep -av pi-harness/ || true`)
}
