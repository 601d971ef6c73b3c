package session

import (
	"strconv"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/meter"
)

// Effect is something that has to happen outside the machine. Each names the input that answers it.
type Effect interface{ effect() }

type (
	// Park gives the lease up until mail comes or, if it is set, until Until.
	Park struct{ Until time.Time }
	// Open gathers the prompt, tools and model of a new session: Opened.
	Open struct{}
	// SwitchModel looks up a configured model: Switched.
	SwitchModel struct{ Name string }
	// AskModel sends the history: Replied.
	AskModel struct{}
	// Summarise asks the model for a summary: Summarised.
	Summarise struct{ Compaction }
	// RunCalls runs calls at once; there are several only if all just read: Answered or Held, in order.
	RunCalls struct{ Calls []*Call }
	// FetchContext reads a context reference from the journal: Answered.
	FetchContext struct{ Ref string }
	// Stop ends the session's processes and finds out what became of Call, if there is one: Stopped.
	Stop struct{ Call *Call }
	// CheckInvariants runs commands on a copy of the files: Checked.
	CheckInvariants struct{ Commands []string }
)

func (Park) effect()            {}
func (Open) effect()            {}
func (SwitchModel) effect()     {}
func (AskModel) effect()        {}
func (Summarise) effect()       {}
func (RunCalls) effect()        {}
func (FetchContext) effect()    {}
func (Stop) effect()            {}
func (CheckInvariants) effect() {}

// Next emits every event that follows from the state alone, and returns what has to happen then.
func (s *Session) Next() Effect {
	for {
		if effect := s.advance(); effect != nil {
			return effect
		}
	}
}

// advance returns an effect, or nil after emitting at least one event.
func (s *Session) advance() Effect {
	switch {
	case s.Assignment == nil || s.Ended != nil:
		return Park{}
	case s.halt != nil || s.steering.interrupt:
		return s.stop()
	case s.trouble.fatal != nil:
		return s.fail(s.trouble.fatal)
	case s.Now.Before(s.trouble.retryAt):
		return Park{Until: s.trouble.retryAt}
	case s.wait != nil && !s.retrying():
		return Park{}
	case s.Agent.GetRuntime() == runtimePerson:
		return s.askPerson()
	case s.Start == nil:
		return Open{}
	case !s.briefed:
		return s.tell(fromHandoff, s.Assignment.GetBrief())
	case s.open != nil && s.open.answered:
		return s.runner().act(s)
	case s.steering.model != "":
		return SwitchModel{Name: s.steering.model}
	case s.trouble.fallBack:
		return SwitchModel{Name: s.Agent.GetFallbackModel()}
	}
	return s.runner().prepare(s)
}

// converse is the agent loop between one step's results and the next request.
func (s *Session) converse() Effect {
	if effect, busy := s.guardInvariants(false); busy {
		return effect
	}
	compacts := !s.runner().ownsConversation()
	switch {
	case len(s.steering.edits.waiting) > 0:
		return MergeEdits{s.steering.edits.waiting[0]}
	case len(s.steering.now) > 0:
		return s.deliver(fromSteering, s.steering.now[0])
	case s.steering.compact != nil && compacts:
		return s.compact()
	case s.steering.compact != nil && s.Agent.GetAcp():
		return s.declineCompaction()
	case s.steering.stopped && s.interactive():
		return s.awaitInput()
	case s.steering.stopped && s.steering.finish:
		return s.finish(&harnessv1.ModelReply{})
	case s.last != nil:
		if effect, busy := s.judge(s.last); busy {
			return effect
		}
	}
	if len(s.notices) > 0 && s.open == nil {
		return s.tell(fromNotice, "News from the harness. Go on with your work."+s.notices[0])
	}
	if compacts && (s.trouble.compact || s.contextFull() && s.trouble.compactions == 0) {
		return s.compact()
	}
	if spent := s.spent(meter.Tokens, meter.Cost, meter.Steps); spent != "" {
		return s.exhaust(spent)
	}
	if s.open == nil {
		s.emit(&harnessv1.StepBegin{Snapshot: s.Snapshot})
	}
	return AskModel{}
}

func (s *Session) tell(origin, text string) Effect {
	return s.deliver(origin, &harnessv1.Steering{Text: text})
}

func (s *Session) deliver(origin string, said *harnessv1.Steering) Effect {
	s.emit(&harnessv1.MessageUser{Origin: origin, Message: &harnessv1.Message{
		Role: harnessv1.Role_ROLE_USER, Text: said.GetText(), Images: said.GetImages(),
	}})
	return nil
}

func (s *Session) finishStep() Effect {
	if !s.open.saved {
		s.emit(&harnessv1.CheckpointSave{Snapshot: s.Snapshot})
	}
	s.emit(&harnessv1.StepEnd{})
	return nil
}

// spent returns the meter, among these and working time, whose allowance is used up, or "".
func (s *Session) spent(meters ...string) string {
	if left, limited := s.TimeLeft(); limited && left <= 0 {
		return meter.Seconds
	}
	return meter.Ceilings(s.Assignment.GetAllowance()).Spent(s.usage, meters...)
}

// TimeLeft returns the working time that the session may still use, if that is limited.
func (s *Session) TimeLeft() (time.Duration, bool) {
	allowed, limited := s.Assignment.GetAllowance()[meter.Seconds]
	return time.Duration((allowed - s.seconds) * float64(time.Second)), limited
}

func (s *Session) exhaust(spent string) Effect {
	return s.end(&harnessv1.SessionEnd{Outcome: harnessv1.Outcome_OUTCOME_EXHAUSTED, Meter: spent})
}

// CallID names a call by its position in the present step.
func (s *Session) CallID(position int) string {
	return s.TaskID + ":" + s.Stream + ":" + strconv.Itoa(int(s.Step)) + ":" + strconv.FormatInt(s.Epoch, 10) + ":" + strconv.Itoa(position)
}
