package forges

import (
	"context"
	"strings"

	"github.com/piharness/pi-harness/internal/core/shorten"
	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/internal/platform/forge/connect"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// These enclose Pi-Harness's part of a pull request's text. What people add outside them is kept.
const (
	accountBegins = "<!-- pi-harness: begin -->"
	accountEnds   = "<!-- pi-harness: end -->"
)

func isOurs(body string) bool { return strings.Contains(body, accountBegins) }

func hasChanges(task *harnessv1.Task) bool {
	return len(task.GetResult().GetVerification().GetChanges()) > 0
}

// publish opens the pull request for a pushed result, or brings its text up to date, and sets the commit status.
func (w *watcher) publish(ctx context.Context, j *job, task *harnessv1.Task) (err error) {
	result := task.GetResult()
	version := digest(result.GetPushedCommit(), result.GetVerdict())
	switch {
	case result.GetPushedCommit() == "" || j.Published == version:
		return nil
	case j.Pull == 0 && (j.IssueClosed || !hasChanges(task)), j.Pull != 0 && !j.hasOpenPull():
		return nil
	}
	text := forge.PullText{Title: pullTitle(task), Body: accountBegins + "\n\n" + w.pullBody(j, task) + "\n\n" + accountEnds, Draft: !result.GetVerified()}
	if j.Pull == 0 {
		err = w.openPull(ctx, j, result.GetPushedBranch(), text)
	}
	if err == nil {
		err = w.updatePull(ctx, j, text)
	}
	if err == nil {
		err = w.api.SetStatus(ctx, w.name, result.GetPushedCommit(), w.commitStatus(j, result))
	}
	if forge.Status(err)/100 == 4 {
		j.Problem = connect.Explain(w.Forge, err).Error()
	}
	if err == nil {
		j.Published, j.Verified, j.Head, j.Problem = version, result.GetVerified(), result.GetPushedCommit(), ""
	}
	return err
}

func (w *watcher) openPull(ctx context.Context, j *job, branch string, text forge.PullText) error {
	if j.Base == "" {
		repository, err := w.api.Repository(ctx, w.name)
		if err != nil {
			return err
		}
		j.Base = repository.DefaultBranch
	}
	number, err := w.api.FindPull(ctx, w.name, branch, j.Base)
	if err == nil && number == 0 {
		ctx, done := finishing(ctx)
		defer done()
		number, err = w.api.OpenPull(ctx, w.name, branch, j.Base, text)
	}
	if err != nil {
		return err
	}
	j.Pull, j.PullState, j.Verified = number, harnessv1.PullRequestState_PULL_REQUEST_STATE_OPEN, !text.Draft
	w.log.Info("pull request opened", "task", j.Task, "number", number)
	return nil
}

// updatePull keeps the title, which people may have improved. It keeps their choice of draft too, unless the verdict has changed.
func (w *watcher) updatePull(ctx context.Context, j *job, text forge.PullText) error {
	ref := w.ref(j.Pull, true)
	pull, err := w.api.Pull(ctx, ref)
	if err != nil {
		return err
	}
	wanted := pull.PullText
	before, rest, _ := strings.Cut(pull.Body, accountBegins)
	_, after, _ := strings.Cut(rest, accountEnds)
	if before != "" && !strings.HasSuffix(before, "\n") {
		before += "\n\n"
	}
	wanted.Body = before + text.Body + after
	if verified := !text.Draft; verified != j.Verified {
		wanted.Draft = text.Draft
	}
	if pull.Open && wanted != pull.PullText {
		if err := w.api.UpdatePull(ctx, ref, wanted); err != nil {
			return err
		}
		pull.PullText = wanted
	}
	j.notePull(pull)
	j.PullURL = pull.URL
	return nil
}

func (w *watcher) commitStatus(j *job, result *harnessv1.Result) forge.Check {
	// GitHub takes 140 characters.
	check := forge.Check{Name: statusName, State: forge.Failed, Summary: shorten.Bytes(result.GetVerdict(), 130), URL: w.consoleLink(j)}
	if result.GetVerified() {
		check.State = forge.Passed
	}
	return check
}
