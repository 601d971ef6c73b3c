package workspace

import (
	"fmt"
	"maps"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/tools/packages/registrytest"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// withRegistry runs a test in each tier, against a mock in which newroot needs newleaf.
func withRegistry(t *testing.T, mode string, test func(*fixture, *registrytest.Registry)) {
	inEachTier(t, config.Sandbox{Packages: mode}, func(f *fixture) {
		mock := registrytest.New(f.T)
		for _, names := range [][]string{{"oldroot"}, {"newroot", "newleaf"}, {"newleaf"}, {"other"}} {
			mock.Publish(names[0], "1.0.0", names[1:]...)
		}
		f.m.options.Sandbox.Env = map[string]string{
			"npm_config_registry": mock.URL + "/npm/", "PIP_INDEX_URL": mock.URL + "/simple", "GOPROXY": mock.URL + "/go", "GONOSUMDB": "example.com",
		}
		test(f, mock)
	})
}

func packageJSON(names ...string) tree {
	text := `{"dependencies": {"oldroot": "1"`
	for _, name := range names {
		text += fmt.Sprintf(`, %q: "1"`, name)
	}
	return tree{"package.json": text + "}}"}
}

func (f *fixture) check(environment *executorv1.Environment, files tree) *Workspace {
	return f.openSpec(Spec{Task: "t", Snapshot: f.snapshot(files), Environment: environment, Verification: true})
}

func TestChecksInstallFromTheResultsManifest(t *testing.T) {
	withRegistry(t, askForPackages, func(f *fixture, mock *registrytest.Registry) {
		environment := f.checkout(packageJSON(), "mkdir -p node_modules/oldroot node_modules/undeclared", "node_modules")
		result, output := f.run(f.check(environment, packageJSON("newroot")), Command{Script: "true"})
		assert.Equal(f, 1, result.ExitCode, output)
		assert.Regexp(f, "did not run.*not been approved: npm:newroot", result.Note)
		assert.NotContains(f, mock.Heard(), "newroot")

		environment.ApprovedPackages = []string{"npm:newroot"}
		// The install gets the user's caches, where their package manager may be.
		environment.Local.Env["COREPACK_HOME"] = writeTree(f, f.TempDir(), tree{"pnpm.js": ""})
		w := f.check(environment, tree{"package.json": `{"scripts": {"preinstall": "cat $COREPACK_HOME/pnpm.js"}, "dependencies": {"oldroot": "1", "newroot": "1"}}`})
		assert.Equal(f, "newleaf\nnewroot\noldroot", f.succeeds(w, "ls node_modules; echo forged > node_modules/newroot/index.js"))
		assert.NoDirExists(f, environment.Local.Path+"/node_modules/newroot")

		mock.SetDown(true)
		session := f.openSpec(Spec{Task: "t", Snapshot: w.spec.Snapshot, Environment: environment})
		f.succeeds(session, `node -e 'require("newroot")'`)

		scriptsOnly := f.check(environment, tree{"package.json": `{"scripts": {"test": "env"}, "dependencies": {"oldroot": "1"}}`})
		assert.Contains(f, f.succeeds(scriptsOnly, "ls node_modules"), "undeclared", "the same dependencies need no install")
		assert.NotRegexp(f, `(?im)^(npm_config_)?(https?_)?proxy=`, f.succeeds(scriptsOnly, "npm test"), "an HTTP client in a test would use it")
	})
}

func TestAResultsVirtualenvGainsAndLosesPackages(t *testing.T) {
	withRegistry(t, allowPackages, func(f *fixture, mock *registrytest.Registry) {
		environment := f.checkout(tree{"requirements.txt": "oldroot\n"}, "python3 -m venv --without-pip --system-site-packages .venv && "+
			".venv/bin/python -m pip install -q --no-cache-dir -i "+mock.URL+"/simple oldroot other", ".venv")
		w := f.check(environment, tree{"requirements.txt": "newroot\n"})
		f.succeeds(w, "python3 -c 'import newroot, other' && ! python3 -c 'import oldroot'")
	})
}

func TestSetupIsDerivedWhereThereIsNoCheckout(t *testing.T) {
	withRegistry(t, askForPackages, func(f *fixture, mock *registrytest.Registry) {
		files := tree{"go.mod": "module app\ngo 1.21\nrequire example.com/oldroot v1.0.0\n"}
		maps.Copy(files, packageJSON())
		open := func(source string) *Workspace {
			files["source"] = source
			return f.check(&executorv1.Environment{BaseSnapshot: f.snapshot(files)}, files)
		}
		const installed = "test -f node_modules/oldroot/index.js -a -f $GOMODCACHE/cache/download/example.com/oldroot/@v/v1.0.0.zip"
		w := open("first")
		f.succeeds(w, installed)
		result, _ := f.run(w, Command{Script: "go get example.com/newroot"})
		assert.Equal(f, []string{"go:example.com/newroot"}, result.NewPackages)
		w.ApprovePackages(result.NewPackages)
		f.succeeds(w, "go get example.com/newroot")

		heard := mock.Heard()
		f.succeeds(open("second"), installed+" -a ! -e $GOMODCACHE/cache/download/example.com/newroot")
		assert.Equal(f, heard, mock.Heard(), "the same lock files are installed once")

		files = tree{"package.json": `{"dependencies": {"unpublished": "1"}}`}
		result, _ = f.run(open("third"), Command{Script: "false"})
		assert.Regexp(f, "(?s)dependencies may be missing.*unpublished", result.Note)
	})
}

func TestTheOperatorCanRefuseNewPackages(t *testing.T) {
	withRegistry(t, existingPackages, func(f *fixture, mock *registrytest.Registry) {
		id := f.snapshot(packageJSON())
		w := f.openIn(id, &executorv1.Environment{BaseSnapshot: id, Local: &harnessv1.LocalHost{Env: sandbox.ToolchainEnv(os.Environ())}, AllowPackages: true})
		const get = `curl -sS -o /dev/null -w '%%{http_code}' --noproxy '' -x "$PIP_PROXY" --cacert "$PIP_CERT" https://registry.npmjs.org/%s`
		assert.Equal(f, "200", f.succeeds(w, fmt.Sprintf(get, "oldroot")))
		result, status := f.run(w, Command{Script: fmt.Sprintf(get, "other")})
		assert.Equal(f, "403", status)
		assert.Contains(f, result.Note, "The operator allows no new packages")

		// The next box gets a new port, whatever the last command left in the place of its settings.
		outside := f.TempDir()
		f.succeeds(w, "rm -r ~/.m2 ~/.npmrc && ln -s "+outside+" ~/.m2 && ln -s "+outside+"/npmrc ~/.npmrc")
		w.Suspend()
		assert.Equal(f, "200", f.succeeds(w, `test -z "$HTTPS_PROXY" && `+fmt.Sprintf(get, "oldroot")))
		written, err := os.ReadDir(outside)
		require.NoError(f, err)
		assert.Empty(f, written)
	})
}
