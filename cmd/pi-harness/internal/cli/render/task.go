package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const reportedFiles = 30

// Report prints how a task ended: its outcome, checks, changes and spending.
func Report(out *terminal.Printer, task *harnessv1.Task) {
	headline(out, task)
	outcome(out, task)
}

// Task prints everything that is known of a task.
func Task(out *terminal.Printer, task *harnessv1.Task) {
	headline(out, task)
	section(out, "Goal")
	out.Block("  ", terminal.Plain.Of(task.GetGoal()))
	out.Printf("\n")
	Field(out, "Pipeline", task.GetPipeline())
	Field(out, "Submitted", task.GetCreateTime().AsTime().Local().Format(time.DateTime)+" by "+task.GetSubmittedBy())
	source := task.GetSpec().GetSource()
	Field(out, "Source", cmp.Or(source.GetGit().GetUrl(), source.GetCheckout().GetPath()))
	if fork := task.GetForkedFrom(); fork != nil {
		Field(out, "Forked", fmt.Sprintf("from step %d of %s", fork.GetStep(), fork.GetTaskId()))
	}
	if !task.GetState().Ended() {
		Field(out, "Health", fmt.Sprintf("%d, after %s", task.GetHealth(), Plural(task.GetSetbacks(), "setback")))
	}
	Field(out, "Limits", limits(task.GetLimits()))
	Field(out, "Trace", strings.TrimSpace(task.GetTraceId()+" "+task.GetTraceUrl()))

	revisions(out, task)
	if len(task.GetHandoffs()) > 0 {
		section(out, "Handoffs")
		out.Table("  ", handoffRows(task.GetHandoffs()))
	}
	if len(task.GetWaits()) > 0 {
		section(out, "Waiting")
	}
	for _, wait := range task.GetWaits() {
		Wait(out, wait)
		if next := NextStep(task, wait); next != "" {
			out.Printf("  %s\n", terminal.Dim.Of(next))
		}
	}
	if failure := task.GetFailure(); failure != nil {
		section(out, "Failure ("+failure.GetReason()+")")
		out.Block("  ", terminal.Red.Of(failure.GetMessage()))
	}
	outcome(out, task)
}

// Activity prints, in a few lines, what a task is doing or why it is not.
func Activity(out *terminal.Printer, task *harnessv1.Task) {
	const most = 6
	var rows [][]terminal.Span
	if failure := task.GetFailure(); failure != nil {
		rows = append(rows, terminal.Row(terminal.Red, failure.GetReason(), failure.GetMessage()))
	}
	for _, wait := range task.GetWaits() {
		rows = append(rows, terminal.Row(terminal.Yellow, wait.GetSession(), describeWait(wait)))
	}
	for _, handoff := range task.GetHandoffs() {
		if phase := handoff.GetPhase(); !task.GetState().Ended() && (phase == "working" || phase == "verifying") {
			rows = append(rows, terminal.Row(terminal.Plain, handoff.GetSession(), phase+": "+handoff.GetTitle()))
		}
	}
	out.Table("  ", rows[:min(most, len(rows))])
}

// Wait prints what a task waits for. A held call is shown whole, since that is what gets approved.
func Wait(out *terminal.Printer, wait *harnessv1.Wait) {
	out.Block("  ", terminal.Yellow.Of(cmp.Or(wait.GetSession(), "the task")+" is "+describeWait(wait)))
	if wait.GetTool() != "" {
		out.Printf("    %s %s\n", terminal.Bold.Of(wait.GetTool()), wait.GetArguments())
	}
}

// NextStep says how a person ends a wait, if a person can.
func NextStep(task *harnessv1.Task, wait *harnessv1.Wait) string {
	switch wait.GetKind() {
	case harnessv1.WaitKind_WAIT_KIND_APPROVAL:
		return fmt.Sprintf("answer with `pi-harness approve %[1]s --wait %[2]s` or `pi-harness reject %[1]s --wait %[2]s`", task.GetId(), wait.GetId())
	case harnessv1.WaitKind_WAIT_KIND_INPUT:
		return fmt.Sprintf("answer with `pi-harness steer %s \"TEXT\"`", task.GetId())
	}
	return ""
}

// Field prints a labelled value, unless it is empty.
func Field(out *terminal.Printer, label, value string) {
	if value != "" {
		out.Printf("%s %s\n", terminal.Bold.Of(terminal.Pad(label, 10)), value)
	}
}

// TaskHeader names the columns of TaskRow.
func TaskHeader() []terminal.Span {
	return terminal.Row(terminal.Bold, "ID", "STATE", "HEALTH", "AGE", "STEPS", "TOKENS", "COST", "GOAL")
}

// TaskRow is a task's line in a list.
func TaskRow(task *harnessv1.Task, now time.Time) []terminal.Span {
	health := Health(task.GetHealth())
	if task.GetState().Ended() {
		health = terminal.Dim.Of("-")
	}
	usage := task.GetUsage()
	return append([]terminal.Span{terminal.Plain.Of(task.GetId()), State(task.GetState()), health},
		terminal.Row(terminal.Plain, age(now.Sub(task.GetCreateTime().AsTime())), fmt.Sprint(usage.GetSteps()),
			Count(insight.Tokens(usage)), Cost(usage), task.GetGoal())...)
}

