package standin

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// routes are named as in GitHub's description. REPO is short for a repository's path.
func (g *GitHub) routes() map[string]handler {
	return map[string]handler{
		"GET /user":             g.getUser,
		"GET /app":              func(*call) (int, any) { return http.StatusOK, object{"id": AppID, "slug": Bot} },
		"GET REPO/installation": g.getInstallation,
		"POST /app/installations/{installation_id}/access_tokens": g.createToken,

		"GET REPO": g.getRepo,
		"GET REPO/collaborators/{username}/permission": g.getPermission,
		"GET REPO/git/ref/{ref...}":                    g.getRef,

		"GET REPO/issues":                          g.listIssues,
		"GET REPO/issues/{issue_number}":           func(c *call) (int, any) { return http.StatusOK, g.showIssue(c.repo, c.item) },
		"GET REPO/issues/{issue_number}/events":    g.listEvents,
		"GET REPO/issues/{issue_number}/comments":  g.listNotes(plain),
		"POST REPO/issues/{issue_number}/comments": g.createComment,
		"PATCH REPO/issues/comments/{comment_id}":  g.updateComment,
		"DELETE REPO/issues/comments/{comment_id}": g.deleteComment(plain),

		"GET REPO/pulls":                                              g.listPulls,
		"POST REPO/pulls":                                             g.createPull,
		"GET REPO/pulls/{pull_number}":                                func(c *call) (int, any) { return http.StatusOK, g.showPull(c.repo, c.item) },
		"PATCH REPO/pulls/{pull_number}":                              g.updatePull,
		"GET REPO/pulls/{pull_number}/reviews":                        g.listNotes(review),
		"GET REPO/pulls/{pull_number}/comments":                       g.listNotes(inline),
		"POST REPO/pulls/{pull_number}/comments/{comment_id}/replies": g.createReply,
		"DELETE REPO/pulls/comments/{comment_id}":                     g.deleteComment(inline),

		"POST REPO/statuses/{sha}":                       g.createStatus,
		"GET REPO/commits/{ref}/status":                  g.listStatuses,
		"GET REPO/commits/{ref}/check-runs":              g.listCheckRuns,
		"GET REPO/check-runs/{check_run_id}":             func(c *call) (int, any) { return http.StatusOK, g.showCheckRun(c.repo.job(c.id("check_run_id"))) },
		"GET REPO/check-runs/{check_run_id}/annotations": listAnnotations,
		"GET REPO/actions/runs":                          g.listWorkflowRuns,
		"GET REPO/actions/runs/{run_id}/jobs":            g.listJobs,
		"GET REPO/actions/jobs/{job_id}/logs":            g.getLog,
	}
}

const maxGitHubText = 65536

func invalid(message string) (int, any) {
	status, reply := refusal(http.StatusUnprocessableEntity, "Validation Failed")
	reply.(object)["errors"] = []any{object{"code": "custom", "message": message}}
	return status, reply
}

func tooLong(c *call) bool { return utf8.RuneCountInString(c.text("body")) > maxGitHubText }

func (g *GitHub) getUser(c *call) (int, any) {
	if c.self == AppLogin {
		return refusal(http.StatusForbidden, "Resource not accessible by integration")
	}
	return http.StatusOK, object{"login": Bot, "user_view_type": "private"}
}

func (g *GitHub) getInstallation(*call) (int, any) {
	return http.StatusOK, object{"id": 1, "app_id": AppID, "permissions": object{"contents": "write"}}
}

func (g *GitHub) createToken(c *call) (int, any) {
	token := "ghs_" + rand.Text()
	g.installationTokens[token], _ = c.body["repositories"].([]any)
	return http.StatusCreated, object{"token": token, "expires_at": inSeconds(time.Now().Add(time.Hour))}
}

func (g *GitHub) getRepo(c *call) (int, any) {
	shown := g.showRepo(c.repo)
	shown["permissions"] = object{"push": c.repo.canWrite[c.self]}
	return http.StatusOK, shown
}

func (g *GitHub) getPermission(c *call) (int, any) {
	login := c.PathValue("username")
	if !slices.Contains(g.people, login) {
		return notFound()
	}
	permission := "none"
	if canWrite, member := c.repo.canWrite[login]; canWrite {
		permission = "write"
	} else if member {
		permission = "read"
	}
	return http.StatusOK, object{"permission": permission, "user": showUser(login)}
}

func (g *GitHub) getRef(c *call) (int, any) {
	branch, ok := strings.CutPrefix(c.PathValue("ref"), "heads/")
	if !ok || c.repo.tip(branch) == "" {
		return notFound()
	}
	return http.StatusOK, object{"ref": "refs/heads/" + branch, "object": object{"type": "commit", "sha": c.repo.tip(branch)}}
}

// inState applies the filter `state`, whose default is open.
func inState(c *call, items []*item) []*item {
	return where(items, func(i *item) bool { return c.query("state") == "all" || i.closed == (c.query("state") == "closed") })
}

func (g *GitHub) listIssues(c *call) (int, any) {
	since, _ := time.Parse(time.RFC3339, c.query("since"))
	return http.StatusOK, page(c, inState(c, c.repo.changedSince(since)), func(i *item) object { return g.showIssue(c.repo, i) })
}

func (g *GitHub) listEvents(c *call) (int, any) {
	return http.StatusOK, page(c, c.item.changes(labelled, assigned, renamed), showEvent)
}

// listNotes has pending reviews too. GitHub shows those only to their author, who may be the token's owner.
func (g *GitHub) listNotes(kind int) handler {
	return func(c *call) (int, any) {
		return http.StatusOK, page(c, where(c.item.notes, func(n *note) bool { return n.kind == kind }), showNote)
	}
}

