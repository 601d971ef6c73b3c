package github

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	sdk "github.com/google/go-github/v93/github"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// Each kind of comment has its own numbers. A plain comment's ID is its number alone.
const (
	reviewPrefix = "review-"
	inlinePrefix = "inline-"
)

// written is a comment with its id in the GraphQL API.
type written struct {
	node string
	forge.Comment
}

// Comments leaves out those that have been hidden, since people no longer see them. The account's own are always there.
func (g *github) Comments(ctx context.Context, ref forge.Ref) (comments []forge.Comment, err error) {
	all, err := g.plainComments(ctx, ref)
	if err != nil {
		return nil, err
	}
	if ref.Pull {
		reviews, err := g.reviewComments(ctx, ref)
		if err != nil {
			return nil, err
		}
		all = append(all, reviews...)
	}
	histories, err := g.historiesOf(ctx, ref, all)
	if err != nil {
		return nil, err
	}
	for _, c := range all {
		past := histories[c.node]
		if past.IsMinimized && !past.ViewerDidAuthor {
			continue
		}
		// An edit before a review was submitted is no change to what others read.
		if !past.LastEditedAt.Before(c.Created) {
			c.Edited = past.LastEditedAt
		}
		comments = append(comments, c.Comment)
	}
	return comments, nil
}

// historiesOf asks about a pull request's comments only when they have changed. Each is acted on when it is first seen,
// whereas an issue's may be read long after, and may have been hidden in between.
func (g *github) historiesOf(ctx context.Context, ref forge.Ref, all []written) (map[string]history, error) {
	var nodes []string
	texts := sha256.New()
	for _, c := range all {
		nodes = append(nodes, c.node)
		_, _ = fmt.Fprintf(texts, "%q %q", c.node, c.Body)
	}
	key := [sha256.Size]byte(texts.Sum(nil))
	if known, ok := g.knownHistories.Get(key); ok {
		return known, nil
	}
	histories, err := g.histories(ctx, ref.Repo, nodes)
	if err == nil && ref.Pull {
		g.knownHistories.Add(key, histories)
	}
	return histories, err
}

func (g *github) plainComments(ctx context.Context, ref forge.Ref) (all []written, err error) {
	api, owner, name := g.api(ref.Repo)
	found, err := collect(api.Issues.ListCommentsIter(ctx, owner, name, int(ref.Number), &sdk.IssueListCommentsOptions{ListOptions: fullPages}))
	for _, c := range found {
		all = append(all, written{c.GetNodeID(), forge.Comment{
			ID: fmt.Sprint(c.GetID()), Author: c.GetUser().GetLogin(), Body: c.GetBody(), Created: c.GetCreatedAt().Time,
		}})
	}
	return all, err
}

// reviewComments reads the reviews before their inline comments, so that it returns each review whole or not at all.
func (g *github) reviewComments(ctx context.Context, ref forge.Ref) (all []written, err error) {
	api, owner, name := g.api(ref.Repo)
	reviews, err := collect(api.PullRequests.ListReviewsIter(ctx, owner, name, int(ref.Number), &fullPages))
	if err != nil {
		return nil, err
	}
	submitted := map[int64]time.Time{}
	for _, review := range reviews {
		if review.GetState() == "PENDING" {
			continue
		}
		submitted[review.GetID()] = review.GetSubmittedAt().Time
		whole := forge.Comment{
			ID: fmt.Sprint(reviewPrefix, review.GetID()), Kind: forge.Review,
			Author: review.GetUser().GetLogin(), Body: review.GetBody(), Created: review.GetSubmittedAt().Time,
		}
		if review.GetState() == "APPROVED" {
			whole.Kind = forge.Approval
		}
		if whole.Body != "" && review.GetState() != "DISMISSED" {
			all = append(all, written{review.GetNodeID(), whole})
		}
	}
	inline, err := collect(api.PullRequests.ListCommentsIter(ctx, owner, name, int(ref.Number), &sdk.PullRequestListCommentsOptions{ListOptions: fullPages}))
	for _, c := range inline {
		published, public := submitted[c.GetPullRequestReviewID()]
		if !public && c.PullRequestReviewID != nil {
			continue
		}
		all = append(all, written{c.GetNodeID(), forge.Comment{
			ID: fmt.Sprint(inlinePrefix, c.GetID()), Kind: forge.Inline,
			Author: c.GetUser().GetLogin(), Body: c.GetBody(), Created: cmp.Or(published, c.GetCreatedAt().Time),
			Thread: fmt.Sprint(cmp.Or(c.GetInReplyTo(), c.GetID())),
			// A comment on a line that has since changed has only its original line.
			Path: c.GetPath(), Line: int64(cmp.Or(c.GetLine(), c.GetOriginalLine())), Hunk: c.GetDiffHunk(),
		}})
	}
	return all, err
}

func (g *github) Post(ctx context.Context, ref forge.Ref, body string) (string, error) {
	api, owner, name := g.api(ref.Repo)
	comment, _, err := api.Issues.CreateComment(ctx, owner, name, int(ref.Number), sdk.IssueCommentRequest{Body: body})
	if err != nil {
		return "", err
	}
	return fmt.Sprint(comment.GetID()), nil
}

// Reply uses the endpoint for replies. The library's call leaves out fields that the other endpoint is said to require.
func (g *github) Reply(ctx context.Context, ref forge.Ref, thread, body string) error {
	api, _, _ := g.api(ref.Repo)
	path := fmt.Sprintf("repos/%s/pulls/%d/comments/%s/replies", ref.Repo, ref.Number, thread)
	request, err := api.NewRequest(ctx, http.MethodPost, path, map[string]string{"body": body})
	if err == nil {
		_, err = api.Do(request, nil)
	}
	return err
}

func (g *github) Edit(ctx context.Context, ref forge.Ref, id, body string) error {
	number, err := strconv.ParseInt(id, 10, 64)
	if err != nil {
		return err
	}
	api, owner, name := g.api(ref.Repo)
	_, _, err = api.Issues.UpdateComment(ctx, owner, name, number, sdk.IssueCommentRequest{Body: body})
	return err
}

func (g *github) Delete(ctx context.Context, ref forge.Ref, id string) error {
	digits, inline := strings.CutPrefix(id, inlinePrefix)
	number, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return err
	}
	api, owner, name := g.api(ref.Repo)
	if inline {
		_, err = api.PullRequests.DeleteComment(ctx, owner, name, number)
	} else {
		_, err = api.Issues.DeleteComment(ctx, owner, name, number)
	}
	return err
}
