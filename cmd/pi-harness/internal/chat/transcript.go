package chat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// How much of a call shows. `pi-harness trace` has the rest.
const (
	outputLines = 5
	patchLines  = 40
)

// transcript is the fold of one task's events.
type transcript struct {
	// activity says what the agent is doing. It is empty when it is the user's turn.
	activity string
	// printed is the newest output of the call that is running.
	printed string
	// reply and reasoning are the previews of the reply that is arriving at step.
	reply, reasoning string
	step             int32
	streaming        bool
	running          []*harnessv1.ToolCall
	// queued holds the messages that the server has and the agent has not yet read.
	queued []string
	// waits holds what each session waits for.
	waits    map[string][]*harnessv1.Wait
	lastStep int32
	turns    []turn
	editsSeen
	// atAnswer is set when the agent stopped after lastStep, so that a fork from there waits for a message too.
	atAnswer bool
	trouble  string

	model *harnessv1.ModelSettings
	// tokens is the size of the conversation, as the provider last counted it.
	tokens int64
	spent  harnessv1.Usage
}

// editsSeen is what a branch knows of the user's own edits.
type editsSeen struct {
	// merged holds the ids of those in its files. The first mergedByLastStep were there when its newest step ended.
	merged           []string
	mergedByLastStep int
	// protect holds the patterns of the files that no edit may change.
	protect []string
}

// turn is a message that began a turn of the agent's, and the step before it.
type turn struct {
	text  string
	after int32
}

func (t *transcript) preview(preview *harnessv1.Preview) {
	if preview.GetOutput() != "" && len(t.running) > 0 && preview.GetStep() == t.step {
		t.printed = preview.GetOutput()
	}
	if t.streaming && preview.GetStep() == t.step {
		t.reply, t.reasoning = t.reply+preview.GetText(), t.reasoning+preview.GetReasoning()
	}
}

// question is the approval that the user is asked for, or nil.
func (t *transcript) question() (first *harnessv1.Wait) {
	for _, waits := range t.waits {
		for _, wait := range waits {
			if wait.GetKind() == harnessv1.WaitKind_WAIT_KIND_APPROVAL && (first == nil || wait.GetId() < first.GetId()) {
				first = wait
			}
		}
	}
	return first
}

// add folds an event and returns the lines that it adds to the record.
func (t *transcript) add(p page, event *harnessv1.Event, patch string) []string {
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_TaskSubmit:
		t.activity, t.atAnswer = "starting", true
		return t.said(p, payload.TaskSubmit.GetSpec().GetGoal())
	case *harnessv1.Event_TaskStart:
		t.protect = payload.TaskStart.GetPlan().GetProtect()
	case *harnessv1.Event_EditsMerge:
		if !payload.EditsMerge.GetFailed() {
			t.merged = append(t.merged, payload.EditsMerge.GetEditsId())
		}
	case *harnessv1.Event_HandoffAccept:
		t.activity = "working"
	case *harnessv1.Event_SessionStart:
		t.model = payload.SessionStart.GetModel()
		if warnings := payload.SessionStart.GetWarnings(); len(warnings) > 0 {
			return note(p, terminal.Yellow, strings.Join(warnings, " "))
		}
	case *harnessv1.Event_ModelChange:
		t.model = payload.ModelChange.GetModel()
		return note(p, terminal.Dim, "The model is now "+t.model.GetName()+".")
	case *harnessv1.Event_TaskSteer:
		if said := payload.TaskSteer; said.GetText() != "" && said.GetMode() != harnessv1.SteeringMode_STEERING_MODE_COMPACT {
			t.queued = append(t.queued, said.GetText())
		}
	case *harnessv1.Event_SteeringQueued:
		if payload.SteeringQueued.GetMode() == harnessv1.SteeringMode_STEERING_MODE_COMPACT {
			t.activity = "compacting"
		}
	case *harnessv1.Event_MessageUser:
		return t.heard(p, payload.MessageUser)
	case *harnessv1.Event_StepBegin:
		t.activity, t.step, t.atAnswer = "thinking", event.GetStep(), false
		t.stream(true)
	case *harnessv1.Event_CheckpointRestore:
		t.stream(t.streaming)
	case *harnessv1.Event_ModelReply:
		return t.replied(p, payload.ModelReply)
	case *harnessv1.Event_ModelIncomplete:
		insight.AddUsage(&t.spent, payload.ModelIncomplete.GetUsage())
		t.stream(t.streaming)
		return spaced(p.markdown(payload.ModelIncomplete.GetText()))
	case *harnessv1.Event_ToolCall:
		t.activity, t.running = "working", append(t.running, payload.ToolCall)
	case *harnessv1.Event_ToolResult:
		return t.answered(p, payload.ToolResult, patch)
	case *harnessv1.Event_StepEnd:
		unanswered := t.streaming
		t.lastStep, t.mergedByLastStep = event.GetStep(), len(t.merged)
		t.stream(false)
		if unanswered {
			return note(p, terminal.Yellow, "Interrupted.")
		}
	case *harnessv1.Event_ContextCompact:
		t.tokens = 0
		insight.AddUsage(&t.spent, payload.ContextCompact.GetUsage())
		return note(p, terminal.Dim, "Compacted a conversation of "+render.Count(payload.ContextCompact.GetTokensBefore())+" tokens.")
	case *harnessv1.Event_ErrorRaised:
		return t.raised(p, payload.ErrorRaised.GetFailure())
	case *harnessv1.Event_WaitBegin:
		if payload.WaitBegin.GetKind() == harnessv1.WaitKind_WAIT_KIND_INPUT {
			t.activity, t.atAnswer = "", true
		}
	case *harnessv1.Event_TaskWaits:
		return t.waiting(p, payload.TaskWaits)
	case *harnessv1.Event_TaskDecide:
		return t.decided(p, payload.TaskDecide)
	case *harnessv1.Event_SessionEnd:
		if payload.SessionEnd.GetOutcome() == harnessv1.Outcome_OUTCOME_DONE {
			t.activity = "running the checks"
		}
	case *harnessv1.Event_HandoffVerify:
		if verification := payload.HandoffVerify.GetVerification(); !verification.GetPassed() {
			return spaced(p.draw(func(out *terminal.Printer) { render.Verification(out, "", verification) }))
		}
	case *harnessv1.Event_TaskEnd:
		return t.ended(p, payload.TaskEnd)
	}
	return nil
}

