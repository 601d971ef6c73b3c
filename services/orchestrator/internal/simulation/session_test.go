package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/model"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

func TestAnOutageMakesATaskWaitWithGrowingPauses(t *testing.T) {
	var asked []time.Time
	var w *world
	sawWaiting := false
	w = newWorld(t, 1, "", solo(), func(s *session.Session) (*harnessv1.Message, *failure.Error) {
		sawWaiting = sawWaiting || w.task.GetState() == waiting
		if asked = append(asked, s.Now); len(asked) <= 20 {
			return nil, failure.New(failure.Transient, failure.ModelUnavailable, "overloaded")
		}
		return say("done"), nil
	})
	require.Equal(t, succeeded, w.run().GetState())
	require.True(t, sawWaiting)
	for i, want := range []float64{1, 2, 4} {
		require.InEpsilon(t, want*1.125, asked[i+1].Sub(asked[i]).Seconds(), 0.13)
	}
}

func TestAFallbackModelTakesOverAfterTheRetries(t *testing.T) {
	yaml := "  spare: {api: openai-chat, base_url: 'http://127.0.0.1:1/v1', model: scripted}\nagents:\n  coder: {fallback_model: spare}\n"
	w := newWorld(t, 1, yaml, solo(), func(s *session.Session) (*harnessv1.Message, *failure.Error) {
		if s.Model.GetName() != "spare" {
			return nil, failure.New(failure.Transient, failure.ModelUnavailable, "overloaded")
		}
		return say("done"), nil
	})
	require.Equal(t, succeeded, w.run().GetState())
}

func TestARejectedToolResultDoesNotWedgeTheSession(t *testing.T) {
	w := newWorld(t, 1, "", solo(), func(s *session.Session) (*harnessv1.Message, *failure.Error) {
		switch {
		case told(s):
			return call("read", args{"content": "poison"}), nil
		case last(s).GetText() == "poison":
			return nil, failure.New(failure.Fatal, failure.ModelRejected, "bad content")
		}
		return say("done"), nil
	})
	require.Equal(t, succeeded, w.run().GetState())
}

func TestTheSameFailingCallEarnsAHintAndThenAStop(t *testing.T) {
	w := newWorld(t, 1, "", solo(), team(agents{"coder": func(*session.Session) *harnessv1.Message { return call("nonsense", args{}) }}))
	require.Equal(t, "stuck", w.run().GetFailure().GetReason())
	require.True(t, w.heard("coder-1", "try something else"))
	require.Equal(t, 6, w.replies())
}

func TestAnApprovalCoversOneCallAndRepeatsNoSibling(t *testing.T) {
	w := newWorld(t, 1, "", solo(), team(agents{"coder": func(s *session.Session) *harnessv1.Message {
		if told(s) {
			return call("deploy", args{"path": "one"}, args{"path": "two"})
		}
		return say("done")
	}}))
	require.Contains(t, w.run().GetWaits()[0].GetArguments(), "one")
	w.decide(true, "")
	require.Contains(t, w.run().GetWaits()[0].GetArguments(), "two")
	w.halt(paused)
	require.Equal(t, paused, w.run().GetState())
	w.resume(nil)
	require.Contains(t, w.run().GetWaits()[0].GetArguments(), "two")
	w.decide(false, "not today")
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, 1, w.count(func(e *harnessv1.Event) bool { return e.GetToolResult().GetOutput() == "deployed" }))
	require.Equal(t, 1, w.count(func(e *harnessv1.Event) bool {
		return strings.Contains(e.GetToolResult().GetOutput(), "tester rejected this call. not today")
	}))
}

func TestSteeringIsHeardWheneverItIsSent(t *testing.T) {
	for at := 1; ; at++ {
		w := newWorld(t, uint64(at), "", solo(), team(agents{"coder": func(s *session.Session) *harnessv1.Message {
			if told(s) && strings.Contains(last(s).GetText(), "also b") {
				return write("b", "1")
			}
			return say("done")
		}}))
		if !w.runFor(at) || w.task.GetState() == succeeded {
			require.Greater(t, at, 3)
			return
		}
		w.steer(&harnessv1.Steering{Text: "also b"})
		require.Equal(t, succeeded, w.run().GetState())
		require.Equal(t, files{"b": "1"}, w.delivered(), "steered after %d turns", at)
	}
}

