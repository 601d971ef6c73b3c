package session

import (
	"fmt"
	"strings"

	"github.com/piharness/pi-harness/internal/core/ending"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// refusedBefore is what the model is told when someone resumes a task that its refusal ended.
const refusedBefore = "Your last reply was refused, and a person has resumed the task. Go on with what you can do."

func refused(reply *harnessv1.ModelReply) bool {
	return reply.GetStopReason() == harnessv1.StopReason_STOP_REASON_REFUSAL
}

func refusalText(reply *harnessv1.ModelReply) string {
	text := "The model refused"
	if details := reply.GetStopDetails(); details != "" {
		text += " (" + details + ")"
	}
	return strings.TrimSpace(text + ". " + machine.Clip(reply.GetMessage().GetText(), 500))
}

// flawOf says why a reply has to be asked for again, or returns "".
func (s *Session) flawOf(reply *harnessv1.ModelReply) string {
	if reply == nil || s.Outside() {
		return ""
	}
	flaw := ending.Flaw(reply, s.Start.GetTools())
	// An answer in the agent's own schema may look like a call.
	if flaw == ending.CallAsText && s.Agent.GetAnswerSchema() != "" && s.answerObjection(reply.GetMessage().GetText()) == "" {
		return ""
	}
	return flaw
}

func (s *Session) askAgain(flaw string) Effect {
	switch {
	case s.unusable <= mostNudges:
		return s.tell(fromHarness, flaw)
	case s.interactive():
		return s.awaitInput()
	}
	return s.fail(machine.Logic(machine.NoAnswer, fmt.Sprintf(
		"%s gave %d replies in a row that could not be used. Check that its model's server has tool calls switched on. It was told: %s",
		s.Agent.GetName(), s.unusable, flaw)))
}
