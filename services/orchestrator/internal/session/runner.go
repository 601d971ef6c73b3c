package session

import (
	"github.com/piharness/pi-harness/internal/core/history"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// A runner does an agent's work within a turn. A turn begins with an Assignment, which holds a snapshot and a brief,
// and ends with a SessionEnd, which holds a snapshot and an outcome. The pipeline knows nothing else of a session.
// Limits, waits, retries and model requests are the session's, and so are the same for every runner.
type runner interface {
	// prepare goes on between steps: it leads to the next model request, or ends the turn.
	prepare(s *Session) Effect
	// takeReply records a reply, and the calls that it makes.
	takeReply(s *Session, reply *harnessv1.ModelReply)
	// act carries out the open step's reply.
	act(s *Session) Effect
	// ownsConversation is true if the agent builds its own requests, so that the session cannot compact or repair them.
	ownsConversation() bool
}

func (s *Session) runner() runner {
	switch {
	case s.Agent.GetAcp():
		return acpRunner{}
	case history.Outside(s.Agent):
		return workerRunner{}
	}
	return builtinRunner{}
}

// builtinRunner is the harness's own agent loop.
type builtinRunner struct{}

func (builtinRunner) prepare(s *Session) Effect { return s.converse() }
func (builtinRunner) act(s *Session) Effect     { return s.runCalls() }
func (builtinRunner) ownsConversation() bool    { return false }

func (builtinRunner) takeReply(s *Session, reply *harnessv1.ModelReply) {
	s.emit(reply)
	for position := range reply.GetMessage().GetToolUses() {
		s.recordCall(position)
	}
}

// recordCall gives an id to one of the open reply's calls.
func (s *Session) recordCall(position int) {
	use := s.open.reply.GetMessage().GetToolUses()[position]
	s.emit(&harnessv1.ToolCall{CallId: s.CallID(position), Tool: use.GetName(), Position: int32(position)})
}
