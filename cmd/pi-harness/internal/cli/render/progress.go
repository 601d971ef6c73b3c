package render

import (
	"fmt"
	"strings"
	"time"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Progress tells the story of a running task, one line for each thing that matters.
type Progress struct {
	out *terminal.Printer
	// streaming holds the end of each session's reply so far.
	streaming map[string]string
	// troubles holds the reason of each session's latest error since its last reply.
	troubles map[string]string
	// unclaimed holds the sessions that wait for a worker and have not been told of yet.
	unclaimed map[string]unclaimed
}

type unclaimed struct {
	text  string
	since time.Time
}

// claimGrace is far longer than a running worker takes to claim a handoff.
const claimGrace = 3 * time.Second

// NewProgress prints to out.
func NewProgress(out *terminal.Printer) *Progress {
	return &Progress{out: out, streaming: map[string]string{}, troubles: map[string]string{}, unclaimed: map[string]unclaimed{}}
}

// Preview shows the end of a reply that is still streaming, or the last line of a command that is running.
func (p *Progress) Preview(preview *harnessv1.Preview) {
	if output := strings.TrimSpace(preview.GetOutput()); output != "" {
		p.out.Status(preview.GetSession() + " │ " + output[strings.LastIndexAny(output, "\r\n")+1:])
		return
	}
	text := []rune(p.streaming[preview.GetSession()] + preview.GetReasoning() + preview.GetText())
	tail := string(text[max(0, len(text)-p.room()):])
	p.streaming[preview.GetSession()] = tail
	p.out.Status(preview.GetSession() + " … " + tail)
}

// Event prints an event, unless it is bookkeeping.
func (p *Progress) Event(event *harnessv1.Event) {
	session := event.GetSession()
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_SessionStart:
		for _, warning := range payload.SessionStart.GetWarnings() {
			p.say(session, terminal.Yellow, warning)
		}
	case *harnessv1.Event_StepBegin:
		delete(p.streaming, session)
		p.out.Status(fmt.Sprintf("%s step %d: asking the model", session, event.GetStep()))
	case *harnessv1.Event_ModelReply:
		delete(p.troubles, session)
		// A reply with no call is the turn's summary, which its session.end repeats.
		if message := payload.ModelReply.GetMessage(); len(message.GetToolUses()) > 0 {
			p.say(session, terminal.Dim, message.GetText())
		}
	case *harnessv1.Event_ToolCall:
		tool := payload.ToolCall.GetTool()
		p.out.Printf("%s %s %s\n", speaker(session), terminal.Bold.Of(tool),
			terminal.Brief(insight.Subject(payload.ToolCall.GetArguments()), p.room()-len(tool)-1))
	case *harnessv1.Event_ToolResult:
		if result := payload.ToolResult; insight.Outcome(result) != insight.OK {
			p.say(session, terminal.Yellow, "↳ "+insight.Outcome(result)+": "+lastLines(result.GetOutput(), 1))
		}
	case *harnessv1.Event_SessionEnd:
		// A failure is told once, by the pipeline's event that follows from it.
		if payload.SessionEnd.GetFailure() == nil {
			p.say(session, terminal.Plain, describe(event))
		}
	case *harnessv1.Event_ErrorRaised:
		p.trouble(session, payload.ErrorRaised)
	case *harnessv1.Event_HandoffVerify:
		Verification(p.out, strings.Repeat(" ", 12), payload.HandoffVerify.GetVerification())
	case *harnessv1.Event_TaskBaseline:
		p.alreadyFailing(payload.TaskBaseline)
	case *harnessv1.Event_HandoffDone:
		if cause := payload.HandoffDone.GetFailure(); cause != nil {
			p.say(session, terminal.Red, payload.HandoffDone.GetHandoffId()+" was given up: "+cause.GetMessage())
		}
	case *harnessv1.Event_TaskWaits:
		session, waits := payload.TaskWaits.GetSession(), payload.TaskWaits.GetWaits()
		if delete(p.unclaimed, session); len(waits) == 1 && waits[0].GetKind() == harnessv1.WaitKind_WAIT_KIND_WORKER {
			p.unclaimed[session] = unclaimed{describe(event), time.Now()}
		} else if len(waits) > 0 {
			p.say(session, terminal.Yellow, describe(event))
		}
	case *harnessv1.Event_HandoffMerge:
		if len(payload.HandoffMerge.GetConflicts()) > 0 {
			p.say(session, terminal.Yellow, describe(event))
		}
	case *harnessv1.Event_InvariantCheck:
		if !payload.InvariantCheck.GetPassed() {
			p.say(session, terminal.Red, describe(event))
		}
	case *harnessv1.Event_CheckpointRestore, *harnessv1.Event_HandoffRework, *harnessv1.Event_HandoffTimeout:
		p.say(session, terminal.Yellow, describe(event))
	case *harnessv1.Event_TaskStart, *harnessv1.Event_HandoffRequest, *harnessv1.Event_AttemptsCompare, *harnessv1.Event_AttemptsChoose, *harnessv1.Event_RevisionBegin, *harnessv1.Event_RevisionBranch,
		*harnessv1.Event_TaskResume, *harnessv1.Event_TaskSteer, *harnessv1.Event_TaskDecide, *harnessv1.Event_TaskPush,
		*harnessv1.Event_ContextCompact, *harnessv1.Event_ModelChange:
		p.say(session, terminal.Plain, describe(event))
	case *harnessv1.Event_TaskEnd:
		p.out.Status("")
	}
}

func (p *Progress) alreadyFailing(baseline *harnessv1.Baseline) {
	if len(baseline.GetFailing()) == 0 {
		return
	}
	indent := strings.Repeat(" ", 12)
	p.out.Printf("%s %s\n", speaker(""), terminal.Yellow.Of(describeBaseline(baseline)))
	p.out.Block(indent, terminal.Dim.Of(baseline.GetOutput()))
	if baseline.GetObstacle() != "" {
		p.out.Printf("%s%s\n", indent, terminal.Yellow.Of("The cause seems to be that "+baseline.GetObstacle()+"."))
	}
	listed(p.out, indent, terminal.Dim.Of("ignored files that the sandbox lacks (--include brings one in)"), baseline.GetLeftOut())
}

// Tick tells of the handoffs that no worker has claimed in good time.
func (p *Progress) Tick(now time.Time) {
	for session, wait := range p.unclaimed {
		if now.Sub(wait.since) >= claimGrace {
			p.say(session, terminal.Yellow, wait.text)
			delete(p.unclaimed, session)
		}
	}
}

// trouble tells of an error once, however often it is retried. One that ends the task is left to the report.
func (p *Progress) trouble(session string, raised *harnessv1.ErrorRaised) {
	switch cause := raised.GetFailure(); {
	case cause.GetClass() == failure.Fatal:
	case p.troubles[session] == cause.GetReason():
		p.out.Status(fmt.Sprintf("%s: attempt %d failed too", session, raised.GetAttempt()))
	case cause.GetReason() == failure.ModelUnreachable:
		p.say(session, terminal.Yellow, "cannot connect to the model; trying again")
	default:
		p.say(session, terminal.Yellow, cause.GetMessage())
	}
	p.troubles[session] = raised.GetFailure().GetReason()
}

func (p *Progress) say(session string, style terminal.Style, text string) {
	if brief := terminal.Brief(text, p.room()); brief != "" {
		p.out.Printf("%s %s\n", speaker(session), style.Of(brief))
	}
}

// room is the width left beside the speaker's name.
func (p *Progress) room() int { return max(p.out.Width()-14, 30) }
