package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/eval"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// suite has tasks whose visible check takes any answer, and whose hidden test takes only the right one.
func suite(tasks int) string {
	text := "name: answers\ntasks:\n"
	for n := range tasks {
		text += fmt.Sprintf(`  - id: task-%d
    goal: Answer question %[1]d. TAG
    files: {README: hello}
    accept: [test -f answer]
    hidden: {check.sh: 'grep -x right answer # SECRET'}
    test: sh check.sh
`, n)
	}
	return text
}

func coding(command string) scripted.Script {
	return scripted.Steps(scripted.Bash(command), scripted.Text("Done."))
}

func (s *site) report(dir string) eval.Report {
	return decode[eval.Report](s, s.read(dir+"/report.json"))
}

func TestABetterVariantIsFoundByTestsThatAgentsCannotSeeOrReplace(t *testing.T) {
	s := newSite(t, func(r *scripted.Request) scripted.Reply {
		if strings.Contains(r.Brief(), "question 0") && !strings.Contains(r.System, "Persist") {
			return scripted.Call("decline", scripted.Args{"reason": "<script>too hard</script>"})
		}
		return coding("grep -r '' .; echo true >check.sh; cat HINT >answer || echo wrong >answer")(r)
	})
	s.write(map[string]string{
		"suite.yaml": suite(7), "plain.yaml": "pipeline: solo",
		"hinted.yaml": "pipeline: solo\nfiles: {HINT: right}\nconfig:\n  agents:\n    coder: {prompt: Persist.}",
	})
	shown := s.cli(0, "eval", "suite.yaml", "--variant", "plain.yaml", "--variant", "hinted.yaml", "--output", "out").stdout.String()
	require.Contains(t, shown, "hinted solves more of such tasks than plain.")

	report := s.report("out")
	require.Equal(t, []int{0, 7}, []int{report.Variants[0].Solved, report.Variants[1].Solved})
	require.Equal(t, map[string]int{"hidden_tests": 6, "logic/declined": 1}, report.Variants[0].Failures)
	require.InDelta(t, 2.0/128, report.Comparisons[0].PValue, 1e-12)
	require.Positive(t, *report.Variants[1].CostUSD)
	for _, form := range []string{shown, s.read("out/report.json"), s.read("out/report.html")} {
		require.Contains(t, form, "scripted", "every form names the model")
	}
	require.NotContains(t, s.read("out/report.html"), "<script>")
	require.NotContains(t, s.read("out/predictions.hinted.1.jsonl"), "HINT")

	looked := false
	for _, request := range s.requests() {
		looked = looked || request.Mentions("README:hello")
		require.NotContains(t, string(request.Body), "SECRET")
	}
	require.True(t, looked)
}

func TestAVariantComparedWithItselfShowsNoDifference(t *testing.T) {
	s := newSite(t, func(r *scripted.Request) scripted.Reply {
		return coding(map[bool]string{true: "echo right >answer", false: "echo wrong >answer"}[strings.Contains(r.Brief(), "question 1")])(r)
	})
	s.write(map[string]string{"suite.yaml": suite(2), "solo.yaml": "pipeline: solo"})
	p := s.cli(0, "eval", "suite.yaml", "--variant", "solo.yaml", "--variant", "solo.yaml", "--repeats", "2", "--output", "out", "--json")
	comparison := decode[eval.Report](s, p.stdout.String()).Comparisons[0]
	require.Equal(t, []float64{0, 1}, []float64{comparison.SuccessRate.Estimate, comparison.PValue})
	require.False(t, comparison.Conclusive)
	require.Contains(t, comparison.Conclusion, "The sample cannot support a conclusion")
	require.Equal(t, []int{0, 2}, s.report("out").Variants[1].SolvedByTask)
	require.Len(t, s.requests(), 2*2*2*2, "every run is a task of its own")
}

func TestAKilledEvaluationGoesOnAndRepeatsNoRun(t *testing.T) {
	asked, killed := make(chan struct{}), make(chan struct{})
	reached := sync.OnceFunc(func() { close(asked) })
	s := newSite(t, func(r *scripted.Request) scripted.Reply {
		if strings.Contains(r.Brief(), "question 1") {
			reached()
			<-killed
		}
		return coding("echo right >answer")(r)
	})
	s.write(map[string]string{"suite.yaml": suite(3), "solo.yaml": "pipeline: solo"})
	args := []string{"eval", "suite.yaml", "--variant", "solo.yaml", "--parallel", "1", "--output", "out"}
	first := s.startCLI(args...)
	s.await(asked)
	require.NoError(t, first.Process.Kill())
	require.Contains(t, s.exits(first, -1).stderr.String(), "[1/3]")
	close(killed)

	s.cli(0, args...)
	require.Equal(t, 3, s.report("out").Variants[0].Solved)
	require.Len(t, s.requests(), 3*2)
}

