package forges

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/core/shorten"
	"github.com/piharness/pi-harness/internal/platform/forge"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/markdown"
)

// This file words what people read on a forge. All that a model or a check wrote goes through package markdown.

const (
	editedComment    = "That comment was edited before I read it, and I cannot tell by whom. Please post it again."
	notOurPull       = "I only work on pull requests that I opened. To give me work, mention me on an issue."
	noMoreRepairs    = "CI is still failing, and I have made the three attempts that I may. Mention me with a hint and I will go on."
	unknownCode      = "No held call has that code. Please copy the reply from my request for approval."
	tooLongToApprove = "This call is too long to show here, so it can be approved only in the console or with `pi-harness approve`."

	// These keep a comment or a pull request's text under GitHub's 65,536 characters.
	quoteBytes, callBytes, lineBytes = 8000, 8000, 500
	mostItems                        = 10
)

func quote(text string) string {
	if strings.TrimSpace(text) == "" {
		return ""
	}
	return markdown.Quote(shorten.Bytes(text, quoteBytes))
}

func line(text string) string { return markdown.Line(shorten.Bytes(text, lineBytes)) }
func code(text string) string { return markdown.Code(shorten.Bytes(text, lineBytes)) }

func (w *watcher) editedIssue() string {
	return fmt.Sprintf("This issue has changed since I was asked to work on it, so I have not started. If its text is still right, add the label `%s` again or mention me in a comment.", w.Label)
}

func (w *watcher) consoleLink(j *job) string {
	if w.ConsoleURL == "" || j.Task == "" {
		return ""
	}
	return w.ConsoleURL + "/#/tasks/" + j.Task
}

// footer names the task and what it has cost.
func (w *watcher) footer(j *job, task *harnessv1.Task) string {
	if task == nil {
		return ""
	}
	name, usage := "`"+j.Task+"`", task.GetUsage()
	if link := w.consoleLink(j); link != "" {
		name = "[" + name + "](" + link + ")"
	}
	text := fmt.Sprintf("Task %s · %d steps · %d tokens", name, usage.GetSteps(), insight.Tokens(usage))
	if !usage.GetUnpriced() {
		text += fmt.Sprintf(" · $%.2f", usage.GetCostUsd())
	}
	return text
}

// progressText returns how the job stands, and the details that change often.
func (w *watcher) progressText(j *job, task *harnessv1.Task) (state, detail string) {
	var handoffs []string
	for _, handoff := range task.GetHandoffs() {
		if !task.GetState().Ended() && handoff.GetPhase() != "accepted" && handoff.GetPhase() != "dropped" && handoff.GetPhase() != "failed" {
			handoffs = append(handoffs, line(handoff.GetAgent())+": "+handoff.GetPhase())
		}
	}
	return paragraphs(w.taskState(j, task), pullState(j)), paragraphs(bullets(handoffs), w.footer(j, task))
}

func (w *watcher) taskState(j *job, task *harnessv1.Task) string {
	waitsForBudget := j.Goal != "" || j.Paused || len(j.FollowUps) > 0 && task.GetState().Ended()
	again := fmt.Sprintf("To try again, mention me in a comment or add the label `%s` again.", w.Label)
	if j.Pull != 0 {
		again = "The pull request is as it was."
	}
	switch state := task.GetState(); {
	case waitsForBudget && !w.withinBudget():
		return fmt.Sprintf("**Waiting.** This repository has used its monthly budget of $%.2f or %d tokens. Work goes on next month, or when the operator raises it.",
			w.Budget.CostUSD, w.Budget.Tokens)
	case task == nil && j.Problem != "":
		return paragraphs("**The task could not be started.**", quote(j.Problem), again)
	case state == harnessv1.TaskState_TASK_STATE_FAILED:
		return paragraphs("**Failed.**", quote(failureText(task.GetFailure())), again)
	case state == harnessv1.TaskState_TASK_STATE_CANCELLED:
		return "**Cancelled.**"
	case state == harnessv1.TaskState_TASK_STATE_PAUSED:
		return "**Paused.**"
	case len(insight.Approvals(task.GetWaits())) > 0:
		return "**Waiting for approval.**"
	case state == harnessv1.TaskState_TASK_STATE_WAITING && len(task.GetWaits()) > 0:
		// A wait's own message can name the operator's hosts.
		return fmt.Sprintf("**Waiting** (%s).", strings.ToLower(strings.TrimPrefix(task.GetWaits()[0].GetKind().String(), "WAIT_KIND_")))
	case state != harnessv1.TaskState_TASK_STATE_SUCCEEDED:
		return "**Working.**"
	case j.Pull == 0 && !hasChanges(task):
		return paragraphs("**Finished with no change,** so there is no pull request.", quote(task.GetResult().GetSummary()))
	case j.Problem != "":
		return paragraphs("**Finished,** but the forge has refused the pull request or its status. I will keep trying.", quote(j.Problem))
	}
	return "**Finished.** " + line(task.GetResult().GetVerdict())
}

// failureText leaves out the message of a failure that is not the work's own, since it can name the operator's hosts and accounts.
func failureText(failure *harnessv1.Failure) string {
	if failure.GetClass() == harnessv1.FailureClass_FAILURE_CLASS_LOGIC || strings.HasPrefix(failure.GetReason(), "quota_") {
		return failure.GetMessage()
	}
	return fmt.Sprintf("The reason is `%s`. The console and `pi-harness show` have the details.", failure.GetReason())
}

