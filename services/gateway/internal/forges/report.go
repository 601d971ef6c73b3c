package forges

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/piharness/pi-harness/internal/platform/forge"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// costEvery is how often the progress comment is edited when only the figures have changed.
const costEvery = time.Minute

// report shows on the forge what the task has come to. It sends no request if nothing is new.
func (w *watcher) report(ctx context.Context, j *job) error {
	task, err := w.task(ctx, j)
	if err != nil {
		return err
	}
	j.Spending.note(task, time.Now())
	err = w.publish(ctx, j, task)
	if err == nil {
		err = cmp.Or(w.answer(ctx, j, task), w.askForApprovals(ctx, j, task))
	}
	err = cmp.Or(err, w.showProgress(ctx, j, task))
	j.Done = err == nil && j.isDone(task)
	return cmp.Or(err, w.save(ctx, j))
}

// isDone is false of a task that has failed on an open issue, since someone may resume it.
func (j *job) isDone(task *harnessv1.Task) bool {
	switch {
	case j.Task == "":
		return j.Goal == ""
	case task == nil:
		return true
	case !task.GetState().Ended() || j.Cancel || len(j.FollowUps) > 0:
		return false
	case j.Pull != 0:
		return !j.hasOpenPull()
	}
	return j.IssueClosed
}

// answer reports the outcome of each follow-up that has ended, everywhere that it was asked for.
func (w *watcher) answer(ctx context.Context, j *job, task *harnessv1.Task) error {
	for len(j.FollowUps) > 0 {
		oldest := j.FollowUps[0]
		text := answerText(oldest, revisionOf(task, oldest), task)
		if text == "" {
			return nil
		}
		if len(oldest.AnswerAt) == 0 {
			// This is the sync that comes before a pull request, so there is nowhere to answer yet.
			if task.GetResult().GetPushedCommit() == "" {
				j.Problem = "its branch could not be pushed: `pi-harness show` says why, and `pi-harness resume` tries again"
			}
			j.FollowUps = j.FollowUps[1:]
			continue
		}
		// All the answers to one follow-up are on one issue or pull request.
		c, err := w.readConversation(ctx, w.ref(oldest.AnswerAt[0].Ref.Number, oldest.AnswerAt[0].Ref.Pull))
		for _, at := range oldest.AnswerAt {
			if err != nil {
				break
			}
			err = w.say(ctx, c, at.Thread, marker("answer", oldest.RequestID, at.Thread), text)
			// The thread may have been deleted, or its line may be gone.
			if at.Thread != "" && forge.Status(err)/100 == 4 {
				err = w.say(ctx, c, "", marker("answer", oldest.RequestID, ""), text)
			}
		}
		if err != nil && !w.isGone(ctx, err) {
			return err
		}
		j.FollowUps = j.FollowUps[1:]
	}
	return nil
}

// showProgress keeps one comment up to date: on the issue, or on the pull request of a job that has no issue.
func (w *watcher) showProgress(ctx context.Context, j *job, task *harnessv1.Task) error {
	ref := w.ref(cmp.Or(j.Issue, j.Pull), j.Issue == 0)
	state, detail := w.progressText(j, task)
	shown := progress{j.Progress.CommentID, digest(state), digest(detail)}
	onlyFigures := shown.Status == j.Progress.Status && task != nil && !task.GetState().Ended() && time.Since(j.progressTime) < costEvery
	if ref.Number == 0 || shown == j.Progress || onlyFigures || j.Task != "" && task == nil {
		return nil
	}
	text, mark := state+"\n\n"+detail, marker("progress", j.key)
	var err error
	if shown.CommentID != "" {
		err = w.api.Edit(ctx, ref, shown.CommentID, text+"\n\n"+mark)
	}
	if shown.CommentID == "" || forge.Status(err) == http.StatusNotFound {
		shown.CommentID, err = w.findOrPost(ctx, ref, mark, text)
	}
	if err != nil && !w.isGone(ctx, err) {
		return err
	}
	j.Progress, j.progressTime = shown, time.Now()
	return nil
}

func (w *watcher) findOrPost(ctx context.Context, ref forge.Ref, marker, text string) (id string, err error) {
	c, err := w.readConversation(ctx, ref)
	if err != nil {
		return "", err
	}
	id = c.ours[marker]
	if id != "" {
		return id, w.api.Edit(ctx, ref, id, text+"\n\n"+marker)
	}
	err = w.say(ctx, c, "", marker, text)
	return c.ours[marker], err
}
