package pipeline

import (
	"cmp"
	"regexp"
	"strings"
	"unicode/utf8"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

const longestSubject, longestBody = 72, 16 << 10

func (p *Pipeline) deliver() []Effect {
	verification := p.proofFor(p.root)
	result := &harnessv1.Result{
		Verification: verification, Verified: verification.GetProof().GetVerdict() == harnessv1.Verdict_VERDICT_VERIFIED,
		Verdict: verification.GetProof().GetSummary(), PushedBranch: p.pushed.GetBranch(), PushedCommit: p.pushed.GetCommit(),
	}
	var coders, reviews, others []string
	for _, n := range p.revision.work() {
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
	end := &harnessv1.TaskEnd{State: harnessv1.TaskState_TASK_STATE_SUCCEEDED, Result: result}
	push := Push{Snapshot: p.root.files, Message: result.GetCommitMessage()}
	if p.inFollowUp() {
		// The revision describes its own commit, and the result the whole branch.
		end.Revision = p.revision.withResult(result)
		push.Revisions = append(statuses(p.delivered()), end.GetRevision())
		result.Summary = strings.TrimSpace(p.result.GetSummary() + "\n\n" + result.GetSummary())
		result.Review, result.CommitMessage = cmp.Or(result.GetReview(), p.result.GetReview()), p.result.GetCommitMessage()
	}
	if p.pushes() && p.pushed == nil {
		return []Effect{push}
	}
	p.end(end)
	return nil
}

// work returns the revision's accepted handoffs.
func (r *revision) work() (nodes []*node) {
	for _, root := range r.roots {
		nodes = append(nodes, root.withAccepted()...)
	}
	return nodes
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
	writers := map[*session]bool{}
	for _, n := range p.revision.work() {
		if n.writes() {
			writers[n.session] = true
		}
	}
	account = machine.Clip(strings.TrimSpace(account), longestBody)
	if p.pushes() {
		account = withoutClosing(account)
	}
	switch p.revision.GetKind() {
	case kindRebase:
		// It takes the place of all the commits so far.
		var messages []string
		for _, r := range p.delivered() {
			if r.GetKind() == kindFirst || r.GetKind() == kindContinue {
				messages = append(messages, r.GetCommitMessage())
			}
		}
		return machine.Clip(strings.TrimSpace(paragraphs(append(messages, account))), 2*longestBody)
	case kindSync:
		return strings.TrimSpace("Merge " + p.revision.GetStart().GetBaseRef() + " into pi-harness/" + p.TaskID + "\n\n" + account)
	}
	first, body, _ := strings.Cut(account, "\n")
	subject := strings.TrimSuffix(subjectMarkup.ReplaceAllString(first, ""), ".")
	if len(writers) == 1 && !p.interactive() && strings.Contains(subject, " ") &&
		utf8.RuneCountInString(subject) <= longestSubject && !chatter.MatchString(subject) {
		return strings.TrimSpace(subject + "\n\n" + strings.TrimSpace(body))
	}
	return strings.TrimSpace(strings.TrimSpace(cmp.Or(machine.Clip(p.revision.request.GetText(), longestBody), p.Spec.GetGoal())) + "\n\n" + account)
}
