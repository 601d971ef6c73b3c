package testreport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

type files map[string]string

func collect(t *testing.T, tree files, command string, options Options) *Run {
	t.Helper()
	dir := t.TempDir()
	for name, content := range tree {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755))
	}
	if tree["package.json"] != "" {
		modules, err := filepath.Abs("../../../.tools/runners/node_modules")
		require.NoError(t, err)
		require.DirExists(t, modules, "run `make test-runners`")
		require.NoError(t, os.Symlink(modules, filepath.Join(dir, "node_modules")))
	}
	run, err := Collect(t.Context(), func(ctx context.Context, _, script string, output io.Writer) (int, error) {
		cmd := exec.CommandContext(ctx, "bash", "-c", script)
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
		cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir(), "CI=true", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1")
		err := cmd.Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return exit.ExitCode(), nil
		}
		return 0, err
	}, command, options)
	require.NoError(t, err)
	return run
}

func outcomes(run *Run) string {
	var parts []string
	for _, name := range run.Names(func(Result) bool { return true }) {
		parts = append(parts, fmt.Sprint(name, " ", run.Tests[name].Outcome))
	}
	return strings.Join(parts, ", ")
}

func TestEachRunnerNamesItsTestsAndGoesOnAfterAFailure(t *testing.T) {
	const js = `describe("g", () => { it("a", () => { throw new Error("no") }); it("b", () => {}); it.skip("c", () => {}) })`
	npm := func(script string) string { return `{"scripts": {"test": "` + script + `"}}` }
	for name, test := range map[string]struct {
		tree          files
		command, want string
	}{
		"pytest": {
			files{"pytest.ini": "[pytest]\naddopts = -x", "test_m.py": "import pytest\ndef test_a(): assert 0\ndef test_b(): pass\ndef test_c(): pytest.skip()"},
			"python3 -m pytest -x", "test_m.test_a failed, test_m.test_b passed, test_m.test_c skipped",
		},
		"unittest": {
			files{"test_m.py": "import unittest\nclass T(unittest.TestCase):\n def test_a(s): s.fail()\n def test_b(s): pass"},
			"python3 -m unittest discover -f", "test_m.T.test_a failed, test_m.T.test_b passed",
		},
		"go": {
			files{"go.mod": "module m", "m_test.go": "package m\nimport \"testing\"\nfunc TestA(t *testing.T) { t.Fail() }\nfunc TestB(*testing.T) {}"},
			"go test -vet=off -failfast ./...", "m.TestA failed, m.TestB passed",
		},
		"jest": {
			files{"package.json": npm("jest -i --bail"), "m.test.js": js, "n.test.js": "require('./missing')"},
			"npm test", "m.test.js > g a failed, m.test.js > g b passed, m.test.js > g c skipped, n.test.js failed",
		},
		"vitest": {
			files{"package.json": npm("vitest run --globals --bail 1"), "m.test.js": js},
			"npm test", "m.test.js > g a failed, m.test.js > g b passed, m.test.js > g c skipped",
		},
		"mocha": {
			files{"package.json": npm("mocha"), ".mocharc.json": `{"bail": true}`, "test/m.js": js},
			"npm test", "g a failed, g b passed, g c skipped",
		},
		"node": {
			files{"m.test.js": "const {describe, it} = require('node:test');" + js},
			"node --test", "g failed, g > a failed, g > b passed, g > c skipped",
		},
		"rspec": {
			files{".rspec": "--fail-fast", "spec/m_spec.rb": "RSpec.describe('g') { it('a') { raise }; it('b') {}; xit('c') {} }"},
			"rspec", "g a failed, g b passed, g c skipped",
		},
		"ctest": {
			files{"CTestTestfile.cmake": "add_test(a false)\nadd_test(a2 sh -c \"kill -ABRT $$\")\nadd_test(b true)\nadd_test(c true)\nset_tests_properties(c PROPERTIES DISABLED TRUE)"},
			"ctest --stop-on-failure", "a failed, a2 failed, b passed, c skipped",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := collect(t, test.tree, test.command, Options{})
			require.Equal(t, test.want, outcomes(run), run.Output)
			require.NotZero(t, run.ExitCode)
			require.Empty(t, run.StoppedEarly)
		})
	}
}

