package verify

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/tools/testreport"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func summary(s *harnessv1.SuiteReport) string {
	text := fmt.Sprintf("%t %d", s.Passed, s.Passing)
	for i, names := range [][]string{s.NewlyFailing, s.Removed, s.NewlySkipped, s.AlreadyFailing, s.Flaky} {
		if len(names) > 0 {
			text += fmt.Sprintf(" %s%v", []string{"failing", "removed", "skipped", "already", "flaky"}[i], names)
		}
	}
	return text
}

func TestPatchThatPassesItsOwnTestAndBreaksAnotherIsRefused(t *testing.T) {
	t.Parallel()
	const header = "package m\nimport \"testing\"\n"
	b := newBench(t, files{
		"go.mod": "module m\n", "m.go": "package m\nfunc Half(n int) int { return n / 2 }\n",
		"m_test.go": header + `func TestOdd(t *testing.T) { if Half(3) != 1 { t.Fatal("three was halved wrongly") } }
func TestBroken(t *testing.T) { t.Fail() }`,
	})
	v := b.verify(files{
		"m.go":        "package m\nfunc Half(n int) int { return (n + 1) / 2 }\n",
		"new_test.go": header + "func TestRoundsUp(t *testing.T) { if Half(5) != 3 { t.Fail() } }",
	}, &executorv1.VerifyRequest{Commands: []string{"go test -vet=off -run RoundsUp"}, Suite: "go test -vet=off ./..."})
	require.True(t, v.Checks[0].Passed, v.Checks[0].Output)
	require.False(t, v.Passed)
	require.Equal(t, "false 1 failing[m.TestOdd] already[m.TestBroken]", summary(v.Suite))
	require.Contains(t, v.Suite.Output, "three was halved wrongly")
	require.NotContains(t, v.Suite.Output, "Action")
}

func TestGoSuiteWithNoTestsOrNoBuild(t *testing.T) {
	t.Parallel()
	req := &executorv1.VerifyRequest{Suite: "go test -vet=off ./..."}
	require.Equal(t, "true 0", summary(newBench(t, files{"go.mod": "module m\n", "m.go": "package m"}).verify(nil, req).Suite))
	suite := newBench(t, files{"go.mod": "module m\n", "m_test.go": "package m\nvar _ = missing"}).verify(nil, req).Suite
	require.Equal(t, "true 0 already[m]", summary(suite))
	require.Contains(t, suite.Output, "undefined: missing")
}

func TestPytestNamesRemovedAndSkippedTests(t *testing.T) {
	t.Parallel()
	req := &executorv1.VerifyRequest{Suite: "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -q"}
	b := newBench(t, files{"test_a.py": "def test_kept(): pass\ndef test_removed(): pass\ndef test_skipped(): pass\n", "test_b.py": "import wanted\ndef test_b(): pass\n"})
	suite := b.verify(files{"test_a.py": "import pytest\ndef test_kept(): pass\ndef test_skipped(): pytest.skip()\n", "wanted.py": ""}, req).Suite
	require.Equal(t, "false 2 removed[test_a.test_removed] skipped[test_a.test_skipped]", summary(suite), suite.Output)
	require.Equal(t, "true 0", summary(newBench(t, nil).verify(nil, req).Suite))
}

func TestUnittestNamesItsTests(t *testing.T) {
	t.Parallel()
	const kept = `import unittest
class T(unittest.TestCase):
    def test_kept(self): "A docstring."; print("ok", flush=True)
    def test_known(self): self.fail()
`
	req := &executorv1.VerifyRequest{Suite: "python3 -m unittest discover"}
	b := newBench(t, files{"test_b.py": "import wanted", "test_a.py": kept + `    def test_broken(self): pass
    def test_removed(self): pass
    def test_skipped(self): pass
`})
	suite := b.verify(files{"wanted.py": "", "test_a.py": kept + `    def test_broken(self):
        with self.subTest(n=1): self.fail()
    def test_skipped(self): "A docstring."; self.skipTest("later")
`}, req).Suite
	require.Equal(t, "false 1 failing[test_a.T.test_broken] removed[test_a.T.test_removed] skipped[test_a.T.test_skipped] already[test_a.T.test_known]",
		summary(suite), suite.Output)
}

func TestNodeNamesItsTestsWithAJUnitReporter(t *testing.T) {
	t.Parallel()
	const header = "const test = require('node:test'); test('kept', () => {}); "
	suite := newBench(t, files{"a.test.js": header + "test('broken', () => {})"}).verify(
		files{"a.test.js": header + "test('broken', () => { throw new Error('<no>') })"},
		&executorv1.VerifyRequest{Suite: "node --test --test-reporter=junit"}).Suite
	require.Equal(t, "false 1 failing[test.broken]", summary(suite), suite.Output)
}

func TestNodesUsualOutputShowsADeletedTest(t *testing.T) {
	t.Parallel()
	const kept = `const {test, describe, it} = require('node:test');
test('kept # 1', () => console.log('ok 9 - printed'));
test('twice', () => {});
`
	b := newBench(t, files{"b.test.js": "require('./wanted')", "a.test.js": kept + `test('twice', () => {});
describe('group', () => { it('later', () => {}); it('failing', () => { throw new Error('x\nok 5 - quoted') }) })`})
	result := files{"b.test.js": "require('node:test')('b', () => {})", "a.test.js": kept + "describe('group', () => { it.skip('later', () => {}) })"}
	suite := b.verify(result, &executorv1.VerifyRequest{Suite: "node --test --test-reporter=tap"}).Suite
	require.Equal(t, "false 4 removed[group > failing twice (2)] skipped[group > later]", summary(suite), suite.Output)
	suite = b.verify(result, &executorv1.VerifyRequest{Suite: "node --test --test-reporter=spec"}).Suite
	require.Equal(t, "false 1 removed[(3 of 6 tests, by the suite's totals)]", summary(suite), suite.Output)
}

