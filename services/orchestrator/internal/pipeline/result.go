package pipeline

import (
	"cmp"
	"regexp"
	"strings"
	"unicode/utf8"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

func (p *Pipeline) deliver() []Effect {
	verification := p.proofFor(p.root)
	result := &harnessv1.Result{
		Verification: verification, Verified: verification.GetProof().GetVerdict() == harnessv1.Verdict_VERDICT_VERIFIED,
		Verdict: verification.GetProof().GetSummary(), PushedBranch: p.pushed.GetBranch(),
	}
	var coders, reviews, others []string
	for _, n := range p.root.withAccepted() {
		switch {
		case n.summary == "":
		case n.agent.GetReviews():
			reviews = append(reviews, n.summary)
		case !n.writes():
			others = append(others, n.summary)
		case n.agent.GetAnswerSchema() != "" || len(verification.GetChanges()) == 0:
			coders = append(coders, n.summary)
		default:
			coders = union(coders, n.account)
		}
	}
	result.Summary, result.Review = cmp.Or(paragraphs(coders), paragraphs(others)), paragraphs(reviews)
	result.CommitMessage = p.commitMessage(paragraphs(coders))
	if p.Spec.GetSource().GetGit().GetPush() && p.pushed == nil {
		return []Effect{Push{Snapshot: p.root.files, Message: result.GetCommitMessage()}}
	}
	p.end(&harnessv1.TaskEnd{State: harnessv1.TaskState_TASK_STATE_SUCCEEDED, Result: result})
	return nil
}

func paragraphs(texts []string) string { return strings.Join(texts, "\n\n") }

var (
	// subjectMarkup matches what models put around a subject line.
	subjectMarkup = regexp.MustCompile(`(?i)^[#*\s]*((commit )?(subject|message)\**:)?[*\s]*|[*\s]*$`)
	// chatter matches a first line that speaks of the work instead of naming it.
	chatter = regexp.MustCompile(`(?i)^(i|i'\w+|we|all|the|here|here's|done|this|that|it|ok|okay|summary|changes|what)\b|[.!?] |[:!?]$|^[{\[]`)
)

// commitMessage takes the subject from the first line of a lone coder's account, if that reads as one.
func (p *Pipeline) commitMessage(account string) string {
	const longestSubject, longestBody = 72, 16 << 10
	writers := map[*session]bool{}
	for _, n := range p.root.withAccepted() {
		if n.writes() {
			writers[n.session] = true
		}
	}
	account = machine.Clip(strings.TrimSpace(account), longestBody)
	first, body, _ := strings.Cut(account, "\n")
	subject := strings.TrimSuffix(subjectMarkup.ReplaceAllString(first, ""), ".")
	if len(writers) == 1 && !p.Spec.GetInteractive() && strings.Contains(subject, " ") &&
		utf8.RuneCountInString(subject) <= longestSubject && !chatter.MatchString(subject) {
		return strings.TrimSpace(subject + "\n\n" + strings.TrimSpace(body))
	}
	return strings.TrimSpace(strings.TrimSpace(p.Spec.GetGoal()) + "\n\n" + account)
}
