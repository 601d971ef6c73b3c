package insight

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// story builds a trace from events in the text format.
type story struct {
	*testing.T
	*Trace
	now time.Time
}

func newStory(t *testing.T, handoffs ...*harnessv1.HandoffStatus) *story {
	return &story{t, NewTrace(&harnessv1.Task{Handoffs: handoffs}), time.Unix(1000, 0)}
}

// after adds an event some seconds after the last one.
func (s *story) after(seconds int, session string, step int32, format string, args ...any) {
	event := &harnessv1.Event{}
	require.NoError(s, prototext.Unmarshal(fmt.Appendf(nil, format, args...), event))
	s.now = s.now.Add(time.Duration(seconds) * time.Second)
	event.Seq, event.Time, event.Session, event.Step = s.Seq+1, timestamppb.New(s.now), session, step
	if session != "" {
		event.Agent = session[:len(session)-2]
	}
	s.Add(event)
}

// read is a step of 2 s in the model and 1 s in a read, for 110 tokens.
func (s *story) read(session string, step int32, path, content string) {
	s.after(0, session, step, `step_begin {snapshot: "abc"}`)
	s.after(2, session, step, `model_reply {message {text: "Looking."} duration {seconds: 2} usage {input_tokens: 100 output_tokens: 10 cache_read_tokens: 1000 steps: 1}}`)
	s.after(0, session, step, `tool_call {call_id: "c%d" tool: "read" arguments: '{"path":%q}'}`, step, path)
	s.after(1, session, step, `tool_result {call_id: "c%d" output: %q duration {seconds: 1} files_read {key: %q value: "hash"}}`, step, content, path)
	s.after(0, session, step, `step_end {}`)
}

func TestAStepHoldsWhatItWasToldAndWhatItDid(t *testing.T) {
	s := newStory(t)
	s.after(0, "coder-1", 0, `message_user {message {text: "Fix it."}}`)
	s.after(0, "coder-1", 1, `step_begin {snapshot: "abc"}`)
	s.after(5, "coder-1", 1, `checkpoint_restore {reason: "takeover"}`)
	s.read("coder-1", 1, "a.go", "package a")
	s.after(0, "coder-1", 1, `message_user {message {text: "The tests fail."}}`)
	s.after(0, "coder-1", 2, `step_begin {}`)

	require.Len(t, s.Steps, 2, "a step that is begun again is one step")
	first := s.Steps[0]
	require.Equal(t, []string{"Fix it."}, first.Told)
	require.Equal(t, "read a.go", first.Intent())
	require.Equal(t, "Looking.", first.Words)
	require.Equal(t, map[string]string{"a.go": "hash"}, first.Calls[0].FilesRead)
	require.Equal(t, 8*time.Second, first.End.Sub(first.Start))
	require.True(t, first.Troubled())
	require.Equal(t, []string{"The tests fail."}, s.Steps[1].Told)
	require.Equal(t, "no reply", s.Steps[1].Intent())
}

func TestTheTimelineAccountsForAllTheTime(t *testing.T) {
	s := newStory(t)
	s.after(0, "", 0, `task_submit {}`)
	s.after(4, "coder-1", 0, `session_start {}`)
	s.read("coder-1", 1, "a.go", "a")
	s.after(0, "coder-1", 1, `wait_begin {id: "w" kind: WAIT_KIND_APPROVAL}`)
	s.after(30, "coder-1", 1, `wait_end {wait_id: "w"}`)
	s.after(0, "", 0, `task_end {state: TASK_STATE_PAUSED}`)
	s.after(60, "", 0, `task_resume {}`)
	s.after(0, "", 0, `handoff_report {handoff_id: "code"}`)
	s.after(7, "", 0, `handoff_verify {handoff_id: "code"}`)
	s.after(1, "", 0, `task_end {state: TASK_STATE_SUCCEEDED}`)

	timeline := s.Timeline()
	require.Equal(t, map[Activity]time.Duration{Model: 2 * time.Second, Tools: time.Second, Waiting: 90 * time.Second, Checks: 7 * time.Second}, timeline.Totals)
	require.Equal(t, 5*time.Second, timeline.Other)
	require.Equal(t, 105*time.Second, timeline.Elapsed)
}

