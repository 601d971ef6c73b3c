package forges

import (
	"context"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// followEvery is how often a working task is looked at.
	followEvery = time.Second

	// The labels of a task that came from an issue.
	repositoryLabel = "repository"
	issueLabel      = "issue"
)

// task returns nil if the job has none yet, or it has been deleted.
func (w *watcher) task(ctx context.Context, j *job) (*harnessv1.Task, error) {
	if j.Task == "" {
		return nil, nil
	}
	task, err := w.tasks.GetTask(w.as(ctx, ""), &harnessv1.GetTaskRequest{Id: j.Task})
	if status.Code(err) == codes.NotFound {
		return nil, nil
	}
	return task, err
}

// isRefusal reports whether the task API would give the same error again.
func isRefusal(err error) bool {
	return slices.Contains([]codes.Code{codes.InvalidArgument, codes.FailedPrecondition, codes.PermissionDenied, codes.NotFound, codes.AlreadyExists}, status.Code(err))
}

// follow gives the task what the job holds for it. It sends nothing to the forge.
func (w *watcher) follow(ctx context.Context, j *job) error {
	// Nothing is carried out before it is durable.
	if err := w.save(ctx, j); err != nil {
		return err
	}
	if err := w.submit(ctx, j); err != nil {
		return err
	}
	task, err := w.task(ctx, j)
	if err != nil {
		return err
	}
	j.Spending.note(task, time.Now())
	if err := w.steer(ctx, j, task); err != nil {
		return err
	}
	if task != nil && !task.GetState().Ended() || len(j.FollowUps) > 0 && w.withinBudget() || j.Cancel {
		w.agenda.add(chore{follow: j.key}, followEvery)
	}
	// Reporting is a chore of its own, so that the budget is still enforced while the forge is away.
	if _, failing := w.failing[chore{report: j.key}]; !failing {
		w.agenda.add(chore{report: j.key}, 0)
	}
	return w.save(ctx, j)
}

func (j *job) requestID() string { return "forge-" + digest(j.key) }

// submit creates the task of a job that began with an issue.
func (w *watcher) submit(ctx context.Context, j *job) error {
	// A job that is cancelled still goes through here, since its task may have been created just before a crash.
	if j.Goal == "" || !w.withinBudget() && !j.Cancel {
		return nil
	}
	task, err := w.tasks.CreateTask(w.as(ctx, j.By), &harnessv1.TaskSpec{
		Goal: j.Goal, Pipeline: w.Pipeline, Pool: w.Pool, RequestId: j.requestID(),
		Source: &harnessv1.Source{Git: &harnessv1.GitRemote{Url: w.GitURL(w.name), Ref: j.Base, Push: true}},
		Labels: map[string]string{repositoryLabel: w.name, issueLabel: strconv.FormatInt(j.Issue, 10)},
	})
	if isRefusal(err) {
		j.Problem = status.Convert(err).Message()
	} else if err != nil {
		return err
	}
	j.Task, j.Goal = task.GetId(), ""
	return w.save(ctx, j)
}

// steer cancels, pauses or continues the task.
func (w *watcher) steer(ctx context.Context, j *job, task *harnessv1.Task) error {
	if j.Cancel {
		j.FollowUps = nil
		if task == nil || task.GetState().Ended() {
			j.Cancel = false
			return nil
		}
		_, err := w.tasks.CancelTask(w.as(ctx, ""), &harnessv1.CancelTaskRequest{Id: j.Task})
		return unlessRefusal(err)
	}
	if err := w.enforceBudget(ctx, j, task); err != nil || j.Goal != "" || !w.withinBudget() {
		return err
	}
	for _, next := range j.FollowUps {
		if next.Refusal != "" || revisionOf(task, next) != nil {
			continue
		}
		var err error
		if next.Text == "" {
			_, err = w.tasks.SyncTask(w.as(ctx, ""), &harnessv1.SyncTaskRequest{Id: j.Task, Onto: j.Base, Push: true, RequestId: next.RequestID})
		} else {
			_, err = w.tasks.ContinueTask(w.as(ctx, next.By), &harnessv1.ContinueTaskRequest{Id: j.Task, Text: next.Text, RequestId: next.RequestID})
		}
		if isRefusal(err) {
			next.Refusal = status.Convert(err).Message()
		} else if err != nil {
			return err
		}
	}
	return nil
}

// unlessRefusal drops the error of a call that the task has overtaken, by ending for example.
func unlessRefusal(err error) error {
	if isRefusal(err) {
		return nil
	}
	return err
}

func revisionOf(task *harnessv1.Task, f *followUp) *harnessv1.Revision {
	for _, revision := range task.GetRevisions() {
		if revision.GetRequestId() == f.RequestID {
			return revision
		}
	}
	return nil
}
