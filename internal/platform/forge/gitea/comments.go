package gitea

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

const (
	// inlineID has the numbers of the review and of the comment. A plain comment's ID is its number alone.
	inlineID = "review-%d-%d"
	// Gitea has no ids for threads. It groups the comments on one line of one side of a file.
	threadForm = "%d %d %q"
)

func (g *gitea) Comments(ctx context.Context, ref forge.Ref) (comments []forge.Comment, err error) {
	g.replied.Store(nil)
	api, owner, name := g.api(ctx, ref.Repo)
	// This list is not paged.
	plain, _, err := api.ListIssueComments(owner, name, ref.Number, sdk.ListIssueCommentOptions{})
	for _, c := range plain {
		comment := forge.Comment{ID: strconv.FormatInt(c.ID, 10), Author: login(c.Poster), Body: c.Body, Created: c.Created}
		if c.Updated.After(c.Created) {
			comment.Edited = c.Updated
		}
		comments = append(comments, comment)
	}
	if err != nil || !ref.Pull {
		return comments, err
	}
	reviews, err := g.reviews(ctx, ref)
	if err != nil {
		return nil, err
	}
	for _, review := range reviews {
		if review.State == sdk.ReviewStatePending || review.State == sdk.ReviewStateRequestReview {
			continue
		}
		whole := forge.Comment{ID: fmt.Sprint("review-", review.ID), Kind: forge.Review, Author: login(review.Reviewer), Body: review.Body, Created: review.Submitted}
		if review.State == sdk.ReviewStateApproved {
			whole.Kind = forge.Approval
		}
		if whole.Body != "" {
			comments = append(comments, whole)
		}
		if review.CodeCommentsCount == 0 {
			continue
		}
		inline, _, err := api.ListPullReviewComments(owner, name, ref.Number, review.ID)
		if err != nil {
			return nil, err
		}
		// An inline comment's update time also moves when a push outdates it, so it says nothing of edits.
		for _, c := range inline {
			comments = append(comments, forge.Comment{
				ID: fmt.Sprintf(inlineID, review.ID, c.ID), Kind: forge.Inline, Author: login(c.Reviewer), Body: c.Body, Created: c.Created,
				Thread: fmt.Sprintf(threadForm, c.LineNum, c.OldLineNum, c.Path), Path: c.Path, Line: int64(cmp.Or(c.LineNum, c.OldLineNum)), Hunk: c.DiffHunk,
			})
		}
	}
	return comments, nil
}

func (g *gitea) reviews(ctx context.Context, ref forge.Ref) ([]*sdk.PullReview, error) {
	api, owner, name := g.api(ctx, ref.Repo)
	return allPages(func(page sdk.ListOptions) ([]*sdk.PullReview, *sdk.Response, error) {
		return api.ListPullReviews(owner, name, ref.Number, sdk.ListPullReviewsOptions{ListOptions: page})
	})
}

func (g *gitea) Post(ctx context.Context, ref forge.Ref, body string) (string, error) {
	api, owner, name := g.api(ctx, ref.Repo)
	comment, _, err := api.CreateIssueComment(owner, name, ref.Number, sdk.CreateIssueCommentOption{Body: body})
	if err != nil {
		return "", err
	}
	return strconv.FormatInt(comment.ID, 10), nil
}

// Reply submits a review with one comment on the thread's line.
func (g *gitea) Reply(ctx context.Context, ref forge.Ref, thread, body string) error {
	reply := sdk.CreatePullReviewComment{Body: body}
	if _, err := fmt.Sscanf(thread, threadForm, &reply.NewLineNum, &reply.OldLineNum, &reply.Path); err != nil {
		return fmt.Errorf("read the thread %q: %w", thread, err)
	}
	// Each reply adds a review, so listing them before every reply would take quadratic time.
	if last := g.replied.Swap(nil); last == nil || *last != ref {
		if err := g.dropPendingReview(ctx, ref); err != nil {
			return err
		}
	}
	api, owner, name := g.api(ctx, ref.Repo)
	_, _, err := api.CreatePullReview(owner, name, ref.Number, sdk.CreatePullReviewOptions{State: sdk.ReviewStateComment, Comments: []sdk.CreatePullReviewComment{reply}})
	if err == nil {
		g.replied.Store(&ref)
	}
	return err
}

// dropPendingReview removes what an interrupted Reply left, which Gitea would otherwise submit with the next one.
func (g *gitea) dropPendingReview(ctx context.Context, ref forge.Ref) error {
	self, err := g.Login(ctx)
	if err != nil {
		return err
	}
	reviews, err := g.reviews(ctx, ref)
	api, owner, name := g.api(ctx, ref.Repo)
	for _, review := range reviews {
		if review.State == sdk.ReviewStatePending && login(review.Reviewer) == self {
			_, err = api.DeletePullReview(owner, name, ref.Number, review.ID)
		}
	}
	return err
}

func (g *gitea) Edit(ctx context.Context, ref forge.Ref, id, body string) error {
	number, err := strconv.ParseInt(id, 10, 64)
	if err != nil {
		return err
	}
	api, owner, name := g.api(ctx, ref.Repo)
	_, _, err = api.EditIssueComment(owner, name, number, sdk.EditIssueCommentOption{Body: body})
	return err
}

func (g *gitea) Delete(ctx context.Context, ref forge.Ref, id string) error {
	api, owner, name := g.api(ctx, ref.Repo)
	var review, comment int64
	if _, err := fmt.Sscanf(id, inlineID, &review, &comment); err == nil {
		// Each reply is a review of its own.
		_, err = api.DeletePullReview(owner, name, ref.Number, review)
		return err
	}
	comment, err := strconv.ParseInt(id, 10, 64)
	if err == nil {
		_, err = api.DeleteIssueComment(owner, name, comment)
	}
	return err
}