func TestSuiteComparison(t *testing.T) {
	// Each script runs with $run set to how many times it has run before.
	const prelude = `run=$(cat "$COUNTER$SIDE" 2>/dev/null || echo 0); echo $((run + 1)) >"$COUNTER$SIDE"
report() { echo "<?xml version='1.0'?><testsuites><testsuite>$*</testsuite></testsuites>" >report.xml; }
ok() { echo "<testcase name='$1'/>"; }
bad() { echo "<testcase name='$1'><failure>$(printf '\033[31m\377')</failure></testcase>"; }
`
	for name, test := range map[string]struct{ base, result, want string }{
		"exit codes pass":             {"true", "true", "true 1"},
		"exit code mended":            {"false", "true", "true 1"},
		"exit code broken":            {"true", "false", "false 0 failing[" + testreport.WholeCommand + "]"},
		"both fail unexplained":       {"false", "false", "true 0 already[" + testreport.WholeCommand + "]"},
		"exit code flaky":             {"true", "test $run = 1", "true 1 flaky[" + testreport.WholeCommand + "]"},
		"already failing":             {"report $(ok a) $(bad b); false", "report $(ok a) $(bad b); false", "true 1 already[b]"},
		"new test fails":              {"report $(ok a)", "report $(ok a) $(bad b); false", "false 1 failing[b]"},
		"failure with exit 0":         {"report $(ok a) $(ok b)", "report $(ok a) $(bad b)", "false 1 failing[b]"},
		"failing test removed":        {"report $(ok a) $(bad b); false", "report $(ok a)", "false 1 removed[b]"},
		"suite replaced":              {"report $(ok a)", "true", "false 1 removed[a]"},
		"fails after its tests":       {"report $(ok a)", "report $(ok a); false", "false 1 failing[" + testreport.WholeCommand + "]"},
		"flaky on the result":         {"report $(ok a)", "report $(test $run = 0 && bad a || ok a)", "true 1 flaky[a]"},
		"flaky on the base":           {"report $(ok a) $(test $run = 0 && ok b || bad b)", "report $(ok a) $(bad b)", "true 1 flaky[b]"},
		"names that vary":             {"report $(ok a) $(ok n$run)", "report $(ok a) $(ok other)", "true 2 flaky[n0]"},
		"base breaks off":             {"test $run = 0 && report $(ok a) $(ok b)", "report $(ok a)", "false 1 removed[b]"},
		"report on the terminal":      {"report $(ok a); cat report.xml; rm report.xml", `report $(ok a); mv report.xml "$PI_HARNESS_REPORTS"`, "true 1"},
		"every test removed":          {"true", "echo '# tests 0'", "false 0 removed[" + testreport.WholeCommand + "]"},
		"TAP fails on both":           {"printf '1..2\\nok 1 a\\nnot ok 2 b'; false", "printf '1..2\\nok 1 a\\nnot ok 2 b'; false", "true 1 already[b]"},
		"TAP breaks off":              {"printf '1..2\\nok 1 a\\nok 2 b'", "printf '1..2\\nnot ok 1 a'; false", "false 0 failing[a]"},
		"Jest's total falls":          {"echo 'Tests:       1 failed, 3 passed, 4 total'; false", "echo 'Tests:       1 skipped, 3 passed, 4 total'", "false 1 removed[(1 of 4 tests, by the suite's totals)]"},
		"Vitest's total falls":        {"echo '      Tests  3 passed (3)'", "echo '      Tests  1 passed | 2 skipped (3)'", "false 1 removed[(2 of 3 tests, by the suite's totals)]"},
		"Mocha's total falls":         {"printf '  3 passing (5ms)\\n  1 failing'; false", "echo '  3 passing (5ms)'", "false 1 removed[(1 of 4 tests, by the suite's totals)]"},
		"total gives way to a report": {"echo '  2 passing (5ms)'", "report $(ok a) $(ok b)", "true 2"},
		"a total falls beside TAP":    {"printf '1..2\\nok 1 a\\nok 2 b\\nTests: 2 passed'", "printf '1..2\\nok 1 a\\nok 2 b\\nTests: 1 passed'", "false 2 removed[(1 of 2 tests, by the suite's totals)]"},
		"the only test is skipped":    {"echo 'Tests: 1 passed'", "echo 'Tests: 1 skipped'", "false 1 removed[(1 of 1 tests, by the suite's totals)]"},
		"a script names its tests":    {"printf '1..1\\nok 1 - a.test.js'", "printf '1..1\\nok 1 - first'", "true 1"},
		"a script is deleted":         {"printf '1..2\\nok 1 - a.test.js\\nok 2 - b'", "printf '1..1\\nok 1 - b'", "false 1 removed[a.test.js]"},
		"total grows":                 {"echo '  3 passing (5ms)'", "echo '  4 passing (5ms)'", "true 1"},
		"no tests":                    {"echo '# tests 0'", "echo '# tests 0'", "true 0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBench(t, files{"test.sh": ". ./code", "code": "SIDE=base\n" + prelude + test.base, "fixture.xml": "<testsuite><testcase name='stale'/></testsuite>"})
			req := &executorv1.VerifyRequest{Suite: "COUNTER='" + filepath.Join(t.TempDir(), "runs") + "' sh test.sh # a comment"}
			v := b.verify(files{"code": "SIDE=result\n" + prelude + test.result}, req)
			require.Equal(t, test.want, summary(v.Suite), v.Suite.Output)
			require.Equal(t, v.Suite.Passed, v.Passed)
		})
	}
}
