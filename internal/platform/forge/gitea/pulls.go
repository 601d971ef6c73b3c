package gitea

import (
	"context"
	"net/http"
	"regexp"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// draftPrefix matches the start of a title that makes a draft.
var draftPrefix = regexp.MustCompile(`(?i)^(WIP:|\[WIP\])\s*`)

func title(text forge.PullText) string {
	if text.Draft {
		return "WIP: " + text.Title
	}
	return text.Title
}

func (g *gitea) FindPull(ctx context.Context, repo, head, base string) (int64, error) {
	api, owner, name := g.api(ctx, repo)
	pull, _, err := api.GetPullRequestByBaseHead(owner, name, base, head)
	if forge.Status(err) == http.StatusNotFound {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return pull.Index, nil
}

func (g *gitea) OpenPull(ctx context.Context, repo, head, base string, text forge.PullText) (int64, error) {
	api, owner, name := g.api(ctx, repo)
	pull, _, err := api.CreatePullRequest(owner, name, sdk.CreatePullRequestOption{Head: head, Base: base, Title: title(text), Body: text.Body})
	if err != nil {
		return 0, err
	}
	return pull.Index, nil
}

func (g *gitea) UpdatePull(ctx context.Context, ref forge.Ref, text forge.PullText) error {
	api, owner, name := g.api(ctx, ref.Repo)
	_, _, err := api.EditPullRequest(owner, name, ref.Number, sdk.EditPullRequestOption{Title: title(text), Body: &text.Body})
	return err
}

func (g *gitea) Pull(ctx context.Context, ref forge.Ref) (forge.Pull, error) {
	api, owner, name := g.api(ctx, ref.Repo)
	found, _, err := api.GetPullRequest(owner, name, ref.Number)
	if err != nil {
		return forge.Pull{}, err
	}
	pull := forge.Pull{
		PullText: forge.PullText{Title: draftPrefix.ReplaceAllString(found.Title, ""), Body: found.Body, Draft: draftPrefix.MatchString(found.Title)},
		URL:      found.HTMLURL, Open: found.State == sdk.StateOpen, Merged: found.HasMerged,
	}
	if found.Head == nil || found.Base == nil {
		return pull, nil
	}
	pull.HeadCommit, pull.Base, pull.BaseCommit = found.Head.Sha, found.Base.Ref, found.Base.Sha
	if pull.Open && !found.Mergeable && found.MergeBase != "" && pull.BaseCommit != "" && found.MergeBase != pull.BaseCommit {
		pull.Conflict, err = g.overlapsWithBase(ctx, ref, found.MergeBase, pull.BaseCommit)
	}
	return pull, err
}

// overlapsWithBase reports whether the base has changed a file that the pull request changes. Gitea calls a draft
// unmergeable too, and one that it has yet to check, so that alone does not show a conflict.
func (g *gitea) overlapsWithBase(ctx context.Context, ref forge.Ref, mergeBase, base string) (bool, error) {
	api, owner, name := g.api(ctx, ref.Repo)
	ours, err := allPages(func(page sdk.ListOptions) ([]*sdk.ChangedFile, *sdk.Response, error) {
		return api.ListPullRequestFiles(owner, name, ref.Number, sdk.ListPullRequestFilesOptions{ListOptions: page})
	})
	if err != nil {
		return false, err
	}
	changed := map[string]bool{}
	for _, file := range ours {
		changed[file.Filename], changed[file.PreviousFilename] = true, true
	}
	theirs, _, err := api.CompareCommits(owner, name, mergeBase, base)
	if err != nil {
		return false, err
	}
	for _, commit := range theirs.Commits {
		for _, file := range commit.Files {
			if changed[file.Filename] {
				return true, nil
			}
		}
	}
	return false, nil
}

func (g *gitea) Checks(ctx context.Context, repo, commit string) (checks []forge.Check, err error) {
	statuses, err := allPages(func(page sdk.ListOptions) ([]*sdk.Status, *sdk.Response, error) {
		var combined sdk.CombinedStatus
		err := g.get(ctx, repo+"/commits/"+commit+"/status", page, &combined)
		return combined.Statuses, nil, err
	})
	for _, status := range statuses {
		check := forge.Check{State: forge.Passed, Summary: status.Description, URL: status.TargetURL, Name: eventSuffix.ReplaceAllString(status.Context, "")}
		switch status.State {
		case sdk.StatusPending:
			check.State = forge.Pending
		case sdk.StatusFailure, sdk.StatusError:
			check.State = forge.Failed
		}
		checks = append(checks, check)
	}
	return checks, err
}

// eventSuffix is what tells a Gitea Actions job on a pull request from the same job on the base.
var eventSuffix = regexp.MustCompile(` \((push|pull_request\w*)\)$`)

// Log has the logs of Gitea Actions. Any other CI system keeps its own.
func (g *gitea) Log(ctx context.Context, repo, commit string, check forge.Check) (string, error) {
	_, page, isAction := strings.Cut(check.URL, "/actions/runs/")
	if !isAction {
		return "", nil
	}
	api, owner, name := g.api(ctx, repo)
	jobs, err := allPages(func(page sdk.ListOptions) ([]*sdk.ActionWorkflowJob, *sdk.Response, error) {
		list, response, err := api.ListRepoActionJobs(owner, name, sdk.ListRepoActionJobsOptions{ListOptions: page, Status: "failure"})
		if err != nil {
			return nil, nil, err
		}
		return list.Jobs, response, nil
	})
	for _, job := range jobs {
		if job.HeadSha == commit && strings.HasSuffix(job.HTMLURL, "/actions/runs/"+page) {
			log, _, err := api.GetRepoActionJobLogs(owner, name, job.ID)
			return string(log), err
		}
	}
	return "", err
}

func (g *gitea) SetStatus(ctx context.Context, repo, commit string, check forge.Check) error {
	status := sdk.CreateStatusOption{State: sdk.StatusSuccess, Context: check.Name, Description: check.Summary, TargetURL: check.URL}
	if check.State == forge.Failed {
		status.State = sdk.StatusFailure
	}
	api, owner, name := g.api(ctx, repo)
	_, _, err := api.CreateStatus(owner, name, commit, status)
	return err
}
