package github

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	sdk "github.com/google/go-github/v93/github"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// A check's ID says where its log is. A commit status has none.
const (
	jobPrefix = "job-"
	runPrefix = "run-"
)

// maxSummary is the longest description that GitHub takes for a status.
const maxSummary = 140

func (g *github) Checks(ctx context.Context, repo, commit string) ([]forge.Check, error) {
	checks, err := g.jobs(ctx, repo, commit)
	if err != nil {
		return nil, err
	}
	api, owner, name := g.api(repo)
	statuses, err := collect(api.Repositories.ListCombinedStatusIter(ctx, owner, name, commit, &fullPages))
	for _, status := range statuses {
		checks = append(checks, forge.Check{Name: status.GetContext(), State: stateOf(status.GetState()), Summary: status.GetDescription(), URL: status.GetTargetURL()})
	}
	return checks, err
}

// jobs falls back on the Actions API, because a fine-grained token cannot read a private repository's check runs.
func (g *github) jobs(ctx context.Context, repo, commit string) ([]forge.Check, error) {
	if refused, ok := g.noCheckRuns.Load(repo); !ok || time.Since(refused.(time.Time)) > time.Hour {
		checks, err := g.checkRuns(ctx, repo, commit)
		if forge.Status(err) != http.StatusForbidden {
			return checks, err
		}
		g.noCheckRuns.Store(repo, time.Now())
	}
	return g.actionsJobs(ctx, repo, commit)
}

// stateOf takes a status's state, or the conclusion of a check run or a job, which is empty until it ends.
func stateOf(outcome string) forge.CheckState {
	switch outcome {
	case "", "pending":
		return forge.Pending
	case "failure", "error", "timed_out":
		return forge.Failed
	}
	return forge.Passed
}

func (g *github) checkRuns(ctx context.Context, repo, commit string) (checks []forge.Check, err error) {
	api, owner, name := g.api(repo)
	runs, err := collect(api.Checks.ListCheckRunsForRefIter(ctx, owner, name, commit, &sdk.ListCheckRunsOptions{ListOptions: fullPages}))
	for _, run := range runs {
		prefix := runPrefix
		// The check run of an Actions job has the job's id.
		if run.GetApp().GetSlug() == "github-actions" {
			prefix = jobPrefix
		}
		checks = append(checks, forge.Check{
			ID: fmt.Sprint(prefix, run.GetID()), Name: run.GetName(), State: stateOf(run.GetConclusion()), Summary: run.GetOutput().GetTitle(), URL: run.GetHTMLURL(),
		})
	}
	return checks, err
}

func (g *github) actionsJobs(ctx context.Context, repo, commit string) (checks []forge.Check, err error) {
	api, owner, name := g.api(repo)
	runs, err := collect(api.Actions.ListRepositoryWorkflowRunsIter(ctx, owner, name, &sdk.ListWorkflowRunsOptions{HeadSHA: commit, ListOptions: fullPages}))
	if err != nil {
		return nil, fmt.Errorf("read CI results, which takes the permission to read Checks or Actions: %w", err)
	}
	for _, run := range runs {
		jobs, err := collect(api.Actions.ListWorkflowJobsIter(ctx, owner, name, run.GetID(), &sdk.ListWorkflowJobsOptions{ListOptions: fullPages}))
		if err != nil {
			return nil, err
		}
		for _, job := range jobs {
			checks = append(checks, forge.Check{ID: fmt.Sprint(jobPrefix, job.GetID()), Name: job.GetName(), State: stateOf(job.GetConclusion()), URL: job.GetHTMLURL()})
		}
	}
	return checks, nil
}

func (g *github) Log(ctx context.Context, repo, _ string, check forge.Check) (log string, err error) {
	prefix, digits, _ := strings.Cut(check.ID, "-")
	id, _ := strconv.ParseInt(digits, 10, 64) // Checks wrote it.
	switch prefix + "-" {
	case jobPrefix:
		log, err = g.jobLog(ctx, repo, id)
	case runPrefix:
		log, err = g.report(ctx, repo, id)
	}
	// Logs expire, and can be deleted.
	if status := forge.Status(err); status == http.StatusNotFound || status == http.StatusGone {
		return "", nil
	}
	return log, err
}

var timestamps = regexp.MustCompile(`(?m)^\x{feff}?\d{4}-\d\d-\d\dT[\d:.]+Z ?`)

// jobLog ends at the last error, because the runner's cleaning up after it can fill many screens.
func (g *github) jobLog(ctx context.Context, repo string, id int64) (string, error) {
	api, owner, name := g.api(repo)
	address, _, err := api.Actions.GetWorkflowJobLogs(ctx, owner, name, id, 1)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return "", err
	}
	response, err := g.http.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		// The address is signed, so it stays out of the message.
		return "", fmt.Errorf("download a job's log from %s: %w", address.Host, failure.Err)
	} else if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	whole, err := io.ReadAll(response.Body)
	log := string(whole)
	if last := strings.LastIndex(log, "##[error]"); last >= 0 {
		line, _, _ := strings.Cut(log[last:], "\n")
		log = log[:last] + line
	}
	return timestamps.ReplaceAllString(log, ""), err
}

// report returns what another CI system wrote in its check run.
func (g *github) report(ctx context.Context, repo string, id int64) (string, error) {
	api, owner, name := g.api(repo)
	run, _, err := api.Checks.GetCheckRun(ctx, owner, name, id)
	if err != nil {
		return "", err
	}
	lines := []string{run.GetOutput().GetSummary(), run.GetOutput().GetText()}
	notes, err := collect(api.Checks.ListCheckRunAnnotationsIter(ctx, owner, name, id, &fullPages))
	for _, note := range notes {
		lines = append(lines, fmt.Sprintf("%s:%d: %s", note.GetPath(), note.GetStartLine(), note.GetMessage()))
	}
	return strings.TrimSpace(strings.Join(lines, "\n")), err
}

func (g *github) SetStatus(ctx context.Context, repo, commit string, check forge.Check) error {
	status := sdk.RepoStatus{State: new("success"), Context: &check.Name, Description: new(fmt.Sprintf("%.*s", maxSummary, check.Summary))}
	if check.State == forge.Failed {
		status.State = new("failure")
	}
	if check.URL != "" {
		status.TargetURL = &check.URL
	}
	api, owner, name := g.api(repo)
	_, _, err := api.Repositories.CreateStatus(ctx, owner, name, commit, status)
	return err
}
