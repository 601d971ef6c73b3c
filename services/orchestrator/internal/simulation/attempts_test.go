package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/failure"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/pipeline"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

const racers = "agents: {x: {writes: true}, y: {writes: true}, z: {writes: true}}\n"

// compare takes a candidate's file "test" as a check that it has added.
func compare(e pipeline.Compare) *harnessv1.AttemptsCompare {
	comparison := &harnessv1.AttemptsCompare{Candidates: e.Candidates}
	for _, author := range e.Candidates {
		author.Patch = author.GetSnapshot()
		for _, rival := range e.Candidates {
			if test := filesOf(author.GetSnapshot())["test"]; test != "" && rival != author {
				cross := &harnessv1.CrossTest{TestsOf: author.GetNumber(), CodeOf: rival.GetNumber()}
				if !filesOf(rival.GetSnapshot()).pass(test) {
					cross.Failed, cross.Failing = 1, []string{test}
				}
				comparison.CrossTests = append(comparison.CrossTests, cross)
			}
		}
	}
	return comparison
}

// writing is a coder that makes its files these, and writes "b" when it is told "also b".
func writing(want files) func(*session.Session) *harnessv1.Message {
	return func(s *session.Session) *harnessv1.Message {
		have := filesOf(s.Snapshot)
		var calls []args
		for path, content := range want {
			if have[path] != content {
				calls = append(calls, args{"path": path, "content": content})
			}
		}
		asked := slices.ContainsFunc(s.History.Messages, func(m *harnessv1.Message) bool { return strings.Contains(m.GetText(), "also b") })
		if asked && have["b"] == "" {
			calls = append(calls, args{"path": "b", "content": s.Agent.GetName()})
		}
		if len(calls) == 0 {
			return say("done")
		}
		return call("write", calls...)
	}
}

// preferring is a judge that chooses the candidate whose patch has the text.
func preferring(text string) func(*session.Session) *harnessv1.Message {
	return func(s *session.Session) *harnessv1.Message {
		for _, candidate := range strings.Split(s.Assignment.GetBrief(), "# Candidate ")[1:] {
			if strings.Contains(candidate, text) {
				return say(fmt.Sprintf(`{"winner": %q, "reason": "r"}`, candidate[:1]))
			}
		}
		return call("decline", args{"reason": "none has it"})
	}
}

func race(pipeline string, coders ...string) *harnessv1.TaskSpec {
	return &harnessv1.TaskSpec{Pipeline: pipeline, Acceptance: []string{"has a"}, Agents: coders}
}

func (w *world) standings() string {
	var words []string
	for _, a := range w.task.GetAttempts() {
		words = append(words, strings.TrimPrefix(a.GetState().String(), "ATTEMPT_STATE_"))
	}
	return strings.Join(words, " ")
}

func TestCrashesAndPausesChangeNeitherARacesWinnerNorItsReplies(t *testing.T) {
	for seed := range uint64(seeds / 3) {
		w := newWorld(t, seed, racers, race("", "x", "y", "z"), team(agents{
			"planner": hands(args{"spec": "Go."}), "judge": preferring(`"a":"z"`),
			"x": writing(files{"a": "x"}), "y": writing(files{"a": "y", "edge": "1", "test": "has edge"}), "z": writing(files{"a": "z", "edge": "1"}),
		}))
		w.crashes = 0.2
		for w.runFor(1+w.random.IntN(40)) && w.task.GetState() != succeeded {
			w.halt([]harnessv1.TaskState{paused, cancelled}[w.random.IntN(2)])
			w.runFor(w.random.IntN(15))
			w.resume(nil)
		}
		require.Equal(t, succeeded, w.run().GetState(), "seed %d", seed)
		require.Equal(t, files{"a": "z", "edge": "1"}, w.delivered(), "seed %d", seed)
		require.Equal(t, "LOST LOST WON", w.standings())
		require.Contains(t, w.task.GetAttempts()[0].GetReason(), "It fails has edge of attempt 2")
		require.Equal(t, 3*3+2, w.replies(), "seed %d", seed)
		requireOneResultEach(t, w)
	}
}

func TestTheWinnerHearsAMessageWheneverItIsSent(t *testing.T) {
	for at := 1; ; at++ {
		w := newWorld(t, uint64(at), racers, race("", "x", "y"), team(agents{
			"planner": hands(args{"spec": "Go."}), "judge": preferring(`"a":"y"`), "x": writing(files{"a": "x"}), "y": writing(files{"a": "y"}),
		}))
		if !w.runFor(at) || w.ending() {
			require.Greater(t, at, 10)
			return
		}
		w.steer(&harnessv1.Steering{Text: "also b", Mode: harnessv1.SteeringMode_STEERING_MODE_FOLLOW_UP})
		require.Equal(t, succeeded, w.run().GetState())
		require.Equal(t, files{"a": "y", "b": "y"}, w.delivered(), "sent after %d turns", at)
	}
}

func TestAnAttemptIsNotHeldToTheChecksOfARivalsPlanner(t *testing.T) {
	for seed := range uint64(10) {
		w := newWorld(t, seed, "", &harnessv1.TaskSpec{Attempts: 2, Acceptance: []string{"lacks planner-1 planner-2"}}, team(agents{
			"planner": func(s *session.Session) *harnessv1.Message {
				return hands(args{"spec": s.Stream + " 1", "acceptance": "has " + s.Stream})(s)
			},
			"coder": obedient, "judge": preferring("planner-2"),
		}))
		require.Equal(t, succeeded, w.run().GetState())
		require.Equal(t, files{"planner-2": "1"}, w.delivered())
		require.Zero(t, w.task.GetSetbacks())
	}
}

