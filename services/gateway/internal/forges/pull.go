package forges

import (
	"context"
	"slices"
	"time"

	"github.com/piharness/pi-harness/internal/platform/forge"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	maxRepairs = 3
	// rereadPolls is how often an unchanged pull request's comments are read, in case the forge left a change unlisted.
	rereadPolls = 10
	// statusName is that of Pi-Harness's own commit status.
	statusName = "pi-harness"
)

func (j *job) hasOpenPull() bool {
	return j.PullState == harnessv1.PullRequestState_PULL_REQUEST_STATE_OPEN || j.PullState == harnessv1.PullRequestState_PULL_REQUEST_STATE_DRAFT
}

// notePull records how the pull request stands. Closing it cancels the task.
func (j *job) notePull(pull forge.Pull) {
	j.Cancel = j.Cancel || j.hasOpenPull() && !pull.Open
	switch {
	case pull.Merged:
		j.PullState = harnessv1.PullRequestState_PULL_REQUEST_STATE_MERGED
	case !pull.Open:
		j.PullState = harnessv1.PullRequestState_PULL_REQUEST_STATE_CLOSED
	case pull.Draft:
		j.PullState = harnessv1.PullRequestState_PULL_REQUEST_STATE_DRAFT
	default:
		j.PullState = harnessv1.PullRequestState_PULL_REQUEST_STATE_OPEN
	}
	if pull.Open {
		j.PullURL, j.Head, j.Base = pull.URL, pull.HeadCommit, pull.Base
	}
}

func (w *watcher) readPull(ctx context.Context, ref forge.Ref, changed bool) error {
	pull, err := w.api.Pull(ctx, ref)
	if err != nil && !w.isGone(ctx, err) {
		return err
	}
	for _, j := range w.jobs {
		if j.Pull != ref.Number {
			continue
		}
		j.notePull(pull)
		w.agenda.add(chore{follow: j.key}, 0)
		if pull.Open && (changed || time.Since(j.commentsTime) >= rereadPolls*w.Poll) {
			if err := w.takePullOrders(ctx, ref, j); err != nil {
				return err
			}
		}
		if pull.Open {
			if err := w.keepMergeable(ctx, ref, pull, j); err != nil {
				return err
			}
		}
		return w.save(ctx, j)
	}
	// A pull request of ours may be missing from the records just after a crash. Polls read it again once it is there.
	if !pull.Open || isOurs(pull.Body) {
		return nil
	}
	return w.declineMentions(ctx, ref)
}

// declineMentions answers those who call the account on a pull request that is someone else's.
func (w *watcher) declineMentions(ctx context.Context, ref forge.Ref) error {
	c, err := w.readConversation(ctx, ref)
	if err != nil {
		return err
	}
	c.people = slices.DeleteFunc(c.people, func(comment forge.Comment) bool { return !w.mentions(comment.Body) })
	orders, err := w.permissions().orders(ctx, c, nil)
	if err != nil || len(orders) == 0 {
		return err
	}
	return w.say(ctx, c, "", marker("not ours"), notOurPull)
}

func (w *watcher) takePullOrders(ctx context.Context, ref forge.Ref, j *job) error {
	c, err := w.readConversation(ctx, ref)
	if err != nil {
		return err
	}
	orders, err := w.permissions().orders(ctx, c, j)
	if err != nil {
		return err
	}
	j.takeOrders(ref, orders)
	j.commentsTime = time.Now()
	return nil
}

// keepMergeable adds a follow-up for a conflict or for failed checks.
func (w *watcher) keepMergeable(ctx context.Context, ref forge.Ref, pull forge.Pull, j *job) error {
	// A conflict or a failure counts only if no work is under way that might end it.
	task, err := w.task(ctx, j)
	if err != nil || task == nil || !task.GetState().Ended() || len(j.FollowUps) > 0 {
		return err
	}
	if pull.Conflict && pull.BaseCommit != j.SyncedBase {
		j.SyncedBase = pull.BaseCommit
		j.add(&followUp{Subject: syncSubject(pull.Base), AnswerAt: []place{{Ref: ref}}})
		return nil
	}
	return w.repair(ctx, ref, pull, j)
}

// repair adds a follow-up for the checks that fail on the head and not on the base.
func (w *watcher) repair(ctx context.Context, ref forge.Ref, pull forge.Pull, j *job) error {
	if pull.HeadCommit == j.RepairedHead || pull.HeadCommit == "" {
		return nil
	}
	failed, err := w.newFailures(ctx, pull)
	if err != nil || len(failed) == 0 {
		return err
	}
	if j.Repairs == maxRepairs {
		c, err := w.readConversation(ctx, ref)
		if err != nil {
			return err
		}
		return w.say(ctx, c, "", marker("no more repairs", j.key), noMoreRepairs)
	}
	logs := make([]string, len(failed))
	for i, check := range failed[:min(len(failed), maxLogs)] {
		// A log that has expired, or that the token may not read, must not stop the repair.
		logs[i], err = w.api.Log(ctx, w.name, pull.HeadCommit, check)
		if err != nil && forge.Status(err)/100 != 4 {
			return err
		}
	}
	j.Repairs, j.RepairedHead = j.Repairs+1, pull.HeadCommit
	j.add(&followUp{Text: repairText(failed, logs), Subject: repairSubject(failed, j.Repairs), AnswerAt: []place{{Ref: ref}}})
	return nil
}

func (w *watcher) newFailures(ctx context.Context, pull forge.Pull) ([]forge.Check, error) {
	checks, err := w.api.Checks(ctx, w.name, pull.HeadCommit)
	failed := slices.DeleteFunc(checks, func(check forge.Check) bool { return check.State != forge.Failed || check.Name == statusName })
	if err != nil || len(failed) == 0 || pull.BaseCommit == "" {
		return failed, err
	}
	onBase, err := w.api.Checks(ctx, w.name, pull.BaseCommit)
	// One that is still running on the base is looked at again at the next poll.
	return slices.DeleteFunc(failed, func(check forge.Check) bool {
		return slices.ContainsFunc(onBase, func(other forge.Check) bool { return other.Name == check.Name && other.State != forge.Passed })
	}), err
}