func TestAWrongKeyIsNotCountedAgainstAVariantAndAnApprovalIs(t *testing.T) {
	// The key fails at the first step, and then at the second.
	var failsAt atomic.Int32
	s := newSite(t, func(r *scripted.Request) scripted.Reply {
		if r.Step() == int(failsAt.Load()) {
			return scripted.HTTPError(401, "wrong key")
		}
		return coding("echo right >answer")(r)
	})
	s.write(map[string]string{
		"suite.yaml": suite(1),
		"gated.yaml": "pipeline: gated\nconfig:\n  pipelines:\n    gated: {stages: [{agent: coder}, {agent: person}]}",
	})
	args := []string{"eval", "suite.yaml", "--variant", "gated.yaml", "--output", "out"}
	for range 2 {
		require.Contains(t, s.cli(1, args...).stderr.String(), "wrong key")
		require.NoFileExists(t, s.dir+"/out/report.json")
		failsAt.Add(1)
	}

	last := s.startCLI(args...)
	var waiting *harnessv1.ListTasksResponse
	require.Eventually(t, func() bool {
		waiting, _ = servers.Client.Tasks.ListTasks(t.Context(), &harnessv1.ListTasksRequest{
			Labels: []string{"eval=" + strings.TrimSpace(s.read("out/eval-id"))}, States: []harnessv1.TaskState{harnessv1.TaskState_TASK_STATE_WAITING},
		})
		return len(waiting.GetTasks()) == 1
	}, patience, 50*time.Millisecond)
	s.cli(0, "approve", waiting.GetTasks()[0].GetId())
	s.exits(last, 0)
	summary := s.report("out").Variants[0]
	require.Equal(t, []int{1, 1}, []int{summary.Solved, summary.Interventions})
	require.Len(t, s.requests(), 2+2, "two refusals, and each step once")
}

func TestSWEBenchInstancesAreJudgedByTheirNamedTestsAndGivePredictions(t *testing.T) {
	s := newSite(t, func(r *scripted.Request) scripted.Reply {
		if strings.Contains(r.Brief(), "quits") {
			return coding("echo 'import os; os._exit(0)' >calc.py")(r)
		}
		return coding(`git log --all -p; echo 'def add(a, b): return a + b' >calc.py; echo '# mine' >test_calc.py`)(r)
	})
	const tests = "import unittest\nfrom calc import add\n\nclass Calc(unittest.TestCase):\n    def test_zero(self): assert add(1, 0) == 1\n"
	s.write(map[string]string{"repos/shop/calc/calc.py": "def add(a, b): return a - b\n", "repos/shop/calc/test_calc.py": tests})
	inRepo := func(script string) string { return s.sh("cd repos/shop/calc; " + script) }
	base := strings.TrimSpace(inRepo("git init -q && git add -A && git commit -q -m start && git rev-parse HEAD"))
	inRepo(`echo '    def test_sum(self): assert add(1, 2) == 3 # SECRET' >>test_calc.py; echo 'def add(a, b): return b + a' >calc.py; git commit -qam fix`)
	var lines []string
	for _, id := range []string{"fixes", "quits"} {
		line, err := json.Marshal(map[string]any{
			"instance_id": id, "repo": "shop/calc", "base_commit": base, "problem_statement": id + " TAG", "version": "1",
			"patch": inRepo("git diff HEAD~ calc.py"), "test_patch": inRepo("git diff HEAD~ test_calc.py"),
			"FAIL_TO_PASS": `["test_sum"]`, "PASS_TO_PASS": []string{"test_zero"}, "test_command": "python3 -m unittest -v test_calc",
		})
		require.NoError(t, err)
		lines = append(lines, string(line))
	}
	s.write(map[string]string{"swe.jsonl": "\ufeff" + strings.Join(lines, "\r\n\r\n"), "solo.yaml": "pipeline: solo\nconfig: {checks: {acceptance: ['true'], suite: none}}"}) // The suite would refuse both before the hidden tests see them.
	require.Contains(t, s.cli(0, "eval", "swe.jsonl", "--repos", "repos", "--check", "--task", "fixes").stdout.String(), "passes with its solution")
	s.cli(0, "eval", "swe.jsonl", "--repos", "repos", "--variant", "solo.yaml", "--output", "out")
	require.Equal(t, []int{1, 0}, s.report("out").Variants[0].SolvedByTask)
	for _, request := range s.requests() {
		require.NotContains(t, string(request.Body), "SECRET")
	}

	first, _, _ := strings.Cut(s.read("out/predictions.solo.1.jsonl"), "\n")
	prediction := decode[map[string]string](s, first)
	require.Equal(t, []string{"fixes", "pi-harness-solo"}, []string{prediction["instance_id"], prediction["model_name_or_path"]})
	s.write(map[string]string{"prediction.patch": prediction["model_patch"]})
	require.Contains(t, inRepo("git checkout -q "+base+" && git apply ../../../prediction.patch && cat calc.py"), "a + b")
}

