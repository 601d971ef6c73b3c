package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func (s *site) awaitProcesses(commandLine string, want int) {
	s.Helper()
	require.Eventually(s, func() bool { return running(s.T, commandLine) == want }, patience, 20*time.Millisecond)
}

func TestKillingTheServerInMidCommandRepeatsNothing(t *testing.T) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			s := ownFleet(t, mode, sharedConfig())
			sleep := uniqueSleep(2)
			id := s.submit(&harnessv1.TaskSpec{Goal: s.coding("echo x >> f; " + sleep + "; true")})
			s.awaitProcesses(sleep, 1)
			require.Eventually(t, func() bool {
				calls, _ := s.Client.Tasks.ListEvents(s.ctx(), &harnessv1.ListEventsRequest{Id: id, Types: []string{"tool.call"}, Agent: "coder"})
				return len(calls.GetEvents()) == 1
			}, patience, 5*time.Millisecond)
			for _, p := range s.Processes {
				p.Kill()
			}
			require.Eventually(t, func() bool { return running(t, sleep) == 0 }, time.Second, 10*time.Millisecond, "the command outlived its server")
			for _, p := range s.Processes {
				require.NoError(t, p.Start())
			}
			s.finish(id, succeeded)
			require.Equal(t, 1, strings.Count(s.patch(id), "\n+x"))
			require.Len(t, s.requests("planner"), 1)
			require.Len(t, s.requests("coder"), 2)
		})
	}
}

func TestCancelStopsEveryProcessAndResumeGoesOn(t *testing.T) {
	inBothModes(t, func(s *site) {
		sleep := uniqueSleep(4)
		id := s.submit(&harnessv1.TaskSpec{Goal: s.coding("echo kept > first", fmt.Sprintf("echo x >> second; setsid %s & %[1]s; true", sleep))})
		s.awaitProcesses(sleep, 2)
		s.cli("", 0, "cancel", id)
		require.Zero(s, running(s.T, sleep))
		s.finish(id, cancelled)
		require.Contains(s, s.patch(id), "+kept")
		require.NotContains(s, s.patch(id), "second")

		s.cli("", 0, "resume", id)
		s.finish(id, succeeded)
		require.Equal(s, 1, strings.Count(s.patch(id), "\n+x"))
		require.Len(s, s.requests("coder"), 3)
	})
}

func TestCancelReachesTheModelRequestAndARunningCheck(t *testing.T) {
	inBothModes(t, func(s *site) {
		asked, hungUp := make(chan struct{}), make(chan struct{})
		id := s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Goal: s.goal(team{"coder": func(r *scripted.Request) scripted.Reply {
			close(asked)
			<-r.Context.Done()
			close(hungUp)
			return scripted.Text("Too late.")
		}})})
		<-asked
		s.cli("", 0, "cancel", id)
		<-hungUp

		sleep := uniqueSleep(100)
		id = s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Goal: s.coding("touch made"), Acceptance: []string{"test -f made && " + sleep + " && true"}})
		s.awaitProcesses(sleep, 1)
		s.cli("", 0, "cancel", id)
		require.Zero(s, running(s.T, sleep))
	})
}

func TestEachQuotaStopsAModelThatLoopsForEver(t *testing.T) {
	inBothModes(t, func(s *site) {
		for reason, limits := range map[string]*harnessv1.Limits{
			"quota_tokens": {Tokens: 9500}, "quota_cost": {CostUsd: 0.0095}, "quota_steps": {Steps: 10}, "quota_calls": {CallsPerTool: 9},
		} {
			loop := scripted.Steps(scripted.Call("ls", "{}").Using(900, 100))
			id := s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Limits: limits, Goal: s.goal(team{"coder": loop})})
			task := s.finish(id, failed)
			require.Equal(s, reason, task.GetFailure().GetReason())
			require.Len(s, s.requests("coder"), 10, reason)
			require.EqualValues(s, 10, task.GetUsage().GetSteps())
		}

		sleep := uniqueSleep(100)
		id := s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Limits: &harnessv1.Limits{Duration: "1s"}, Goal: s.coding(sleep + "; true")})
		require.Equal(s, "quota_duration", s.finish(id, failed).GetFailure().GetReason())
		require.Zero(s, running(s.T, sleep))

		id = s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Limits: &harnessv1.Limits{Steps: 2}, Goal: s.coding("echo x >> f", "echo x >> f", "echo x >> f")})
		s.finish(id, failed)
		_, err := s.Client.Tasks.ResumeTask(s.ctx(), &harnessv1.ResumeTaskRequest{Id: id, Limits: &harnessv1.Limits{Steps: 4}})
		require.NoError(s, err)
		s.finish(id, succeeded)
		require.Equal(s, 3, strings.Count(s.patch(id), "\n+x"))
	})
}

