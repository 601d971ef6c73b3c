package simulation

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

func heedful(s *session.Session) *harnessv1.Message {
	if told(s) && strings.Contains(last(s).GetText(), "also b") {
		return write("b", "1")
	}
	return obedient(s)
}

// ending reports whether the pipeline needs no more than its present mail to succeed, so that a message comes too late.
func (w *world) ending() bool {
	s := w.streams[machine.Pipeline]
	p := foldPipeline(s.events).At(w.now)
	for _, mail := range s.inbox {
		p.Receive(proto.CloneOf(mail))
		p.Next()
	}
	return p.Finished()
}

func TestWhatIsDeliveredIsWhatThePersonApproved(t *testing.T) {
	yaml := "pipelines:\n  signed:\n    stages: [{agent: coder, spec: a 1}, {agent: person}]\n"
	w := newWorld(t, 1, yaml, &harnessv1.TaskSpec{Pipeline: "signed"}, team(agents{"coder": heedful}))
	require.Equal(t, waiting, w.run().GetState())
	w.steer(&harnessv1.Steering{Text: "also b"})
	w.decide(true, "")
	require.Equal(t, waiting, w.run().GetState(), "the files changed after they were approved")
	w.decide(true, "")
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, files{"a": "1", "b": "1"}, w.delivered())
}

func TestAFollowUpIsReviewedWheneverItIsSent(t *testing.T) {
	for at := 1; ; at++ {
		var reviewed files
		w := newWorld(t, uint64(at), "", accept(), team(agents{
			"planner": hands(args{"spec": "a 1"}), "coder": heedful,
			"reviewer": func(s *session.Session) *harnessv1.Message {
				reviewed = filesOf(s.Snapshot)
				return call("verdict", args{"approve": true})
			},
		}))
		if !w.runFor(at) || w.ending() {
			require.Greater(t, at, 3)
			return
		}
		w.steer(&harnessv1.Steering{Text: "also b", Mode: harnessv1.SteeringMode_STEERING_MODE_FOLLOW_UP})
		require.Equal(t, succeeded, w.run().GetState())
		require.Equal(t, files{"a": "1", "b": "1"}, w.delivered(), "sent after %d turns", at)
		require.Equal(t, w.delivered(), reviewed, "sent after %d turns", at)
	}
}

func TestAPipelineThatOnlyReadsCanBeSteered(t *testing.T) {
	yaml := "agents:\n  analyst: {prompt: Look., tools: [read], writes: false}\npipelines:\n  ask:\n    stages: [{agent: analyst}]\n"
	for at := 1; ; at++ {
		w := newWorld(t, uint64(at), yaml, &harnessv1.TaskSpec{Pipeline: "ask"}, team(agents{"analyst": obedient}))
		if !w.runFor(at) || w.ending() {
			require.Greater(t, at, 3)
			return
		}
		w.steer(&harnessv1.Steering{Text: "be brief", Mode: harnessv1.SteeringMode_STEERING_MODE_FOLLOW_UP})
		require.Equal(t, succeeded, w.run().GetState(), "sent after %d turns", at)
		require.True(t, w.heard("analyst-1", "be brief"), "sent after %d turns", at)
	}
}

func TestAMergeThatBreaksAnInvariantIsNotDelivered(t *testing.T) {
	yaml := "checks:\n  invariants: [{command: lacks a b}]\n"
	planner := hands(args{"spec": "a 1"}, args{"spec": "b 1"})
	w := newWorld(t, 1, yaml, accept(), team(agents{"planner": planner, "coder": obedient}))
	require.Equal(t, waiting, w.run().GetState())
	require.Contains(t, w.task.GetWaits()[0].GetMessage(), "invariant")
	w.decide(true, "")
	require.Equal(t, succeeded, w.run().GetState(), "a person can still waive it")

	w = newWorld(t, 1, yaml, accept(), team(agents{"planner": planner, "coder": func(s *session.Session) *harnessv1.Message {
		if told(s) && strings.Contains(last(s).GetText(), "checked lacks a b") {
			return write("b", "")
		}
		return obedient(s)
	}}))
	require.Equal(t, succeeded, w.run().GetState())
	require.True(t, w.delivered().pass("lacks a b"))
}

func TestAStageOverItsBudgetCanBeResumed(t *testing.T) {
	yaml := "pipelines:\n  tight:\n    stages: [{agent: coder, budget: {steps: 3}}]\n"
	w := newWorld(t, 1, yaml, &harnessv1.TaskSpec{Pipeline: "tight"}, team(agents{"coder": func(*session.Session) *harnessv1.Message {
		return call("read", args{})
	}}))
	require.Equal(t, "quota_steps", w.run().GetFailure().GetReason())
	require.Equal(t, 3, w.replies())
	w.resume(nil)
	require.Equal(t, "quota_steps", w.run().GetFailure().GetReason())
	require.Equal(t, 6, w.replies())
}

func TestPausingDoesNotRenewAnAgentsLimit(t *testing.T) {
	w := newWorld(t, 1, "agents:\n  coder: {limits: {steps: 10}}\n", solo(), team(agents{"coder": func(*session.Session) *harnessv1.Message {
		return call("read", args{})
	}}))
	for w.replies() < 5 {
		require.True(t, w.runFor(1))
	}
	w.halt(paused)
	require.Equal(t, paused, w.run().GetState())
	w.resume(nil)
	require.Equal(t, "quota_steps", w.run().GetFailure().GetReason())
	require.Equal(t, 10, w.replies())
}

func TestCodersWhoseChecksFailGoOnSideBySide(t *testing.T) {
	for seed := range uint64(seeds) {
		w := newWorld(t, seed, "", accept(), team(agents{
			"planner": hands(args{"spec": "x", "acceptance": "has x"}, args{"spec": "y", "acceptance": "has y"}),
			"coder": func(s *session.Session) *harnessv1.Message {
				if s.Assignment.GetTurn() == 1 {
					return say("done")
				}
				return call("deploy", args{})
			},
		}))
		require.Len(t, w.run().GetWaits(), 2, "seed %d: one coder holds the whole budget", seed)
	}
}