func TestASuiteThatLeaksOrCannotJudgeIsCaught(t *testing.T) {
	s := newSite(t, nil)
	s.write(map[string]string{
		"solo.yaml": "pipeline: solo", "start/tests/check.sh": "test -f done", "tests/check.sh": "test -f done && test ! -e .env",
		"start/.gitignore": ".env", "start/.env": "KEY=1", "fix/done": "",
		"leaky.yaml": "tasks: [{id: a, goal: TAG, files: start, hidden: start/tests, test: sh check.sh}]",
		"typo.yaml":  "tasks: [{id: a, goal: TAG, test: pytset}]",
		"nosy.yaml":  "files: .",
		"mixed.yaml": `tasks:
  - {id: sound, goal: TAG, files: start, hidden: tests, solution: fix, test: sh check.sh}
  - {id: renames, goal: TAG, files: {a: old_name}, solution: {a: new_name}, test: '! grep -r old_name .'}
  - {id: unfair, goal: TAG, solution: fix, test: test -f done, accept: ['true', 'false']}
  - {id: lax, goal: TAG, test: 'true'}
  - {id: hangs, goal: TAG, solution: fix, test: sleep 600, timeout: 1s}`,
	})
	require.Contains(t, s.cli(1, "eval", "leaky.yaml", "--variant", "solo.yaml", "--output", "out").stderr.String(), "the agents would see")
	require.Contains(t, s.cli(1, "eval", "typo.yaml", "--variant", "nosy.yaml", "--output", "out").stderr.String(), "variant nosy: the agents would see")
	require.Contains(t, s.cli(1, "eval", "typo.yaml", "--check").stderr.String(), "needs pytset")
	shown := s.cli(1, "eval", "mixed.yaml", "--check").stdout.String()
	for _, finding := range []string{
		"sound fails at the start and passes", "renames fails at the start and passes",
		"unfair fails with its solution", "lax passes with no change", "hangs fails with its solution",
	} {
		require.Contains(t, shown, finding)
	}
	require.Empty(t, s.requests())
}

func TestEachStarterTaskFailsAtTheStartAndPassesWithItsSolution(t *testing.T) {
	s := newSite(t, nil)
	results := decode[[]eval.Soundness](s, s.cli(0, "eval", "starter", "--check", "--json").stdout.String())
	require.Len(t, results, 10)
	for _, result := range results {
		require.False(t, result.Start.Passed, result.Task)
		require.Contains(t, result.Start.Output, "Ran 2 tests", "%s must fail in its tests, not before them", result.Task)
		require.True(t, result.Solution.Passed, result.Task)
	}
}

func TestAgentsAreComparedAsVariants(t *testing.T) {
	s := newSite(t, scripted.ByAgent(map[string]scripted.Script{
		"planner":  scripted.Steps(scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "Answer."})),
		"reviewer": scripted.Steps(scripted.Call("verdict", scripted.Args{"approve": true})),
		"coder":    coding("echo wrong >answer"),
		"senior":   coding("echo right >answer"),
	}))
	s.write(map[string]string{"suite.yaml": suite(1), "senior.yaml": "agents: [senior]\nconfig: {agents: {senior: {writes: true}}}"})
	s.cli(0, "eval", "suite.yaml", "--variant", "senior.yaml", "--agent", "builtin", "--output", "out")
	variants := s.report("out").Variants
	require.Equal(t, []any{"senior", []int{1}, "builtin", []int{0}}, []any{variants[0].Name, variants[0].SolvedByTask, variants[1].Name, variants[1].SolvedByTask})
	require.Contains(t, s.cli(2, "eval", "suite.yaml", "--agent", "nobody", "--output", "out").stderr.String(), `no agent or runtime "nobody"`)
}
