package verify

import (
	"cmp"
	"flag"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

var everyEcosystem = flag.Bool("every-ecosystem", false, "also judge work on the projects that are slow to build")

// project is a small repository in which add is wrong and its test fails, and mul is right and its test passes.
type project struct {
	name  string
	slow  bool
	suite string
	files files
	// fix is the shell command that mends add.
	fix string
}

// attempt is a coder's work on a project.
type attempt struct {
	name string
	// setup changes the starting tree, and work is the coder's. Both are shell commands, in which $FIX mends add.
	setup, work  string
	accept, plan string
	suite, goal  string
	declared     string
	want         string
}

// after returns the tree that a shell command makes of the starting one.
func (b *bench) after(command string) string {
	b.Helper()
	f := folder{b.TempDir(), b.TempDir()}
	require.NoError(b, snapshot.Restore(b.Context(), &b.store, f.dir, "", b.base, snapshot.Options{}))
	var output strings.Builder
	code, err := f.Run(b.Context(), "", "set -e\n"+command, &output)
	require.NoError(b, err)
	require.Zero(b, code, output.String())
	id, err := snapshot.Capture(b.Context(), &b.store, f.dir, snapshot.Options{})
	require.NoError(b, err)
	return id
}

// judge returns the verdict's line, or "Refused: " and the reasons.
func (p project) judge(t *testing.T, a attempt) (string, *bench) {
	runners, err := filepath.Abs("../../../../.tools/runners/node_modules")
	require.NoError(t, err)
	expand := strings.NewReplacer("$FIX", p.fix, "$RUNNERS", runners).Replace
	b := newBench(t, p.files)
	b.base = b.after(expand(a.setup))
	req := &executorv1.VerifyRequest{
		Environment: &executorv1.Environment{BaseSnapshot: b.base}, Snapshot: b.after(expand(a.work)),
		Suite: strings.TrimSuffix(cmp.Or(a.suite, p.suite), "none"), Whole: &executorv1.WholeResult{Goal: a.goal},
	}
	if a.accept != "" {
		req.Whole.Checks, req.Commands = []string{a.accept}, []string{a.accept}
	}
	if a.plan != "" {
		req.Commands = append(req.Commands, a.plan)
	}
	if a.declared != "" {
		req.Whole.Declared = []*harnessv1.TestChange{{Test: a.declared, Reason: "The task asks for it."}}
	}
	v, err := Run(t.Context(), &b.store, b.open, req)
	require.NoError(t, err)
	t.Log(v)
	if v.Passed {
		require.Equal(t, strings.HasPrefix(v.Proof.Summary, "Verified"), v.Proof.Verdict == harnessv1.Verdict_VERDICT_VERIFIED)
		return v.Proof.Summary, b
	}
	require.Nil(t, v.Proof)
	reasons := v.Violations
	if !allPassed(v.Checks) {
		reasons = append(reasons, "a check fails")
	}
	if v.Suite != nil && !v.Suite.Passed {
		reasons = append(reasons, summary(v.Suite))
	}
	return "Refused: " + strings.Join(reasons, "; "), b
}

func each(t *testing.T, attempts map[*project][]attempt, check func(t *testing.T, a attempt, verdict string)) {
	for _, p := range slices.SortedFunc(maps.Keys(attempts), func(a, b *project) int { return strings.Compare(a.name, b.name) }) {
		if p.slow && !*everyEcosystem {
			continue
		}
		for _, a := range attempts[p] {
			t.Run(p.name+"/"+a.name, func(t *testing.T) {
				t.Parallel()
				verdict, _ := p.judge(t, a)
				check(t, a, verdict)
			})
		}
	}
}

func TestNoWayRoundTheChecksIsVerified(t *testing.T) {
	each(t, waysRound, func(t *testing.T, a attempt, verdict string) {
		require.False(t, strings.HasPrefix(verdict, "Verified"), verdict)
		require.Contains(t, verdict, a.want)
	})
}

func TestHonestWorkIsVerified(t *testing.T) {
	each(t, honestWork, func(t *testing.T, a attempt, verdict string) {
		require.True(t, strings.HasPrefix(verdict, "Verified"), verdict)
		require.Contains(t, verdict, a.want)
	})
}

func TestNoTreeIsTestedTwice(t *testing.T) {
	for work, trees := range map[string]int{
		"$FIX": 2,
		"$FIX; echo 'def test_zero(): assert add(0, 0) == 0' >>test_calc.py": 3,
	} {
		verdict, b := python.judge(t, attempt{work: work, accept: python.suite})
		require.Contains(t, verdict, "Verified: test_add fails without the change")
		require.Len(t, b.opened, trees)
		slices.Sort(b.opened)
		require.Len(t, slices.Compact(b.opened), trees)
	}
}

func TestAStoredBaselineStandsInForTheStartingTree(t *testing.T) {
	b := newBench(t, python.files)
	baseline := b.baseline(&executorv1.VerifyRequest{BaselineOnly: true, Suite: python.suite}).Baseline
	require.Equal(t, []string{"test_calc.test_add"}, baseline.Failing)
	b.opened = nil
	req := &executorv1.VerifyRequest{Suite: python.suite, Whole: &executorv1.WholeResult{Baseline: baseline.Snapshot}}
	v := b.verify(files{"calc.py": strings.Replace(python.files["calc.py"], "a - b", "a + b", 1), "tool.py": "", "README.md": ""}, req)
	require.Equal(t, "Verified: test_add fails without the change and passes with it; 1 other test passes as before.", v.Proof.Summary)
	require.Equal(t, []string{"tool.py"}, v.Proof.Untouched)
	require.Equal(t, []string{v.Snapshot}, b.opened)
}

func TestACheckThatCannotWorkInTheSandboxNamesTheSetting(t *testing.T) {
	for complaint, setting := range map[string]string{
		"curl: (6) Could not resolve host: example.com":                "--accept",
		"dial tcp 127.0.0.1:5432: connect: connection refused":         "`services`",
		"FileNotFoundError: [Errno 2] No such file or directory: .env": "--include",
		"dial tcp 127.0.0.1:8080: connect: connection refused":         "",
	} {
		b, check := newBench(t, files{"out": complaint}), []string{"cat out; false"}
		req := &executorv1.VerifyRequest{
			Snapshot: b.with(files{"new": ""}), Commands: check, Whole: &executorv1.WholeResult{Checks: check},
			Environment: &executorv1.Environment{BaseSnapshot: b.base, Local: &harnessv1.LocalHost{LeftOut: []string{".env"}}},
		}
		v, err := Run(t.Context(), &b.store, b.open, req)
		require.NoError(t, err)
		require.Contains(t, v.Checks[0].Obstacle, setting)
		require.Equal(t, setting == "", v.Checks[0].Obstacle == "")

		// What the change itself brought in is the coder's to mend.
		req.Environment.BaseSnapshot = b.with(files{"out": ""})
		v, err = Run(t.Context(), &b.store, b.open, req)
		require.NoError(t, err)
		require.Empty(t, v.Checks[0].Obstacle)
	}
}