func (t *transcript) stream(on bool) { t.streaming, t.reply, t.reasoning = on, "", "" }

func spaced(lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	return append([]string{""}, lines...)
}

func note(p page, style terminal.Style, text string) []string {
	return spaced(p.prose("", style, text))
}

func (t *transcript) said(p page, text string) []string {
	if t.atAnswer {
		t.turns, t.atAnswer = append(t.turns, turn{text, t.lastStep}), false
	}
	return spaced(p.prose("> ", terminal.Bold, abridged(text)))
}

func (t *transcript) heard(p page, m *harnessv1.MessageUser) []string {
	text := m.GetMessage().GetText()
	t.activity = "thinking"
	switch m.GetOrigin() {
	case "steering", "follow_up":
		if i := slices.Index(t.queued, text); i >= 0 {
			t.queued = slices.Delete(t.queued, i, i+1)
		}
		return t.said(p, text)
	case "handoff":
		// What was said while no session worked comes as part of the next one's brief.
		var lines []string
		t.queued = slices.DeleteFunc(t.queued, func(said string) bool {
			_, added, _ := strings.Cut(text, "# The user has added\n")
			if !strings.Contains(added, said) {
				return false
			}
			lines = append(lines, t.said(p, said)...)
			return true
		})
		return lines
	}
	return note(p, terminal.Dim, m.GetOrigin()+": "+text)
}

func (t *transcript) replied(p page, reply *harnessv1.ModelReply) (lines []string) {
	usage := reply.GetUsage()
	t.tokens, t.trouble = insight.Tokens(usage)+usage.GetCacheReadTokens(), ""
	insight.AddUsage(&t.spent, usage)
	t.stream(false)
	if reasoning := reply.GetMessage().GetReasoning(); strings.TrimSpace(reasoning) != "" {
		lines = spaced([]string{p.brief(terminal.Dim, "Thinking: "+reasoning)})
	}
	lines = append(lines, spaced(p.markdown(reply.GetMessage().GetText()))...)
	switch reply.GetStopReason() {
	case harnessv1.StopReason_STOP_REASON_LENGTH:
		lines = append(lines, note(p, terminal.Yellow, "The reply reached the model's output limit.")...)
	case harnessv1.StopReason_STOP_REASON_REFUSAL:
		lines = append(lines, note(p, terminal.Yellow, strings.TrimSpace("The model refused. "+reply.GetStopDetails()))...)
	}
	return lines
}

func callLine(p page, mark terminal.Span, call *harnessv1.ToolCall) string {
	name := terminal.Brief(call.GetTool(), p.width/2)
	return p.styled(mark.Style, mark.Text) + " " + p.styled(terminal.Bold, name) + " " +
		p.narrowed(terminal.Width(name)+3).brief(terminal.Plain, insight.Subject(call.GetArguments()))
}

