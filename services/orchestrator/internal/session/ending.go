package session

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/ending"
	"github.com/piharness/pi-harness/internal/core/failure"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

const (
	// mostNudges bounds the reminders to end a turn in the way that the agent has to.
	mostNudges = 3
	// A few identical failures may be a flaky test; this many earn a hint, and twice as many end the turn.
	repeatsBeforeHint = 3
)

// judge decides what follows a finished step. It is not busy when that is simply the next step.
func (s *Session) judge(last *step) (effect Effect, busy bool) {
	end, _ := s.conclusion(last.calls)
	switch {
	case last.flaw != "":
		return s.askAgain(last.flaw), true
	case refused(last.reply):
		return s.finish(last.reply), true
	case end == nil && s.repeats >= 2*repeatsBeforeHint:
		return s.fail(machine.Logic("stuck", fmt.Sprintf("%s made the same failing call %d times in a row: %s",
			s.Agent.GetName(), s.repeats, machine.Title(last.calls[0].result.GetOutput())))), true
	case end == nil && s.repeats == repeatsBeforeHint:
		return s.tell(fromHarness, fmt.Sprintf("The same call has failed %d times and nothing has changed between the tries. "+
			"Read the error, check what you assumed, and try something else.", s.repeats)), true
	case end == nil && len(last.calls) > 0 && s.loop.due():
		return s.breakLoop(last.calls[0]), true
	case end == nil && len(last.calls) > 0:
		return nil, false
	case len(s.steering.later) > 0:
		return s.deliver(fromFollowUp, s.steering.later[0]), true
	case end != nil:
		end.Summary = cmp.Or(end.GetSummary(), last.reply.GetMessage().GetText())
		return s.end(end), true
	}
	return s.finish(last.reply), true
}

// finish ends the turn on a reply without calls, unless the reply cannot stand as the agent's last word.
func (s *Session) finish(reply *harnessv1.ModelReply) Effect {
	text := reply.GetMessage().GetText()
	if s.interactive() {
		return s.awaitInput()
	}
	if refused(reply) {
		return s.fail(machine.Fatal(failure.ModelRefused, refusalText(reply)+" Reword the task, or use another model."))
	}
	if objection := s.objection(reply); objection != "" {
		if s.nudges >= mostNudges {
			return s.fail(machine.Logic(machine.NoAnswer, s.Agent.GetName()+" did not finish properly. It was told: "+objection))
		}
		return s.tell(fromHarness, objection)
	}
	if effect, busy := s.guardInvariants(true); busy {
		return effect
	}
	return s.end(&harnessv1.SessionEnd{Outcome: harnessv1.Outcome_OUTCOME_DONE, Summary: text})
}

func (s *Session) objection(reply *harnessv1.ModelReply) string {
	onlyDelegates := !s.Agent.GetPolicy().GetWrites() && len(s.Assignment.GetDelegates()) > 0
	switch {
	case reply.GetStopReason() == harnessv1.StopReason_STOP_REASON_LENGTH:
		return ending.CutOff
	case s.Agent.GetReviews():
		return ending.NoVerdict
	case onlyDelegates && s.nudges == 0 && s.Assignment.GetTurn() == 1:
		return "You cannot change files yourself. If the task needs changes, call the handoff tool; if it needs none, say so."
	}
	return s.answerObjection(reply.GetMessage().GetText())
}

func (s *Session) answerObjection(answer string) string {
	schema := s.Agent.GetAnswerSchema()
	if schema == "" {
		return ""
	}
	if err := checkAnswer(schema, answer); err != nil {
		return fmt.Sprintf("Your final reply must be only JSON that satisfies this schema:\n%s\nIt did not: %v", schema, err)
	}
	return ""
}

func checkAnswer(schemaText, answer string) error {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schemaText))
	if err != nil {
		return err
	}
	compiler := jsonschema.NewCompiler()
	// A schema can come from a repository, so its references must not reach files or the network.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	const name = "urn:answer"
	if err := compiler.AddResource(name, document); err != nil {
		return err
	}
	schema, err := compiler.Compile(name)
	if err != nil {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(unfenced(answer)))
	if err != nil {
		return err
	}
	return schema.Validate(value)
}

func unfenced(answer string) string {
	answer = strings.TrimSpace(answer)
	if strings.HasPrefix(answer, "```") {
		_, answer, _ = strings.Cut(strings.TrimSuffix(answer, "```"), "\n")
	}
	return answer
}

func (s *Session) fail(cause *harnessv1.Failure) Effect {
	return s.end(&harnessv1.SessionEnd{Outcome: harnessv1.Outcome_OUTCOME_FAILED, Failure: cause})
}

// end closes the turn and reports to the pipeline.
func (s *Session) end(end *harnessv1.SessionEnd) Effect {
	s.endWait(nil)
	end.Snapshot, end.Usage, end.Seconds = s.Snapshot, proto.CloneOf(s.usage), s.seconds
	end.Turn, end.Dispatch, end.LastStep = s.Assignment.GetTurn(), s.Assignment.GetDispatch(), s.Step
	end.Retries, end.SteeringSeen, end.UnconfirmedCalls = s.retries, s.steering.seen, s.unconfirmed
	end.ExternalCalls, end.TestChanges = s.external, s.testChanges
	s.emitUnder(s.acceptID, end)
	if s.Outside() {
		s.Out.Offer = new("")
	}
	s.Send(machine.Pipeline, "", &mailv1.Mail{Body: &mailv1.Mail_Report{Report: &harnessv1.HandoffReport{
		HandoffId: s.Assignment.GetHandoffId(), Session: s.Stream, End: end,
	}}})
	return nil
}
