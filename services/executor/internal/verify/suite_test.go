package verify

import (
	"fmt"
	"path/filepath"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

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
	require.Equal(t, "false 0 already[m]", summary(suite))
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

func TestSuiteComparison(t *testing.T) {
	// Each script runs with $run set to how many times it has run before.
	const prelude = `run=$(cat "$COUNTER$SIDE" 2>/dev/null || echo 0); echo $((run + 1)) >"$COUNTER$SIDE"
report() { echo "<?xml version='1.0'?><testsuites><testsuite>$*</testsuite></testsuites>" >report.xml; }
ok() { echo "<testcase name='$1'/>"; }
bad() { echo "<testcase name='$1'><failure>$(printf '\033[31m\377')</failure></testcase>"; }
`
	for name, test := range map[string]struct{ base, result, want string }{
		"exit codes pass":        {"true", "true", "true 1"},
		"exit code mended":       {"false", "true", "true 1"},
		"exit code broken":       {"true", "false", "false 0 failing[" + wholeCommand + "]"},
		"both fail unexplained":  {"false", "false", "false 0 already[" + wholeCommand + "]"},
		"exit code flaky":        {"true", "test $run = 1", "true 1 flaky[" + wholeCommand + "]"},
		"already failing":        {"report $(ok a) $(bad b); false", "report $(ok a) $(bad b); false", "true 1 already[b]"},
		"new test fails":         {"report $(ok a)", "report $(ok a) $(bad b); false", "false 1 failing[b]"},
		"failure with exit 0":    {"report $(ok a) $(ok b)", "report $(ok a) $(bad b)", "false 1 failing[b]"},
		"failing test removed":   {"report $(ok a) $(bad b); false", "report $(ok a)", "false 1 removed[b]"},
		"suite replaced":         {"report $(ok a)", "true", "false 1 removed[a]"},
		"fails after its tests":  {"report $(ok a)", "report $(ok a); false", "false 1 failing[" + wholeCommand + "]"},
		"flaky on the result":    {"report $(ok a)", "report $(test $run = 0 && bad a || ok a)", "true 1 flaky[a]"},
		"flaky on the base":      {"report $(ok a) $(test $run = 0 && ok b || bad b)", "report $(ok a) $(bad b)", "true 1 flaky[b]"},
		"names that vary":        {"report $(ok a) $(ok n$run)", "report $(ok a) $(ok other)", "true 2 flaky[n0]"},
		"base breaks off":        {"test $run = 0 && report $(ok a) $(ok b)", "report $(ok a)", "false 1 removed[b]"},
		"report on the terminal": {"report $(ok a); cat report.xml; rm report.xml", `report $(ok a); mv report.xml "$PI_HARNESS_REPORTS"`, "true 1"},
		"every test removed":     {"true", "echo '# tests 0'", "false 0 removed[" + wholeCommand + "]"},
		"no tests":               {"echo '# tests 0'", "echo '# tests 0'", "true 0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBench(t, files{"suite": "SIDE=base\n" + prelude + test.base, "fixture.xml": "<testsuite><testcase name='stale'/></testsuite>"})
			req := &executorv1.VerifyRequest{Suite: "COUNTER='" + filepath.Join(t.TempDir(), "runs") + "' sh suite # a comment"}
			v := b.verify(files{"suite": "SIDE=result\n" + prelude + test.result}, req)
			require.Equal(t, test.want, summary(v.Suite), v.Suite.Output)
			require.Equal(t, v.Suite.Passed, v.Passed)
		})
	}
}

func FuzzSuiteOutput(f *testing.F) {
	f.Add([]byte("test_a (m.T.test_a)\nSays. ... skipped 'x'\nFAIL: test_b (m.T)"), 9)
	f.Add([]byte(`{"Action":"run","Package":"p","Test":"T"}`+"\n<testsuite><testcase name='\xff'><error/></testcase></testsuite>"), 7)
	f.Fuzz(func(t *testing.T, output []byte, cut int) {
		whole, pieces := newSuiteRun("end"), newSuiteRun("end")
		whole.unittest, pieces.unittest = &unittestReport{tests: map[string]testResult{}}, &unittestReport{tests: map[string]testResult{}}
		cut = min(max(cut, 0), len(output))
		_, _ = whole.Write(output)
		_, _ = pieces.Write(output[:cut])
		_, _ = pieces.Write(output[cut:])
		whole.finish(1)
		pieces.finish(1)
		require.Equal(t, whole.tests, pieces.tests)
		require.True(t, whole.anyFailed())
		for name := range whole.tests {
			require.True(t, utf8.ValidString(name))
		}
	})
}