func TestARunThatStopsEarlySaysSo(t *testing.T) {
	t.Parallel()
	golang := files{"go.mod": "module m", "m_test.go": "package m\nimport \"testing\"\nfunc TestA(*testing.T) { panic(1) }\nfunc TestB(*testing.T) {}"}
	require.Equal(t, "TestA panicked", collect(t, golang, "go test -vet=off", Options{}).StoppedEarly)
	python := files{"run": "python3 -m pytest -x", "test_m.py": "def test_a(): assert 0\ndef test_b(): pass"}
	require.Equal(t, "stopping after 1 failures", collect(t, python, "sh run", Options{}).StoppedEarly)
}

func TestOnlyTheChosenFilesRun(t *testing.T) {
	t.Parallel()
	tree := files{"tests/test_a.py": "def test_a(): pass", "tests/test_b.py": "def test_b(): pass"}
	require.Equal(t, "tests.test_b.test_b passed", outcomes(collect(t, tree, "python3 -m pytest", Options{Only: []string{"tests/test_b.py"}})))
}

func TestFlagsAreAddedOnlyWhereARunnerIsCalled(t *testing.T) {
	for command, want := range map[string]string{
		"cd a && go test ./...":       "cd a && go test -json ./...",
		"go test ./... | tail":        "go test ./... | tail",
		"go test $(go list ./...)":    "go test -json $(go list ./...)",
		"echo 'go test ./...'":        "echo 'go test ./...'",
		"A=1 env B=2 cargo test -q":   "A=1 env B=2 cargo test --no-fail-fast ",
		"uv run python -m unittest a": "uv run python -m unittest -v a",
		"./gradlew test":              "./gradlew --continue --no-build-cache cleanTest test",
	} {
		calls, err := Parse(command)
		require.NoError(t, err)
		require.Equal(t, want, withReportFlags(command, calls, Options{}))
	}
}

// The text is from cargo 1.95, less a backtrace.
func TestCargosOutputNamesItsTests(t *testing.T) {
	r := newReader("")
	_, _ = r.Write([]byte(`     Running unittests src/lib.rs (target/debug/deps/my_c-dc8c2ad86eb678dd)

running 4 tests
test i ... ignored, why
test a ... ok
noisetest noisy ... ok
test p - should panic ... ok

test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.06s

     Running tests/it.rs (target/debug/deps/it-6728d25ceb1e69d8)

running 1 test
test a ... FAILED

failures:

---- a stdout ----
test fake ... ok

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.09s

   Doc-tests my_c

running 2 tests
test src/lib.rs - f (line 4) - compile ... ok
test src/lib.rs - f (line 1) ... ok
`))
	require.Equal(t, map[string]Result{
		"my_c::i": {Outcome: Skipped}, "my_c::a": {Outcome: Passed}, "my_c::noisy": {Outcome: Passed},
		"my_c::p - should panic": {Outcome: Passed}, "it::a": {Outcome: Failed},
		"my_c::src/lib.rs - f - compile": {Outcome: Passed}, "my_c::src/lib.rs - f": {Outcome: Passed},
	}, r.finish(101).Tests)
}

func FuzzOutput(f *testing.F) {
	f.Add([]byte("test_a (m.T.test_a)\nSays. ... skipped 'x'\nFAIL: test_b (m.T)\nRan 2 tests in 1s"), 9)
	f.Add([]byte(`{"Action":"run","Package":"p","Test":"T"}`+"\n<testsuite><testcase name='\xff'><error/></testcase></testsuite>"), 7)
	f.Add([]byte("1..1\n# Subtest: a\n        ok 1 - \xff # SKIP\n  ---\nrunning 1 test\ntest a ... ok\n  9 passing (1s)"), 20)
	f.Add([]byte("end\nend\n"+`{"examples":[{"full_description":"a"}]}{"testResults":[{"status":"failed"}]}`), 5)
	f.Fuzz(func(t *testing.T, output []byte, cut int) {
		whole, pieces := newReader("end"), newReader("end")
		cut = min(max(cut, 0), len(output))
		_, _ = whole.Write(output)
		_, _ = pieces.Write(output[:cut])
		_, _ = pieces.Write(output[cut:])
		run := whole.finish(1)
		require.Equal(t, run.Tests, pieces.finish(1).Tests)
		require.NotEmpty(t, run.Failing())
		for name := range run.Tests {
			require.True(t, utf8.ValidString(name))
		}
	})
}
