package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const racers = "agents: {hasty: {writes: true}, careful: {writes: true}, wordy: {writes: true}}\n"

// leapYears has a test that fails, and none for centuries.
func leapYears(t *testing.T) string {
	return repository(t, map[string]string{
		".pi-harness/harness.yaml": racers + "checks: {suite: python3 -m unittest}\n",
		"leap.py":                  "def leap(year):\n    return False\n",
		"test_leap.py":             "import unittest\nfrom leap import *\nclass T(unittest.TestCase):\n    def test_2024(self): self.assertTrue(leap(2024))\n",
	})
}

// leapCoders all pass the old test. The hasty one has the smallest patch and is wrong about 1900, which only the careful one tests.
// The wordy one is right, and has a test that holds for its own code alone.
func leapCoders() team {
	coder := func(code, test string) scripted.Script {
		command := fmt.Sprintf("printf '%s' > leap.py; printf '%s' >> test_leap.py", code, test)
		return scripted.Steps(scripted.Bash(command), scripted.Text("Signed by its author."))
	}
	return team{
		"hasty": coder(`def leap(year):\n    return not year & 3\n`, ""),
		"careful": coder(`import calendar\ndef leap(year):\n    return calendar.isleap(year)\n`,
			`    def test_1900(self): self.assertFalse(leap(1900))\n`),
		"wordy": coder(`def leap(year):\n    "Gregorian."\n    if year %% 100 == 0:\n        year //= 100\n    return year %% 4 == 0\n`,
			`    def test_doc(self): self.assertEqual(leap.__doc__, "Gregorian.")\n`),
	}
}

var candidateHeading = regexp.MustCompile(`(?m)^# Candidate `)

// shortestPatch is a scripted judge that reads no test, so that it would choose the wrong patch if it were offered.
func shortestPatch(r *scripted.Request) scripted.Reply {
	best, fewest := "", 0
	for _, candidate := range candidateHeading.Split(r.Brief(), -1)[1:] {
		if added := strings.Count(candidate, "\n+"); best == "" || added < fewest {
			best, fewest = candidate[:1], added
		}
	}
	return scripted.Text(fmt.Sprintf(`{"winner": %q, "reason": "It is the shortest."}`, best))
}

func (s *site) race(dir string, agents team, flags ...string) (task *harnessv1.Task, report string) {
	s.Helper()
	report = s.cli(dir, 0, append([]string{"run", s.goal(agents)}, flags...)...).all
	task = &harnessv1.Task{}
	require.NoError(s, protojson.Unmarshal([]byte(s.cli(dir, 0, "show", strings.TrimPrefix(resultBranch(s.T, dir), "pi-harness/"), "--json").stdout), task))
	return task, report
}

func standings(task *harnessv1.Task) (list []string) {
	for _, a := range task.GetAttempts() {
		list = append(list, a.GetCoder().GetAgent()+" "+strings.TrimPrefix(a.GetState().String(), "ATTEMPT_STATE_"))
	}
	return list
}

func TestARivalsTestRulesOutTheSmallestPatchWhenItIsWrong(t *testing.T) {
	t.Parallel()
	s, dir, agents := use(t, shared[modes[1]]), leapYears(t), leapCoders()
	agents["judge"] = shortestPatch
	label := "race=" + rand.Text()
	task, report := s.race(dir, agents, "--agent", "hasty", "--agent", "careful", "--agent", "wordy", "--label", label)

	require.Equal(t, []string{"hasty LOST", "careful WON", "wordy LOST"}, standings(task))
	require.True(t, task.GetAttempts()[0].GetVerified(), "nothing but the rival's test tells it from the others")
	require.Regexp(t, `1: It fails \S*test_1900 of attempt 2`, report)
	require.Regexp(t, `2 +careful +scripted +won +yes +2 +1 failed +\+3 -1 +\S*\$`, report)
	require.Contains(t, sh(t, dir, "git show "+resultBranch(t, dir)+":leap.py"), "isleap")
	require.Len(t, s.requests("reviewer"), 1, "only the winner is reviewed")
	require.Contains(t, s.requests("reviewer")[0].Brief(), "isleap")

	judged := string(s.requests("judge")[0].Body)
	require.Regexp(t, `It fails 1 of [A-C]'s tests: \S*test_doc`, judged)
	require.NotRegexp(t, `hasty|careful|wordy|Signed|attempt-\d`, judged)

	s.cli(dir, 0, "fetch", task.GetId(), "--attempt", "1")
	require.Contains(t, sh(t, dir, "git show pi-harness/"+task.GetId()+"-attempt-1:leap.py"), "year & 3")
	require.Contains(t, s.cli(dir, 0, "diff", task.GetId(), "--attempt", "3").stdout, "Gregorian")
	require.Regexp(t, `hasty +scripted +1 +1 `, s.cli(dir, 0, "stats", "--label", label).stdout)
}