func (t *transcript) answered(p page, result *harnessv1.ToolResult, patch string) []string {
	call := &harnessv1.ToolCall{Tool: result.GetTool()}
	t.printed = ""
	if i := slices.IndexFunc(t.running, func(c *harnessv1.ToolCall) bool { return c.GetCallId() == result.GetCallId() }); i >= 0 {
		call = t.running[i]
		t.running = slices.Delete(t.running, i, i+1)
	}
	ok, inner := insight.Outcome(result) == insight.OK, p.narrowed(2)
	var body []string
	// What these print is the file or the change, which the user has or is about to see.
	if quiet := slices.Contains([]string{"read", "write", "edit"}, result.GetTool()); !ok || !quiet {
		output := strings.Split(strings.TrimRight(result.GetOutput(), "\r\n"), "\n")
		if len(output) > outputLines {
			body = append(body, inner.brief(terminal.Dim, "… "+render.Plural(len(output)-outputLines, "line")+" before"))
		}
		for _, line := range last(output, outputLines) {
			body = append(body, inner.styled(terminal.Dim, terminal.Truncate(safe(strings.TrimSuffix(line, "\r")), inner.width)))
		}
	}
	if patch != "" {
		body = append(body, patchPreview(inner, patch)...)
	} else if changed := result.GetFilesChanged(); len(changed) > 0 {
		body = append(body, inner.brief(terminal.Dim, "changed "+render.Some(changed)))
	}
	return spaced(append([]string{callLine(p, render.Mark(ok), call)}, hangingIndent("  ", body)...))
}

// patchPreview shows the start of a patch, with one line for each file's header.
func patchPreview(p page, patch string) []string {
	var kept []string
	inHeader := false
	for line := range strings.Lines(patch) {
		begins := strings.HasPrefix(line, "diff --git ")
		inHeader = begins || inHeader && !strings.HasPrefix(line, "@@")
		if begins || !inHeader {
			kept = append(kept, line)
		}
	}
	lines := p.draw(func(out *terminal.Printer) { out.Patch(strings.Join(kept, "")) })
	if len(lines) > patchLines {
		return append(lines[:patchLines], p.brief(terminal.Dim, "… /diff shows it all"))
	}
	return lines
}

// raised tells of an error once, however often it is retried. One that ends the task is told then.
func (t *transcript) raised(p page, cause *harnessv1.Failure) []string {
	t.stream(t.streaming)
	if cause.GetReason() == t.trouble || cause.GetClass() == failure.Fatal && t.streaming {
		return nil
	}
	t.trouble = cause.GetReason()
	return note(p, terminal.Yellow, cause.GetMessage())
}

func (t *transcript) waiting(p page, now *harnessv1.TaskWaits) []string {
	return t.asking(p, func() {
		if t.waits == nil {
			t.waits = map[string][]*harnessv1.Wait{}
		}
		t.waits[now.GetSession()] = now.GetWaits()
	})
}

func (t *transcript) decided(p page, decision *harnessv1.Decision) []string {
	verdict := "Rejected"
	if decision.GetApproved() {
		verdict = "Approved"
	}
	lines := p.prose("", terminal.Dim, strings.TrimSuffix(fmt.Sprintf("%s by %s: %s", verdict, decision.GetBy(), decision.GetComment()), ": "))
	return append(lines, t.asking(p, func() {
		for session, waits := range t.waits {
			t.waits[session] = slices.DeleteFunc(waits, func(wait *harnessv1.Wait) bool { return wait.GetId() == decision.GetWaitId() })
		}
	})...)
}

// asking changes the waits, and shows in full the question that this brings to the front.
func (t *transcript) asking(p page, change func()) []string {
	before := t.question().GetId()
	change()
	if wait := t.question(); wait != nil && wait.GetId() != before {
		return spaced(p.draw(func(out *terminal.Printer) { render.Wait(out, wait) }))
	}
	return nil
}

func (t *transcript) ended(p page, end *harnessv1.TaskEnd) []string {
	atWork := t.activity != ""
	t.activity, t.waits = "", nil
	t.reply, t.reasoning = "", ""
	switch state := end.GetState(); {
	case state == harnessv1.TaskState_TASK_STATE_SUCCEEDED:
		return note(p, terminal.Green, "Finished. Another message goes on from here, on a new branch.")
	case state == harnessv1.TaskState_TASK_STATE_PAUSED && !atWork:
		return nil
	}
	why := cmp.Or(end.GetFailure().GetMessage(), "The task is "+strings.ToLower(render.State(end.GetState()).Text)+".")
	return note(p, terminal.Red, why+"\nYour next message takes it up again.")
}