func (g *GitHub) createComment(c *call) (int, any) {
	if tooLong(c) {
		return invalid("Body is too long (maximum is 65536 characters)")
	}
	return http.StatusCreated, showNote(g.addNote(c.repo, c.item, &note{author: c.self, body: c.text("body")}))
}

func commentInPath(c *call, kind int) (*item, *note) {
	for _, i := range c.repo.items {
		if n := find(i.notes, func(n *note) bool { return n.id == c.id("comment_id") && n.kind == kind }); n != nil {
			return i, n
		}
	}
	return nil, nil
}

func (g *GitHub) updateComment(c *call) (int, any) {
	on, n := commentInPath(c, plain)
	switch {
	case n == nil:
		return notFound()
	case tooLong(c):
		return invalid("Body is too long (maximum is 65536 characters)")
	}
	g.editNote(c.repo, on, n, c.text("body"))
	return http.StatusOK, showNote(n)
}

func (g *GitHub) deleteComment(kind int) handler {
	return func(c *call) (int, any) {
		on, n := commentInPath(c, kind)
		if n == nil {
			return notFound()
		}
		g.deleteNote(c.repo, on, n)
		return http.StatusNoContent, nil
	}
}

// createReply puts the reply in an empty review of its own, as GitHub does.
func (g *GitHub) createReply(c *call) (int, any) {
	on, to := commentInPath(c, inline)
	if on != c.item || to.first != nil {
		return notFound()
	}
	within := g.addNote(c.repo, on, &note{kind: review, author: c.self, verdict: "COMMENTED"})
	return http.StatusCreated, showNote(g.addReply(c.repo, on, to, within, c.self, c.text("body")))
}

func (g *GitHub) listPulls(c *call) (int, any) {
	_, head, _ := strings.Cut(c.query("head"), ":")
	return http.StatusOK, page(c, inState(c, c.repo.pulls(head, c.query("base"))), func(i *item) object { return g.showPullBriefly(c.repo, i) })
}

const noDrafts = "Draft pull requests are not supported in this repository."

func (g *GitHub) createPull(c *call) (int, any) {
	pull := &item{pull: true, author: c.self, title: c.text("title"), body: c.text("body"), head: c.text("head"), base: c.text("base"), draft: c.body["draft"] == true}
	switch {
	case c.repo.tip(pull.head) == "" || c.repo.tip(pull.base) == "":
		return invalid("head or base is invalid")
	case c.repo.tip(pull.head) == c.repo.tip(pull.base):
		return invalid(fmt.Sprintf("No commits between %s and %s", pull.base, pull.head))
	case c.repo.hasOpenPull(pull.head, pull.base):
		return invalid("A pull request already exists for " + pull.head + ".")
	case tooLong(c):
		return invalid("Body is too long (maximum is 65536 characters)")
	case pull.draft && g.options.NoDrafts:
		return invalid(noDrafts)
	}
	return http.StatusCreated, g.showPull(c.repo, g.addItem(c.repo, pull))
}

func (g *GitHub) updatePull(c *call) (int, any) {
	if tooLong(c) {
		return invalid("Body is too long (maximum is 65536 characters)")
	}
	c.item.title, c.item.body = c.text("title"), c.text("body")
	g.touch(c.repo, c.item)
	return http.StatusOK, g.showPull(c.repo, c.item)
}

func (g *GitHub) createStatus(c *call) (int, any) {
	if utf8.RuneCountInString(c.text("description")) > 140 {
		return invalid("description is too long (maximum is 140 characters)")
	}
	status := &check{commit: c.PathValue("sha"), name: c.text("context"), state: c.text("state"), summary: c.text("description"), url: c.text("target_url")}
	return http.StatusCreated, showStatus(g.addCheck(c.repo, status))
}

func (r *repo) jobs(commit string) []*check {
	return where(r.latestChecks(commit), func(c *check) bool { return c.log != "" })
}

func (g *GitHub) listStatuses(c *call) (int, any) {
	statuses := where(c.repo.latestChecks(c.PathValue("ref")), func(c *check) bool { return c.log == "" })
	return http.StatusOK, object{"total_count": len(statuses), "statuses": page(c, statuses, showStatus)}
}

func (g *GitHub) listCheckRuns(c *call) (int, any) {
	if g.options.FineGrained {
		return refusal(http.StatusForbidden, "Resource not accessible by personal access token")
	}
	jobs := c.repo.jobs(c.PathValue("ref"))
	return http.StatusOK, object{"total_count": len(jobs), "check_runs": page(c, jobs, g.showCheckRun)}
}

func listAnnotations(*call) (int, any) {
	return http.StatusOK, []any{object{"path": "README.md", "start_line": 1, "message": "Here"}}
}

// listWorkflowRuns has a run for each job, whose id is the job's negated, so that the two cannot be confused.
func (g *GitHub) listWorkflowRuns(c *call) (int, any) {
	jobs := c.repo.jobs(c.query("head_sha"))
	return http.StatusOK, object{"total_count": len(jobs), "workflow_runs": page(c, jobs, func(job *check) object { return object{"id": -job.id} })}
}

func (g *GitHub) listJobs(c *call) (int, any) {
	job := c.repo.job(-c.id("run_id"))
	if job == nil {
		return notFound()
	}
	return http.StatusOK, object{"total_count": 1, "jobs": []any{g.showJob(job)}}
}

func (g *GitHub) getLog(c *call) (int, any) {
	if job := c.repo.job(c.id("job_id")); job == nil || job.outside {
		return notFound()
	}
	c.header.Set("Location", g.URL+"/storage/"+c.PathValue("job_id"))
	return http.StatusFound, nil
}