func TestATenantsQuotaHoldsAcrossItsTasks(t *testing.T) {
	t.Parallel()
	s := ownFleet(t, modes[0], sharedConfig()+"tenants:\n  default: {steps: 30}\n")
	goal := s.goal(team{"coder": func(r *scripted.Request) scripted.Reply { return scripted.Bash(fmt.Sprint("echo ", r.Step())) }})
	ids := []string{s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Goal: goal}), s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Goal: goal})}
	for _, id := range ids {
		require.Equal(t, "quota_tenant", s.finish(id, failed).GetFailure().GetReason())
	}
	require.Contains(t, []int{30, 31}, len(s.requests("coder")))
}

func TestAnApprovalWaitsAcrossARestartAndRecordsWhoGaveIt(t *testing.T) {
	t.Parallel()
	s := ownFleet(t, modes[0], sharedConfig())
	calls := scripted.Bash("echo sibling >> f").And("bash", `{"command":"echo ask-first >> f"}`).And("bash", `{"command":"echo ask-first again >> f"}`)
	id := s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Goal: s.goal(team{"coder": scripted.Steps(calls, scripted.Text("Done."))})})
	require.Contains(t, s.cli("", 3, "attach", id).all, "this needs a person")
	s.Processes[0].Kill()
	require.NoError(t, s.Processes[0].Start())

	s.cli("", 0, "approve", id)
	require.Contains(t, s.reach(id, waiting).GetWaits()[0].GetArguments(), "again")
	s.cli("", 0, "reject", id)
	s.finish(id, succeeded)
	require.Contains(t, s.patch(id), "@@\n+sibling\n+ask-first\n")
	require.NotContains(t, s.patch(id), "again")
	var deciders []string
	for _, event := range s.events(id) {
		if decision := event.GetTaskDecide(); decision != nil {
			deciders = append(deciders, decision.GetBy())
		}
	}
	require.Equal(t, []string{"admin", "admin"}, deciders)
}

func TestAPausedTaskTakesSteeringAndResumes(t *testing.T) {
	inBothModes(t, func(s *site) {
		id := s.submit(&harnessv1.TaskSpec{Pipeline: "solo", Goal: s.goal(team{"coder": func(r *scripted.Request) scripted.Reply {
			if r.Mentions("that will do") {
				return scripted.Text("Done.")
			}
			return scripted.Bash(fmt.Sprint("echo ", r.Step())).After(50 * time.Millisecond)
		}})})
		s.cli("", 0, "pause", id)
		s.reach(id, paused)
		asked := len(s.requests("coder"))
		s.cli("", 0, "steer", id, "that will do")
		s.cli("", 0, "resume", id)
		s.finish(id, succeeded)
		require.Len(s, s.requests("coder"), asked+1)
	})
}

func TestAForkGoesOnFromAStepsConversationAndFiles(t *testing.T) {
	inBothModes(t, func(s *site) {
		id := s.submit(&harnessv1.TaskSpec{Goal: s.goal(team{"coder": func(r *scripted.Request) scripted.Reply {
			switch {
			case r.Step() == 0:
				return scripted.Bash("echo one > shared")
			case r.Step() > 1:
				return scripted.Text("Done.")
			case r.Mentions("go left"):
				return scripted.Bash("echo left > way")
			}
			return scripted.Bash("echo right > way")
		}})})
		s.finish(id, succeeded)
		require.NotContains(s, s.cli("", 0, "diff", id, "--step", "2").stdout, "right")

		fork, err := s.Client.Tasks.ForkTask(s.ctx(), &harnessv1.ForkTaskRequest{Id: id, Step: 2, Instruction: "go left", Model: "claude"})
		require.NoError(s, err)
		s.finish(fork.GetId(), succeeded)
		require.Contains(s, s.patch(id), "+right")
		s.cli("", 0, "delete", id)
		require.Contains(s, s.patch(fork.GetId()), "+one")
		require.Contains(s, s.patch(fork.GetId()), "+left")
		require.Len(s, s.requests("planner"), 1)
		require.Equal(s, scripted.Messages, s.requests("coder")[3].API)
	})
}
