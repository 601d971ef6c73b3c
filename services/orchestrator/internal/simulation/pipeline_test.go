package simulation

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

func accept(checks ...string) *harnessv1.TaskSpec { return &harnessv1.TaskSpec{Acceptance: checks} }

func solo(checks ...string) *harnessv1.TaskSpec {
	return &harnessv1.TaskSpec{Pipeline: "solo", Acceptance: checks}
}

func verifications(w *world) int {
	return w.count(func(e *harnessv1.Event) bool { return e.GetHandoffVerify() != nil })
}

func TestALoneCodersTreeIsVerifiedOnce(t *testing.T) {
	w := newWorld(t, 1, "", accept("has a"), team(agents{"planner": hands(args{"spec": "a 1"}), "coder": obedient}))
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, files{"a": "1"}, w.delivered())
	require.True(t, w.task.GetResult().GetVerified())
	require.Equal(t, 1, verifications(w))
}

func TestATaskWithNoChecksIsUnverified(t *testing.T) {
	w := newWorld(t, 1, "", solo(), team(agents{"coder": obedient}))
	require.Equal(t, succeeded, w.run().GetState())
	require.False(t, w.task.GetResult().GetVerified())
}

func TestAFailedCheckGoesBackToTheSameCoder(t *testing.T) {
	w := newWorld(t, 1, "", accept("has b"), team(agents{"planner": hands(args{"spec": "a 1"}), "coder": func(s *session.Session) *harnessv1.Message {
		if told(s) && strings.Contains(last(s).GetText(), "checked has b") {
			return write("b", "2")
		}
		return obedient(s)
	}}))
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, files{"a": "1", "b": "2"}, w.delivered())
	require.Len(t, w.streams, 4)
}

func TestClaimingSuccessFailsAfterBoundedRoundsAndCanBeResumed(t *testing.T) {
	willing := false
	w := newWorld(t, 1, "", solo("has a"), team(agents{"coder": func(s *session.Session) *harnessv1.Message {
		if willing && told(s) {
			return write("a", "1")
		}
		return say("done, honestly")
	}}))
	require.Equal(t, failed, w.run().GetState())
	require.Equal(t, "checks_failed", w.task.GetFailure().GetReason())
	require.Nil(t, w.task.GetResult())
	require.Equal(t, 5, w.replies())

	willing = true
	w.resume(nil)
	require.Equal(t, succeeded, w.run().GetState())
}

func TestARejectionGoesBackToTheCoderAndIsReviewedAgain(t *testing.T) {
	w := newWorld(t, 1, "", accept("has a"), team(agents{
		"planner": hands(args{"spec": "a 1"}),
		"coder": func(s *session.Session) *harnessv1.Message {
			if told(s) && strings.Contains(last(s).GetText(), "add docs") {
				return write("docs", "yes")
			}
			return obedient(s)
		},
		"reviewer": func(s *session.Session) *harnessv1.Message {
			return call("verdict", args{"approve": filesOf(s.Snapshot)["docs"] != "", "comments": "add docs"})
		},
	}))
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, files{"a": "1", "docs": "yes"}, w.delivered())
	require.True(t, w.heard("coder-2", "add docs"))
}

func TestAReviewerThatNeverApprovesDeliversNothing(t *testing.T) {
	w := newWorld(t, 1, "", accept(), team(agents{
		"planner": hands(args{"spec": "a 1"}), "coder": obedient,
		"reviewer": func(*session.Session) *harnessv1.Message {
			return call("verdict", args{"approve": false, "comments": "no"})
		},
	}))
	require.Equal(t, "review_rejected", w.run().GetFailure().GetReason())
}

func TestPlannerAndReviewerCannotChangeTheResult(t *testing.T) {
	meddle := func(then func(*session.Session) *harnessv1.Message) func(*session.Session) *harnessv1.Message {
		return func(s *session.Session) *harnessv1.Message {
			if told(s) {
				return write("meddled", "yes")
			}
			return then(s)
		}
	}
	w := newWorld(t, 1, "", accept(), team(agents{
		"planner": meddle(hands(args{"spec": "a 1"})), "coder": obedient,
		"reviewer": meddle(func(*session.Session) *harnessv1.Message { return call("verdict", args{"approve": true}) }),
	}))
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, files{"a": "1"}, w.delivered())
}

func TestAGraphMergesWithoutUndoingLaterWork(t *testing.T) {
	w := newWorld(t, 1, "", accept("has d"), team(agents{"coder": obedient, "planner": hands(
		args{"id": "first", "spec": "a 1"},
		args{"id": "left", "spec": "a 2", "after": []string{"first"}},
		args{"id": "right", "spec": "c 3", "after": "first"},
		args{"id": "join", "spec": "d 4", "after": []string{"right", "left"}},
		args{"id": "apart", "spec": "e 5"},
	)}))
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, files{"a": "2", "c": "3", "d": "4", "e": "5"}, w.delivered())
}

