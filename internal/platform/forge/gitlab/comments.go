package gitlab

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"strings"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

var commandLine = regexp.MustCompile(`(?m)^/[A-Za-z]`)

// inert indents each line that GitLab could run as a quick action, such as /merge. Markdown ignores one space.
func inert(text string) *string {
	// GitLab drops carriage returns before it looks for commands.
	text = strings.TrimSpace(strings.ReplaceAll(text, "\r", ""))
	if strings.HasPrefix(text, "/") {
		// A space at the very start might be trimmed.
		text = `\` + text
	}
	return new(commandLine.ReplaceAllString(text, " $0"))
}

func (g *gitlab) discussions(ctx context.Context, ref forge.Ref) ([]*sdk.Discussion, error) {
	return sdk.ScanAndCollect(func(page sdk.PaginationOptionFunc) ([]*sdk.Discussion, *sdk.Response, error) {
		if ref.Pull {
			return g.api.Discussions.ListMergeRequestDiscussions(ref.Repo, ref.Number, &sdk.ListMergeRequestDiscussionsOptions{ListOptions: fullPages}, page, sdk.WithContext(ctx))
		}
		return g.api.Discussions.ListIssueDiscussions(ref.Repo, ref.Number, &sdk.ListIssueDiscussionsOptions{ListOptions: fullPages}, page, sdk.WithContext(ctx))
	})
}

// Comments leaves out internal notes, which an agent could repeat where everyone reads.
func (g *gitlab) Comments(ctx context.Context, ref forge.Ref) (comments []forge.Comment, err error) {
	threads, err := g.discussions(ctx, ref)
	for _, thread := range threads {
		for _, note := range thread.Notes {
			if !note.System && !note.Internal {
				comments = append(comments, commentOf(ref, thread, note))
			}
		}
	}
	return comments, err
}

func commentOf(ref forge.Ref, thread *sdk.Discussion, note *sdk.Note) forge.Comment {
	comment := forge.Comment{ID: strconv.FormatInt(note.ID, 10), Author: note.Author.Username, Body: note.Body, Created: valueOf(note.CreatedAt)}
	switch at := thread.Notes[0].Position; {
	case at != nil:
		comment.Kind, comment.Thread = forge.Inline, thread.ID
		comment.Path, comment.Line = cmp.Or(at.NewPath, at.OldPath), cmp.Or(at.NewLine, at.OldLine)
	case ref.Pull && !thread.IndividualNote:
		// GitLab has no review as such. A thread on a merge request is a point that has to be resolved.
		comment.Kind, comment.Thread = forge.Review, thread.ID
	}
	// In a thread, the update time also moves when the thread is begun or resolved, so it says nothing of edits.
	if updated := valueOf(note.UpdatedAt); thread.IndividualNote && updated.After(comment.Created) {
		comment.Edited = updated
	}
	return comment
}

func (g *gitlab) Post(ctx context.Context, ref forge.Ref, body string) (id string, err error) {
	var note *sdk.Note
	if ref.Pull {
		note, _, err = g.api.Notes.CreateMergeRequestNote(ref.Repo, ref.Number, &sdk.CreateMergeRequestNoteOptions{Body: inert(body)}, sdk.WithContext(ctx))
	} else {
		note, _, err = g.api.Notes.CreateIssueNote(ref.Repo, ref.Number, &sdk.CreateIssueNoteOptions{Body: inert(body)}, sdk.WithContext(ctx))
	}
	if err != nil {
		return "", err
	}
	return strconv.FormatInt(note.ID, 10), nil
}

func (g *gitlab) Reply(ctx context.Context, ref forge.Ref, thread, body string) error {
	reply := &sdk.AddMergeRequestDiscussionNoteOptions{Body: inert(body)}
	_, _, err := g.api.Discussions.AddMergeRequestDiscussionNote(ref.Repo, ref.Number, thread, reply, sdk.WithContext(ctx))
	return err
}

func (g *gitlab) Edit(ctx context.Context, ref forge.Ref, id, body string) error {
	note, err := strconv.ParseInt(id, 10, 64)
	if err != nil {
		return err
	}
	if ref.Pull {
		_, _, err = g.api.Notes.UpdateMergeRequestNote(ref.Repo, ref.Number, note, &sdk.UpdateMergeRequestNoteOptions{Body: inert(body)}, sdk.WithContext(ctx))
	} else {
		_, _, err = g.api.Notes.UpdateIssueNote(ref.Repo, ref.Number, note, &sdk.UpdateIssueNoteOptions{Body: inert(body)}, sdk.WithContext(ctx))
	}
	return err
}

func (g *gitlab) Delete(ctx context.Context, ref forge.Ref, id string) error {
	note, err := strconv.ParseInt(id, 10, 64)
	if err != nil {
		return err
	}
	if ref.Pull {
		_, err = g.api.Notes.DeleteMergeRequestNote(ref.Repo, ref.Number, note, sdk.WithContext(ctx))
	} else {
		_, err = g.api.Notes.DeleteIssueNote(ref.Repo, ref.Number, note, sdk.WithContext(ctx))
	}
	return err
}
