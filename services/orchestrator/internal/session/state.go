// Package session is the state machine of one agent's conversation.
//
// State is a fold of the session's events. Next says what has to happen outside, the driver does it, and one of
// the input methods turns the outcome into events. Nothing here does I/O or reads a clock.
package session

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/history"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

const runtimePerson = history.RuntimePerson

// Origins of user messages.
const (
	fromHandoff  = history.FromHandoff
	fromSteering = "steering"
	fromFollowUp = "follow_up"
	fromHarness  = "harness"
	fromNotice   = "notice"
	fromHook     = history.FromHook
)

// Session is one session's state.
type Session struct {
	machine.Log
	TaskID string
	// Epoch is the present owner's. It goes into the ids of the calls that this owner receives.
	Epoch int64

	Agent      *harnessv1.Agent
	Workplace  *harnessv1.Workplace
	Start      *harnessv1.SessionStart
	Model      *harnessv1.ModelSettings
	Assignment *harnessv1.Assignment
	// Ended is set between turns.
	Ended    *harnessv1.SessionEnd
	Snapshot string
	Executor string
	Step     int32
	History  history.History

	turn
	acceptID    string
	open        *step
	usage       *harnessv1.Usage
	seconds     float64
	retries     int32
	unconfirmed []string
	external    []string
	// replySteps holds the step number of each reply.
	replySteps []int32

	halt         *harnessv1.SessionHalt
	wait         *harnessv1.Wait
	waits        int
	trouble      trouble
	steering     steering
	actions      []*harnessv1.WorkerAction
	changedSteps int32
	resumption   resumption
}

// turn is what starts afresh with each new assignment.
type turn struct {
	// Background lists the commands that the agent has left running.
	Background []string
	briefed    bool
	// last is the newest finished step, until a message follows it.
	last *step
	// decision is a person's answer when the agent is a person.
	decision *harnessv1.Decision
	// workerEnd is an outside worker's last word.
	workerEnd *harnessv1.WorkerEnd
	claimed   bool
	// notices wait for the next model request.
	notices []string
	nudges  int
	// repeats counts the steps in a row that made the same failing calls.
	repeats   int
	signature string
	loop      loop
	// unusable counts the replies in a row that had to be asked for again.
	unusable    int
	testChanges []*harnessv1.TestChange
	invariant   invariantState
}

type step struct {
	id     string
	action *harnessv1.WorkerAction
	reply  *harnessv1.ModelReply
	calls  []*Call
	// answered is set once nothing more is asked of the model in this step.
	answered bool
	saved    bool
	changed  bool
	// flaw is why the reply cannot be used, in words for the model.
	flaw string
	// snapshot holds the files that the reply's calls start from.
	snapshot string
	// agentState is an ACP agent's, once the step is saved.
	agentState *harnessv1.AgentState
}

// Call is one tool call of the open step.
type Call struct {
	ID  string
	Use *harnessv1.ToolUse
	// Approvals holds what a person has granted for it.
	Approvals []string
	// Snapshot is set if it starts from other files than the session's.
	Snapshot *string

	position int
	// byAgent marks a call that an ACP agent runs itself.
	byAgent bool
	eventID string
	result  *harnessv1.ToolResult
	refusal *harnessv1.Decision
}

// New returns the state of a session with no events.
func New(taskID, name string, epoch int64) *Session {
	return &Session{
		Log: machine.Log{Stream: name}, TaskID: taskID, Epoch: epoch,
		usage: &harnessv1.Usage{ToolCalls: map[string]int64{}},
	}
}

// At sets the time of the inputs that follow.
func (s *Session) At(now time.Time) *Session {
	s.Now = now
	return s
}

// Outside reports whether an outside worker serves the session.
func (s *Session) Outside() bool { return history.Outside(s.Agent) }

func (s *Session) interactive() bool {
	return s.Workplace.GetSpec().GetInteractive() && s.Agent.GetPolicy().GetWrites() && !s.steering.finish
}

// emit records an event under the open step, or else under the turn.
func (s *Session) emit(payload proto.Message) {
	parent := s.acceptID
	if s.open != nil {
		parent = s.open.id
	}
	s.emitUnder(parent, payload)
}

func (s *Session) emitUnder(parent string, payload proto.Message) {
	event := machine.EventOf(payload)
	event.Parent = parent
	inStep := s.open != nil
	s.Record(event)
	s.Apply(event)
	event.Agent = s.Agent.GetName()
	if inStep || s.open != nil {
		event.Step = s.Step
	}
}

// unanswered returns the open step's calls that have no result, in order, except that those which an ACP agent runs
// itself come last.
func (s *Session) unanswered() []*Call {
	if s.open == nil {
		return nil
	}
	var ours, agents []*Call
	for _, call := range s.open.calls {
		switch {
		case call.result != nil:
		case call.byAgent:
			agents = append(agents, call)
		default:
			ours = append(ours, call)
		}
	}
	return append(ours, agents...)
}