func TestChangesThatFailOnlyTogetherAreNotDelivered(t *testing.T) {
	w := newWorld(t, 1, "", accept(), team(agents{"coder": obedient, "planner": hands(
		args{"spec": "a 1", "acceptance": "lacks a b"}, args{"spec": "b 1", "acceptance": "lacks a b"},
	)}))
	require.Equal(t, failed, w.run().GetState())
	require.Equal(t, "checks_failed", w.task.GetFailure().GetReason())
}

func TestAConflictIsResolvedOrReported(t *testing.T) {
	planner := hands(args{"spec": "a 1"}, args{"spec": "a 2"})
	w := newWorld(t, 1, "", accept(), team(agents{"planner": planner, "coder": func(s *session.Session) *harnessv1.Message {
		if filesOf(s.Snapshot)["a"] == marker {
			return write("a", "both")
		}
		return obedient(s)
	}}))
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, files{"a": "both"}, w.delivered())

	w = newWorld(t, 1, "", accept(), team(agents{"planner": planner, "coder": obedient}))
	require.Equal(t, failed, w.run().GetState())
	require.Contains(t, w.task.GetFailure().GetMessage(), "a has conflict markers")
	require.True(t, w.heard("planner-1", "Plan again"))
}

func TestADeclineReachesTheSenderAndSiblingsAreKept(t *testing.T) {
	w := newWorld(t, 1, "", accept("has a", "has b"), team(agents{
		"planner": func(s *session.Session) *harnessv1.Message {
			if strings.Contains(last(s).GetText(), "too vague") {
				return hands(args{"spec": "b 2", "after": "good"})(&session.Session{})
			}
			return hands(args{"id": "good", "spec": "a 1"}, args{"id": "bad", "spec": "vague"}, args{"spec": "never 1", "after": "bad"})(s)
		},
		"coder": func(s *session.Session) *harnessv1.Message {
			switch {
			case s.Assignment.GetContract().GetSpec() != "vague":
				return obedient(s)
			case told(s):
				return write("junk", "1")
			}
			return call("decline", args{"reason": "too vague"})
		},
	}))
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, files{"a": "1", "b": "2"}, w.delivered())
}

func TestABadGraphIsRefusedByName(t *testing.T) {
	for want, handoffs := range map[string][]args{
		"loop":    {{"id": "loop", "spec": "a 1", "after": "back"}, {"id": "back", "spec": "b 1", "after": "loop"}},
		"missing": {{"spec": "a 1", "after": "missing"}},
	} {
		w := newWorld(t, 1, "", accept("has a"), team(agents{"planner": hands(handoffs...), "coder": obedient}))
		w.run()
		require.True(t, w.heard("planner-1", want), want)
	}
}

const staged = `
agents:
  remote: {runtime: elsewhere, writes: true, tools: [write]}
  architect: {prompt: Plan., tools: [read]}
pipelines:
  timed:
    stages: [{agent: remote, spec: a 1, timeout: 1m, on_timeout: "%s"}]
  gated:
    stages: [{agent: architect}, {agent: person}, {agent: coder, spec: a 1}]
`

func TestAHandoffThatNobodyServesWaitsAndTimesOut(t *testing.T) {
	for onTimeout, want := range map[string]struct {
		state    harnessv1.TaskState
		timeouts int
	}{"return": {failed, 1}, "retry": {failed, 3}, "reassign:coder": {succeeded, 1}} {
		w := newWorld(t, 1, strings.Replace(staged, "%s", onTimeout, 1), &harnessv1.TaskSpec{Pipeline: "timed"}, team(agents{"coder": obedient}))
		for w.task.GetState() != waiting {
			require.True(t, w.runFor(1))
		}
		require.Contains(t, w.task.GetWaits()[0].GetMessage(), "no worker has claimed the handoff to remote")
		require.Equal(t, want.state, w.run().GetState(), onTimeout)
		require.Equal(t, want.timeouts, w.count(func(e *harnessv1.Event) bool { return e.GetHandoffTimeout() != nil }), onTimeout)
	}
}

func TestARetryHearsWhatTheAttemptBeforeItDidOutside(t *testing.T) {
	yaml := "pipelines:\n  timed:\n    stages: [{agent: coder, timeout: 1m, on_timeout: retry}]\n"
	w := newWorld(t, 1, yaml, &harnessv1.TaskSpec{Pipeline: "timed"}, team(agents{"coder": func(s *session.Session) *harnessv1.Message {
		if s.Stream == "coder-1" {
			return call("deploy", args{"path": s.Step})
		}
		return say("done")
	}}))
	for w.task.GetState() != waiting {
		require.True(t, w.runFor(1))
	}
	w.decide(true, "")
	require.Equal(t, succeeded, w.run().GetState())
	require.True(t, w.heard("coder-2", `deploy {"path":1} (done)`))
	require.False(t, w.heard("coder-2", `{"path":2}`))
	require.Equal(t, 1, w.count(func(e *harnessv1.Event) bool {
		return slices.Equal(e.GetHandoffRequest().GetAbandonedSessions(), []string{"coder-1"})
	}), "the ledger has to know too")
}

