package forges

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/platform/forge"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/markdown"
)

// decisionForm takes "approve" or "reject" alone, or with a code and then any reason. "Reject empty names" is an order.
var decisionForm = regexp.MustCompile(`(?is)^\s+(approve|reject)(?:\s+([0-9a-f]{8})\b[\s:,.]*(.*)|[\s.!]*)$`)

// A decision is a person's answer about a held call. The code ties it to the call that they were shown.
type decision struct {
	approve      bool
	code, reason string
}

func codeOf(j *job, wait *harnessv1.Wait) string { return digest(j.Task, wait.GetId())[:8] }

func (w *watcher) decisionIn(body string) (decision, bool) {
	if !w.isNamedIn(body) {
		return decision{}, false
	}
	words, handle := markdown.OwnWords(body), w.handle()
	// The request shows the reply as code, and people copy it as it is.
	if whole := markdown.Visible(body); words == "" && strings.HasPrefix(whole, "`") {
		words = strings.Trim(whole, "`\n")
	}
	if len(words) < len(handle) || !strings.EqualFold(words[:len(handle)], handle) {
		return decision{}, false
	}
	found := decisionForm.FindStringSubmatch(words[len(handle):])
	if found == nil {
		return decision{}, false
	}
	return decision{approve: strings.EqualFold(found[1], "approve"), code: strings.ToLower(found[2]), reason: found[3]}, true
}

// askForApprovals gives each held call a comment of its own, since an edit to the progress comment notifies nobody.
func (w *watcher) askForApprovals(ctx context.Context, j *job, task *harnessv1.Task) error {
	ref := w.ref(j.Issue, false)
	if j.Pull != 0 {
		ref = w.ref(j.Pull, true)
	}
	for _, wait := range insight.Approvals(task.GetWaits()) {
		code := codeOf(j, wait)
		if ref.Number == 0 || slices.Contains(j.Asked, code) {
			continue
		}
		c, err := w.readConversation(ctx, ref)
		if err == nil {
			err = w.say(ctx, c, "", marker("ask", code), w.approvalRequest(j, wait, code))
		}
		if err != nil {
			return err
		}
		j.Asked = append(j.Asked, code)
	}
	return nil
}

// decide applies a decision, or says why it cannot. A repeat finds the call decided, and is silent.
func (w *watcher) decide(ctx context.Context, c *conversation, j *job, comment forge.Comment, d decision) error {
	decline := func(reason string) error {
		return w.say(ctx, c, comment.Thread, marker("declined", comment.ID), reason)
	}
	task, err := w.task(ctx, j)
	if err != nil {
		return err
	}
	for _, wait := range insight.Approvals(task.GetWaits()) {
		if codeOf(j, wait) != d.code {
			continue
		}
		apply := w.tasks.RejectTask
		if d.approve {
			if !fitsInComment(wait) {
				return decline(tooLongToApprove)
			}
			apply = w.tasks.ApproveTask
		}
		_, err := apply(w.as(ctx, comment.Author), &harnessv1.DecideRequest{Id: j.Task, WaitId: wait.GetId(), Comment: d.reason})
		if isRefusal(err) {
			return decline("That was not applied: " + markdown.Line(status.Convert(err).Message()))
		}
		return err
	}
	if slices.Contains(j.Asked, d.code) {
		return nil
	}
	return decline(unknownCode)
}
