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
	if commit, err = g.testedCommit(ctx, repo, commit); err != nil {
		return nil, err
	}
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

// testedCommit returns the commit that CI runs on for a merge request's head. That is the head itself or, with merged
// results pipelines, GitLab's trial merge of it.
func (g *gitlab) testedCommit(ctx context.Context, repo, head string) (string, error) {
	pulls, _, err := g.api.Commits.ListMergeRequestsByCommit(repo, head, sdk.WithContext(ctx))
	at := slices.IndexFunc(pulls, func(pull *sdk.BasicMergeRequest) bool { return pull.SHA == head && pull.State == "opened" })
	if at < 0 {
		return head, err
	}
	newest, err := g.newestPipeline(ctx, repo, sdk.ListProjectPipelinesOptions{Ref: new(fmt.Sprintf("refs/merge-requests/%d/merge", pulls[at].IID))})
	if newest == nil {
		return head, err
	}
	merge, _, err := g.api.Commits.GetCommit(repo, newest.SHA, nil, sdk.WithContext(ctx))
	if err != nil || !slices.Contains(merge.ParentIDs, head) {
		return head, err
	}
	return merge.ID, nil
}

// newestPipeline returns nil if there is none.
func (g *gitlab) newestPipeline(ctx context.Context, repo string, filter sdk.ListProjectPipelinesOptions) (*sdk.PipelineInfo, error) {
	pipelines, _, err := g.api.Pipelines.ListProjectPipelines(repo, &filter, sdk.WithContext(ctx))
	switch {
	// A project without GitLab's CI refuses the list.
	case forge.Status(err) == http.StatusForbidden:
		return nil, nil
	case len(pipelines) == 0:
		return nil, err
	}
	return pipelines[0], nil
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
	commit, err := g.testedCommit(ctx, repo, commit)
	if err != nil {
		return err
	}
	pipeline, err := g.newestPipeline(ctx, repo, sdk.ListProjectPipelinesOptions{SHA: &commit})
	if err != nil {
		return err
	}
	if pipeline != nil {
		status.PipelineID, status.Ref = &pipeline.ID, &pipeline.Ref
	}
	_, _, err = g.api.Commits.SetCommitStatus(repo, commit, status, sdk.WithContext(ctx))
	return err
}
