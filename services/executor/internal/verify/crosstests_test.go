package verify

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// compare describes each cross test of the candidates, which are numbered from 1, that did not pass.
func (b *bench) compare(suite string, candidates ...files) (found []string, comparison *harnessv1.AttemptsCompare) {
	req := &executorv1.VerifyRequest{Suite: suite, Environment: &executorv1.Environment{BaseSnapshot: b.base}, Whole: &executorv1.WholeResult{}}
	for i, changes := range candidates {
		req.Candidates = append(req.Candidates, &harnessv1.Candidate{Number: int32(i + 1), Letter: string(rune('A' + i)), Snapshot: b.with(changes)})
	}
	comparison, err := Compare(b.Context(), &b.store, b.open, req)
	require.NoError(b, err)
	for _, cross := range comparison.CrossTests {
		if cross.NotLoaded {
			found = append(found, fmt.Sprintf("%d cannot load %d", cross.CodeOf, cross.TestsOf))
		}
		for _, name := range cross.Failing {
			found = append(found, fmt.Sprintf("%d fails %d: %s", cross.CodeOf, cross.TestsOf, shortName(name)))
		}
	}
	return found, comparison
}

func TestEachCandidatesTestsRunOnTheOthersCode(t *testing.T) {
	t.Parallel()
	const mul = "def mul(a, b):\n    return a * b\n"
	old := python.files["test_calc.py"]
	b := newBench(t, python.files)
	found, comparison := b.compare(python.suite,
		files{"calc.py": "def add(a, b):\n    return abs(a + b)\n" + mul},
		files{"calc.py": "def add(a, b):\n    return a + b\n" + mul, "test_calc.py": old + "def test_negative():\n    assert add(-2, 1) == -1\n"},
		files{"calc.py": "def _sum(*n):\n    return sum(n)\nadd = _sum\n" + mul, "test_sum.py": "from calc import _sum\ndef test_sum():\n    assert _sum(1) == 1\n"},
	)
	require.Equal(t, []string{"1 fails 2: test_negative", "1 cannot load 3", "2 cannot load 3"}, found)
	require.Len(t, comparison.CrossTests, 4, "the first changed no test")

	whole, err := snapshot.ReadFile(t.Context(), &b.store, comparison.Snapshot, ".candidates/A.patch", 1<<20)
	require.NoError(t, err)
	require.Contains(t, string(whole), "+    return abs(a + b)")
	require.Equal(t, string(whole), comparison.Candidates[0].Patch)
}

func TestATestThatNeedsItsAuthorsHelperIsNoFailureInGo(t *testing.T) {
	t.Parallel()
	const head, mul = "package calc\n", "\nfunc Mul(a, b int) int { return a * b }\n"
	test := func(body string) string { return head + "import \"testing\"\n" + body }
	found, _ := newBench(t, golang.files).compare(golang.suite,
		files{"calc.go": head + "func five() int { return 5 }\nfunc Add(a, b int) int { return five() }" + mul,
			"new_test.go": test("func TestFive(t *testing.T) { five() }")},
		files{"calc.go": head + "func Add(a, b int) int { return a + b }" + mul,
			"other_test.go": test("func TestZero(t *testing.T) { if Add(0, 0) != 0 { t.Fail() } }")},
	)
	require.Equal(t, []string{"2 cannot load 1", "1 fails 2: TestZero"}, found)
}

func TestTestsInsideASourceFileAreMovedWithoutItsCode(t *testing.T) {
	t.Parallel()
	if !*everyEcosystem {
		t.Skip("Rust is slow to build, so `make verdict` runs this")
	}
	const tests = "#[cfg(test)]\nmod tests {\n    use super::*;\n    #[test]\n    fn test_add() { assert_eq!(add(2, 3), 5); }\n%s}\n"
	found, _ := newBench(t, rust.files).compare(rust.suite,
		files{"src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { (a + b).abs() }\n" + fmt.Sprintf(tests, "")},
		files{"src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a + b }\n" + fmt.Sprintf(tests, "    #[test]\n    fn test_minus() { assert_eq!(add(-2, 1), -1); }\n")},
	)
	require.Equal(t, []string{"1 fails 2: test_minus"}, found)
}
