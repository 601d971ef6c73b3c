package insight

import (
	"slices"
	"strings"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Trace is a task's journal arranged by session and step.
type Trace struct {
	Start    time.Time  `json:"start"`
	End      time.Time  `json:"end"`
	Sessions []*Session `json:"sessions"`
	// Steps are in the order in which they began.
	Steps  []*Step  `json:"steps"`
	Checks []*Check `json:"checks"`
	Waits  []*Wait  `json:"waits"`

	task     *harnessv1.Task
	sessions map[string]*Session
	// reported holds when each handoff's latest result came in, which is when its checks could start.
	reported map[string]time.Time
}

// Session is one agent's conversation.
type Session struct {
	Name  string `json:"name"`
	Agent string `json:"agent"`
	// Parent is the session that delegated to it; empty when the harness did.
	Parent    string            `json:"parent,omitempty"`
	Spec      string            `json:"spec"`
	Model     string            `json:"model"`
	LockFiles map[string]string `json:"lock_files,omitempty"`
	Outcome   string            `json:"outcome,omitempty"`
	Usage     *harnessv1.Usage  `json:"usage"`
	Steps     []*Step           `json:"-"`

	// told and notes gather for the next step.
	told, notes []string
	waits       map[string]*Wait
}

// Step is one model reply and its tool calls, with what the agent had in front of it.
type Step struct {
	Session string    `json:"session"`
	Number  int32     `json:"step"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	// Snapshot holds the files that it started from.
	Snapshot string `json:"snapshot"`
	// Told is what the agent was told since its last step: its contract, steering, or the evidence against its work.
	Told []string `json:"told,omitempty"`
	// Words and Reasoning are the model's own.
	Words     string           `json:"words,omitempty"`
	Reasoning string           `json:"reasoning,omitempty"`
	Replied   time.Time        `json:"replied,omitzero"`
	ModelTime time.Duration    `json:"model_ns"`
	Usage     *harnessv1.Usage `json:"usage,omitempty"`
	Calls     []*Call          `json:"calls,omitempty"`
	// Notes are what befell it: errors, takeovers, compaction.
	Notes []string `json:"notes,omitempty"`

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

// Check is the harness's judgement of one handoff's result.
type Check struct {
	Handoff string    `json:"handoff"`
	Passed  bool      `json:"passed"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
}

// Wait is time in which a session, or the whole task, could not go on.
type Wait struct {
	Session string    `json:"session,omitempty"`
	Reason  string    `json:"reason"`
	Start   time.Time `json:"start"`
	// End is zero while the wait lasts.
	End time.Time `json:"end,omitzero"`
}

// NewTrace starts the trace of a task. Add its events in order.
func NewTrace(task *harnessv1.Task) *Trace {
	return &Trace{task: task, sessions: map[string]*Session{}, reported: map[string]time.Time{}}
}

// Session finds a session by name.
func (t *Trace) Session(name string) *Session { return t.sessions[name] }

// Add takes the next event.
func (t *Trace) Add(event *harnessv1.Event) {
	at := event.GetTime().AsTime()
	if t.Start.IsZero() || at.Before(t.Start) {
		t.Start = at
	}
	if at.After(t.End) {
		t.End = at
	}
	if event.GetSession() != "" {
		t.addToSession(t.session(event), event, at)
		return
	}
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_HandoffReport:
		t.reported[payload.HandoffReport.GetHandoffId()] = at
	case *harnessv1.Event_HandoffMerge:
		t.reported[payload.HandoffMerge.GetHandoffId()] = at
	case *harnessv1.Event_HandoffVerify:
		verification := payload.HandoffVerify.GetVerification()
		check := &Check{Handoff: payload.HandoffVerify.GetHandoffId(), Passed: verification.GetPassed(), Start: at, End: at}
		if reported, ok := t.reported[check.Handoff]; ok && !t.hasChildren(check.Handoff) {
			check.Start = reported
		} else {
			for _, result := range verification.GetChecks() {
				check.Start = check.Start.Add(-result.GetDuration().AsDuration())
			}
		}
		t.Checks = append(t.Checks, check)
	case *harnessv1.Event_TaskResume:
		if i := slices.IndexFunc(t.Waits, func(wait *Wait) bool { return wait.Session == "" && wait.End.IsZero() }); i >= 0 {
			t.Waits[i].End = at
		}
	case *harnessv1.Event_TaskEnd:
		t.Waits = append(t.Waits, &Wait{Reason: lowerName(payload.TaskEnd.GetState().String(), "TASK_STATE_"), Start: at})
	}
}

