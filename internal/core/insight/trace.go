package insight

import (
	"cmp"
	"slices"
	"strings"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Trace is a task's journal arranged by session and step. Adding an event costs the same however long the journal is.
//
// A fork's journal starts with its parent's events. Their steps are listed, but their time and cost are the parent's.
type Trace struct {
	Start    time.Time  `json:"start"`
	End      time.Time  `json:"end"`
	Sessions []*Session `json:"sessions"`
	// Steps are in the order in which they began.
	Steps    []*Step    `json:"steps"`
	Checks   []*Check   `json:"checks"`
	Waits    []*Wait    `json:"waits"`
	Messages []*Message `json:"messages,omitempty"`
	// Inherited is what the parent had spent on a fork's first steps.
	Inherited *harnessv1.Usage `json:"inherited,omitempty"`
	// Seq is that of the newest event.
	Seq int64 `json:"-"`
	// Stopping is the state that the task is on its way to, from a pause, a cancel or a failure until it comes to rest.
	Stopping string `json:"-"`
	// Commands are the checks that the task began with. A follow-up may add more.
	Commands []string `json:"-"`

	task     *harnessv1.Task
	sessions map[string]*Session
	// reported holds when each handoff's latest result came in, which is when its checks could start.
	reported map[string]time.Time
	// lastWriter is the session that most recently took a step and whose changes count.
	lastWriter *Session
	trees      trees
	// changes says which step each event changed, in order.
	changes []stepChange
}

type stepChange struct {
	seq  int64
	step *Step
}

// NewTrace starts the trace of a task. Add its events in order.
func NewTrace(task *harnessv1.Task) *Trace {
	return &Trace{task: task, sessions: map[string]*Session{}, reported: map[string]time.Time{}}
}

// Update takes a newer state of the task, ahead of the events that led to it.
func (t *Trace) Update(task *harnessv1.Task) { t.task = task }

// Session finds a session by name.
func (t *Trace) Session(name string) *Session { return t.sessions[name] }

// Add takes the next event.
func (t *Trace) Add(event *harnessv1.Event) {
	t.Seq = event.GetSeq()
	at := event.GetTime().AsTime()
	if !t.inheriting() {
		if t.Start.IsZero() || at.Before(t.Start) {
			t.Start = at
		}
		if at.After(t.End) {
			t.End = at
		}
	}
	if event.GetSession() == "" {
		t.addToPipeline(event, at)
	} else {
		t.addToSession(t.session(event), event, at)
	}
}

// inheriting reports whether the event being added happened in the task that this one was forked from.
func (t *Trace) inheriting() bool {
	fork := t.task.GetForkedFrom()
	return fork != nil && t.Seq <= fork.GetSeq()
}

// ChangedAfter returns the steps that events after a seq began or changed, in the order of Steps.
func (t *Trace) ChangedAfter(seq int64) []*Step {
	first, _ := slices.BinarySearchFunc(t.changes, seq+1, func(change stepChange, seq int64) int { return cmp.Compare(change.seq, seq) })
	steps := make([]*Step, 0, len(t.changes)-first)
	for _, change := range t.changes[first:] {
		steps = append(steps, change.step)
	}
	slices.SortFunc(steps, func(a, b *Step) int { return cmp.Compare(a.Index, b.Index) })
	return slices.Compact(steps)
}

func (t *Trace) noteChange(step *Step) {
	step.Seq = t.Seq
	if last := len(t.changes) - 1; last >= 0 && t.changes[last].step == step {
		t.changes[last].seq = t.Seq
	} else {
		t.changes = append(t.changes, stepChange{t.Seq, step})
	}
}

func (t *Trace) session(event *harnessv1.Event) *Session {
	session := t.sessions[event.GetSession()]
	if session == nil {
		session = &Session{
			Name: event.GetSession(), Parent: t.delegator(event.GetSession()), Usage: &harnessv1.Usage{},
			waits: map[string]*Wait{}, repeats: map[answer]*Waste{},
		}
		t.sessions[session.Name], t.Sessions = session, append(t.Sessions, session)
	}
	session.Agent = cmp.Or(session.Agent, event.GetAgent())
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

func lowerName(name, prefix string) string { return strings.ToLower(strings.TrimPrefix(name, prefix)) }
