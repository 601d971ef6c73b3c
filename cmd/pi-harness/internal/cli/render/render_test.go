package render

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func printed(show func(*terminal.Printer)) string {
	var text strings.Builder
	show(terminal.NewPrinter(&text))
	return text.String()
}

func parseTask(t *testing.T, text string) *harnessv1.Task {
	task := &harnessv1.Task{}
	require.NoError(t, prototext.Unmarshal([]byte(text), task))
	return task
}

func TestAReportNamesWhatAReviewerMustKnow(t *testing.T) {
	task := parseTask(t, `id: "t1" state: TASK_STATE_SUCCEEDED create_time {} end_time {seconds: 75}
		usage {steps: 3 input_tokens: 12300 output_tokens: 45 cost_usd: 0.5 unpriced: true}
		result {verified: true summary: "Fixed." review: "Mind the cache." verdict: "Verified: TestA passes." verification {
			proof {untouched: "世界.go"}
			checks {command: "make test" passed: true duration {seconds: 2}}
			changes {path: "世界.go" kind: CHANGE_KIND_MODIFIED lines_added: 3 lines_removed: 1}
			changes {path: "a_test.go" kind: CHANGE_KIND_DELETED lines_removed: 20 test: true}
			left_behind: ".env"}}`)
	require.Equal(t, `Task t1 SUCCEEDED after 1m15s
Verified: TestA passes.
  No check read: 世界.go

Summary
  Fixed.

Review
  Mind the cache.

Checks
  ✓ make test (2s)

Changes
  modified  世界.go    +3  -1
  deleted   a_test.go  +0  -20
  2 files changed, +3 -21
  Test files: a_test.go
  Ignored files left behind: .env

Spent      3 steps, 12.3k tokens in (0 more from cache), 45 out, $0.50 + unpriced
`, printed(func(out *terminal.Printer) { Report(out, task) }))

	task.Result.Verified, task.Result.Verdict = false, ""
	require.Contains(t, printed(func(out *terminal.Printer) { Report(out, task) }), "Not verified")
}

func TestASuiteThatStillFailsIsNotShownAsPassing(t *testing.T) {
	suite := &harnessv1.Verification{}
	require.NoError(t, prototext.Unmarshal([]byte(`suite {command: "pytest" passed: true already_failing: "test_add"}`), suite))
	require.Equal(t, "✓ pytest (suite, no worse than before)\n  already failing: test_add\n", printed(func(out *terminal.Printer) { Verification(out, "", suite) }))
}

func TestOnlyALastingWaitForAWorkerIsTold(t *testing.T) {
	waits := func(session string, waits ...*harnessv1.Wait) *harnessv1.Event {
		return &harnessv1.Event{Payload: &harnessv1.Event_TaskWaits{TaskWaits: &harnessv1.TaskWaits{Session: session, Waits: waits}}}
	}
	var text strings.Builder
	progress := NewProgress(terminal.NewPrinter(&text))
	began := time.Now()
	for _, session := range []string{"claimed", "forlorn"} {
		progress.Event(waits(session, &harnessv1.Wait{Kind: harnessv1.WaitKind_WAIT_KIND_WORKER, Message: "no worker"}))
	}
	progress.Tick(began)
	require.Empty(t, text.String())
	progress.Event(waits("claimed"))
	for range 2 {
		progress.Tick(began.Add(time.Hour))
	}
	require.Regexp(t, "^forlorn +waiting for worker: no worker\n$", text.String())
}

func TestAMissingServerAndAnInterruptedCallAreTold(t *testing.T) {
	trace := insight.NewTrace(&harnessv1.Task{})
	text := printed(func(out *terminal.Printer) {
		progress := NewProgress(out)
		for _, payload := range []string{
			`session_start {warnings: "The MCP server docs is down."}`, `step_begin {}`, `tool_call {tool: "bash"}`,
			`tool_result {is_error: true interrupted: true}`,
		} {
			event := &harnessv1.Event{}
			require.NoError(t, prototext.Unmarshal([]byte(`session: "coder-1" `+payload), event))
			progress.Event(event)
			trace.Add(event)
		}
		Step(out, trace, trace.Steps[0])
	})
	require.Equal(t, 2, strings.Count(text, "docs is down"), text)
	require.Contains(t, text, "bash (interrupted)")
	require.NotContains(t, text, "failed")
}

const hostile = "\x1b[2J\u202e\r<MARK>"

// fill puts hostile text in every string of a message, so that a new field is covered without a new test.
func fill(message protoreflect.Message, field protoreflect.FieldDescriptor, depth int) {
	fillAll := func(inner protoreflect.Message) {
		for fields, i := inner.Descriptor().Fields(), 0; i < fields.Len() && depth > 0; i++ {
			fill(inner, fields.Get(i), depth-1)
		}
	}
	switch isText := field.Kind() == protoreflect.StringKind; {
	case field.IsMap():
	case isText && field.IsList():
		message.Mutable(field).List().Append(protoreflect.ValueOfString(hostile))
	case isText:
		message.Set(field, protoreflect.ValueOfString(hostile))
	case field.Message() != nil && field.IsList():
		fillAll(message.Mutable(field).List().AppendMutable().Message())
	case field.Message() != nil:
		fillAll(message.Mutable(field).Message())
	}
}

func TestNoFieldOfATaskOrAnEventCanDriveTheTerminal(t *testing.T) {
	task := &harnessv1.Task{}
	for fields, i := task.ProtoReflect().Descriptor().Fields(), 0; i < fields.Len(); i++ {
		fill(task.ProtoReflect(), fields.Get(i), 5)
	}
	text := printed(func(out *terminal.Printer) {
		Task(out, task)
		Activity(out, task)
		progress, trace := NewProgress(out), insight.NewTrace(task)
		payloads := (&harnessv1.Event{}).ProtoReflect().Descriptor().Oneofs().ByName("payload").Fields()
		// Twice, so that every kind of event also comes inside an open step.
		for i := range 2 * payloads.Len() {
			event := &harnessv1.Event{Session: hostile, Agent: hostile, Type: hostile}
			fill(event.ProtoReflect(), payloads.Get(i%payloads.Len()), 5)
			if event.GetStepEnd() == nil {
				trace.Add(event)
			}
			Event(out, event)
			progress.Event(event)
		}
		for _, view := range []func(*terminal.Printer, *insight.Trace){Decisions, Timeline, CallTree, Costs} {
			view(out, trace)
		}
		Step(out, trace, trace.Steps[0])
	})
	require.Greater(t, strings.Count(text, "<MARK>"), 100)
	require.Equal(t, terminal.Block(text), text)
}

func TestAGoalCannotLeaveItsFenceInMarkdown(t *testing.T) {
	var summary strings.Builder
	require.NoError(t, Markdown(&summary, &harnessv1.Task{Goal: "````\n![x](http://example.invalid)"}))
	require.Contains(t, summary.String(), "`````text\n````\n![x](http://example.invalid)\n`````\n")
}