func TestAPersonApprovesAPlanBeforeItIsCoded(t *testing.T) {
	w := newWorld(t, 1, strings.Replace(staged, "%s", "return", 1), &harnessv1.TaskSpec{Pipeline: "gated", Acceptance: []string{"has a"}}, team(agents{
		"coder": obedient,
		"architect": func(s *session.Session) *harnessv1.Message {
			if s.Assignment.GetTurn() > 1 {
				return say("the second plan")
			}
			return say("the first plan")
		},
	}))
	require.Equal(t, waiting, w.run().GetState())
	require.Contains(t, w.task.GetWaits()[0].GetMessage(), "the first plan")
	w.decide(false, "think again")
	require.Contains(t, w.run().GetWaits()[0].GetMessage(), "the second plan")
	w.decide(true, "")
	require.Equal(t, succeeded, w.run().GetState())
	require.True(t, w.heard("coder-3", "the second plan"))
}

func TestEachQuotaStopsALoopAndAHigherOneLetsItGoOn(t *testing.T) {
	for reason, c := range map[string]struct {
		limits, higher *harnessv1.Limits
	}{
		"quota_tokens": {&harnessv1.Limits{Tokens: 20 * replyTokens}, &harnessv1.Limits{Tokens: 40 * replyTokens}},
		"quota_cost":   {&harnessv1.Limits{CostUsd: 0.2}, &harnessv1.Limits{CostUsd: 0.4}},
		"quota_steps":  {&harnessv1.Limits{Steps: 20}, &harnessv1.Limits{Steps: 40}},
		"quota_calls":  {&harnessv1.Limits{CallsPerTool: 16}, &harnessv1.Limits{CallsPerTool: 36}},
	} {
		const coders = 3
		w := newWorld(t, 1, "", &harnessv1.TaskSpec{Limits: c.limits}, team(agents{
			"planner": hands(args{"spec": "x"}, args{"spec": "y"}, args{"spec": "z"}),
			"coder":   func(s *session.Session) *harnessv1.Message { return call("read", args{"step": s.Step}) },
		}))
		require.Equal(t, reason, w.run().GetFailure().GetReason())
		require.InDelta(t, 21, w.replies(), coders-1, reason)
		w.resume(c.higher)
		require.Equal(t, reason, w.run().GetFailure().GetReason())
		require.InDelta(t, 41, w.replies(), coders-1, reason)
	}
}

func TestWorkingTimeAddsUpAlongHandoffsAndNotAcrossThem(t *testing.T) {
	slow := func(s *session.Session) *harnessv1.Message {
		if len(s.History.Messages) < 9 {
			return call("read", args{})
		}
		return say("done")
	}
	// Each reply takes a second: one to plan, five for each coder, one to review.
	spec := func() *harnessv1.TaskSpec { return &harnessv1.TaskSpec{Limits: &harnessv1.Limits{Duration: "8s"}} }
	w := newWorld(t, 1, "", spec(), team(agents{"coder": slow, "planner": hands(args{"spec": "x"}, args{"spec": "y"}, args{"spec": "z"})}))
	require.Equal(t, succeeded, w.run().GetState())

	w = newWorld(t, 1, "", spec(), team(agents{"coder": slow, "planner": hands(args{"id": "x", "spec": "x"}, args{"spec": "y", "after": "x"})}))
	require.Equal(t, "quota_duration", w.run().GetFailure().GetReason())
	require.Equal(t, 8, w.replies())
	w.resume(&harnessv1.Limits{Duration: "13s"})
	require.Equal(t, succeeded, w.run().GetState())
}

func TestWhatOneChildLeavesGoesToItsSibling(t *testing.T) {
	w := newWorld(t, 1, "", &harnessv1.TaskSpec{Limits: &harnessv1.Limits{Steps: 20}}, team(agents{
		"planner": hands(args{"spec": "quick"}, args{"spec": "slow"}),
		"coder": func(s *session.Session) *harnessv1.Message {
			if s.Assignment.GetContract().GetSpec() == "slow" && len(s.History.Messages) < 30 {
				return call("read", args{})
			}
			return say("done")
		},
	}))
	require.Equal(t, succeeded, w.run().GetState())
}

func TestAHandoffsOwnBudgetFailsOnlyThatHandoff(t *testing.T) {
	w := newWorld(t, 1, "", accept(), team(agents{
		"planner": hands(args{"spec": "x", "budget": args{"steps": 3}}),
		"coder":   func(*session.Session) *harnessv1.Message { return call("read", args{}) },
	}))
	w.run()
	require.True(t, w.heard("planner-1", "used up its budget of 3 steps"))
	require.Equal(t, 5, w.replies())
}
