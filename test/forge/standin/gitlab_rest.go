package standin

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// routes has PROJECT for a project's path.
func (g *GitLab) routes() map[string]handler {
	routes := map[string]handler{
		"GET /user":                            func(*call) (int, any) { return http.StatusOK, g.showUser(Bot) },
		"GET /users":                           g.listUsers,
		"GET PROJECT":                          g.getProject,
		"GET PROJECT/members/all/{user}":       g.getMember,
		"GET PROJECT/repository/branches/{at}": g.getBranch,

		"GET PROJECT/issues": g.listItems(false),
		"GET PROJECT/issues/{issue}/resource_label_events": g.listLabelEvents,

		"GET PROJECT/merge_requests":                                                 g.listItems(true),
		"POST PROJECT/merge_requests":                                                g.createMergeRequest,
		"PUT PROJECT/merge_requests/{merge_request}":                                 g.updateMergeRequest,
		"POST PROJECT/merge_requests/{merge_request}/discussions/{discussion}/notes": g.createReply,

		"GET PROJECT/pipelines":                               g.listPipelines,
		"GET PROJECT/repository/commits/{sha}/statuses":       g.listStatuses,
		"GET PROJECT/repository/commits/{sha}":                g.getCommit,
		"GET PROJECT/repository/commits/{sha}/merge_requests": g.listMergeRequestsOfCommit,
		"POST PROJECT/statuses/{sha}":                         g.createStatus,
		"GET PROJECT/jobs/{job}/trace":                        g.getTrace,
	}
	for _, path := range []string{"PROJECT/issues/{issue}", "PROJECT/merge_requests/{merge_request}"} {
		routes["GET "+path] = func(c *call) (int, any) { return http.StatusOK, g.showItem(c.repo, c.item) }
		routes["GET "+path+"/discussions"] = g.listDiscussions
		routes["POST "+path+"/notes"] = g.createNote
		routes["PUT "+path+"/notes/{note}"] = g.changeNote
		routes["DELETE "+path+"/notes/{note}"] = g.changeNote
	}
	return routes
}