func TestTheJudgeCanTryEachPatchAndTestsDecideWithoutIt(t *testing.T) {
	t.Parallel()
	s, agents := use(t, shared[modes[0]]), leapCoders()
	agents["judge"] = scripted.Steps(
		scripted.Bash(`for p in .candidates/*; do git apply $p && python3 -Bc 'from leap import *; print(leap(1900))'; git apply -R $p; done | sort`),
		scripted.HTTPError(http.StatusUnauthorized, "no"))
	task, _ := s.race(leapYears(t), agents, "--pipeline", "solo", "--agent", "hasty", "--agent", "careful")
	require.Contains(t, s.requests("judge")[1].LastResult(), "False\nTrue")
	require.Equal(t, []string{"hasty LOST", "careful WON"}, standings(task))
	require.Contains(t, task.GetAttempts()[1].GetReason(), "The judge gave no answer")

	agents["judge"] = func(*scripted.Request) scripted.Reply { return scripted.Text("Both are fine.") }
	task, _ = s.race(leapYears(t), agents, "--pipeline", "solo", "--agent", "hasty", "--agent", "careful")
	require.Contains(t, task.GetAttempts()[1].GetReason(), "The judge gave no answer")
	require.NotContains(t, task.GetAttempts()[1].GetReason(), "schema")
}

func TestTheFirstVerifiedAttemptStopsTheRest(t *testing.T) {
	t.Parallel()
	s, agents, sleep := use(t, shared[modes[0]]), leapCoders(), uniqueSleep(600)
	careful, label := agents["careful"], "race="+rand.Text()
	agents["wordy"] = scripted.Steps(scripted.Bash(sleep + "; true"))
	agents["hasty"] = scripted.Steps(scripted.HTTPError(http.StatusUnauthorized, "no"))
	agents["careful"] = func(r *scripted.Request) scripted.Reply {
		assert.Eventually(t, func() bool {
			tasks, _ := s.Client.Tasks.ListTasks(r.Context, &harnessv1.ListTasksRequest{Labels: []string{label}})
			return len(tasks.GetTasks()) == 1 && slices.Contains(standings(tasks.GetTasks()[0]), "hasty FAILED") && running(t, sleep) == 1
		}, patience, 20*time.Millisecond)
		return careful(r)
	}
	task, _ := s.race(leapYears(t), agents, "--pipeline", "solo", "--first", "--agent", "hasty", "--agent", "wordy", "--agent", "careful", "--label", label)
	require.Equal(t, []string{"hasty FAILED", "wordy STOPPED", "careful WON"}, standings(task))
	require.Zero(t, running(t, sleep))
}

func TestAnAttemptDoesNotRepeatARivalsExternalCall(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	outside := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer outside.Close()
	s := ownFleet(t, modes[0], model.Config(scripted.Chat)+fmt.Sprintf(
		"tools: {announce: {command: 'curl -sf --noproxy \"\" %s', network: [%q]}}\n", outside.URL, outside.Listener.Addr()))
	id := s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Attempts: 2, Goal: s.goal(team{
		"coder": scripted.Steps(scripted.Call("announce", "{}"), scripted.Bash("echo done > f"), scripted.Text("Done.")),
	})})
	require.Contains(t, s.reach(id, waiting).GetWaits()[0].GetMessage(), "by a rival attempt")
	s.cli("", 0, "reject", id)
	s.finish(id, succeeded)
	require.EqualValues(t, 1, calls.Load())
}

func TestARaceSurvivesTheServerDyingAtEachOfItsDecisions(t *testing.T) {
	t.Parallel()
	s, dir, agents := ownFleet(t, modes[0], sharedConfig()), leapYears(t), leapCoders()
	agents["judge"] = shortestPatch
	id := strings.TrimSpace(s.cli(dir, 0, "run", s.goal(agents), "--detach", "--agent", "hasty", "--agent", "careful", "--agent", "wordy").stdout)
	count := func(kind string) int {
		page, _ := s.Client.Tasks.ListEvents(s.ctx(), &harnessv1.ListEventsRequest{Id: id, Types: []string{kind}})
		return len(page.GetEvents())
	}
	for _, kind := range []string{"handoff.verify", "attempts.compare", "attempts.choose"} {
		require.Eventually(t, func() bool { return count(kind) > 0 }, patience, 5*time.Millisecond)
		s.Processes[0].Kill()
		require.NoError(t, s.Processes[0].Start())
	}
	require.Equal(t, []string{"hasty LOST", "careful WON", "wordy LOST"}, standings(s.finish(id, succeeded)))
	require.Equal(t, []int{1, 1}, []int{count("attempts.compare"), count("attempts.choose")})
}
