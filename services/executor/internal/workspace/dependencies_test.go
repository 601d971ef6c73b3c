package workspace

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// checkout makes a repository on this machine, runs install in it unconfined, and returns what a task there gets.
func (f *fixture) checkout(files tree, install string, layers ...string) *executorv1.Environment {
	dir, err := filepath.EvalSymlinks(writeTree(f, f.TempDir(), files))
	require.NoError(f, err)
	cmd := exec.Command("sh", "-ec", install)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(f, err, "%s", output)
	local := &harnessv1.LocalHost{Path: dir, Layers: layers, Env: sandbox.ToolchainEnv(os.Environ())}
	return &executorv1.Environment{BaseSnapshot: f.snapshot(files), Local: local}
}

func TestLayerWritesAreReportedAndThrownAway(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		environment := f.checkout(tree{"app/a": "1"}, "mkdir app/deps; printf real > app/deps/lib; echo secret > .env", "app/deps")
		w := f.openIn(environment.BaseSnapshot, environment)
		assert.Equal(f, "real", f.read(w, "app/deps/lib"))
		f.fails(w, "cat "+environment.Local.Path+"/.env")
		assert.Equal(f, Capture{Snapshot: environment.BaseSnapshot}, f.capture(w))

		f.succeeds(w, "printf forged > app/deps/lib; printf 2 > app/a")
		captured := f.capture(w)
		assert.Equal(f, []string{"app/a"}, captured.Changed)
		assert.Equal(f, []string{"app/deps"}, captured.Unsaved)
		f.succeeds(w, "true")
		assert.Empty(f, f.capture(w).Unsaved)

		assert.Equal(f, "real2", f.succeeds(f.openIn(captured.Snapshot, environment), "cat app/deps/lib app/a"))
		assert.Equal(f, "real", readFile(f.T, environment.Local.Path+"/app/deps/lib"))
		assert.Equal(f, "1", readFile(f.T, environment.Local.Path+"/app/a"))
	})
}

func TestPythonEditableInstallResolvesToTheCopy(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		// The path file and the script are those that `pip install -e` writes.
		environment := f.checkout(tree{
			"src/lib/__init__.py": "answer = 42\n",
			"test_lib.py":         "import lib, unittest\nclass T(unittest.TestCase):\n  def test(self): self.assertEqual(lib.answer, 42)\n",
		}, `python3 -m venv --without-pip .venv
			echo "$PWD/src" > "$(echo .venv/lib/python*/site-packages)/__editable__.lib-1.pth"
			printf '#!%s/.venv/bin/python\nimport unittest\nunittest.main(None, argv=["check", "discover"])\n' "$PWD" > .venv/bin/check; chmod +x .venv/bin/check`, ".venv")
		w := f.openIn(environment.BaseSnapshot, environment)
		assert.Contains(f, f.succeeds(w, "check"), "Ran 1 test")
		assert.Contains(f, f.fails(w, "echo 'answer = 7' > src/lib/__init__.py; python -m unittest"), "7 != 42")
		assert.Empty(f, f.capture(w).Unsaved)
	})
}

func TestNodeWorkspaceLinksResolveToTheCopy(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		environment := f.checkout(tree{
			"package.json":              `{"name": "root", "workspaces": ["packages/*"], "scripts": {"test": "node --test"}}`,
			"packages/lib/package.json": `{"name": "lib", "version": "1.0.0"}`,
			"packages/lib/index.js":     "module.exports = 42",
			"packages/app/package.json": `{"name": "app", "version": "1.0.0", "dependencies": {"lib": "1.0.0"}}`,
			"packages/app/app.test.js":  `require("assert").strictEqual(require("lib"), 42)`,
		}, "npm install --offline --no-audit --no-fund", "node_modules")
		w := f.openIn(environment.BaseSnapshot, environment)
		assert.Contains(f, f.succeeds(w, "npm test"), "pass 1")
		assert.Contains(f, f.fails(w, "echo 'module.exports = 7' > packages/lib/index.js; node packages/app/app.test.js"), "7 !== 42")
	})
}

func TestGoBuildsWithTheMachinesModules(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		// This project's own go.mod names modules that are sure to be on the machine. The program imports nothing that
		// takes long to compile in an empty cache.
		environment := f.checkout(tree{
			"go.mod": readFile(f.T, "../../../../go.mod"), "go.sum": readFile(f.T, "../../../../go.sum"),
			"lib.go": "package lib\nimport \"math/bits\"\nvar N = bits.Len(1)\n",
		}, "true")
		w := f.openIn(environment.BaseSnapshot, environment)
		assert.Contains(f, f.succeeds(w, "go build . && go list -deps golang.org/x/sync/errgroup"), "golang.org/x/sync/errgroup")
		assert.Empty(f, f.capture(w).Changed)
	})
}

func TestSetupRunsOnceOnTheStartingTree(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		open := func(tenant string, base, now tree) *Workspace {
			return f.openSpec(Spec{Tenant: tenant, Snapshot: f.snapshot(now), Environment: &executorv1.Environment{
				BaseSnapshot: f.snapshot(base),
				Setup:        "printf x >> $XDG_CACHE_HOME/runs; mkdir deps $GOMODCACHE; cat *.lock $XDG_CACHE_HOME/runs | tee $GOMODCACHE/m > deps/lib",
			}})
		}
		first := tree{"x.lock": "v1", "a": "1"}
		w := open("t", first, tree{"x.lock": "forged"})
		assert.Equal(f, []string{"deps"}, w.Layers())
		assert.Equal(f, "v1xv1x", f.succeeds(w, "cat deps/lib $GOMODCACHE/m; echo forged > deps/lib"))
		f.run(w, Command{Script: "echo forged > $GOMODCACHE/m"})
		assert.Equal(f, "v1x", f.succeeds(open("t", first, first), "cat $GOMODCACHE/m"))

		sameLock, newLock := tree{"x.lock": "v1", "a": "2"}, tree{"x.lock": "v2"}
		assert.Equal(f, "v1x", f.read(open("t", sameLock, sameLock), "deps/lib"))
		assert.Equal(f, "v2xx", f.read(open("t", newLock, newLock), "deps/lib"))
		assert.Equal(f, "v2x", f.read(open("other", newLock, newLock), "deps/lib"))

		_, err := f.m.Open(f.Context(), Spec{Environment: &executorv1.Environment{Setup: "echo no such package; exit 4"}})
		var failure *SetupError
		require.ErrorAs(f, err, &failure)
		assert.Regexp(f, "(?s)status 4.*setup_network.*no such package", failure.Error())
	})
}
