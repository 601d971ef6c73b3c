package gitea

import (
	"context"
	"fmt"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

func (g *gitea) Changes(ctx context.Context, repo string, since time.Time) (changes []forge.Change, err error) {
	api, owner, name := g.api(ctx, repo)
	issues, err := allPages(func(page sdk.ListOptions) ([]*sdk.Issue, *sdk.Response, error) {
		return api.ListRepoIssues(owner, name, sdk.ListIssueOption{ListOptions: page, State: sdk.StateAll, Since: since.UTC()})
	})
	for _, issue := range issues {
		changes = append(changes, forge.Change{Ref: forge.Ref{Repo: repo, Number: issue.Index, Pull: issue.PullRequest != nil}, Updated: issue.Updated})
	}
	return changes, err
}

// event is an entry of an issue's timeline.
type event struct {
	Type, Body      string
	User, Assignee  *sdk.User
	Label           *sdk.Label
	RemovedAssignee bool      `json:"removed_assignee"`
	Created         time.Time `json:"created_at"`
}

func (g *gitea) Issue(ctx context.Context, ref forge.Ref) (forge.Issue, error) {
	api, owner, name := g.api(ctx, ref.Repo)
	found, _, err := api.GetIssue(owner, name, ref.Number)
	if err != nil {
		return forge.Issue{}, err
	}
	// Gitea's API does not say when the text was edited.
	issue := forge.Issue{Title: found.Title, Body: found.Body, Author: login(found.Poster), Open: found.State == sdk.StateOpen, Created: found.Created, Edited: found.Updated}
	if len(found.Labels)+len(found.Assignees) == 0 {
		return issue, nil
	}
	timeline, err := allPages(func(page sdk.ListOptions) (events []event, _ *sdk.Response, err error) {
		err = g.get(ctx, fmt.Sprintf("%s/issues/%d/timeline", ref.Repo, ref.Number), page, &events)
		return events, nil, err
	})
	labelled, assigned := map[int64]event{}, map[string]event{}
	for _, e := range timeline {
		switch {
		// The body of a label's event is "1" if it was added.
		case e.Type == "label" && e.Label != nil && e.Body == "1":
			labelled[e.Label.ID] = e
		case e.Type == "assignees" && !e.RemovedAssignee:
			assigned[login(e.Assignee)] = e
		}
	}
	for _, label := range found.Labels {
		issue.Labels = append(issue.Labels, labelled[label.ID].addition(label.Name))
	}
	for _, assignee := range found.Assignees {
		issue.Assignees = append(issue.Assignees, assigned[login(assignee)].addition(login(assignee)))
	}
	return issue, err
}

func (e event) addition(name string) forge.Addition {
	return forge.Addition{Name: name, By: login(e.User), Time: e.Created}
}
