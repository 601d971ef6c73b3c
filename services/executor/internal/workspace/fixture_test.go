package workspace

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const patience = time.Minute

func TestMain(m *testing.M) {
	if tier := os.Getenv(doomedTierVariable); tier != "" {
		beDoomedExecutor(tier)
	}
	os.Exit(m.Run())
}

type fixture struct {
	*testing.T
	tier  sandbox.Tier
	store *snapshot.MemoryStore
	m     *Manager
}

func newFixture(t *testing.T, tier sandbox.Tier, settings config.Sandbox) *fixture {
	f := &fixture{T: t, tier: tier, store: new(snapshot.MemoryStore)}
	settings.Tier = string(tier)
	var err error
	f.m, err = NewManager(Options{Dir: t.TempDir(), Sandbox: settings, Blobs: func(string) snapshot.Store { return f.store }})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, f.m.Close()) })
	require.NoError(t, f.m.refusal)
	return f
}

// testedTiers can be narrowed for a host that is meant to lack one, such as a hardened pod.
func testedTiers() []sandbox.Tier {
	if tier := os.Getenv("PI_HARNESS_TEST_TIER"); tier != "" {
		return []sandbox.Tier{sandbox.Tier(tier)}
	}
	var tiers []sandbox.Tier
	for _, support := range sandbox.Probe() {
		tiers = append(tiers, support.Tier)
	}
	return tiers
}

func inEachTier(t *testing.T, settings config.Sandbox, test func(*fixture)) {
	t.Parallel()
	for _, tier := range testedTiers() {
		t.Run(string(tier), func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, tier, settings))
		})
	}
}

type tree = map[string]string

// writeTree makes a symlink of a content that starts with "-> ", and an executable of one that starts with "#!".
func writeTree(t testing.TB, dir string, files tree) string {
	for name, content := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			require.NoError(t, os.Symlink(target, path))
		} else if strings.HasPrefix(content, "#!") {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return dir
}

func (f *fixture) snapshot(files tree) string {
	id, err := snapshot.Capture(f.Context(), f.store, writeTree(f, f.TempDir(), files), snapshot.Options{})
	require.NoError(f, err)
	return id
}

// plainHost lends only the system's programs, which start faster than a version manager's.
func plainHost() *harnessv1.LocalHost {
	return &harnessv1.LocalHost{Env: map[string]string{"PATH": "/usr/local/bin:/usr/bin:/bin"}}
}

func (f *fixture) open(files tree) *Workspace {
	id := f.snapshot(files)
	return f.openIn(id, &executorv1.Environment{BaseSnapshot: id, Local: plainHost()})
}

func (f *fixture) openIn(id string, environment *executorv1.Environment) *Workspace {
	return f.openSpec(Spec{Snapshot: id, Environment: environment})
}

func (f *fixture) openSpec(spec Spec) *Workspace {
	w, err := f.m.Open(f.Context(), spec)
	require.NoError(f, err)
	return w
}

func (f *fixture) run(w *Workspace, cmd Command) (sandbox.Result, string) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), 5*patience)
	defer cancel()
	var output bytes.Buffer
	cmd.Output = &output
	result, err := w.Run(ctx, cmd)
	require.NoError(f, err)
	return result, strings.TrimSpace(output.String())
}

func (f *fixture) succeeds(w *Workspace, script string) string {
	f.Helper()
	result, output := f.run(w, Command{Script: script})
	require.True(f, result.OK(), "%s\n%+v\n%s", script, result, output)
	return output
}

// fails also makes sure that the script did not fail for want of its program.
func (f *fixture) fails(w *Workspace, script string) string {
	f.Helper()
	result, output := f.run(w, Command{Script: script})
	require.NotContains(f, []int{0, 126, 127}, result.ExitCode, "%s\n%s", script, output)
	return output
}

func (f *fixture) capture(w *Workspace) Capture {
	f.Helper()
	captured, err := w.Capture(f.Context())
	require.NoError(f, err)
	return captured
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// onWrite calls itself when a command prints.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}
