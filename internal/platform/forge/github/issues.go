package github

import (
	"context"
	"time"

	sdk "github.com/google/go-github/v93/github"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

func (g *github) Changes(ctx context.Context, repo string, since time.Time) (changes []forge.Change, err error) {
	api, owner, name := g.api(repo)
	// With the newest first, an update between two pages repeats an item instead of skipping one.
	issues, err := collect(api.Issues.ListByRepoIter(ctx, owner, name, &sdk.IssueListByRepoOptions{
		State: "all", Since: since.UTC(), Sort: "updated", Direction: "desc", ListOptions: fullPages,
	}))
	for _, issue := range issues {
		ref := forge.Ref{Repo: repo, Number: int64(issue.GetNumber()), Pull: issue.IsPullRequest()}
		changes = append(changes, forge.Change{Ref: ref, Updated: issue.GetUpdatedAt().Time})
	}
	return changes, err
}

// Issue reads the text before its history, so that an edit in between counts as an edit.
func (g *github) Issue(ctx context.Context, ref forge.Ref) (forge.Issue, error) {
	api, owner, name := g.api(ref.Repo)
	found, _, err := api.Issues.Get(ctx, owner, name, int(ref.Number))
	if err != nil {
		return forge.Issue{}, err
	}
	events, err := collect(api.Issues.ListIssueEventsIter(ctx, owner, name, int(ref.Number), &fullPages))
	if err != nil {
		return forge.Issue{}, err
	}
	histories, err := g.histories(ctx, ref.Repo, []string{found.GetNodeID()})
	if err != nil {
		return forge.Issue{}, err
	}
	issue := forge.Issue{
		Title: found.GetTitle(), Body: found.GetBody(), Author: found.GetUser().GetLogin(), Open: found.GetState() == "open",
		Created: found.GetCreatedAt().Time, Edited: histories[found.GetNodeID()].LastEditedAt,
	}
	labelled, assigned := map[string]forge.Addition{}, map[string]forge.Addition{}
	for _, event := range events {
		at := event.GetCreatedAt().Time
		switch event.GetEvent() {
		case "labeled":
			labelled[event.GetLabel().GetName()] = forge.Addition{By: event.GetActor().GetLogin(), Time: at}
		case "assigned":
			assigned[event.GetAssignee().GetLogin()] = forge.Addition{By: event.GetAssigner().GetLogin(), Time: at}
		case "renamed":
			if at.After(issue.Edited) {
				issue.Edited = at
			}
		}
	}
	for _, label := range found.Labels {
		addition := labelled[label.GetName()]
		addition.Name = label.GetName()
		issue.Labels = append(issue.Labels, addition)
	}
	for _, assignee := range found.Assignees {
		addition := assigned[assignee.GetLogin()]
		addition.Name = assignee.GetLogin()
		issue.Assignees = append(issue.Assignees, addition)
	}
	return issue, nil
}
