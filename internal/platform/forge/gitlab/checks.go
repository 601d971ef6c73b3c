package gitlab

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// maxSummary is the longest description that GitLab takes for a status.
const maxSummary = 255

// Checks reads the commit's statuses, which include the jobs of GitLab's own CI.
func (g *gitlab) Checks(ctx context.Context, repo, commit string) (checks []forge.Check, err error) {
	statuses, err := sdk.ScanAndCollect(func(page sdk.PaginationOptionFunc) ([]*sdk.CommitStatus, *sdk.Response, error) {
		return g.api.Commits.GetCommitStatuses(repo, commit, &sdk.GetCommitStatusesOptions{ListOptions: fullPages}, page, sdk.WithContext(ctx))
	})
	// A commit can have several pipelines. The newest job of each name counts.
	slices.SortFunc(statuses, func(a, b *sdk.CommitStatus) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(b.ID, a.ID)) })
	for _, status := range slices.CompactFunc(statuses, func(a, b *sdk.CommitStatus) bool { return a.Name == b.Name }) {
		checks = append(checks, forge.Check{
			ID: strconv.FormatInt(status.ID, 10), Name: status.Name, State: stateOf(status), Summary: status.Description, URL: status.TargetURL,
		})
	}
	return checks, err
}

func stateOf(status *sdk.CommitStatus) forge.CheckState {
	switch status.Status {
	case "success", "skipped", "canceled", "manual":
		return forge.Passed
	case "failed":
		if status.AllowFailure {
			return forge.Passed
		}
		return forge.Failed
	}
	return forge.Pending
}

// runnersMarks matches what the runner adds to a log for GitLab's own display: sections, and a time before each line.
var runnersMarks = regexp.MustCompile(`(?m)section_(start|end):\d+:\S+\r|^\d{4}-\d\d-\d\dT[\d:.]+Z [0-9a-f]{2}[OE][ +]`)

func (g *gitlab) Log(ctx context.Context, repo, _ string, check forge.Check) (string, error) {
	job, err := strconv.ParseInt(check.ID, 10, 64)
	if err != nil {
		return "", err
	}
	trace, _, err := g.api.Jobs.GetTraceFile(repo, job, sdk.WithContext(ctx))
	// A status from another CI system is not a job.
	if forge.Status(err) == http.StatusNotFound {
		return "", nil
	} else if err != nil {
		return "", err
	}
	log, err := io.ReadAll(trace)
	return runnersMarks.ReplaceAllString(string(log), ""), err
}

// SetStatus adds to the commit's newest pipeline. Otherwise GitLab might make a pipeline of this status alone, and its
// success would let a merge request be merged whose real pipeline has failed.
func (g *gitlab) SetStatus(ctx context.Context, repo, commit string, check forge.Check) error {
	status := &sdk.SetCommitStatusOptions{State: sdk.Success, Name: &check.Name, Description: new(fmt.Sprintf("%.*s", maxSummary, check.Summary))}
	if check.State == forge.Failed {
		status.State = sdk.Failed
	}
	if check.URL != "" {
		status.TargetURL = &check.URL
	}
	pipelines, _, err := g.api.Pipelines.ListProjectPipelines(repo, &sdk.ListProjectPipelinesOptions{SHA: &commit}, sdk.WithContext(ctx))
	// A project without GitLab's CI refuses the list.
	if err != nil && forge.Status(err) != http.StatusForbidden {
		return err
	}
	if len(pipelines) > 0 {
		status.PipelineID, status.Ref = &pipelines[0].ID, &pipelines[0].Ref
	}
	_, _, err = g.api.Commits.SetCommitStatus(repo, commit, status, sdk.WithContext(ctx))
	return err
}
