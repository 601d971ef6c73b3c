package standin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// GitLab stands in for GitLab. Text from the account that GitLab would run as a quick action fails the test.
type GitLab struct{ *Server }

// StartGitLab serves until the test ends.
func StartGitLab(t testing.TB) *GitLab {
	g := new(GitLab)
	var mux *http.ServeMux
	g.Server, mux = start(t, g)
	for route, handle := range g.routes() {
		pattern := strings.Replace(strings.Replace(route, "PROJECT", "/projects/{project}", 1), " ", " /api/v4", 1)
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { g.serveREST(w, r, handle) })
	}
	return g
}

func gitLabRefusal(status int) (int, any) {
	return status, object{"message": fmt.Sprint(status, " ", http.StatusText(status))}
}

var quickAction = regexp.MustCompile(`(?m)^/\w+( |$)`)

func (g *GitLab) serveREST(w http.ResponseWriter, r *http.Request, handle handler) {
	c := &call{Request: r, header: w.Header(), self: Bot}
	_ = json.NewDecoder(r.Body).Decode(&c.body) // Most requests have none.
	for _, field := range []string{"body", "description"} {
		if text := strings.ReplaceAll(c.text(field), "\r", ""); quickAction.MatchString(strings.TrimSpace(text)) {
			g.t.Errorf("GitLab would run a quick action in %q", text)
		}
	}
	g.mu.Lock()
	g.traffic.Counted++
	status, value := g.answer(c, handle)
	g.mu.Unlock()
	body, isText := value.([]byte)
	if !isText && value != nil {
		body = encode(value)
		c.header.Set("Content-Type", "application/json")
	}
	if c.header.Get("Link") != "" {
		number, _ := strconv.Atoi(c.query("page"))
		c.header.Set("X-Next-Page", strconv.Itoa(max(number, 1)+1))
	}
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// answer checks the token and the rate limit, finds what the path names, and calls the handler.
func (g *GitLab) answer(c *call, handle handler) (int, any) {
	if bearer(c.Request) != Token {
		return gitLabRefusal(http.StatusUnauthorized)
	}
	if wait := time.Until(g.limitEnd); wait > 0 {
		g.traffic.Limited++
		c.header.Set("Retry-After", fmt.Sprint(int(wait.Seconds())+1))
		return http.StatusTooManyRequests, []byte("Retry later\n")
	}
	if name := c.PathValue("project"); name != "" {
		c.repo = g.repos[name]
		if c.repo == nil {
			return http.StatusNotFound, object{"message": "404 Project Not Found"}
		}
	}
	if number := c.id("issue") + c.id("merge_request"); number != 0 {
		c.item = c.repo.item(number, c.id("issue") == 0)
		if c.item == nil {
			return gitLabRefusal(http.StatusNotFound)
		}
	}
	return handle(c)
}

func (g *GitLab) mayUseGit(_ *repo, password string) bool { return password == Token }

func (g *GitLab) number(r *repo, pull bool) int64 {
	return int64(len(where(r.items, func(i *item) bool { return i.pull == pull }))) + 1
}

// commented leaves an update time alone that is under a minute old, as GitLab does.
func (g *GitLab) commented(on *item) {
	if time.Since(on.updated) > time.Minute {
		on.updated = time.Now()
	}
}

// delivery sends a pipeline's event for any check, since an outside status joins a pipeline too.
func (g *GitLab) delivery(r *repo, e event, secret string) (http.Header, []byte) {
	payload := object{"project": object{"id": r.id, "path_with_namespace": r.name}}
	subject := "issue"
	if e.item != nil && e.item.pull {
		subject = "merge_request"
	}
	switch {
	case e.branch != "":
		payload["object_kind"], payload["ref"] = "push", "refs/heads/"+e.branch
	case e.check != nil:
		payload["object_kind"], payload["object_attributes"] = "pipeline", object{"iid": 1, "sha": e.check.commit}
	case e.note != nil:
		payload["object_kind"], payload["object_attributes"], payload[subject] = "note", object{"id": e.note.id}, object{"iid": e.item.number}
	default:
		payload["object_kind"], payload["object_attributes"] = subject, object{"id": e.item.id, "iid": e.item.number}
	}
	return http.Header{"Content-Type": {"application/json"}, "X-Gitlab-Token": {secret}}, encode(payload)
}
