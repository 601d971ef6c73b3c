package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Event prints one line of the journal.
func Event(out *terminal.Printer, event *harnessv1.Event) {
	const columnsBefore = 51
	out.Printf("%5d %s %s %s %s\n", event.GetSeq(),
		terminal.Dim.Of(event.GetTime().AsTime().Local().Format("15:04:05.000")),
		speaker(event.GetSession()), terminal.Pad(event.GetType(), 18),
		terminal.Brief(describe(event), max(out.Width()-columnsBefore, 20)))
}

// describe gives the gist of an event's payload. The text is not yet safe to print.
func describe(event *harnessv1.Event) string {
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_TaskSubmit:
		return payload.TaskSubmit.GetSpec().GetGoal()
	case *harnessv1.Event_TaskStart:
		plan := payload.TaskStart.GetPlan()
		return fmt.Sprintf("pipeline %s; checks: %s", plan.GetPipeline(), cmp.Or(strings.Join(insight.Commands(plan), "; "), "none"))
	case *harnessv1.Event_TaskHalt:
		return "stopping, to be " + lowerName(payload.TaskHalt.GetState(), "TASK_STATE_")
	case *harnessv1.Event_TaskResume:
		if fork := payload.TaskResume.GetFork(); fork != nil {
			return fmt.Sprintf("forked from step %d of %s", fork.GetStep(), fork.GetTaskId())
		}
		return "resumed"
	case *harnessv1.Event_TaskEnd:
		return lowerName(payload.TaskEnd.GetState(), "TASK_STATE_") + " " + payload.TaskEnd.GetFailure().GetMessage()
	case *harnessv1.Event_TaskWaits:
		var waits []string
		for _, wait := range payload.TaskWaits.GetWaits() {
			waits = append(waits, describeWait(wait))
		}
		return cmp.Or(strings.Join(waits, "; "), "no longer waiting")
	case *harnessv1.Event_TaskSteer:
		return "steered: " + payload.TaskSteer.GetText()
	case *harnessv1.Event_TaskDecide:
		return describeDecision(payload.TaskDecide)
	case *harnessv1.Event_TaskBaseline:
		return describeBaseline(payload.TaskBaseline)
	case *harnessv1.Event_TaskPush:
		return "pushed " + payload.TaskPush.GetBranch()
	case *harnessv1.Event_HandoffPlan:
		var agents []string
		for _, handoff := range payload.HandoffPlan.GetHandoffs() {
			agents = append(agents, handoff.GetTo())
		}
		return payload.HandoffPlan.GetPurpose() + ": " + strings.Join(agents, ", ")
	case *harnessv1.Event_HandoffRequest:
		request := payload.HandoffRequest
		text := cmp.Or(request.GetFrom(), "harness") + " → " + request.GetSession()
		if request.GetTurn() > 1 {
			return fmt.Sprintf("%s, turn %d", text, request.GetTurn())
		}
		return strings.TrimSuffix(text+": "+request.GetContract().GetSpec(), ": ")
	case *harnessv1.Event_HandoffAccept:
		return payload.HandoffAccept.GetAssignment().GetHandoffId()
	case *harnessv1.Event_HandoffReport:
		return payload.HandoffReport.GetHandoffId() + " " + lowerName(payload.HandoffReport.GetEnd().GetOutcome(), "OUTCOME_")
	case *harnessv1.Event_HandoffMerge:
		if conflicts := payload.HandoffMerge.GetConflicts(); len(conflicts) > 0 {
			return "merged " + payload.HandoffMerge.GetMerged() + " with conflicts in " + Some(conflicts)
		}
		return "merged " + payload.HandoffMerge.GetMerged()
	case *harnessv1.Event_HandoffVerify:
		return payload.HandoffVerify.GetHandoffId() + " " + passedOrFailed(payload.HandoffVerify.GetVerification().GetPassed())
	case *harnessv1.Event_HandoffRework:
		return payload.HandoffRework.GetHandoffId() + " goes back to its agent with the evidence"
	case *harnessv1.Event_HandoffDone:
		if failure := payload.HandoffDone.GetFailure(); failure != nil {
			return payload.HandoffDone.GetHandoffId() + " given up: " + failure.GetMessage()
		}
		return payload.HandoffDone.GetHandoffId() + " accepted"
	case *harnessv1.Event_AttemptsCompare:
		return describeComparison(payload.AttemptsCompare)
	case *harnessv1.Event_AttemptsChoose:
		return describeChoice(payload.AttemptsChoose)
	case *harnessv1.Event_HandoffTimeout:
		return payload.HandoffTimeout.GetHandoffId() + " timed out and goes to " + cmp.Or(payload.HandoffTimeout.GetNextAgent(), "its sender")
	}
	return cmp.Or(describeRevisionEvent(event), describeSessionEvent(event))
}