func (t *Trace) addToSession(session *Session, event *harnessv1.Event, at time.Time) {
	step := session.openStep()
	if step != nil {
		step.End = at
	}
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_SessionStart:
		session.Model, session.LockFiles = payload.SessionStart.GetModel().GetModel(), payload.SessionStart.GetLockFiles()
		session.notes = append(session.notes, payload.SessionStart.GetWarnings()...)
	case *harnessv1.Event_HandoffAccept:
		session.Outcome = ""
		if session.Spec == "" {
			session.Spec = payload.HandoffAccept.GetAssignment().GetContract().GetSpec()
		}
	case *harnessv1.Event_SessionEnd:
		session.Outcome = lowerName(payload.SessionEnd.GetOutcome().String(), "OUTCOME_")
	case *harnessv1.Event_MessageUser:
		if text := payload.MessageUser.GetMessage().GetText(); step != nil && step.Replied.IsZero() {
			step.Told = append(step.Told, text)
		} else {
			session.told = append(session.told, text)
		}
	case *harnessv1.Event_StepBegin:
		// A step that is begun again, after a crash or a pause, is still one step.
		if step == nil || step.Number != event.GetStep() {
			step = &Step{Session: session.Name, Number: event.GetStep(), Start: at, End: at, Snapshot: payload.StepBegin.GetSnapshot(), open: true}
			session.Steps, t.Steps = append(session.Steps, step), append(t.Steps, step)
		}
		step.Told, step.Notes = append(step.Told, session.told...), append(step.Notes, session.notes...)
		session.told, session.notes = nil, nil
	case *harnessv1.Event_ErrorRaised:
		session.note(payload.ErrorRaised.GetFailure().GetMessage())
	case *harnessv1.Event_CheckpointRestore:
		session.note("restored from its checkpoint: " + payload.CheckpointRestore.GetReason())
	case *harnessv1.Event_ModelChange:
		session.note("switched to model " + payload.ModelChange.GetModel().GetModel())
	case *harnessv1.Event_ContextCompact:
		session.note("its conversation was compacted")
		addUsage(session.Usage, payload.ContextCompact.GetUsage())
	case *harnessv1.Event_ModelIncomplete:
		session.note("a model request gave no usable reply, and is counted")
		addUsage(session.Usage, payload.ModelIncomplete.GetUsage())
	case *harnessv1.Event_WaitBegin:
		wait := &Wait{Session: session.Name, Reason: lowerName(payload.WaitBegin.GetKind().String(), "WAIT_KIND_"), Start: at}
		session.waits[payload.WaitBegin.GetId()], t.Waits = wait, append(t.Waits, wait)
	case *harnessv1.Event_WaitEnd:
		if wait := session.waits[payload.WaitEnd.GetWaitId()]; wait != nil {
			wait.End = at
		}
	case *harnessv1.Event_ModelReply:
		addUsage(session.Usage, payload.ModelReply.GetUsage())
	}
	if step != nil {
		step.add(event, at)
	}
}

