package gitlab

import (
	"context"
	"regexp"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// draftPrefix matches the start of a title that makes a draft.
var draftPrefix = regexp.MustCompile(`(?i)^(draft:|\[draft\]|\(draft\))\s*`)

func title(text forge.PullText) *string {
	if text.Draft {
		return new("Draft: " + text.Title)
	}
	return &text.Title
}

func (g *gitlab) FindPull(ctx context.Context, repo, head, base string) (int64, error) {
	pulls, err := sdk.ScanAndCollect(func(page sdk.PaginationOptionFunc) ([]*sdk.BasicMergeRequest, *sdk.Response, error) {
		options := &sdk.ListProjectMergeRequestsOptions{ListOptions: fullPages, State: new("all"), SourceBranch: &head, TargetBranch: &base}
		return g.api.MergeRequests.ListProjectMergeRequests(repo, options, page, sdk.WithContext(ctx))
	})
	for _, pull := range pulls {
		// Anyone can give a branch of their fork the same name.
		if pull.SourceProjectID == pull.TargetProjectID {
			return pull.IID, nil
		}
	}
	return 0, err
}

func (g *gitlab) OpenPull(ctx context.Context, repo, head, base string, text forge.PullText) (int64, error) {
	options := &sdk.CreateMergeRequestOptions{SourceBranch: &head, TargetBranch: &base, Title: title(text), Description: inert(text.Body)}
	pull, _, err := g.api.MergeRequests.CreateMergeRequest(repo, options, sdk.WithContext(ctx))
	return valueOf(pull).IID, err
}

func (g *gitlab) UpdatePull(ctx context.Context, ref forge.Ref, text forge.PullText) error {
	options := &sdk.UpdateMergeRequestOptions{Title: title(text), Description: inert(text.Body)}
	_, _, err := g.api.MergeRequests.UpdateMergeRequest(ref.Repo, ref.Number, options, sdk.WithContext(ctx))
	return err
}

func (g *gitlab) Pull(ctx context.Context, ref forge.Ref) (forge.Pull, error) {
	found, _, err := g.api.MergeRequests.GetMergeRequest(ref.Repo, ref.Number, nil, sdk.WithContext(ctx))
	if err != nil {
		return forge.Pull{}, err
	}
	pull := forge.Pull{
		PullText: forge.PullText{Title: draftPrefix.ReplaceAllString(found.Title, ""), Body: found.Description, Draft: found.Draft},
		// A merge request is locked for the moment that it takes to merge.
		URL: found.WebURL, Open: found.State == "opened" || found.State == "locked", Merged: found.State == "merged",
		HeadCommit: found.SHA, Base: found.TargetBranch, BaseCommit: found.DiffRefs.StartSha, Conflict: found.HasConflicts,
	}
	if !pull.Open {
		return pull, nil
	}
	base, _, err := g.api.Branches.GetBranch(ref.Repo, pull.Base, sdk.WithContext(ctx))
	pull.BaseCommit = valueOf(valueOf(base).Commit).ID
	return pull, err
}
