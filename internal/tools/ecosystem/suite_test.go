package ecosystem

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

type files map[string]string

func (f files) fs() fstest.MapFS {
	tree := fstest.MapFS{}
	for name, text := range f {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return tree
}

func (f files) write(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "tree")
	require.NoError(t, os.CopyFS(dir, f.fs()))
	return dir
}

const (
	jest             = `{"scripts": {"test": "jest"}}`
	withDependencies = `{"scripts": {"test": "jest"}, "devDependencies": {"jest": "30"}}`
)

func TestTestCommand(t *testing.T) {
	const unittest = "import unittest\nclass A(unittest.TestCase): pass\n"
	const compiled = `{"main": "./dist/index.js", "scripts": {"test": "jest", "build": "tsc"}}`
	for _, test := range []struct {
		files files
		want  string
	}{
		{files{"README": ""}, ""},
		{files{"go.mod": "", "Makefile": "test:\n"}, "go test ./..."},
		{files{"Cargo.toml": "", "crates/a/Cargo.toml": ""}, "cargo test --workspace"},
		{files{"package.json": "\ufeff" + jest}, "npm test"},
		{files{"package.json": `{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}`}, ""},
		{files{"package.json": jest, "pnpm-lock.yaml": ""}, "pnpm test"},
		{files{"package.json": jest, "yarn.lock": ""}, "npm test"},
		{files{"package.json": jest, "yarn.lock": "", ".yarnrc.yml": ""}, "yarn test"},
		{files{"package.json": "{}", "bun.lock": "", "a.test.ts": ""}, "bun test"},
		{files{"package.json": compiled}, "npm run build && npm test"},
		{files{"package.json": compiled, "dist/index.js": ""}, "npm test"},
		{files{"pyproject.toml": "[tool.pytest.ini_options]", "uv.lock": ""}, "python3 -m pytest"},
		{files{"tests/test_a.py": "def test_a(): pass", "Makefile": "test:\n"}, "python3 -m pytest"},
		{files{"test_a.py": unittest}, "python3 -m unittest discover"},
		{files{"tests/test_a.py": unittest}, "python3 -m unittest discover -s tests"},
		{files{"setup.py": "", "a/__init__.py": "", "a/tests/__init__.py": "", "a/tests/test_a.py": unittest}, "python3 -m unittest discover"},
		{files{"setup.py": "", "tests/unit/test_a.py": ""}, "python3 -m pytest"},
		{files{"setup.py": "setup(ext_modules=[a])", "pytest.ini": ""}, "python3 setup.py -q build_ext --inplace && python3 -m pytest"},
		{files{"pom.xml": "", "core/pom.xml": ""}, "mvn -B test"},
		{files{"build.gradle.kts": "", "gradlew": ""}, "./gradlew test"},
		{files{"Gemfile": "", ".rspec": ""}, "bundle exec rspec"},
		{files{"CMakeLists.txt": "include(CTest)"}, `cmake -S . -B build && cmake --build build -j "$(getconf _NPROCESSORS_ONLN)" && ctest --test-dir build --output-on-failure`},
		{files{"CMakeLists.txt": "", "Makefile": "check:\n", "a.c": ""}, "make check"},
		{files{"meson.build": "test('a', a)"}, "{ [ -f build/meson-private/coredata.dat ] || meson setup build; } && meson compile -C build && meson test -C build --print-errorlogs"},
		{files{"Makefile": "all:\r\ncheck test: all\r\n"}, "make test"},
		{files{"Makefile": "test := 1\nlatest:\ncheck:\n"}, ""},
		{files{"package.json": "{}", "pnpm-lock.yaml": "", "packages/a/package.json": jest}, "cd ./packages/a && pnpm test"},
		{files{"go.mod": "", "examples/a/go.mod": "", "examples/a/a_test.go": "", "tools/go.mod": "", "web/package.json": withDependencies}, "go test ./..."},
		{files{"go.mod": "", "web/package.json": jest}, "failed=0; (go test ./...) || failed=1; (cd ./web && npm test) || failed=1; exit $failed"},
		{files{"go.mod": "", "sdk/go.mod": "", "sdk/a/a_test.go": ""}, "failed=0; (go test ./...) || failed=1; (cd ./sdk && go test ./...) || failed=1; exit $failed"},
	} {
		require.Equal(t, test.want, TestCommand(test.files.fs(), Host{}), test.files)
	}
}

func TestTestCommandFitsTheCheckout(t *testing.T) {
	host := Host{Path: t.TempDir(), Checkout: files{"out/debug/CMakeCache.txt": ""}.write(t), Lent: []string{"out"}}
	require.Contains(t, TestCommand(files{"CMakeLists.txt": "enable_testing()"}.fs(), host), "ctest --test-dir out/debug ")
	require.Equal(t, "npm test", TestCommand(files{"package.json": jest, "pnpm-lock.yaml": ""}.fs(), host), "pnpm is not installed")

	mixed := files{"go.mod": "", "web/package.json": withDependencies}.fs()
	require.Equal(t, "go test ./...", TestCommand(mixed, host), "the owner does not work on web")
	host.Lent = []string{"web/node_modules"}
	require.Contains(t, TestCommand(mixed, host), "cd ./web && npm test")
}

func TestEveryPartRunsThoughOneFails(t *testing.T) {
	tree := files{"a/Makefile": "test:\n\t@echo first; false\n", "it's $(b)/Makefile": "test:\n\t@echo second\n"}
	cmd := exec.Command("sh", "-c", TestCommand(tree.fs(), Host{}))
	cmd.Dir = tree.write(t)
	output, err := cmd.Output()
	require.Error(t, err)
	require.Regexp(t, `(?s)first.*second`, string(output))
}