func TestARejectionGoesToTheWinnersOwnSession(t *testing.T) {
	w := newWorld(t, 1, racers, race("", "x", "y"), team(agents{
		"planner": hands(args{"spec": "Go."}), "judge": preferring(`"a":"y"`), "x": writing(files{"a": "x"}), "y": writing(files{"a": "y"}),
		"reviewer": func(s *session.Session) *harnessv1.Message {
			return call("verdict", args{"approve": filesOf(s.Snapshot)["b"] != "", "comments": "also b"})
		},
	}))
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, files{"a": "y", "b": "y"}, w.delivered())
	winner := w.task.GetAttempts()[1]
	require.True(t, w.heard(winner.GetSessions()[1], "also b"))
	require.EqualValues(t, 3, winner.GetUsage().GetSteps(), "the repair is not part of the attempt")
}

func TestAnAttemptThatLoopsLeavesBudgetToReviewTheOthers(t *testing.T) {
	for seed := range uint64(10) {
		spec := race("", "x", "y", "z")
		spec.Limits = &harnessv1.Limits{Steps: 60}
		w := newWorld(t, seed, racers, spec, team(agents{
			"planner": hands(args{"spec": "Go."}), "judge": preferring(`"a":"z"`), "y": writing(files{"a": "y"}), "z": writing(files{"a": "z"}),
			"x": func(s *session.Session) *harnessv1.Message { return write("a", fmt.Sprint(s.Step)) },
		}))
		require.Equal(t, succeeded, w.run().GetState(), "seed %d", seed)
		require.Equal(t, "STOPPED LOST WON", w.standings())
		require.LessOrEqual(t, w.replies(), 60)
	}
}

func TestWhenEveryAttemptFailsAResumeGoesOnWithTheLast(t *testing.T) {
	broken, working := true, team(agents{"x": writing(files{"a": "x"}), "y": writing(files{"a": "y"})})
	w := newWorld(t, 1, racers, race("solo", "x", "y"), func(s *session.Session) (*harnessv1.Message, *failure.Error) {
		if broken {
			return nil, failure.New(failure.Fatal, failure.ModelAuth, "wrong key")
		}
		return working(s)
	})
	require.Equal(t, failure.ModelAuth, w.run().GetFailure().GetReason())
	require.Equal(t, "FAILED FAILED", w.standings())
	broken = false
	w.resume(nil)
	require.Equal(t, succeeded, w.run().GetState())
	require.Contains(t, w.standings(), "WON")
}

func TestWhateverAgentsDoARaceEndsAndOnlyVerifiedWorkIsDelivered(t *testing.T) {
	endings := map[harnessv1.TaskState]int{}
	for seed := range uint64(seeds / 2) {
		spec := &harnessv1.TaskSpec{Acceptance: []string{"has f0", "lacks f1 f2"}, Limits: &harnessv1.Limits{Steps: 45}, Attempts: 3, First: seed%3 == 0}
		w := newWorld(t, seed, "", spec, nil)
		erratic := func(s *session.Session) *harnessv1.Message {
			handoffs, _ := randomGraph(w)
			switch roll := w.random.IntN(20); {
			case roll < 2:
				return call("decline", args{"reason": "no"})
			case s.Agent.GetName() == "judge":
				return preferring("")(s)
			case roll < 5:
				return write(fmt.Sprint("f", w.random.IntN(2)), fmt.Sprint(roll))
			case s.Agent.GetName() == "planner":
				return hands(handoffs[:min(2, len(handoffs))]...)(&session.Session{})
			case s.Agent.GetName() == "reviewer":
				return call("verdict", args{"approve": roll > 10})
			}
			return obedient(s)
		}
		w.mind, w.crashes = team(agents{"planner": erratic, "coder": erratic, "reviewer": erratic, "judge": erratic}), 0.1
		if w.run().GetState() == failed {
			w.resume(&harnessv1.Limits{Steps: 60})
		}
		state := w.run().GetState()
		endings[state]++
		require.Contains(t, []harnessv1.TaskState{succeeded, failed}, state, "seed %d", seed)
		require.LessOrEqual(t, w.replies(), 60, "seed %d", seed)
		if delivered := w.delivered(); state == succeeded {
			require.True(t, delivered.pass("has f0") && delivered.pass("lacks f1 f2"), "seed %d", seed)
			require.Equal(t, 1, strings.Count(w.standings(), "WON"), "seed %d", seed)
		}
	}
	require.Len(t, endings, 2, "the seeds must reach both endings")
}

func TestAFollowUpGoesToTheWinnersCoderAlone(t *testing.T) {
	w := newWorld(t, 1, racers, race("solo", "x", "y"), team(agents{
		"judge": preferring(`"a":"y"`), "x": writing(files{"a": "x"}), "y": writing(files{"a": "y"}),
	}))
	before := w.run().GetAttempts()
	w.revise(&harnessv1.RevisionRequest{Kind: harnessv1.RevisionKind_REVISION_KIND_CONTINUE, Text: "also b"})
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, files{"a": "y", "b": "y"}, w.delivered())
	require.True(t, w.heard("y-2", "also b"))
	require.Empty(t, diff(before[1], w.task.GetAttempts()[1]), "the attempt is as it was when it won")
}
