// Package pipeline is the state machine that routes a task's handoffs.
//
// The handoffs form a tree. Siblings are ordered by `after`; a handoff's children are the work that its agent
// delegated, or that the harness added to repair its files. Every handoff goes through the same phases: merge what it
// waits for, work, merge its children, verify. Serial, parallel and graph pipelines differ only in their shape.
//
// State is a fold of the pipeline's events. Next and the inputs decide which events to record, route decides what follows
// from each, and Apply only assigns. Nothing here does I/O or reads a clock.
package pipeline

import (
	"time"

	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// Why handoffs were added.
const (
	forPipeline   = "pipeline"
	forDelegation = "delegation"
	forRepair     = "repair"
	forConflict   = "conflict"
)

// Pipeline is one task's state.
type Pipeline struct {
	machine.Log
	TaskID string

	Spec  *harnessv1.TaskSpec
	Start *harnessv1.TaskStart
	// Ended is set while the task is at rest.
	Ended *harnessv1.TaskEnd

	submitted time.Time
	limits    *harnessv1.Limits
	deadline  time.Time
	model     string
	halt      *harnessv1.TaskHalt
	root      *node
	nodes     []*node
	byID      map[string]*node
	sessions  []*session
	waits     map[string][]*harnessv1.Wait
	// packages are the new packages that people have approved.
	packages []string
	// said holds the steering that later agents are told about, and unread the part that has reached no agent yet.
	said, unread []string
	// losses counts the times that executors died under its effects since one last came to an end.
	losses int
	// clock is the working time used so far, along the longest path.
	clock       float64
	lastStep    int32
	setbacks    int32
	acceptances int
	verified    []passed
	judged      *harnessv1.Verification
	// baselines has what is known of how the checks do on each starting tree.
	baselines map[string]*harnessv1.Baseline
	// askedAboutNoChange is set once a result has been sent back for changing nothing.
	askedAboutNoChange bool
	pushed             *harnessv1.TaskPush

	// revision is the one that is running, or that ran last. root is its root.
	revision  *revision
	revisions []*revision
	race      race
	// result is the last that was delivered.
	result *harnessv1.Result
}

// node is one handoff.
type node struct {
	id      string
	handoff *harnessv1.Handoff
	agent   *harnessv1.Agent
	parent  *node
	batch   *batch
	after   []*node
	batches []*batch
	eventID string
	// revision is the number of its follow-up, if it is part of one.
	revision int32
	// previous is set on a follow-up's root: the root whose work its files start from.
	previous *node

	state state
	// input is the files that its agent started from, and files what they have become.
	input, files string
	// combined is set from a merge of two changes until a writer, whose session checks the invariants, has had the files.
	combined bool
	// repaired is a helper that has finished since its own agent last looked.
	repaired *node
	// won is set on the attempt that was chosen.
	won     bool
	session *session

	// summary is its agent's last reply, and account all of them.
	summary string
	account []string
	// childFailure is the failure among its own handoffs that its agent was last told about.
	childFailure *harnessv1.Failure
	rounds       int32
	timeouts     int
}

// batch is the handoffs that were added together.
type batch struct {
	plan  *harnessv1.HandoffPlan
	nodes []*node
	// reported is set once their sender has been told of their failures.
	reported bool
}

// session is what the pipeline knows of one session.
type session struct {
	name string
	node *node
	last *harnessv1.Assignment
	// active lasts from an assignment until its report.
	active  bool
	end     *harnessv1.SessionEnd
	steered int32
	// clockOffset turns the session's own working time into the task's.
	clockOffset float64
	// baseline is its spending when the task was last resumed from a limit. Its agent's limits and its handoffs'
	// budgets count from there.
	baseline *harnessv1.SessionEnd
	// earlier is what it spent in earlier revisions, which does not count towards the task's limits.
	earlier *harnessv1.SessionEnd
	spans   []Span
}

// Span is one stretch of a session's work, for tracing.
type Span struct {
	Session, Agent string
	Dispatch       int32
	Begin, End     time.Time
	Failure        *harnessv1.Failure
}

// New returns the state of a task with no events.
func New(taskID string) *Pipeline {
	root := &node{state: pending{}, handoff: &harnessv1.Handoff{}}
	first := &revision{Revision: &harnessv1.Revision{Number: 1, Kind: kindFirst, State: revisionRunning}, roots: []*node{root}}
	return &Pipeline{
		Log: machine.Log{Stream: machine.Pipeline}, TaskID: taskID,
		root: root, byID: map[string]*node{"": root}, waits: map[string][]*harnessv1.Wait{},
		baselines: map[string]*harnessv1.Baseline{}, revision: first, revisions: []*revision{first},
	}
}

// At sets the time of the inputs that follow.
func (p *Pipeline) At(now time.Time) *Pipeline {
	p.Now = now
	return p
}

func (p *Pipeline) plan() *harnessv1.Plan { return p.Start.GetPlan() }

func (p *Pipeline) emit(payload proto.Message) { p.emitEvent(machine.EventOf(payload)) }

// emitFor records an event about one handoff.
func (p *Pipeline) emitFor(n *node, payload proto.Message) {
	event := machine.EventOf(payload)
	event.Parent, event.Agent = n.eventID, n.agent.GetName()
	p.emitEvent(event)
}

func (p *Pipeline) emitEvent(event *harnessv1.Event) {
	p.Record(event)
	if event.Routing == nil {
		event.Routing = p.route(event)
	}
	p.Apply(event)
}

func (p *Pipeline) sessionNamed(name string) *session {
	for _, s := range p.sessions {
		if s.name == name {
			return s
		}
	}
	return nil
}

// hasTurn reports whether the session's handoff is still with it.
func (s *session) hasTurn() bool { return s.node.session == s && s.node.state.phase() == phaseWorking }

// abandonedSessions returns the sessions whose work was given up: timed out, failed, rolled back, or part of a handoff
// that was. Their files are dropped, but what they did outside their workspaces stands.
func (p *Pipeline) abandonedSessions() []*session {
	return filter(p.sessions, func(s *session) bool {
		abandoned := s.node.session != s
		for n := s.node; n != nil && !abandoned; n = n.parent {
			abandoned = is[failed](n) || is[dropped](n)
		}
		return abandoned
	})
}
