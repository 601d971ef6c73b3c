package insight

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Session is one agent's conversation.
type Session struct {
	Name  string `json:"name"`
	Agent string `json:"agent"`
	// Parent is the session that delegated to it; empty when the harness did.
	Parent    string            `json:"parent,omitempty"`
	Spec      string            `json:"spec"`
	Model     string            `json:"model"`
	LockFiles map[string]string `json:"lock_files,omitempty"`
	// Outcome is how its last turn ended, or what the harness or a reviewer then made of its work.
	Outcome string           `json:"outcome,omitempty"`
	Usage   *harnessv1.Usage `json:"usage"`
	Steps   []*Step          `json:"-"`

	handoff string
	writes  bool
	// last is the time of its newest event.
	last time.Time
	// told and notes gather for the next step.
	told, notes []string
	waits       map[string]*Wait
	repeats     map[answer]*Waste
	wasted      []*Waste
}

// Step finds one of the session's steps by its number.
func (s *Session) Step(number int32) *Step {
	i, found := slices.BinarySearchFunc(s.Steps, number, func(step *Step, number int32) int { return cmp.Compare(step.Number, number) })
	if !found {
		return nil
	}
	return s.Steps[i]
}

func (t *Trace) addToSession(session *Session, event *harnessv1.Event, at time.Time) {
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_SessionStart:
		session.Model, session.LockFiles = payload.SessionStart.GetModel().GetModel(), payload.SessionStart.GetLockFiles()
		session.notes = append(session.notes, payload.SessionStart.GetWarnings()...)
	case *harnessv1.Event_HandoffAccept:
		assignment := payload.HandoffAccept.GetAssignment()
		session.Outcome, session.handoff = "", assignment.GetHandoffId()
		session.Spec = cmp.Or(session.Spec, assignment.GetContract().GetSpec())
		session.writes = session.writes || payload.HandoffAccept.GetAgent().GetPolicy().GetWrites()
	case *harnessv1.Event_SessionEnd:
		t.endTurn(session, payload.SessionEnd)
	case *harnessv1.Event_MessageUser:
		t.tell(session, payload.MessageUser.GetMessage().GetText())
	case *harnessv1.Event_StepBegin:
		t.beginStep(session, event, at)
	case *harnessv1.Event_ErrorRaised:
		session.note(payload.ErrorRaised.GetFailure().GetMessage())
	case *harnessv1.Event_CheckpointRestore:
		session.note("restored from its checkpoint: " + payload.CheckpointRestore.GetReason())
	case *harnessv1.Event_ModelChange:
		session.note("switched to model " + payload.ModelChange.GetModel().GetModel())
	case *harnessv1.Event_ContextCompact:
		session.note("its conversation was compacted")
		t.spend(session, payload.ContextCompact.GetUsage())
		// The journal has no duration for it, but a session does nothing else meanwhile.
		t.spendTime(session, Compaction, "compaction", at, at.Sub(session.last))
	case *harnessv1.Event_ModelIncomplete:
		session.note("a model request gave no usable reply, and is counted")
		t.spend(session, payload.ModelIncomplete.GetUsage())
	case *harnessv1.Event_ModelReply:
		t.spend(session, payload.ModelReply.GetUsage())
		t.spendTime(session, Model, "model reply", at, payload.ModelReply.GetDuration().AsDuration())
	case *harnessv1.Event_ModelSide:
		reply := payload.ModelSide.GetReply()
		t.spend(session, reply.GetUsage())
		t.spendTime(session, Model, "model reply outside the conversation", at, reply.GetDuration().AsDuration())
	case *harnessv1.Event_WaitBegin:
		session.waits[payload.WaitBegin.GetId()] = t.beginWait(session.Name, lowerName(payload.WaitBegin.GetKind().String(), "WAIT_KIND_"), at)
	case *harnessv1.Event_WaitEnd:
		if wait := session.waits[payload.WaitEnd.GetWaitId()]; wait != nil && wait.End.IsZero() {
			wait.End = at
		}
	}
	if step := session.openStep(); step != nil {
		t.addToStep(session, step, event, at)
	}
	session.last = at
}

