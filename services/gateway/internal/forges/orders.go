package forges

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/services/gateway/internal/markdown"
)

// permissions remembers, for one reading, who may start and steer work.
type permissions struct {
	*watcher
	known map[string]bool
}

func (w *watcher) permissions() permissions { return permissions{w, map[string]bool{}} }

func listed(logins []string, login string) bool {
	return slices.ContainsFunc(logins, func(other string) bool { return strings.EqualFold(other, login) })
}

func (p permissions) mayOrder(ctx context.Context, login string) (allowed bool, err error) {
	if login == "" || len(p.Allow) > 0 {
		return listed(p.Allow, login), nil
	}
	allowed, asked := p.known[login]
	if !asked {
		if allowed, err = p.api.CanWrite(ctx, p.name, login); err == nil {
			p.known[login] = allowed
		}
	}
	return allowed, err
}

func (p permissions) mayApprove(ctx context.Context, login string) (bool, error) {
	if len(p.Approvers) > 0 {
		return listed(p.Approvers, login), nil
	}
	return p.mayOrder(ctx, login)
}

// isNamedIn rules most comments out without parsing them.
func (w *watcher) isNamedIn(body string) bool {
	return strings.Contains(strings.ToLower(body), strings.ToLower(w.handle()))
}

// mentions reports whether a person calls the account in their own words.
func (w *watcher) mentions(body string) bool {
	return w.isNamedIn(body) &&
		regexp.MustCompile(`(?i)(^|[^\w/@.-])`+regexp.QuoteMeta(w.handle())+`($|[^\w./-]|\.($|\W))`).MatchString(markdown.OwnWords(body))
}

// asksForWork is true of a review, its inline comments, and any comment with a mention.
func (w *watcher) asksForWork(comment forge.Comment) bool {
	isReview := comment.Kind == forge.Review || comment.Kind == forge.Inline
	return isReview && markdown.Visible(comment.Body) != "" || w.mentions(comment.Body)
}

// takenID is how a job remembers a comment. An issue's and a pull request's may have the same id.
func takenID(ref forge.Ref, comment forge.Comment) string {
	return fmt.Sprintf("%d/%t/%s", ref.Number, ref.Pull, comment.ID)
}

// orders returns the new comments in which allowed people ask for work. It carries out the decisions on held calls, and
// declines comments that were edited, since it cannot tell by whom. The job is nil if there is none.
func (p permissions) orders(ctx context.Context, c *conversation, j *job) (orders []forge.Comment, err error) {
	if j == nil {
		j = new(job)
	}
	for _, comment := range c.people {
		if comment.Created.Before(p.position.Start) || slices.Contains(j.Taken, takenID(c.ref, comment)) {
			continue
		}
		decision, isDecision := p.decisionIn(comment.Body)
		if !isDecision && !p.asksForWork(comment) {
			continue
		}
		may := p.mayOrder
		if isDecision {
			may = p.mayApprove
		}
		allowed, err := may(ctx, comment.Author)
		switch {
		case err != nil:
		case !allowed:
			p.log.Info("ignoring a comment from someone who is not allowed", "number", c.ref.Number, "login", comment.Author)
		case comment.Edited.After(comment.Created):
			err = p.say(ctx, c, comment.Thread, marker("declined", comment.ID), editedComment)
		case isDecision:
			err = p.decide(ctx, c, j, comment, decision)
		default:
			orders = append(orders, comment)
			continue
		}
		if err != nil {
			return nil, err
		}
		j.Taken = append(j.Taken, takenID(c.ref, comment))
	}
	return orders, nil
}

// takeOrders makes one follow-up of the comments, with their text as it is now.
func (j *job) takeOrders(ref forge.Ref, orders []forge.Comment) {
	if len(orders) == 0 {
		return
	}
	next := &followUp{By: orders[0].Author, Text: followUpText(orders)}
	for _, comment := range orders {
		j.Taken = append(j.Taken, takenID(ref, comment))
		if at := (place{ref, comment.Thread}); !slices.Contains(next.AnswerAt, at) {
			next.AnswerAt = append(next.AnswerAt, at)
		}
	}
	j.add(next)
}

func (j *job) add(next *followUp) {
	j.FollowUpCount++
	// The text is part of the id in case the records have been restored from a backup.
	next.RequestID = "forge-" + digest(j.key, j.FollowUpCount, next.Text)
	j.FollowUps = append(j.FollowUps, next)
}
