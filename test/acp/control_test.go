//go:build linux

package acp

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// withRules are the agents whose own calls can be checked.
var withRules = []string{"claude", "gemini", "opencode", "qwen"}

func (s site) decide(id string, after int64, approve bool) (seq int64, question string) {
	events := s.watch(id, after, func(event *harnessv1.Event) bool { return len(event.GetTaskWaits().GetWaits()) > 0 })
	last := events[len(events)-1]
	require.NotEmpty(s, last.GetTaskWaits().GetWaits(), events.String())
	decide, wait := s.Client.Tasks.RejectTask, last.GetTaskWaits().GetWaits()[0]
	if approve {
		decide = s.Client.Tasks.ApproveTask
	}
	_, err := decide(s.Context(), &harnessv1.DecideRequest{Id: id, WaitId: wait.GetId(), Comment: "So I say."})
	require.NoError(s, err)
	return last.GetSeq(), wait.GetMessage()
}

func TestRulesAndApprovalsHoldForAnAgentsOwnCalls(t *testing.T) {
	eachAgent(t, func(s site) {
		script := newScript(func(r *scripted.Request) scripted.Reply {
			switch {
			case !r.Mentions("that is forbidden"):
				return s.note("denied")
			case !r.Mentions("So I say."):
				return s.note("ask-rejected")
			}
			return step(r, s.note("ask-approved"))
		})
		id := s.submit(script, &harnessv1.TaskSpec{Config: s.coder(`rules: [
			{when: 'command.contains("denied")', action: deny, reason: that is forbidden}, {when: 'command.contains("ask-")', action: ask, reason: look first}]`)})
		seq, question := s.decide(id, 0, false)
		require.Contains(s, question, "ask-rejected")
		_, question = s.decide(id, seq, true)
		require.Contains(s, question, "ask-approved")
		s.succeeds(id)
		require.Equal(s, []string{"ask-approved"}, s.added(id))
		require.Len(s, script.seen(), 4, "a reply that waited for a person is not asked for again")
	}, withRules...)
}

func TestProtectedFilesAndExternalCallsAreGuarded(t *testing.T) {
	eachAgent(t, func(s site) {
		invoice := "ask-" + s.name
		script := newScript(func(r *scripted.Request) scripted.Reply {
			if !r.Mentions("keep.txt is protected") {
				return s.shell("echo undone >> log.txt; echo changed > keep.txt")
			}
			return step(r, s.note("before"), s.invoice(invoice), s.note("after"))
		})
		id := s.submit(script, &harnessv1.TaskSpec{Protect: []string{"keep.txt"}})
		_, question := s.decide(id, 0, true)
		require.Contains(s, question, "it costs money")
		s.succeeds(id)
		require.Equal(s, []string{"before", "after"}, s.added(id))
		require.Equal(s, 1, billing.count(invoice))
		seen := script.seen()
		require.True(s, seen[len(seen)-1].Mentions("sent "+invoice))
	})
}

func TestAnAgentIsPausedSteeredAndForked(t *testing.T) {
	eachAgent(t, func(s site) {
		asked, proceed := make(chan struct{}, 1), make(chan struct{})
		script := newScript(func(r *scripted.Request) scripted.Reply {
			if results(r) == 1 && !r.Mentions("Say ") {
				asked <- struct{}{}
				<-proceed
			}
			word := "plain"
			for _, said := range []string{"steered", "forked"} {
				if r.Mentions("Say " + said) {
					word = said
				}
			}
			return step(r, s.note("one"), s.note(word), s.note(word))
		})
		id := s.submit(script, &harnessv1.TaskSpec{})
		<-asked
		// The second request leaves while the first step is being saved. A pause at that moment would come between the two.
		s.watch(id, 0, is("checkpoint.save"))
		_, err := s.Client.Tasks.PauseTask(s.Context(), &harnessv1.PauseTaskRequest{Id: id})
		require.NoError(s, err)
		s.watch(id, 0, is("task.halt"))
		close(proceed)
		paused := s.watch(id, 0, is("task.end"))
		require.Equal(s, harnessv1.TaskState_TASK_STATE_PAUSED, paused[len(paused)-1].GetTaskEnd().GetState(), paused.String())

		_, err = s.Client.Steer(s.Context(), &harnessv1.SteerTaskRequest{Id: id, Text: "Say steered."})
		require.NoError(s, err)
		_, err = s.Client.Tasks.ResumeTask(s.Context(), &harnessv1.ResumeTaskRequest{Id: id})
		require.NoError(s, err)
		s.watch(id, paused[len(paused)-1].GetSeq(), is("task.resume"))
		s.succeeds(id)
		require.Equal(s, []string{"one", "plain", "steered"}, s.added(id))

		fork, err := s.Client.Tasks.ForkTask(s.Context(), &harnessv1.ForkTaskRequest{Id: id, Step: 1, Instruction: "Say forked."})
		require.NoError(s, err)
		s.succeeds(fork.GetId())
		require.Equal(s, []string{"one", "forked", "forked"}, s.added(fork.GetId()))
	})
}

func TestCancelEndsAnAgentsProcesses(t *testing.T) {
	eachAgent(t, func(s site) {
		id := s.submit(steps(s.shell("echo started > log.txt && tail -f log.txt")), &harnessv1.TaskSpec{})
		executor := s.Of("executor")[0].Pid()
		s.awaitProcess(executor, "tail\x00-f")
		_, err := s.Client.Tasks.CancelTask(s.Context(), &harnessv1.CancelTaskRequest{Id: id})
		require.NoError(s, err)
		s.ends(id, harnessv1.TaskState_TASK_STATE_CANCELLED)
		require.Empty(s, slices.Concat(descendants(executor, "tail\x00-f"), descendants(executor, tools)))
	})
}

func TestAnAgentThatCannotWorkSaysWhy(t *testing.T) {
	const hello = `read -r line; echo '{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":1,"agentCapabilities":{}}}'; cat`
	broken := []struct{ name, command, message string }{
		{"missing", `[no-such-agent]`, "`no-such-agent` is not on the sandbox's PATH"},
		{"crashing", `[sh, -c, "echo out of luck >&2; exit 0"]`, "out of luck"},
		{"silent", `[sh, -c, "echo waiting for a login >&2; sleep 600"]`, "did nothing for 3s\nThe end of its output:\nwaiting for a login"},
		{"old", fmt.Sprintf(`[sh, -c, %q]`, hello), "is too old: it cannot resume a session. Install its newest version with `get it`"},
	}
	config := "  timeout: 3s\nruntimes:\n"
	for _, agent := range broken {
		config += fmt.Sprintf("  %s: {command: %s, install: get it, apis: [openai-chat], state: [.state]}\n", agent.name, agent.command)
	}
	s := site{T: t}.alone(config, nil)
	var ids []string
	for _, agent := range broken {
		s.dialect = dialect{name: agent.name, api: scripted.Chat}
		ids = append(ids, s.submit(steps(), &harnessv1.TaskSpec{}))
	}
	for i, agent := range broken {
		task, _ := s.ends(ids[i], harnessv1.TaskState_TASK_STATE_FAILED)
		require.Contains(t, task.GetFailure().GetMessage(), agent.message)
	}
}
