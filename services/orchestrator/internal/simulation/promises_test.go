package simulation

import (
	"slices"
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
