package pi

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

// runDisturbed runs built-in planner, Pi coder and built-in reviewer, and disturbs them in the middle of the second
// call of the coder's second reply. It returns the coder's requests, less what names the run.
func runDisturbed(t *testing.T, disturb func(*site, *fleet.Process)) []string {
	s := newSite(t)
	worker, sleep := s.startWorker(), fmt.Sprintf("sleep 3.0%08d", rand.IntN(1e8))
	s.submit(&harnessv1.TaskSpec{Model: "claude", Acceptance: []string{"grep -q three log"}}, team{"coder": scripted.Steps(
		scripted.Call("write", `{ "content": "start\n",  "path": "log" }`).Thought("Begin with the file."),
		scripted.Bash("echo one >> log").And("bash", scripted.Args{"command": "echo two >> log; " + sleep + "; cat log"}).
			And("bash", scripted.Args{"command": "echo three >> log"}).Thought("Now three effects."),
		scripted.Text("Done."),
	)})
	if disturb != nil {
		require.Eventually(s, func() bool {
			return slices.Contains(strings.Split(s.execute("", nil, "ps", "-A", "-o", "args="), "\n"), sleep)
		}, patience, 50*time.Millisecond)
		disturb(s, worker)
	}
	require.Contains(s, s.succeed(), "@@ -0,0 +1,4 @@\n+start\n+one\n+two\n+three\n")
	require.Len(s, s.requests("planner"), 1)
	require.Len(s, s.requests("reviewer"), 1)
	require.Len(s, slices.DeleteFunc(s.events("tool.call"), func(e *harnessv1.Event) bool { return e.GetAgent() != "coder" }), 4)

	var bodies []string
	for _, request := range s.requests("coder") {
		require.Contains(s, request.System, "running inside pi")
		// A signature covers the tag. The scripted model has checked it against the conversation before it.
		body := regexp.MustCompile(`"signature":"[^"]+"`).ReplaceAllString(string(request.Body), "SIGNATURE")
		bodies = append(bodies, strings.NewReplacer(s.tag, "TAG", s.id, "ID", sleep, "SLEEP").Replace(body))
	}
	return bodies
}

func TestAKillInMidCommandRepeatsNoEffectAndChangesNoRequest(t *testing.T) {
	undisturbed := runDisturbed(t, nil)
	require.Len(t, undisturbed, 3)
	require.Contains(t, undisturbed[2], "Now three effects.")

	t.Run("the executor", func(t *testing.T) {
		require.Equal(t, undisturbed, runDisturbed(t, func(s *site, _ *fleet.Process) {
			executor := shared.Of("executor")[0]
			executor.Kill()
			require.Len(s, s.events("tool.result"), 3, "the handoff and two calls, and not the one that was running")
			require.NoError(s, executor.Start())
		}))
	})
	t.Run("Pi", func(t *testing.T) {
		t.Parallel()
		var restarts func() int
		require.Equal(t, undisturbed, runDisturbed(t, func(s *site, worker *fleet.Process) {
			require.NoError(s, syscall.Kill(s.piProcesses(worker)[0], syscall.SIGKILL))
			restarts = func() int { return len(s.piProcesses(worker)) - 1 }
		}))
		require.Equal(t, 1, restarts())
	})
	t.Run("the worker", func(t *testing.T) {
		t.Parallel()
		require.Equal(t, undisturbed, runDisturbed(t, func(s *site, worker *fleet.Process) {
			worker.Kill()
			s.startWorker()
		}))
	})
}

func TestSteeringReachesPiOnceAcrossKills(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	worker := s.startWorker()
	killPi := func(n int) { assert.NoError(s, syscall.Kill(s.piProcesses(worker)[n], syscall.SIGKILL)) }
	killSecond := sync.OnceFunc(func() { killPi(1) })
	steps := scripted.Steps(scripted.Bash("echo ask-first >> log"), scripted.Bash("echo second >> log"), scripted.Text("Done."))
	s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Acceptance: []string{"test -f log"}}, team{"coder": func(r *scripted.Request) scripted.Reply {
		if r.Step() == 1 {
			killSecond()
		}
		return steps(r)
	}})
	s.held()
	for text, mode := range map[string]harnessv1.SteeringMode{"/quit is only text": 0, "Then tidy up.": harnessv1.SteeringMode_STEERING_MODE_FOLLOW_UP} {
		_, err := s.Steer(s.ctx, &harnessv1.SteerTaskRequest{Id: s.id, Text: text, Mode: mode})
		require.NoError(s, err)
	}
	killPi(0)
	s.approve()
	require.Contains(s, s.succeed(), "@@ -0,0 +1,2 @@\n+ask-first\n+second\n")

	requests := s.requests("coder")
	require.Len(s, requests, 4)
	require.Equal(s, "/quit is only text", requests[1].Last().Text)
	require.False(s, requests[2].Mentions("Then tidy up."))
	require.Equal(s, "Then tidy up.", requests[3].Last().Text)
	require.Equal(s, 1, strings.Count(string(requests[3].Body), "/quit is only text"))
	require.Len(s, s.piProcesses(worker), 3)
}

func TestPiCompactsThroughTheHarnessAndRecoversAfterwards(t *testing.T) {
	for name, overflows := range map[string]bool{"near the window's end": false, "after the provider's refusal": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			worker := s.startWorker()
			killPi := sync.OnceFunc(func() { assert.NoError(s, syscall.Kill(s.piProcesses(worker)[0], syscall.SIGKILL)) })
			s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Model: "small", Acceptance: []string{"test -f log"}}, team{
				"": func(*scripted.Request) scripted.Reply { return scripted.Text("THE SUMMARY of " + s.tag) },
				"coder": func(r *scripted.Request) scripted.Reply {
					switch {
					case r.Mentions("last-step"):
						return scripted.Text("Done.")
					case r.Mentions("THE SUMMARY"):
						killPi()
						return scripted.Bash("echo last-step | tee -a log")
					case overflows && r.Step() == 3:
						return scripted.HTTPError(400, "This model's maximum context length is 16000 tokens")
					}
					return scripted.Bash("seq 100000 101500")
				},
			})
			require.Contains(s, s.succeed(), "@@ -0,0 +1 @@\n+last-step\n")
			require.NotEmpty(s, s.requests(""), "the request for a summary")
			requests := s.requests("coder")
			before, after := requests[len(requests)-2], requests[len(requests)-1]
			require.Equal(s, before.Items, after.Items[:len(before.Items)])
			require.Len(s, s.piProcesses(worker), 2)
		})
	}
}