func (s *Step) add(event *harnessv1.Event, at time.Time) {
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_ModelReply:
		reply := payload.ModelReply
		s.Words, s.Reasoning = reply.GetMessage().GetText(), reply.GetMessage().GetReasoning()
		s.uses = reply.GetMessage().GetToolUses()
		s.Replied, s.ModelTime = at, s.ModelTime+reply.GetDuration().AsDuration()
		s.spend(reply.GetUsage())
	case *harnessv1.Event_ModelIncomplete:
		s.Words = payload.ModelIncomplete.GetText()
		s.spend(payload.ModelIncomplete.GetUsage())
	case *harnessv1.Event_ToolCall:
		call, arguments := payload.ToolCall, payload.ToolCall.GetArguments()
		if arguments == "" && int(call.GetPosition()) < len(s.uses) {
			arguments = s.uses[call.GetPosition()].GetArguments()
		}
		s.Calls = append(s.Calls, &Call{ID: call.GetCallId(), Tool: call.GetTool(), Arguments: arguments, Outcome: Pending})
	case *harnessv1.Event_ToolResult:
		result := payload.ToolResult
		if i := slices.IndexFunc(s.Calls, func(call *Call) bool { return call.ID == result.GetCallId() }); i >= 0 {
			call := s.Calls[i]
			call.Outcome, call.Output, call.End, call.Duration = Outcome(result), result.GetOutput(), at, result.GetDuration().AsDuration()
			call.FilesRead, call.FilesChanged = result.GetFilesRead(), result.GetFilesChanged()
		}
	case *harnessv1.Event_StepEnd:
		s.open = false
	}
}

func (s *Step) spend(usage *harnessv1.Usage) {
	if s.Usage == nil {
		s.Usage = &harnessv1.Usage{}
	}
	addUsage(s.Usage, usage)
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

// Troubled reports whether a step met an error or a recovery, or had a call that did not work.
func (s *Step) Troubled() bool {
	return len(s.Notes) > 0 || slices.ContainsFunc(s.Calls, func(call *Call) bool { return call.Outcome != OK })
}

func (t *Trace) session(event *harnessv1.Event) *Session {
	session := t.sessions[event.GetSession()]
	if session == nil {
		session = &Session{Name: event.GetSession(), Parent: t.delegator(event.GetSession()), Usage: &harnessv1.Usage{}, waits: map[string]*Wait{}}
		t.sessions[session.Name], t.Sessions = session, append(t.Sessions, session)
	}
	if session.Agent == "" {
		session.Agent = event.GetAgent()
	}
	return session
}

// delegator finds the session that handed a session its first work, among those that started before it.
func (t *Trace) delegator(session string) string {
	handoffs := t.task.GetHandoffs()
	own := slices.IndexFunc(handoffs, func(h *harnessv1.HandoffStatus) bool { return h.GetSession() == session })
	if own < 0 {
		return ""
	}
	for _, handoff := range handoffs {
		if handoff.GetId() == handoffs[own].GetParent() && t.sessions[handoff.GetSession()] != nil {
			return handoff.GetSession()
		}
	}
	return ""
}

func (t *Trace) hasChildren(id string) bool {
	return slices.ContainsFunc(t.task.GetHandoffs(), func(h *harnessv1.HandoffStatus) bool { return h.GetParent() == id })
}

func (s *Session) openStep() *Step {
	if n := len(s.Steps); n > 0 && s.Steps[n-1].open {
		return s.Steps[n-1]
	}
	return nil
}

func (s *Session) note(text string) {
	if step := s.openStep(); step != nil {
		step.Notes = append(step.Notes, text)
	} else {
		s.notes = append(s.notes, text)
	}
}

func addUsage(total, more *harnessv1.Usage) {
	total.InputTokens += more.GetInputTokens()
	total.OutputTokens += more.GetOutputTokens()
	total.CacheReadTokens += more.GetCacheReadTokens()
	total.CacheWriteTokens += more.GetCacheWriteTokens()
	total.CostUsd += more.GetCostUsd()
	total.Unpriced = total.GetUnpriced() || more.GetUnpriced()
	total.Steps += more.GetSteps()
	total.EstimatedRequests += more.GetEstimatedRequests()
}

func lowerName(name, prefix string) string { return strings.ToLower(strings.TrimPrefix(name, prefix)) }
