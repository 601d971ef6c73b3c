package forges

import (
	"context"
	"time"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// spending is stored with a job, so that deleting a task gives nothing back to the budget.
type spending struct {
	// Month is the last in which the task was seen.
	Month string
	// Total is the task's, and Earlier the part of it that does not count in that month.
	Total, Earlier config.Budget
}

func monthOf(now time.Time) string { return now.UTC().Format("2006-01") }

func usageOf(task *harnessv1.Task) config.Budget {
	return config.Budget{CostUSD: task.GetUsage().GetCostUsd(), Tokens: insight.Tokens(task.GetUsage())}
}

func (s *spending) note(task *harnessv1.Task, now time.Time) {
	if task == nil {
		return
	}
	if s.Month != monthOf(now) {
		s.Month, s.Earlier = monthOf(now), s.Total
	}
	s.Total = usageOf(task)
}

// spent adds up what the repository's tasks have used this month.
func spent(jobs map[string]*job, now time.Time) (sum config.Budget) {
	month := monthOf(now)
	for _, j := range jobs {
		if s := j.Spending; s.Month == month {
			sum.CostUSD += s.Total.CostUSD - s.Earlier.CostUSD
			sum.Tokens += s.Total.Tokens - s.Earlier.Tokens
		}
	}
	return sum
}

func (w *watcher) withinBudget() bool {
	sum := spent(w.jobs, time.Now())
	return sum.CostUSD < w.Budget.CostUSD && sum.Tokens < w.Budget.Tokens
}

// enforceBudget pauses a working task while the budget is spent, and resumes it in the next month or under a higher one.
func (w *watcher) enforceBudget(ctx context.Context, j *job, task *harnessv1.Task) (err error) {
	paused := task.GetState() == harnessv1.TaskState_TASK_STATE_PAUSED
	switch {
	case task == nil || task.GetState().Ended():
		j.Paused = false
	case w.withinBudget() && j.Paused && paused:
		_, err = w.tasks.ResumeTask(w.as(ctx, ""), &harnessv1.ResumeTaskRequest{Id: j.Task})
	case w.withinBudget():
		j.Paused = false
	case !paused:
		j.Paused = true
		err = w.save(ctx, j)
		if err == nil {
			_, err = w.tasks.PauseTask(w.as(ctx, ""), &harnessv1.PauseTaskRequest{Id: j.Task})
		}
	}
	return unlessRefusal(err)
}
