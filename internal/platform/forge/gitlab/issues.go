package gitlab

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// unsettled is how long an item counts as still changing after an update. GitLab does not record a comment in the
// item's update time if that is under a minute old. The rest allows for clocks that differ.
const unsettled = 90 * time.Second

func (g *gitlab) Changes(ctx context.Context, repo string, since time.Time) (changes []forge.Change, err error) {
	now, after := time.Now(), since.Add(-unsettled).UTC()
	add := func(number int64, pull bool, updated *time.Time) {
		last := valueOf(updated)
		last = last.Add(min(max(now.Sub(last), 0), unsettled))
		changes = append(changes, forge.Change{Ref: forge.Ref{Repo: repo, Number: number, Pull: pull}, Updated: last})
	}
	// With the newest first, an update between two pages repeats an item instead of skipping one.
	issues, err := sdk.ScanAndCollect(func(page sdk.PaginationOptionFunc) ([]*sdk.Issue, *sdk.Response, error) {
		options := &sdk.ListProjectIssuesOptions{ListOptions: fullPages, UpdatedAfter: &after, OrderBy: new("updated_at")}
		return g.api.Issues.ListProjectIssues(repo, options, page, sdk.WithContext(ctx))
	})
	// A project that tracks its issues elsewhere refuses the list, and still has merge requests.
	if err != nil && forge.Status(err) != http.StatusForbidden {
		return nil, err
	}
	for _, issue := range issues {
		add(issue.IID, false, issue.UpdatedAt)
	}
	pulls, err := sdk.ScanAndCollect(func(page sdk.PaginationOptionFunc) ([]*sdk.BasicMergeRequest, *sdk.Response, error) {
		options := &sdk.ListProjectMergeRequestsOptions{ListOptions: fullPages, UpdatedAfter: &after, OrderBy: new("updated_at"), State: new("all")}
		return g.api.MergeRequests.ListProjectMergeRequests(repo, options, page, sdk.WithContext(ctx))
	})
	for _, pull := range pulls {
		add(pull.IID, true, pull.UpdatedAt)
	}
	return changes, err
}

// GitLab records edits and assignments only as notes of its own, in English.
var (
	editNote   = regexp.MustCompile(`^(<p>)?(changed the description|changed title from|marked the (checklist item|task))`)
	assignNote = regexp.MustCompile(`^assigned to (.*?)( and unassigned @.*| additionally to @.*)?$`)
	userName   = regexp.MustCompile(`@([\w.-]+)`)
)

// Issue reads the text before its history, so that an edit in between counts as an edit.
func (g *gitlab) Issue(ctx context.Context, ref forge.Ref) (forge.Issue, error) {
	found, _, err := g.api.Issues.GetIssue(ref.Repo, ref.Number, sdk.WithContext(ctx))
	if err != nil {
		return forge.Issue{}, err
	}
	issue := forge.Issue{Title: found.Title, Body: found.Description, Author: valueOf(found.Author).Username, Open: found.State == "opened", Created: valueOf(found.CreatedAt)}
	if found.Confidential {
		project, _, err := g.api.Projects.GetProject(ref.Repo, nil, sdk.WithContext(ctx))
		if err != nil {
			return forge.Issue{}, err
		}
		// Work on it would show the issue, in a branch and a merge request, to people who may not read it.
		issue.Open = issue.Open && project.Visibility == sdk.PrivateVisibility
	}
	issue.Labels, err = g.labels(ctx, ref, found.Labels)
	if err != nil {
		return forge.Issue{}, err
	}
	threads, err := g.discussions(ctx, ref)
	assigned := map[string]forge.Addition{}
	for _, thread := range threads {
		for _, note := range thread.Notes {
			at := valueOf(note.CreatedAt)
			if note.System && editNote.MatchString(note.Body) && at.After(issue.Edited) {
				issue.Edited = at
			}
			for _, name := range assignedBy(note) {
				assigned[name] = forge.Addition{Name: name, By: note.Author.Username, Time: at}
			}
		}
	}
	for _, assignee := range found.Assignees {
		addition, noted := assigned[assignee.Username]
		if !noted {
			// The issue was opened with this assignee.
			addition = forge.Addition{Name: assignee.Username, By: issue.Author, Time: issue.Created}
		}
		issue.Assignees = append(issue.Assignees, addition)
	}
	return issue, err
}

// assignedBy returns the people whom a note says were assigned.
func assignedBy(note *sdk.Note) (names []string) {
	assignment := assignNote.FindStringSubmatch(strings.TrimSpace(note.Body))
	if !note.System || assignment == nil {
		return nil
	}
	for _, name := range userName.FindAllStringSubmatch(assignment[1], -1) {
		names = append(names, name[1])
	}
	return names
}

func (g *gitlab) labels(ctx context.Context, ref forge.Ref, names []string) (labels []forge.Addition, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	events, err := sdk.ScanAndCollect(func(page sdk.PaginationOptionFunc) ([]*sdk.LabelEvent, *sdk.Response, error) {
		return g.api.ResourceLabelEvents.ListIssueLabelEvents(ref.Repo, ref.Number, &sdk.ListLabelEventsOptions{ListOptions: fullPages}, page, sdk.WithContext(ctx))
	})
	for _, name := range names {
		label := forge.Addition{Name: name}
		for _, event := range events {
			if at := valueOf(event.CreatedAt); event.Action == "add" && event.Label.Name == name && !at.Before(label.Time) {
				label.By, label.Time = event.User.Username, at
			}
		}
		labels = append(labels, label)
	}
	return labels, err
}