func TestOnlyTheSameAnswerAgainAndAgainIsWaste(t *testing.T) {
	s := newStory(t, &harnessv1.HandoffStatus{Id: "plan", Session: "planner-1"}, &harnessv1.HandoffStatus{Id: "plan/a", Parent: "plan", Session: "coder-1"})
	s.read("planner-1", 1, "same.go", "12345")
	for i := range int32(3) {
		s.read("coder-1", 2+2*i, "same.go", "12345")
		s.read("coder-1", 3+2*i, "long.go", fmt.Sprint("part ", i))
	}
	cost := s.Cost()
	require.Equal(t, []Waste{{Kind: RepeatedRead, Session: "coder-1", Subject: "read same.go", Steps: []int32{2, 4, 6}, Bytes: 10}}, cost.Waste)
	require.EqualValues(t, 770, Tokens(cost.Total))
	require.Equal(t, "coder", cost.Agents[1].Agent)
	require.EqualValues(t, 660, Tokens(cost.Agents[1].Usage))
	require.Equal(t, "planner-1", s.Session("coder-1").Parent)
}

func finished(state harnessv1.TaskState, seconds, tokens int64) *harnessv1.Task {
	return &harnessv1.Task{State: state, CreateTime: &timestamppb.Timestamp{}, EndTime: &timestamppb.Timestamp{Seconds: seconds},
		Usage: &harnessv1.Usage{InputTokens: tokens, Unpriced: true}}
}

func TestLimitsComeFromTasksThatSucceeded(t *testing.T) {
	tasks := []*harnessv1.Task{finished(harnessv1.TaskState_TASK_STATE_FAILED, 1, 1e9)}
	for n := int64(100); n > 0; n-- {
		tasks = append(tasks, finished(harnessv1.TaskState_TASK_STATE_SUCCEEDED, n, 101*n))
	}
	stats := SummarizeTasks(tasks)
	require.Equal(t, Distribution{Count: 100, P50: 50, P95: 95, P99: 99, Max: 100}, stats.Seconds)
	require.Equal(t, 20000.0, stats.Tokens.Limit())
	require.Equal(t, 0.25, Distribution{P95: 0.121}.Limit())
	require.Zero(t, stats.CostUSD.Count, "an unknown price is not a price of zero")
}

func TestAnSLACountsFailuresAndOverdueTasksAsMisses(t *testing.T) {
	tasks := []*harnessv1.Task{
		finished(harnessv1.TaskState_TASK_STATE_SUCCEEDED, 10, 0), finished(harnessv1.TaskState_TASK_STATE_SUCCEEDED, 11, 0),
		finished(harnessv1.TaskState_TASK_STATE_FAILED, 1, 0), finished(harnessv1.TaskState_TASK_STATE_CANCELLED, 1, 0),
		finished(harnessv1.TaskState_TASK_STATE_RUNNING, 0, 0),
	}
	require.Equal(t, SLA{Tasks: 3, InTime: 1, Met: true}, MeasureSLA("", 0.3, 10*time.Second, tasks, time.Unix(5, 0)))
	require.Equal(t, SLA{Tasks: 4, InTime: 1, Met: false}, MeasureSLA("", 0.3, 10*time.Second, tasks, time.Unix(20, 0)))
}

func TestDeniedCallsLowerTheSuccessRateButNotTheLatency(t *testing.T) {
	tally := ToolTally{}
	tally.Add(&harnessv1.ToolResult{Tool: "bash", Duration: durationpb.New(2 * time.Second)})
	tally.Add(&harnessv1.ToolResult{Tool: "bash", Duration: durationpb.New(4 * time.Second), IsError: true})
	tally.Add(&harnessv1.ToolResult{Tool: "bash", Denied: true, IsError: true})
	tally.Add(&harnessv1.ToolResult{Tool: "bash", Denied: true, IsError: true})
	bash := tally.Stats()[0]
	require.Equal(t, 0.25, bash.SuccessRate)
	require.Equal(t, Distribution{Count: 2, P50: 2, P95: 4, P99: 4, Max: 4}, bash.Seconds)
}

func TestACallsSubject(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"command":"ls","timeout":3}`: "ls", `{"pattern":"x","path":"src"}`: "x src", `{"to":"coder","spec":"Do it"}`: "coder: Do it",
		`{"ticket":7}`: `{"ticket":7}`, `{"path":3}`: `{"path":3}`, `{"comm`: `{"comm`, `{}`: "",
	} {
		require.Equal(t, want, Subject(arguments))
	}
}
