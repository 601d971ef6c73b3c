package forges

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/internal/platform/forge/connect"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// creationTime is how long a forge may go on updating an issue, with its labels say, as part of creating it.
const creationTime = 2 * time.Second

// A trigger is an allowed person's request to work on an issue.
type trigger struct {
	id, by string
	time   time.Time
}

// openingMention is the id of a mention in the issue's own text.
const openingMention = "mention"

func (w *watcher) readIssue(ctx context.Context, ref forge.Ref) error {
	j, attempts := w.latestJob(ref.Number)
	issue, err := w.api.Issue(ctx, ref)
	if err != nil && !w.isGone(ctx, err) {
		return err
	}
	if j != nil {
		j.Cancel, j.IssueClosed = j.Cancel || !issue.Open && !j.IssueClosed, !issue.Open
		w.agenda.add(chore{follow: j.key}, 0)
	}
	if issue.Open {
		if err := w.takeIssueOrders(ctx, ref, issue, j, attempts); err != nil {
			return err
		}
	}
	if j == nil {
		return nil
	}
	// The issue is no longer this job's if a new one has begun.
	if latest, _ := w.latestJob(ref.Number); latest != j {
		j.IssueClosed = true
	}
	return w.save(ctx, j)
}

// latestJob returns an issue's newest job, if it has any, and how many it has had.
func (w *watcher) latestJob(issue int64) (latest *job, count int) {
	for ; ; count++ {
		next := w.jobs[fmt.Sprint(w.issueKey(issue), count+1)]
		if next == nil {
			return latest, count
		}
		latest = next
	}
}

func (w *watcher) takeIssueOrders(ctx context.Context, ref forge.Ref, issue forge.Issue, j *job, attempts int) error {
	c, err := w.readConversation(ctx, ref)
	if err != nil {
		return err
	}
	people := w.permissions()
	orders, err := people.orders(ctx, c, j)
	if err != nil {
		return err
	}
	triggers, err := people.triggers(ctx, issue, j)
	if err != nil || len(orders)+len(triggers) == 0 {
		return err
	}
	var taken []string
	if j != nil {
		task, err := w.task(ctx, j)
		if err != nil {
			return err
		}
		if !j.isOver(task) {
			j.Taken = appendIDs(j.Taken, triggers)
			j.takeOrders(ref, orders)
			return nil
		}
		taken = slices.Clone(j.Taken)
	}
	for _, comment := range orders {
		triggers = append(triggers, trigger{takenID(ref, comment), comment.Author, comment.Created})
	}
	next := &job{key: fmt.Sprint(w.issueKey(ref.Number), attempts+1), Issue: ref.Number, Taken: appendIDs(taken, triggers)}
	return people.begin(ctx, next, issue, c, slices.MaxFunc(triggers, func(a, b trigger) int { return a.time.Compare(b.time) }))
}

func appendIDs(ids []string, triggers []trigger) []string {
	for _, t := range triggers {
		ids = append(ids, t.id)
	}
	return ids
}

// isOver reports whether a new order on the issue needs a new task, because this one has nothing to go on from.
func (j *job) isOver(task *harnessv1.Task) bool {
	switch {
	case j.Pull != 0:
		return !j.hasOpenPull() || task == nil
	case j.Cancel:
		return true
	case task == nil:
		return j.Done
	}
	return task.GetState().Ended() && !hasChanges(task)
}

// triggers returns the label, the assignment and the mention in the issue's text, if they are new and allowed.
func (p permissions) triggers(ctx context.Context, issue forge.Issue, j *job) (allowed []trigger, err error) {
	var all []trigger
	if issue.Created.After(p.position.Start) && p.mentions(issue.Body) {
		all = append(all, trigger{openingMention, issue.Author, issue.Created})
	}
	for _, label := range issue.Labels {
		if strings.EqualFold(label.Name, p.Label) {
			all = append(all, trigger{fmt.Sprint("label/", label.Time.Unix()), label.By, label.Time})
		}
	}
	for _, assignee := range issue.Assignees {
		if p.isSelf(assignee.Name) {
			all = append(all, trigger{fmt.Sprint("assignee/", assignee.Time.Unix()), assignee.By, assignee.Time})
		}
	}
	for _, t := range all {
		if j != nil && slices.Contains(j.Taken, t.id) {
			continue
		}
		may, err := p.mayOrder(ctx, t.by)
		if err != nil {
			return nil, err
		} else if may {
			allowed = append(allowed, t)
		} else {
			p.log.Info("ignoring a request from someone who is not allowed", "login", t.by)
		}
	}
	return allowed, nil
}

// begin stores a new job with the issue's text as its goal, if that is the text that the person saw.
func (p permissions) begin(ctx context.Context, j *job, issue forge.Issue, c *conversation, t trigger) error {
	trustedAuthor, err := p.mayOrder(ctx, issue.Author)
	if err != nil {
		return err
	}
	// Besides its author, only people with write access can edit an issue. An `allow` list may leave some of them out,
	// and they must not be able to add a mention in the author's name.
	editedByStranger := !trustedAuthor && issue.Edited.After(t.time)
	mentionAdded := t.id == openingMention && len(p.Allow) > 0 && issue.Edited.After(t.time.Add(creationTime))
	if editedByStranger || mentionAdded {
		return p.say(ctx, c, "", marker("declined", t.id), p.editedIssue())
	}
	var thread []forge.Comment
	for _, comment := range c.people {
		allowed, err := p.mayOrder(ctx, comment.Author)
		if err != nil {
			return err
		}
		if allowed && !comment.Edited.After(t.time) {
			thread = append(thread, comment)
		}
	}
	repository, err := connect.Check(ctx, p.api, p.Forge, p.name)
	if err != nil {
		return err
	}
	j.Goal, j.By, j.Base = goalText(issue, thread), t.by, repository.DefaultBranch
	p.jobs[j.key] = j
	p.agenda.add(chore{follow: j.key}, 2*urgent)
	return p.save(ctx, j)
}