func inMilliseconds(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

func (g *GitLab) showUser(login string) object {
	return object{"id": slices.Index(g.people, login) + 1, "username": login, "state": "active"}
}

func (g *GitLab) listUsers(c *call) (int, any) {
	return http.StatusOK, page(c, where(g.people, func(login string) bool { return strings.EqualFold(login, c.query("username")) }), g.showUser)
}

func (g *GitLab) getProject(c *call) (int, any) {
	project := object{"id": c.repo.id, "path_with_namespace": c.repo.name, "default_branch": "main", "visibility": "private"}
	if c.repo.public {
		project["visibility"] = "public"
	}
	return http.StatusOK, project
}

func (g *GitLab) getMember(c *call) (int, any) {
	const reporter, developer = 20, 30
	login := g.people[c.id("user")-1]
	canWrite, member := c.repo.canWrite[login]
	if !member {
		return gitLabRefusal(http.StatusNotFound)
	}
	shown := g.showUser(login)
	shown["access_level"] = reporter
	if canWrite {
		shown["access_level"] = developer
	}
	return http.StatusOK, shown
}

func (g *GitLab) getBranch(c *call) (int, any) {
	tip := c.repo.tip(c.PathValue("at"))
	if tip == "" {
		return gitLabRefusal(http.StatusNotFound)
	}
	return http.StatusOK, object{"name": c.PathValue("at"), "commit": object{"id": tip}}
}

func (g *GitLab) showItem(r *repo, i *item) object {
	shown := object{
		"id": i.id, "iid": i.number, "project_id": r.id, "title": i.title, "description": orNull(i.body), "author": g.showUser(i.author),
		"state": "opened", "created_at": inMilliseconds(i.created), "updated_at": inMilliseconds(i.updated),
	}
	if i.merged {
		shown["state"] = "merged"
	} else if i.closed {
		shown["state"] = "closed"
	}
	if !i.pull {
		assignees := []any{}
		for _, login := range i.present(assigned) {
			assignees = append(assignees, g.showUser(login))
		}
		shown["labels"], shown["assignees"], shown["confidential"] = append([]string{}, i.present(labelled)...), assignees, i.confidential
		return shown
	}
	shown["web_url"] = fmt.Sprintf("%s/%s/-/merge_requests/%d", g.URL, r.name, i.number)
	shown["source_branch"], shown["target_branch"], shown["source_project_id"], shown["target_project_id"] = i.head, i.base, r.id, r.id
	shown["sha"], shown["diff_refs"], shown["draft"], shown["has_conflicts"] = i.headCommit, object{"start_sha": i.baseAtStart}, i.draft, r.conflicts(i)
	return shown
}

func (g *GitLab) listItems(pulls bool) handler {
	return func(c *call) (int, any) {
		after, _ := time.Parse(time.RFC3339, c.query("updated_after"))
		items := where(c.repo.changedSince(after), func(i *item) bool {
			return i.pull == pulls && cmp.Or(c.query("source_branch"), i.head) == i.head && cmp.Or(c.query("target_branch"), i.base) == i.base
		})
		return http.StatusOK, page(c, items, func(i *item) object { return g.showItem(c.repo, i) })
	}
}

func (g *GitLab) listLabelEvents(c *call) (int, any) {
	return http.StatusOK, page(c, c.item.changes(labelled), func(added *change) object {
		return object{"id": added.id, "action": "add", "user": g.showUser(added.by), "created_at": inMilliseconds(added.at), "label": object{"name": added.name}}
	})
}

// setText reads a draft from the title, which is the only way that the API has to make one.
func setText(c *call, pull *item) {
	pull.title, pull.body = c.text("title"), strings.TrimSpace(c.text("description"))
	pull.draft = strings.HasPrefix(pull.title, "Draft:")
}

func (g *GitLab) createMergeRequest(c *call) (int, any) {
	pull := &item{pull: true, author: c.self, head: c.text("source_branch"), base: c.text("target_branch")}
	setText(c, pull)
	switch {
	case c.repo.tip(pull.head) == "" || c.repo.tip(pull.base) == "" || utf8.RuneCountInString(pull.title) > 255:
		return gitLabRefusal(http.StatusBadRequest)
	case c.repo.hasOpenPull(pull.head, pull.base):
		return http.StatusConflict, object{"message": []any{"Another open merge request already exists for this source branch"}}
	}
	return http.StatusCreated, g.showItem(c.repo, g.addItem(c.repo, pull))
}

func (g *GitLab) updateMergeRequest(c *call) (int, any) {
	setText(c, c.item)
	g.touch(c.repo, c.item)
	return http.StatusOK, g.showItem(c.repo, c.item)
}

func discussionID(first *note) string { return fmt.Sprintf("%040x", first.id) }

func (g *GitLab) showNote(n *note) object {
	shown := object{
		"id": n.id, "type": nil, "body": n.body, "author": g.showUser(n.author), "system": false, "internal": n.hidden,
		"created_at": inMilliseconds(n.created), "updated_at": inMilliseconds(cmp.Or(n.edited, n.created)),
	}
	switch {
	case n.kind == inline:
		shown["type"], shown["position"] = "DiffNote", object{"position_type": "text", "old_path": n.path, "new_path": n.path, "old_line": nil, "new_line": n.line}
	case n.kind == review && n.verdict != "APPROVED":
		// What is a review's text elsewhere is a thread here.
		shown["type"] = "DiscussionNote"
	}
	return shown
}

func (g *GitLab) listDiscussions(c *call) (int, any) {
	var threads []object
	for _, first := range where(c.item.notes, func(n *note) bool { return n.first == nil && n.body != "" && !n.pending() }) {
		var notes []any
		for _, n := range where(c.item.notes, func(n *note) bool { return n.thread() == first }) {
			notes = append(notes, g.showNote(n))
		}
		threads = append(threads, object{"id": discussionID(first), "individual_note": g.showNote(first)["type"] == nil, "notes": notes})
	}
	for _, change := range c.item.changes(assigned, renamed, rewritten) {
		own := &note{id: change.id, author: change.by, created: change.at, body: map[string]string{
			assigned: "assigned to @" + change.name, rewritten: "changed the description",
			renamed: `<p>changed title from <code class="idiff">Old</code> to <code class="idiff">` + change.name + "</code></p>",
		}[change.kind]}
		shown := g.showNote(own)
		shown["system"] = true
		threads = append(threads, object{"id": discussionID(own), "individual_note": true, "notes": []any{shown}})
	}
	return http.StatusOK, page(c, threads, func(thread object) object { return thread })
}

func (g *GitLab) createNote(c *call) (int, any) {
	return http.StatusCreated, g.showNote(g.addNote(c.repo, c.item, &note{author: c.self, body: strings.TrimSpace(c.text("body"))}))
}

func (g *GitLab) createReply(c *call) (int, any) {
	first := find(c.item.notes, func(n *note) bool { return discussionID(n) == c.PathValue("discussion") && n.first == nil })
	if first == nil {
		return gitLabRefusal(http.StatusNotFound)
	}
	return http.StatusCreated, g.showNote(g.addReply(c.repo, c.item, first, nil, c.self, strings.TrimSpace(c.text("body"))))
}

func (g *GitLab) changeNote(c *call) (int, any) {
	n := find(c.item.notes, func(n *note) bool { return n.id == c.id("note") })
	switch {
	case n == nil:
		return gitLabRefusal(http.StatusNotFound)
	case n.author != c.self:
		return gitLabRefusal(http.StatusForbidden)
	case c.Method == http.MethodDelete:
		g.deleteNote(c.repo, c.item, n)
		return http.StatusNoContent, nil
	}
	g.editNote(c.repo, c.item, n, strings.TrimSpace(c.text("body")))
	return http.StatusOK, g.showNote(n)
}

func (g *GitLab) getCommit(c *call) (int, any) {
	parents, err := c.repo.git("", "show", "--no-patch", "--format=%P", c.PathValue("sha"))
	if err != nil {
		return gitLabRefusal(http.StatusNotFound)
	}
	return http.StatusOK, object{"id": c.PathValue("sha"), "parent_ids": strings.Fields(parents)}
}

func (g *GitLab) listMergeRequestsOfCommit(c *call) (int, any) {
	pulls := where(c.repo.items, func(i *item) bool { return i.headCommit == c.PathValue("sha") })
	return http.StatusOK, page(c, pulls, func(i *item) object { return g.showItem(c.repo, i) })
}

// listPipelines has one for a commit that has checks, with the id of the first.
func (g *GitLab) listPipelines(c *call) (int, any) {
	commit := c.query("sha")
	for _, pull := range c.repo.pulls("", "") {
		if c.query("ref") == fmt.Sprintf("refs/merge-requests/%d/merge", pull.number) {
			commit = pull.trialMerge
		}
	}
	first := find(c.repo.checks, func(check *check) bool { return check.commit == commit })
	if first == nil {
		return http.StatusOK, []any{}
	}
	return http.StatusOK, []any{object{"id": first.id, "sha": first.commit, "ref": "refs/merge-requests/1/head"}}
}

func showCommitStatus(c *check) object {
	state := strings.Replace(c.state, "failure", "failed", 1)
	return object{"id": c.id, "sha": c.commit, "name": c.name, "status": state, "allow_failure": false, "description": orNull(c.summary), "target_url": orNull(c.url)}
}

// listStatuses has the older results too, as it would with several pipelines.
func (g *GitLab) listStatuses(c *call) (int, any) {
	return http.StatusOK, page(c, where(c.repo.checks, func(check *check) bool { return check.commit == c.PathValue("sha") }), showCommitStatus)
}

func (g *GitLab) createStatus(c *call) (int, any) {
	state, known := map[string]string{"pending": "pending", "success": "success", "failed": "failure"}[c.text("state")]
	if !known || utf8.RuneCountInString(c.text("description")) > 255 {
		return gitLabRefusal(http.StatusBadRequest)
	}
	if len(c.repo.jobs(c.PathValue("sha"))) > 0 && c.body["pipeline_id"] == nil {
		g.t.Error("a status without a pipeline_id can take the place of the commit's real pipeline")
	}
	status := &check{commit: c.PathValue("sha"), name: c.text("name"), state: state, summary: c.text("description"), url: c.text("target_url")}
	return http.StatusCreated, showCommitStatus(g.addCheck(c.repo, status))
}

func (g *GitLab) getTrace(c *call) (int, any) {
	job := c.repo.job(c.id("job"))
	if job == nil {
		return gitLabRefusal(http.StatusNotFound)
	}
	return http.StatusOK, []byte("section_start:1700000000:step_script\r" + job.log + "\nsection_end:1700000001:step_script\r")
}
