package forges

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/internal/platform/forge/connect"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// Both are under the limit on a call.
const openLimit, checkLimit = 10 * time.Second, 15 * time.Second

var commitForm = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64}|HEAD)$`)

// API serves ForgeService on any gateway, whether or not it holds the lease.
type API struct {
	harnessv1.UnimplementedForgeServiceServer
	*Service
}

// GetPullRequest implements ForgeService.
func (a API) GetPullRequest(ctx context.Context, request *harnessv1.GetPullRequestRequest) (*harnessv1.PullRequest, error) {
	task, err := a.tasks.GetTask(ctx, &harnessv1.GetTaskRequest{Id: request.GetId()})
	if err != nil {
		return nil, err
	}
	return a.describe(ctx, task)
}

// OpenPullRequest implements ForgeService.
func (a API) OpenPullRequest(ctx context.Context, request *harnessv1.OpenPullRequestRequest) (*harnessv1.PullRequest, error) {
	task, err := a.tasks.GetTask(ctx, &harnessv1.GetTaskRequest{Id: request.GetId()})
	if err != nil {
		return nil, err
	}
	pull, err := a.describe(ctx, task)
	if err != nil {
		return nil, err
	}
	switch pull.GetState() {
	case harnessv1.PullRequestState_PULL_REQUEST_STATE_UNAVAILABLE:
		return nil, refuse.WrongState.Errorf("task %s cannot have a pull request: %s", task.GetId(), pull.GetProblem())
	case harnessv1.PullRequestState_PULL_REQUEST_STATE_AVAILABLE:
		r := a.repositoryOf(task)
		j := &job{key: r.requestsKey() + task.GetId(), Task: task.GetId(), Spending: spending{Total: usageOf(task)}}
		if ref := task.GetSpec().GetSource().GetGit().GetRef(); !commitForm.MatchString(ref) && !strings.HasPrefix(ref, "refs/tags/") {
			j.Base = strings.TrimPrefix(ref, "refs/heads/")
		}
		if !pushes(task) {
			// A sync is what makes a task push from then on.
			j.add(&followUp{})
		}
		if err := a.saveJob(ctx, "", j); err != nil {
			return nil, err
		}
		a.sendHint(r, forge.Hint{})
	}
	for until := time.Now().Add(openLimit); ; sleep.For(ctx, 100*time.Millisecond) {
		pull, err = a.describe(ctx, task)
		if pull.GetState() != harnessv1.PullRequestState_PULL_REQUEST_STATE_REQUESTED || task.GetResult() == nil || time.Now().After(until) {
			return pull, err
		}
	}
}

func pushes(task *harnessv1.Task) bool {
	return task.GetSpec().GetSource().GetGit().GetPush() || task.GetResult().GetPushedCommit() != ""
}

// repositoryOf returns the repository that a task was cloned from, if its tenant has that under `forges`.
func (s *Service) repositoryOf(task *harnessv1.Task) *repository {
	url := strings.TrimSuffix(strings.TrimSuffix(task.GetSpec().GetSource().GetGit().GetUrl(), "/"), ".git")
	for _, r := range s.repositories {
		if r.Tenant == task.GetTenant() && strings.EqualFold(url, r.id()) {
			return r
		}
	}
	return nil
}

func (s *Service) describe(ctx context.Context, task *harnessv1.Task) (*harnessv1.PullRequest, error) {
	pull := &harnessv1.PullRequest{State: harnessv1.PullRequestState_PULL_REQUEST_STATE_UNAVAILABLE}
	r := s.repositoryOf(task)
	if r == nil {
		pull.Problem = "it was not cloned from a repository that is listed under `forges`; `pi-harness run --pr` starts a task that is"
		return pull, nil
	}
	pull.Repository = r.name
	if task.GetSpec().GetSource().GetLocal() != nil {
		pull.Problem = "it borrows files from the server's machine, which reviewers could reach by continuing it; submit it without source.local"
		return pull, nil
	}
	j, err := s.jobOf(ctx, r, task)
	switch {
	case err != nil:
		return nil, err
	case j != nil && j.PullURL != "":
		pull.State, pull.Number, pull.Url, pull.Problem = j.PullState, j.Pull, j.PullURL, j.Problem
	case task.GetResult() != nil && !hasChanges(task):
		pull.Problem = "it changed nothing"
	case task.GetResult() == nil && task.GetState().Ended():
		pull.Problem = "it has no result; resume it first"
	case j == nil:
		pull.State = harnessv1.PullRequestState_PULL_REQUEST_STATE_AVAILABLE
	case j.IssueClosed:
		pull.Problem = "its issue is closed"
	default:
		pull.State, pull.Problem = harnessv1.PullRequestState_PULL_REQUEST_STATE_REQUESTED, cmp.Or(j.Problem, (*s.troubles.Load())[r.id()].Cause)
	}
	return pull, nil
}

func (s *Service) jobOf(ctx context.Context, r *repository, task *harnessv1.Task) (*job, error) {
	prefixes := []string{r.requestsKey() + task.GetId()}
	if issue, err := strconv.ParseInt(task.GetSpec().GetLabels()[issueLabel], 10, 64); err == nil {
		prefixes = append(prefixes, r.issueKey(issue))
	}
	for _, prefix := range prefixes {
		jobs, err := s.listJobs(ctx, prefix)
		if err != nil {
			return nil, err
		}
		for _, j := range jobs {
			// The job may not yet have recorded the task that it created.
			if j.Task == task.GetId() || j.Task == "" && j.requestID() == task.GetSpec().GetRequestId() {
				return j, nil
			}
		}
	}
	return nil, nil
}

// ListRepositories implements ForgeService.
func (a API) ListRepositories(ctx context.Context, request *harnessv1.ListRepositoriesRequest) (*harnessv1.ListRepositoriesResponse, error) {
	caller := access.Caller(ctx)
	if request.GetCheck() && caller.GetRole() != access.Admin {
		return nil, refuse.Forbidden.Errorf("check takes the role admin, and this token's is %s: leave it out", caller.GetRole())
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	list := new(harnessv1.ListRepositoriesResponse)
	var checks sync.WaitGroup
	for _, r := range a.repositories {
		if r.Tenant != caller.GetTenant() {
			continue
		}
		entry := &harnessv1.ForgeRepository{Kind: r.Kind, Name: r.name, Url: r.GitURL(r.name), Problem: (*a.troubles.Load())[r.id()].Cause}
		list.Repositories = append(list.Repositories, entry)
		if request.GetCheck() {
			checks.Go(func() { entry.Problem = r.check(ctx) })
		}
	}
	checks.Wait()
	return list, nil
}

func (r *repository) check(ctx context.Context) (problem string) {
	err := r.unusable
	if err == nil {
		err = connect.Examine(ctx, r.api, r.Forge, r.name)
	}
	if err != nil {
		return err.Error()
	}
	return ""
}