func TestAnInteractiveSessionWaitsForEachMessage(t *testing.T) {
	w := newWorld(t, 1, "", &harnessv1.TaskSpec{Pipeline: "solo", Interactive: true}, team(agents{"coder": func(s *session.Session) *harnessv1.Message {
		if s.History.Messages[len(s.History.Messages)-1].GetText() == "loop" || last(s).GetText() == "again" {
			return call("read", args{"content": "again", "step": s.Step})
		}
		return say("hello")
	}}))
	require.Equal(t, harnessv1.WaitKind_WAIT_KIND_INPUT, w.run().GetWaits()[0].GetKind())
	w.steer(&harnessv1.Steering{Text: "loop"})
	require.True(t, w.runFor(21))
	w.steer(&harnessv1.Steering{Mode: harnessv1.SteeringMode_STEERING_MODE_INTERRUPT})
	require.Equal(t, waiting, w.run().GetState())
	w.steer(&harnessv1.Steering{Mode: harnessv1.SteeringMode_STEERING_MODE_FINISH})
	require.Equal(t, succeeded, w.run().GetState())
}

func TestAnAnswerMustSatisfyItsSchema(t *testing.T) {
	yaml := "agents:\n  coder:\n    answer_schema: {type: object, required: [count]}\n"
	w := newWorld(t, 1, yaml, solo(), team(agents{"coder": func(s *session.Session) *harnessv1.Message {
		if strings.Contains(last(s).GetText(), "schema") {
			return say("```json\n{\"count\": 1}\n```")
		}
		return say("one")
	}}))
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, 2, w.replies())
}

func TestCompactionKeepsTheContractAndTheWindow(t *testing.T) {
	for name, result := range map[string]string{
		"small results": strings.Repeat("word ", 200),
		"Chinese":       strings.Repeat("汉字", 300),
		"a huge result": strings.Repeat("word ", 10000),
	} {
		steps, contract := 0, ""
		w := newWorld(t, 1, "", solo("lacks x y"), team(agents{"coder": func(s *session.Session) *harnessv1.Message {
			if contract == "" {
				contract = s.Assignment.GetBrief()
			}
			var tokens int64
			for _, message := range s.History.Messages {
				tokens += model.EstimateTokens(message)
			}
			require.LessOrEqual(t, tokens, s.Model.GetContextWindow(), name)
			require.Contains(t, s.History.Messages[0].GetText(), contract, name)
			if steps++; steps > 100 {
				return say("done")
			}
			return call("read", args{"content": "x", "step": s.Step}, args{"path": "big"})
		}}))
		w.big = result
		require.Equal(t, succeeded, w.run().GetState(), name)
		compactions := w.count(func(e *harnessv1.Event) bool { return e.GetContextCompact() != nil })
		require.Positive(t, compactions, name)
		require.LessOrEqual(t, compactions, steps, name)
	}
}

func TestACutOffSummaryIsNeverStored(t *testing.T) {
	w := newWorld(t, 1, "", solo(), team(agents{"coder": func(s *session.Session) *harnessv1.Message {
		if s.Step > 40 {
			return say("done")
		}
		return call("read", args{"path": "big", "step": s.Step})
	}}))
	w.big, w.summaryStop = strings.Repeat("word ", 300), harnessv1.StopReason_STOP_REASON_LENGTH
	require.Equal(t, succeeded, w.run().GetState())
	require.Positive(t, w.count(func(e *harnessv1.Event) bool {
		return strings.Contains(e.GetContextCompact().GetSummary(), "[call] read")
	}))
	require.Zero(t, w.count(func(e *harnessv1.Event) bool {
		return strings.Contains(e.GetContextCompact().GetSummary(), "the summary")
	}))
}

func TestStaleUsageDoesNotStartCompactionAgain(t *testing.T) {
	w := newWorld(t, 1, "", solo(), team(agents{"coder": func(s *session.Session) *harnessv1.Message {
		if s.Step > 10 {
			return say("done")
		}
		return call("read", args{})
	}}))
	w.promptTokens = map[int32]int64{5: 7900}
	require.Equal(t, succeeded, w.run().GetState())
	require.Equal(t, 1, w.count(func(e *harnessv1.Event) bool { return e.GetContextCompact() != nil }))
}
