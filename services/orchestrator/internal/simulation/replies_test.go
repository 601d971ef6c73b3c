package simulation

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/failure"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

const withFallback = "  spare: {api: openai-chat, base_url: 'http://127.0.0.1:1/v1', model: scripted}\nagents:\n  coder: {fallback_model: spare}\n"

// cycling is a coder that gives the replies in turn for 60 steps, and then finishes.
func cycling(replies ...func(step int32) *harnessv1.Message) mind {
	return team(agents{"coder": func(s *session.Session) *harnessv1.Message {
		if s.Step > 60 {
			return say("done")
		}
		return replies[int(s.Step)%len(replies)](s.Step)
	}})
}

func always(message *harnessv1.Message) func(int32) *harnessv1.Message {
	return func(int32) *harnessv1.Message { return message }
}

func TestCallsThatBringNothingNewEarnHintsAndThenAStop(t *testing.T) {
	for name, m := range map[string]mind{
		"one read":                       cycling(always(call("read", args{"content": "a"}))),
		"two reads in turn":              cycling(always(call("read", args{"content": "a"})), always(call("read", args{"content": "b"}))),
		"an edit and its undoing":        cycling(always(write("f", "a")), always(write("f", "b"))),
		"tests that differ only in time": cycling(always(call("bash", args{"command": "pytest", "path": "3s"}))),
		"a file named after waiting":     cycling(always(call("bash", args{"command": "pytest tests/test_watcher.py src/wait.py watch/", "path": "3s"}))),
		"a search for the word sleep":    cycling(always(call("bash", args{"command": "grep sleep f", "path": "1ms"}))),
	} {
		w := newWorld(t, 1, "", solo(), m)
		require.Equal(t, "stuck", w.run().GetFailure().GetReason(), name)
		require.True(t, w.heard("coder-1", "sleep between tries"), name)
		require.InDelta(t, 20, w.replies(), 1, name)
	}
}

func TestPollingAndTestingBetweenEditsAreNotStopped(t *testing.T) {
	edit := func(step int32) *harnessv1.Message { return write("f", fmt.Sprint(step)) }
	for name, m := range map[string]mind{
		"tests between edits":      cycling(edit, always(call("bash", args{"command": "pytest"}))),
		"polling":                  cycling(always(call("bash", args{"command": "sleep 5; cat status", "path": "5s"}))),
		"polling after a command":  cycling(always(call("bash", args{"command": "cat status&&sleep 0.1", "path": "100ms"}))),
		"polling that fails":       cycling(always(call("bash", args{"command": "sleep 5; test -e ready", "path": "5s", "content": "fail"}))),
		"sleeping in another step": cycling(always(call("read", args{"content": "pending"})), always(call("bash", args{"command": "sleep 5", "path": "5s"}))),
	} {
		w := newWorld(t, 1, "", solo(), m)
		require.Equal(t, succeeded, w.run().GetState(), name)
		require.False(t, w.heard("coder-1", "try something else"), name)
	}
}

func TestRepliesThatBreakOffCountAndAreNotRetriedForEver(t *testing.T) {
	for reason, limits := range map[string]*harnessv1.Limits{"quota_tokens": {Tokens: 20_000}, failure.ModelUnavailable: nil} {
		asked, spec := 0, solo()
		spec.Limits = limits
		w := newWorld(t, 1, "", spec, func(*session.Session) (*harnessv1.Message, *failure.Error) {
			asked++
			return nil, failure.New(failure.Transient, failure.ModelUnavailable, "broke off")
		})
		w.brokenOutput = 17_000
		require.Equal(t, reason, w.run().GetFailure().GetReason())
		require.Equal(t, map[string]int{"quota_tokens": 2, failure.ModelUnavailable: 8}[reason], asked)
	}
}

func TestAnUnusableReplyIsAskedForAgain(t *testing.T) {
	edit := func(step int32) *harnessv1.Message { return write("f", fmt.Sprint(step)) }
	w := newWorld(t, 1, "", solo(), cycling(edit, always(say("")), always(say("<tool_call>write</tool_call>"))))
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, files{"f": "60"}, w.delivered())

	w = newWorld(t, 1, "", solo(), cycling(always(say(""))))
	require.Equal(t, "no_answer", w.run().GetFailure().GetReason())
	require.Equal(t, 4, w.replies())
}

func TestARefusedReplysCallsNeverRun(t *testing.T) {
	coder := team(agents{"coder": func(s *session.Session) *harnessv1.Message {
		if s.Snapshot != "" {
			return say("done")
		}
		return write("by", s.Model.GetName())
	}})
	refusing := map[string]harnessv1.StopReason{"default": harnessv1.StopReason_STOP_REASON_REFUSAL}

	w := newWorld(t, 1, withFallback, solo(), coder)
	w.stops = refusing
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, files{"by": "spare"}, w.delivered())
	require.Equal(t, 1, w.count(func(e *harnessv1.Event) bool { return e.GetModelIncomplete() != nil }), "the refusal is paid for")

	w = newWorld(t, 1, "", solo(), coder)
	w.stops = refusing
	require.Equal(t, failure.ModelRefused, w.run().GetFailure().GetReason())
	require.Zero(t, w.count(func(e *harnessv1.Event) bool { return e.GetToolResult().GetSnapshot() != "" }))
	w.stops = nil
	w.resume(nil)
	require.Equal(t, succeeded, w.run().GetState())
}

func TestAPermanentErrorEndsTheTaskUnlessThereIsAFallback(t *testing.T) {
	for _, reason := range []string{failure.ModelNoQuota, failure.ModelRefused} {
		m := func(s *session.Session) (*harnessv1.Message, *failure.Error) {
			if s.Model.GetName() != "spare" {
				return nil, failure.New(failure.Fatal, reason, "the cause")
			}
			return obedient(s), nil
		}
		require.Equal(t, reason, newWorld(t, 1, "", solo(), m).run().GetFailure().GetReason())
		require.Equal(t, succeeded, newWorld(t, 1, withFallback, solo(), m).run().GetState())
	}
}
