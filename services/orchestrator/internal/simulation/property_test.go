package simulation

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

const seeds = 60

// randomGraph returns handoffs that each write a file of their own, and the files that they make together.
func randomGraph(w *world) ([]args, files) {
	var handoffs []args
	want := files{}
	for i := range 1 + w.random.IntN(5) {
		name := fmt.Sprint("f", i)
		var after []string
		for before := range i {
			if w.random.IntN(3) == 0 {
				after = append(after, fmt.Sprint("f", before))
			}
		}
		handoffs, want[name] = append(handoffs, args{"id": name, "spec": name + " v", "after": after, "acceptance": "has " + name}), "v"
	}
	return handoffs, want
}

func requireOneResultEach(t *testing.T, w *world) {
	results := map[string]int{}
	for _, event := range w.journal {
		if id := event.GetToolCall().GetCallId(); id != "" {
			require.NotContains(t, results, id)
			results[id] = 0
		}
		if id := event.GetToolResult().GetCallId(); id != "" {
			results[id]++
		}
	}
	for id, count := range results {
		require.Equal(t, 1, count, id)
	}
}

func TestCrashesPausesAndCancelsChangeNeitherTheResultNorTheNumberOfReplies(t *testing.T) {
	for seed := range uint64(seeds) {
		w := newWorld(t, seed, "", accept("has f0"), nil)
		handoffs, want := randomGraph(w)
		w.mind, w.crashes = team(agents{"planner": hands(handoffs...), "coder": obedient}), 0.2
		for w.runFor(1+w.random.IntN(25)) && w.task.GetState() != succeeded {
			w.halt([]harnessv1.TaskState{paused, cancelled}[w.random.IntN(2)])
			w.runFor(w.random.IntN(15))
			w.resume(nil)
		}
		require.Equal(t, succeeded, w.run().GetState(), "seed %d", seed)
		require.Equal(t, want, w.delivered(), "seed %d", seed)
		require.Equal(t, 2+2*len(handoffs), w.replies(), "seed %d", seed)
		requireOneResultEach(t, w)
	}
}

func TestWhateverAgentsDoATaskEndsAndOnlyVerifiedWorkIsDelivered(t *testing.T) {
	endings := map[harnessv1.TaskState]int{}
	for seed := range uint64(seeds) {
		w := newWorld(t, seed, "", &harnessv1.TaskSpec{Acceptance: []string{"has f0", "lacks f1 f2"}, Limits: &harnessv1.Limits{Steps: 60}}, nil)
		erratic := func(s *session.Session) *harnessv1.Message {
			handoffs, _ := randomGraph(w)
			switch roll := w.random.IntN(20); {
			case roll == 0:
				return call("decline", args{"reason": "no"})
			case roll == 1:
				return call("handoff", args{"to": "nobody"})
			case roll < 4:
				return write(fmt.Sprint("f", w.random.IntN(2)), fmt.Sprint(roll))
			case roll < 6:
				return say("done")
			case s.Agent.GetName() == "planner":
				return hands(handoffs...)(&session.Session{})
			case s.Agent.GetName() == "reviewer":
				return call("verdict", args{"approve": roll > 10})
			}
			return obedient(s)
		}
		w.mind, w.crashes = team(agents{"planner": erratic, "coder": erratic, "reviewer": erratic}), 0.1
		state := w.run().GetState()
		if state == failed {
			w.resume(&harnessv1.Limits{Steps: 120})
			state = w.run().GetState()
		}
		endings[state]++
		require.Contains(t, []harnessv1.TaskState{succeeded, failed}, state, "seed %d", seed)
		if delivered := w.delivered(); state == succeeded {
			require.True(t, delivered.pass("has f0") && delivered.pass("lacks f1 f2"), "seed %d", seed)
			for content := range maps.Values(delivered) {
				require.NotEqual(t, marker, content, "seed %d", seed)
			}
		}
	}
	require.Len(t, endings, 2, "the seeds must reach both endings")
}

func TestQueuedFollowUpsEachHappenOnceThroughCrashesAndPauses(t *testing.T) {
	for seed := range uint64(seeds) {
		w := newWorld(t, seed, "", accept("has f0"), nil)
		handoffs, want := randomGraph(w)
		w.mind, w.crashes = team(agents{"planner": hands(handoffs...), "coder": func(s *session.Session) *harnessv1.Message {
			var name string
			if _, err := fmt.Sscanf(s.Assignment.GetContract().GetSpec(), "add %s", &name); err == nil && told(s) {
				return write(name, "v")
			}
			return obedient(s)
		}}), 0.2
		for _, name := range []string{"x", "y", "z"} {
			want[name] = "v"
			w.revise(&harnessv1.RevisionRequest{Kind: harnessv1.RevisionKind_REVISION_KIND_CONTINUE, Text: "add " + name, Acceptance: []string{"has " + name}})
			w.runFor(w.random.IntN(60))
			w.halt(paused)
			w.runFor(w.random.IntN(15))
			w.resume(nil)
		}
		require.Equal(t, succeeded, w.run().GetState(), "seed %d", seed)
		require.Equal(t, want, w.delivered(), "seed %d", seed)
		require.Equal(t, 2+2*len(handoffs)+3*3, w.replies(), "seed %d", seed)
	}
}
