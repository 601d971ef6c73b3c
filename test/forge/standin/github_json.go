package standin

import (
	"cmp"
	"fmt"
	"time"
)

// These give the fields that the stand-in models. The other required ones are filled in from the description.

func inSeconds(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UTC().Format(time.RFC3339)
}

func nodeID(id int64) string { return fmt.Sprint("node-", id) }

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func showUser(login string) object { return object{"login": login} }

func (g *GitHub) showRepo(r *repo) object {
	return object{"id": r.id, "full_name": r.name, "private": !r.public, "default_branch": "main", "html_url": g.URL + "/" + r.name}
}

func (g *GitHub) showItem(r *repo, i *item, folder string) object {
	shown := object{
		"id": i.id, "node_id": nodeID(i.id), "number": i.number, "title": i.title, "body": orNull(i.body), "user": showUser(i.author), "state": "open",
		"created_at": inSeconds(i.created), "updated_at": inSeconds(i.updated), "html_url": fmt.Sprintf("%s/%s/%s/%d", g.URL, r.name, folder, i.number),
	}
	if i.closed {
		shown["state"] = "closed"
	}
	return shown
}

func (g *GitHub) showIssue(r *repo, i *item) object {
	shown := g.showItem(r, i, "issues")
	labels, assignees := []any{}, []any{}
	for _, name := range i.present(labelled) {
		labels = append(labels, object{"name": name})
	}
	for _, login := range i.present(assigned) {
		assignees = append(assignees, showUser(login))
	}
	shown["labels"], shown["assignees"] = labels, assignees
	if i.pull {
		shown["pull_request"] = object{}
	}
	return shown
}

// showPullBriefly is the form that lists have.
func (g *GitHub) showPullBriefly(r *repo, i *item) object {
	shown := g.showItem(r, i, "pull")
	shown["draft"] = i.draft
	shown["head"] = object{"ref": i.head, "sha": i.headCommit, "repo": g.showRepo(r)}
	shown["base"] = object{"ref": i.base, "sha": i.baseAtStart, "repo": g.showRepo(r)}
	return shown
}

func (g *GitHub) showPull(r *repo, i *item) object {
	shown := g.showPullBriefly(r, i)
	shown["merged"] = i.merged
	if !i.closed {
		shown["mergeable"] = !r.conflicts(i)
	}
	return shown
}

func showEvent(c *change) object {
	shown := object{"id": c.id, "event": c.kind, "actor": showUser(c.by), "created_at": inSeconds(c.at)}
	switch c.kind {
	case labelled:
		shown["label"] = object{"name": c.name}
	case assigned:
		shown["assignee"], shown["assigner"] = showUser(c.name), showUser(c.by)
	case renamed:
		shown["rename"] = object{"to": c.name}
	}
	return shown
}

func showNote(n *note) object {
	shown := object{"id": n.id, "node_id": nodeID(n.id), "user": showUser(n.author), "body": n.body}
	if n.kind == review {
		shown["state"] = n.verdict
		if !n.pending() {
			shown["submitted_at"] = inSeconds(n.created)
		}
		return shown
	}
	shown["created_at"], shown["updated_at"] = inSeconds(n.created), inSeconds(cmp.Or(n.edited, n.created))
	if n.kind == inline {
		shown["pull_request_review_id"], shown["path"], shown["line"] = n.review.id, n.path, n.line
		shown["diff_hunk"] = fmt.Sprintf("@@ -0,0 +1,%d @@", n.line)
	}
	if n.first != nil {
		shown["in_reply_to_id"] = n.first.id
	}
	return shown
}

func showStatus(c *check) object {
	return object{
		"id": c.id, "context": c.name, "state": c.state, "description": orNull(c.summary), "target_url": orNull(c.url),
		"created_at": inSeconds(c.created), "updated_at": inSeconds(c.created),
	}
}

func (g *GitHub) showJob(c *check) object {
	shown := object{"id": c.id, "name": c.name, "head_sha": c.commit, "status": "completed", "conclusion": c.state, "html_url": fmt.Sprint(g.URL, "/job/", c.id)}
	if c.state == "pending" {
		shown["status"], shown["conclusion"] = "in_progress", nil
	}
	return shown
}

func (g *GitHub) showCheckRun(c *check) object {
	shown := g.showJob(c)
	shown["app"], shown["output"] = object{"slug": "github-actions"}, object{"title": orNull(c.summary)}
	if c.outside {
		shown["app"], shown["output"] = object{"slug": "other-ci"}, object{"summary": c.log}
	}
	return shown
}