// Spending sums up steps, tokens and cost.
func Spending(usage *harnessv1.Usage) string {
	return fmt.Sprintf("%s, %s tokens in (%s more from cache), %s out, %s", Plural(usage.GetSteps(), "step"),
		Count(usage.GetInputTokens()+usage.GetCacheWriteTokens()), Count(usage.GetCacheReadTokens()), Count(usage.GetOutputTokens()), Cost(usage))
}

func headline(out *terminal.Printer, task *harnessv1.Task) {
	out.Printf("Task %s %s", terminal.Bold.Of(task.GetId()), State(task.GetState()))
	if task.GetState().Ended() {
		out.Printf(" after %s", Duration(insight.Elapsed(task)))
	}
	out.Printf("\n")
	verdict(out, task)
}

func verdict(out *terminal.Printer, task *harnessv1.Task) {
	result := task.GetResult()
	if result == nil {
		return
	}
	style := terminal.Yellow
	if result.GetVerified() {
		style = terminal.Green
	}
	out.Printf("%s\n", style.Of(insight.Verdict(task)))
	proof := result.GetVerification().GetProof()
	for _, change := range proof.GetChangedTests() {
		out.Printf("  %s: %s\n", terminal.Yellow.Of(change.GetTest()), change.GetReason())
	}
	listed(out, "  ", terminal.Yellow.Of("No check read"), proof.GetUntouched())
}

func outcome(out *terminal.Printer, task *harnessv1.Task) {
	result := task.GetResult()
	textSection(out, "Summary", terminal.Plain, result.GetSummary())
	textSection(out, "Review", terminal.Plain, result.GetReview())
	Attempts(out, task)
	checks, changes := "Checks", "Changes"
	verification := result.GetVerification()
	if verification == nil {
		checks, changes, verification = "Latest checks", "Changes at those checks, not delivered", task.GetLastVerification()
	}
	if len(verification.GetChecks())+len(verification.GetViolations()) > 0 || verification.GetSuite() != nil {
		section(out, checks)
		Verification(out, "  ", verification)
	}
	if verification != nil {
		section(out, changes)
		Diffstat(out, "  ", verification.GetChanges(), verification.GetOmittedChanges(), reportedFiles)
		listed(out, "  ", terminal.Yellow.Of("Test files"), changedTests(verification))
		listed(out, "  ", terminal.Yellow.Of("Ignored files left behind"), verification.GetLeftBehind())
	}
	textSection(out, "Unconfirmed calls, which may or may not have taken effect", terminal.Yellow, strings.Join(task.GetUnconfirmedCalls(), "\n"))
	out.Printf("\n")
	Field(out, "Spent", Spending(task.GetUsage()))
	Field(out, "Pushed", result.GetPushedBranch())
}

func changedTests(verification *harnessv1.Verification) []string {
	var paths []string
	for _, change := range verification.GetChanges() {
		if change.GetTest() {
			paths = append(paths, change.GetPath())
		}
	}
	return paths
}

func section(out *terminal.Printer, title string) { out.Printf("\n%s\n", terminal.Bold.Of(title)) }

// textSection prints text under a title, unless it is empty.
func textSection(out *terminal.Printer, title string, style terminal.Style, text string) {
	if text != "" {
		section(out, title)
		out.Block("  ", style.Of(text))
	}
}

// handoffRows lists handoffs, each indented under the one that it serves.
func handoffRows(handoffs []*harnessv1.HandoffStatus) [][]terminal.Span {
	children := map[string][]*harnessv1.HandoffStatus{}
	for _, handoff := range handoffs {
		children[handoff.GetParent()] = append(children[handoff.GetParent()], handoff)
	}
	var rows [][]terminal.Span
	var add func(parent, indent string)
	add = func(parent, indent string) {
		siblings := children[parent]
		delete(children, parent)
		for _, handoff := range siblings {
			phase := handoff.GetPhase()
			if handoff.GetRound() > 1 {
				phase += fmt.Sprintf(", round %d", handoff.GetRound())
			}
			rows = append(rows, terminal.Row(terminal.Plain, indent+handoff.GetId(),
				cmp.Or(handoff.GetSession(), handoff.GetAgent()), phase, cmp.Or(handoff.GetSummary(), handoff.GetTitle())))
			add(handoff.GetId(), indent+"  ")
		}
	}
	add("", "")
	return rows
}

func limits(limits *harnessv1.Limits) string {
	var parts []string
	if limits.GetTokens() > 0 {
		parts = append(parts, Count(limits.GetTokens())+" tokens")
	}
	if limits.GetCostUsd() > 0 {
		parts = append(parts, Dollars(limits.GetCostUsd()))
	}
	if limits.GetDuration() != "" {
		parts = append(parts, limits.GetDuration())
	}
	if limits.GetSteps() > 0 {
		parts = append(parts, Plural(limits.GetSteps(), "step"))
	}
	if limits.GetCallsPerTool() > 0 {
		parts = append(parts, Plural(limits.GetCallsPerTool(), "call")+" per tool")
	}
	return strings.Join(parts, ", ")
}

func age(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", max(0, d/time.Second))
}
