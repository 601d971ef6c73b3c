package github

import (
	"context"
	"strings"

	sdk "github.com/google/go-github/v93/github"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// draftPrefix marks a draft in a repository whose plan has none.
const draftPrefix = "Draft: "

func lacksDrafts(err error) bool {
	return err != nil && strings.Contains(err.Error(), "Draft pull requests are not supported")
}

func (g *github) FindPull(ctx context.Context, repo, head, base string) (int64, error) {
	api, owner, name := g.api(repo)
	// Without the owner GitHub ignores the filter. The list has the newest first.
	pulls, _, err := api.PullRequests.List(ctx, owner, name, &sdk.PullRequestListOptions{State: "all", Head: owner + ":" + head, Base: base})
	for _, pull := range pulls {
		if pull.GetHead().GetRef() == head && pull.GetHead().GetRepo().GetID() == pull.GetBase().GetRepo().GetID() {
			return int64(pull.GetNumber()), nil
		}
	}
	return 0, err
}

func (g *github) OpenPull(ctx context.Context, repo, head, base string, text forge.PullText) (int64, error) {
	api, owner, name := g.api(repo)
	request := sdk.CreatePullRequest{Head: head, Base: base, Title: &text.Title, Body: &text.Body, Draft: &text.Draft}
	pull, _, err := api.PullRequests.Create(ctx, owner, name, request)
	if lacksDrafts(err) {
		request.Title, request.Draft = new(draftPrefix+text.Title), nil
		pull, _, err = api.PullRequests.Create(ctx, owner, name, request)
	}
	return int64(pull.GetNumber()), err
}

func (g *github) UpdatePull(ctx context.Context, ref forge.Ref, text forge.PullText) error {
	api, owner, name := g.api(ref.Repo)
	pull, _, err := api.PullRequests.Get(ctx, owner, name, int(ref.Number))
	if err != nil {
		return err
	}
	if pull.GetDraft() != text.Draft {
		mutation := makeReady
		if text.Draft {
			mutation = makeDraft
		}
		err := g.graph(ctx, ref.Repo, mutation, map[string]any{"id": pull.GetNodeID()}, nil)
		if lacksDrafts(err) {
			text.Title = draftPrefix + text.Title
		} else if err != nil {
			return err
		}
	}
	_, _, err = api.PullRequests.Edit(ctx, owner, name, int(ref.Number), &sdk.PullRequest{Title: &text.Title, Body: &text.Body})
	return err
}

func (g *github) Pull(ctx context.Context, ref forge.Ref) (forge.Pull, error) {
	api, owner, name := g.api(ref.Repo)
	found, _, err := api.PullRequests.Get(ctx, owner, name, int(ref.Number))
	if err != nil {
		return forge.Pull{}, err
	}
	title, marked := strings.CutPrefix(found.GetTitle(), draftPrefix)
	pull := forge.Pull{
		PullText: forge.PullText{Title: title, Body: found.GetBody(), Draft: found.GetDraft() || marked},
		URL:      found.GetHTMLURL(), Open: found.GetState() == "open", Merged: found.GetMerged(),
		HeadCommit: found.GetHead().GetSHA(), Base: found.GetBase().GetRef(), BaseCommit: found.GetBase().GetSHA(),
		Conflict: found.Mergeable != nil && !found.GetMergeable(),
	}
	if !pull.Open {
		return pull, nil
	}
	// The pull request's own record of its base does not follow the branch.
	tip, _, err := api.Git.GetRef(ctx, owner, name, "heads/"+pull.Base)
	pull.BaseCommit = tip.GetObject().GetSHA()
	return pull, err
}