func pullState(j *job) string {
	if j.Issue == 0 || j.PullURL == "" {
		return ""
	}
	return fmt.Sprintf("Pull request (%s): %s", strings.ToLower(strings.TrimPrefix(j.PullState.String(), "PULL_REQUEST_STATE_")), j.PullURL)
}

func pullTitle(task *harnessv1.Task) string {
	subject, _, _ := strings.Cut(strings.TrimSpace(cmp.Or(task.GetResult().GetCommitMessage(), task.GetGoal())), "\n")
	return markdown.Line(shorten.Bytes(subject, 150))
}

func (w *watcher) pullBody(j *job, task *harnessv1.Task) string {
	result := task.GetResult()
	var draft, review, closes string
	if !result.GetVerified() {
		draft = "This is a draft because the checks do not prove the change."
	}
	if result.GetReview() != "" {
		review = paragraphs("The reviewing agent said:", quote(result.GetReview()))
	}
	if j.Issue != 0 {
		closes = fmt.Sprint("Closes #", j.Issue)
	}
	return paragraphs(quote(result.GetSummary()), "### Verdict", line(result.GetVerdict()), draft, evidence(result.GetVerification()), review, closes, w.footer(j, task))
}

func evidence(verification *harnessv1.Verification) string {
	var checks, changed, untouched []string
	for _, check := range verification.GetChecks() {
		outcome := " failed"
		if check.GetPassed() {
			outcome = " passed"
		}
		checks = append(checks, code(check.GetCommand())+outcome)
	}
	if suite := verification.GetSuite(); suite.GetCommand() != "" {
		checks = append(checks, fmt.Sprintf("%s: %d passing, %d failing as before, %d flaky", code(suite.GetCommand()), suite.GetPassing(), len(suite.GetAlreadyFailing()), len(suite.GetFlaky())))
	}
	for _, test := range verification.GetProof().GetChangedTests() {
		changed = append(changed, "The test "+code(test.GetTest())+" was changed: "+line(test.GetReason()))
	}
	for _, path := range verification.GetProof().GetUntouched() {
		untouched = append(untouched, "No check opened "+code(path))
	}
	return paragraphs(bullets(checks), bullets(changed), bullets(untouched))
}

func bullets(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "- " + strings.Join(shorten.List(items, mostItems), "\n- ")
}

func syncSubject(base string) string { return "This conflicted with " + code(base) + "." }

func repairSubject(failed []forge.Check, attempt int) string {
	return fmt.Sprintf("CI failed in %s (attempt %d of %d).", code(failed[0].Name), attempt, maxRepairs)
}

// answerText is empty until the follow-up has ended.
func answerText(f *followUp, revision *harnessv1.Revision, task *harnessv1.Task) string {
	var outcome, words string
	switch state := revision.GetState(); {
	case f.Refusal != "":
		outcome, words = "I could not take this on.", f.Refusal
	case state == harnessv1.RevisionState_REVISION_STATE_FAILED:
		outcome, words = "I could not do it, and have pushed nothing.", failureText(revision.GetFailure())
	case state == harnessv1.RevisionState_REVISION_STATE_CANCELLED:
		outcome = "The work was cancelled."
	case state == harnessv1.RevisionState_REVISION_STATE_QUEUED && task.GetState().Ended():
		outcome = "The task stopped before it came to this."
	case state != harnessv1.RevisionState_REVISION_STATE_DELIVERED:
		return ""
	case revision.GetPushedCommit() == revision.GetStart().GetCommit():
		outcome, words = "I changed nothing.", revision.GetSummary()
	default:
		outcome, words = fmt.Sprintf("I pushed %s. %s", revision.GetPushedCommit(), line(revision.GetVerdict())), revision.GetSummary()
	}
	return paragraphs(strings.TrimSpace(f.Subject+" "+outcome), quote(words))
}

func fitsInComment(wait *harnessv1.Wait) bool { return len(callText(wait)) <= callBytes }

// callText spells out the characters that have no shape, so that a person sees all of what they approve.
func callText(wait *harnessv1.Wait) string {
	var indented bytes.Buffer
	arguments := wait.GetArguments()
	if json.Indent(&indented, []byte(arguments), "", "  ") == nil {
		arguments = indented.String()
	}
	var text strings.Builder
	for _, r := range paragraphs(wait.GetTool()+" "+arguments, strings.Join(wait.GetPackages(), "\n")) {
		if r > unicode.MaxASCII && markdown.Printable(string(r)) == "" {
			text.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			text.WriteRune(r)
		}
	}
	return text.String()
}

func (w *watcher) approvalRequest(j *job, wait *harnessv1.Wait, code string) string {
	call, how := "", fmt.Sprintf("Reply with `%[1]s approve %[2]s`, or with `%[1]s reject %[2]s` and a reason.", w.handle(), code)
	if !fitsInComment(wait) {
		how = tooLongToApprove
	} else if text := callText(wait); text != "" {
		call = markdown.Block(text)
	}
	return paragraphs("**Task `"+j.Task+"` needs approval.**", quote(wait.GetMessage()), call, how)
}