func describeSessionEvent(event *harnessv1.Event) string {
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_SessionStart:
		return "model " + payload.SessionStart.GetModel().GetModel()
	case *harnessv1.Event_SessionEnd:
		end := payload.SessionEnd
		return strings.TrimSuffix(lowerName(end.GetOutcome(), "OUTCOME_")+": "+cmp.Or(end.GetFailure().GetMessage(), end.GetSummary()), ": ")
	case *harnessv1.Event_StepBegin, *harnessv1.Event_StepEnd:
		return fmt.Sprint("step ", event.GetStep())
	case *harnessv1.Event_MessageUser:
		return payload.MessageUser.GetMessage().GetText()
	case *harnessv1.Event_ModelReply:
		return cmp.Or(payload.ModelReply.GetMessage().GetText(), payload.ModelReply.GetStopDetails())
	case *harnessv1.Event_ModelIncomplete:
		return cmp.Or(payload.ModelIncomplete.GetText(), Spending(payload.ModelIncomplete.GetUsage()))
	case *harnessv1.Event_ModelSide:
		return Spending(payload.ModelSide.GetReply().GetUsage())
	case *harnessv1.Event_ToolCall:
		return payload.ToolCall.GetTool() + " " + insight.Subject(payload.ToolCall.GetArguments())
	case *harnessv1.Event_ToolResult:
		return payload.ToolResult.GetTool() + " " + insight.Outcome(payload.ToolResult) + ": " + payload.ToolResult.GetOutput()
	case *harnessv1.Event_CheckpointSave:
		return fmt.Sprintf("%.12s", payload.CheckpointSave.GetSnapshot())
	case *harnessv1.Event_CheckpointRestore:
		return "goes on from its checkpoint (" + payload.CheckpointRestore.GetReason() + ")"
	case *harnessv1.Event_ErrorRaised:
		return payload.ErrorRaised.GetFailure().GetMessage()
	case *harnessv1.Event_ErrorHandled:
		return payload.ErrorHandled.GetAction()
	case *harnessv1.Event_NoticeQueued:
		return payload.NoticeQueued.GetText()
	case *harnessv1.Event_SteeringQueued:
		return payload.SteeringQueued.GetText()
	case *harnessv1.Event_ContextCompact:
		return "compacted a conversation of " + Count(payload.ContextCompact.GetTokensBefore()) + " tokens"
	case *harnessv1.Event_ModelChange:
		return "switched to model " + payload.ModelChange.GetModel().GetName()
	case *harnessv1.Event_WaitBegin:
		return describeWait(payload.WaitBegin)
	case *harnessv1.Event_WaitEnd:
		if decision := payload.WaitEnd.GetDecision(); decision != nil {
			return describeDecision(decision)
		}
	case *harnessv1.Event_InvariantCheck:
		return "invariants " + passedOrFailed(payload.InvariantCheck.GetPassed())
	}
	return ""
}

func describeBaseline(baseline *harnessv1.Baseline) string {
	switch {
	case baseline.GetSuite() == "":
		return "the checks start"
	case len(baseline.GetFailing()) == 0:
		return "`" + baseline.GetSuite() + "` passes on the starting tree"
	}
	return "already failing in the sandbox: " + Some(baseline.GetFailing())
}

func describeWait(wait *harnessv1.Wait) string {
	return "waiting for " + lowerName(wait.GetKind(), "WAIT_KIND_") + ": " + wait.GetMessage()
}

func describeDecision(decision *harnessv1.Decision) string {
	verb := "rejected"
	if decision.GetApproved() {
		verb = "approved"
	}
	return strings.TrimSuffix(verb+" by "+decision.GetBy()+": "+decision.GetComment(), ": ")
}

func passedOrFailed(passed bool) string {
	if passed {
		return "passed"
	}
	return "failed"
}
