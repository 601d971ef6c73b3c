package insight

import (
	"slices"
	"strings"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Step is one model reply and its tool calls, with what the agent had in front of it.
type Step struct {
	Session string    `json:"session"`
	Number  int32     `json:"step"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	// Snapshot holds the files that it started from, and SnapshotAfter those that it has left so far.
	Snapshot      string `json:"snapshot"`
	SnapshotAfter string `json:"snapshot_after"`
	// Told is what the agent was told since its last step: its contract, steering, or the evidence against its work.
	Told []string `json:"told,omitempty"`
	// Words and Reasoning are the model's own.
	Words     string        `json:"words,omitempty"`
	Reasoning string        `json:"reasoning,omitempty"`
	Replied   time.Time     `json:"replied,omitzero"`
	ModelTime time.Duration `json:"model_ns"`
	// Usage includes a compaction during the step or straight after it.
	Usage *harnessv1.Usage `json:"usage,omitempty"`
	Calls []*Call          `json:"calls,omitempty"`
	// Notes are what befell it: errors, takeovers, compaction.
	Notes []string `json:"notes,omitempty"`
	// Setbacks say why the work that ended in it was not accepted: failed checks, or a rejection.
	Setbacks []string `json:"setbacks,omitempty"`
	// Inherited is set on a fork's step that its parent took.
	Inherited bool `json:"inherited,omitempty"`

	// Index is its place in the trace, and Seq that of the last event that changed it.
	Index     int        `json:"-"`
	Seq       int64      `json:"-"`
	Intervals []Interval `json:"-"`

	open bool
	// uses are the reply's calls, where the journal keeps their arguments.
	uses []*harnessv1.ToolUse
}

// Call is a tool call.
type Call struct {
	ID           string            `json:"id"`
	Tool         string            `json:"tool"`
	Arguments    string            `json:"arguments"`
	Outcome      string            `json:"outcome"`
	Output       string            `json:"output,omitempty"`
	End          time.Time         `json:"end,omitzero"`
	Duration     time.Duration     `json:"duration_ns"`
	FilesRead    map[string]string `json:"files_read,omitempty"`
	FilesChanged []string          `json:"files_changed,omitempty"`
}

func (s *Step) addReply(reply *harnessv1.ModelReply, at time.Time) {
	s.Words, s.Reasoning = reply.GetMessage().GetText(), reply.GetMessage().GetReasoning()
	s.uses = reply.GetMessage().GetToolUses()
	s.Replied, s.ModelTime = at, s.ModelTime+reply.GetDuration().AsDuration()
}

func (s *Step) addCall(call *harnessv1.ToolCall) {
	if call.Snapshot != nil {
		s.SnapshotAfter = call.GetSnapshot()
	}
	arguments := call.GetArguments()
	if arguments == "" && int(call.GetPosition()) < len(s.uses) {
		arguments = s.uses[call.GetPosition()].GetArguments()
	}
	s.Calls = append(s.Calls, &Call{ID: call.GetCallId(), Tool: call.GetTool(), Arguments: arguments, Outcome: Pending})
}

// addResult returns the call that the result answers, if the step has it.
func (s *Step) addResult(result *harnessv1.ToolResult, at time.Time) *Call {
	if result.Snapshot != nil {
		s.SnapshotAfter = result.GetSnapshot()
	}
	i := slices.IndexFunc(s.Calls, func(call *Call) bool { return call.ID == result.GetCallId() })
	if i < 0 {
		return nil
	}
	call := s.Calls[i]
	call.Outcome, call.Output, call.End, call.Duration = Outcome(result), result.GetOutput(), at, result.GetDuration().AsDuration()
	call.FilesRead, call.FilesChanged = result.GetFilesRead(), result.GetFilesChanged()
	return call
}

// Intent says what a step set out to do, from its calls.
func (s *Step) Intent() string {
	if len(s.Calls) == 0 {
		if s.Replied.IsZero() {
			return "no reply"
		}
		return "finish"
	}
	intents := make([]string, len(s.Calls))
	for i, call := range s.Calls {
		intents[i] = strings.TrimSpace(call.Tool + " " + Subject(call.Arguments))
	}
	return strings.Join(intents, "; ")
}

// Troubled reports whether a step met an error, a recovery or a setback, or had a call that did not work.
// A call that is still running is no trouble.
func (s *Step) Troubled() bool {
	return len(s.Notes)+len(s.Setbacks) > 0 || slices.ContainsFunc(s.Calls, func(call *Call) bool {
		return call.Outcome != OK && (call.Outcome != Pending || !s.open)
	})
}

// Mentions reports whether anything that the step was told, said, did or met holds a text, which is in lower case.
func (s *Step) Mentions(text string) bool {
	texts := slices.Concat([]string{s.Session, s.Intent(), s.Words, s.Reasoning}, s.Told, s.Notes, s.Setbacks)
	for _, call := range s.Calls {
		texts = append(texts, call.Arguments, call.Output)
	}
	return slices.ContainsFunc(texts, func(one string) bool { return strings.Contains(strings.ToLower(one), text) })
}