func (t *Trace) beginStep(session *Session, event *harnessv1.Event, at time.Time) {
	step, files := session.openStep(), event.GetStepBegin().GetSnapshot()
	// A step that is begun again, after a crash or a pause, is still one step.
	if step == nil || step.Number != event.GetStep() {
		step = &Step{
			Session: session.Name, Number: event.GetStep(), Start: at, Snapshot: files, SnapshotAfter: files,
			Inherited: t.inheriting(), Index: len(t.Steps), open: true,
		}
		// An outside agent may ask the model something before its first step.
		if len(session.Steps) == 0 && Tokens(session.Usage) > 0 {
			step.Usage = proto.CloneOf(session.Usage)
		}
		session.Steps, t.Steps = append(session.Steps, step), append(t.Steps, step)
	}
	step.Told, step.Notes = append(step.Told, session.told...), append(step.Notes, session.notes...)
	session.told, session.notes = nil, nil
}

func (t *Trace) addToStep(session *Session, step *Step, event *harnessv1.Event, at time.Time) {
	// A fork takes over a parallel session's step in the middle.
	if step.Inherited && !t.inheriting() {
		step.Inherited, step.Start = false, at
	}
	step.End = at
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_ModelReply:
		step.addReply(payload.ModelReply, at)
	case *harnessv1.Event_ModelIncomplete:
		step.Words = payload.ModelIncomplete.GetText()
	case *harnessv1.Event_ToolCall:
		step.addCall(payload.ToolCall)
	case *harnessv1.Event_ToolResult:
		if call := step.addResult(payload.ToolResult, at); call != nil && !t.inheriting() {
			t.spendTime(session, Tools, call.Tool+" "+Subject(call.Arguments), at, call.Duration)
			session.countRepeat(step, call)
		}
	case *harnessv1.Event_CheckpointSave:
		step.SnapshotAfter = payload.CheckpointSave.GetSnapshot()
	case *harnessv1.Event_StepEnd:
		step.open = false
	}
	if session.writes {
		t.lastWriter = session
		t.trees.write(session.handoff, step, t.Seq)
	}
	t.noteChange(step)
}

func (t *Trace) tell(session *Session, text string) {
	if step := session.openStep(); step != nil && step.Replied.IsZero() {
		step.Told = append(step.Told, text)
	} else {
		session.told = append(session.told, text)
	}
	for _, message := range t.Messages {
		if message.ReadBy == "" && strings.Contains(text, message.Text) {
			message.ReadBy = session.Name
		}
	}
}

// spend counts usage for a session and its newest step, so that the steps add up to the session.
func (t *Trace) spend(session *Session, usage *harnessv1.Usage) {
	if t.inheriting() {
		t.Inherited = cmp.Or(t.Inherited, &harnessv1.Usage{})
		AddUsage(t.Inherited, usage)
		return
	}
	AddUsage(session.Usage, usage)
	if step := session.lastStep(); step != nil {
		step.Usage = cmp.Or(step.Usage, &harnessv1.Usage{})
		AddUsage(step.Usage, usage)
		t.noteChange(step)
	}
}

func (t *Trace) spendTime(session *Session, activity Activity, label string, end time.Time, took time.Duration) {
	took = min(took, end.Sub(t.Start))
	if step := session.lastStep(); step != nil && took > 0 && !t.inheriting() {
		step.Intervals = append(step.Intervals, Interval{session.Name, activity, step.Number, label, end.Add(-took), took})
		t.noteChange(step)
	}
}

func (s *Session) lastStep() *Step {
	if len(s.Steps) == 0 {
		return nil
	}
	return s.Steps[len(s.Steps)-1]
}

func (s *Session) openStep() *Step {
	if step := s.lastStep(); step != nil && step.open {
		return step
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
