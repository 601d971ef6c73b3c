//go:build long

package forge

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/test/fleet"
)

func TestGitea(t *testing.T) { runScenarios(t, startGitea(t)) }

const giteaSettings = `WORK_PATH = %s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = %s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[webhook]
ALLOWED_HOST_LIST = loopback
[api]
; Small pages make every list take several.
MAX_RESPONSE_ITEMS = 5
[log]
LEVEL = Warn
[cron.update_checker]
ENABLED = false
`

const giteaPassword = "a-made-up-password"

// gitea is the real program. Alice owns the repositories, and the bot is not an administrator of them.
type gitea struct {
	url    string
	tokens map[string]string
}

type object = map[string]any

func startGitea(t *testing.T) *gitea {
	program, err := exec.LookPath("gitea")
	require.NoError(t, err, "`scripts/need gitea` installs it in .tools/bin")
	dir, address := t.TempDir(), fleet.FreeAddress()
	g := &gitea{url: "http://" + address, tokens: map[string]string{}}
	_, port, _ := strings.Cut(address, ":")
	settings := filepath.Join(dir, "app.ini")
	require.NoError(t, os.WriteFile(settings, fmt.Appendf(nil, giteaSettings, dir, port, g.url), 0o600))
	command := []string{program, "--config", settings}
	if os.Geteuid() == 0 {
		// Gitea does not run as root.
		command = append([]string{"unshare", "--user", "--map-user=1000", "--map-group=1000"}, command...)
	}
	env := append(fleet.CleanEnv(), "HOME="+dir)
	run(t, dir, env, slices.Concat(command, []string{"migrate"})...)
	run(t, dir, env, slices.Concat(command, strings.Fields("admin user create --admin --must-change-password=false --username alice --email alice@example.com --password "+giteaPassword))...)
	server := &fleet.Process{Name: "gitea", Address: address, Args: append(command, "web"), Env: env, LogPath: filepath.Join(dir, "log.txt")}
	require.NoError(t, server.Start())
	t.Cleanup(server.Kill)

	for _, login := range []string{alice, bob, stranger, bot} {
		scopes := []string{"all"}
		if login == bot {
			scopes = []string{"write:repository", "write:issue", "read:user"}
		}
		if login != alice {
			g.call(t, alice, "POST /admin/users", object{"username": login, "email": login + "@example.com", "password": giteaPassword, "must_change_password": false}, nil)
		}
		var token struct{ Sha1 string }
		g.call(t, login, "POST /users/"+login+"/tokens", object{"name": "test", "scopes": scopes}, &token)
		g.tokens[login] = token.Sha1
	}
	return g
}

func (g *gitea) try(t *testing.T, by, route string, body any) (int, []byte) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	encoded, err := json.Marshal(body)
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), method, g.url+"/api/v1"+path, bytes.NewReader(encoded))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth(by, giteaPassword)
	if token := g.tokens[by]; token != "" {
		request.Header.Set("Authorization", "token "+token)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, reply
}

func (g *gitea) call(t *testing.T, by, route string, body, into any) {
	t.Helper()
	code, reply := g.try(t, by, route, body)
	require.Less(t, code, 300, "%s: %s", route, reply)
	if into != nil {
		require.NoError(t, json.Unmarshal(reply, into))
	}
}

func (g *gitea) Kind() string { return "gitea" }
func (g *gitea) URL() string  { return g.url }

func (g *gitea) Credentials() (string, []string) {
	return "token_env: FORGE_TOKEN", []string{"FORGE_TOKEN=" + g.tokens[bot]}
}

type giteaRepository struct {
	*gitea
	name, path string
	label      int64
}

func (g *gitea) NewRepository(t *testing.T, name string, files map[string]string, hookURL string) driver {
	r := &giteaRepository{gitea: g, name: alice + "/" + name, path: "/repos/" + alice + "/" + name}
	g.call(t, alice, "POST /user/repos", object{"name": name, "default_branch": "main", "private": true}, nil)
	for login, permission := range map[string]string{bot: "write", bob: "write", stranger: "read"} {
		g.call(t, alice, "PUT "+r.path+"/collaborators/"+login, object{"permission": permission}, nil)
	}
	var made struct{ ID int64 }
	g.call(t, alice, "POST "+r.path+"/labels", object{"name": label, "color": "#000000"}, &made)
	r.label = made.ID
	dir := t.TempDir()
	git(t, dir, "init", "--quiet", "--initial-branch=main")
	commitFiles(t, dir, files)
	git(t, dir, "push", "--quiet", r.GitURL(), "main")
	// Gitea takes a push in afterwards.
	eventually(t, "the first push", func() bool {
		var repository struct{ Empty bool }
		g.call(t, alice, "GET "+r.path, nil, &repository)
		return !repository.Empty
	})
	g.call(t, alice, "POST "+r.path+"/hooks", object{
		"type": "gitea", "active": true, "events": []string{"issues", "issue_comment", "push", "pull_request", "status"},
		"config": object{"url": hookURL, "content_type": "json", "secret": webhookSecret},
	}, nil)
	return r
}

func (r *giteaRepository) Name() string { return r.name }

func (r *giteaRepository) GitURL() string {
	return strings.Replace(r.url, "//", "//alice:"+r.tokens[alice]+"@", 1) + "/" + r.name + ".git"
}

func (r *giteaRepository) route(method, format string, args ...any) string {
	return method + " " + r.path + fmt.Sprintf(format, args...)
}

func (r *giteaRepository) OpenIssue(t *testing.T, by, title, body string) int64 {
	var issue struct{ Number int64 }
	r.call(t, by, r.route("POST", "/issues"), object{"title": title, "body": body}, &issue)
	return issue.Number
}

func (r *giteaRepository) EditIssue(t *testing.T, by string, issue int64, body string) {
	r.call(t, by, r.route("PATCH", "/issues/%d", issue), object{"body": body}, nil)
}

func (r *giteaRepository) Label(t *testing.T, by string, issue int64) {
	r.call(t, by, r.route("DELETE", "/issues/%d/labels/%d", issue, r.label), nil, nil)
	r.call(t, by, r.route("POST", "/issues/%d/labels", issue), object{"labels": []int64{r.label}}, nil)
}

func (r *giteaRepository) AssignBot(t *testing.T, by string, issue int64) {
	r.call(t, by, r.route("PATCH", "/issues/%d", issue), object{"assignees": []string{bot}}, nil)
}

func (r *giteaRepository) Comment(t *testing.T, by string, on subject, body string) {
	r.call(t, by, r.route("POST", "/issues/%d/comments", on.Number), object{"body": body}, nil)
}

func (r *giteaRepository) Review(t *testing.T, by string, pull int64, body string, inline ...inlineComment) {
	var comments []object
	for _, c := range inline {
		comments = append(comments, object{"path": c.Path, "new_position": c.Line, "body": c.Body})
	}
	r.call(t, by, r.route("POST", "/pulls/%d/reviews", pull), object{"event": "REQUEST_CHANGES", "body": body, "comments": comments}, nil)
}

func (r *giteaRepository) SetStatus(t *testing.T, commit string, s status) {
	state := map[bool]string{true: "failure", false: "success"}[s.Failed]
	r.call(t, alice, r.route("POST", "/statuses/%s", commit), object{"state": state, "context": s.Name, "description": s.Summary}, nil)
}

func (r *giteaRepository) Close(t *testing.T, by string, on subject) {
	r.call(t, by, r.route("PATCH", "/issues/%d", on.Number), object{"state": "closed"}, nil)
}

func (r *giteaRepository) Merge(t *testing.T, by string, pull int64) {
	// Gitea refuses while it is checking the pull request, or if the base moves meanwhile.
	eventually(t, "the merge", func() bool {
		code, reply := r.try(t, by, r.route("POST", "/pulls/%d/merge", pull), object{"Do": "merge"})
		require.Contains(t, []int{http.StatusOK, http.StatusMethodNotAllowed, http.StatusConflict}, code, string(reply))
		return code == http.StatusOK
	})
}

func giteaList[T any](t *testing.T, r *giteaRepository, route string) (all []T) {
	for page := 1; ; page++ {
		var items []T
		r.call(t, alice, fmt.Sprintf("%s?state=all&sort=oldest&page=%d", route, page), nil, &items)
		if len(items) == 0 {
			return all
		}
		all = append(all, items...)
	}
}

func (r *giteaRepository) Pulls(t *testing.T) (pulls []pull) {
	for _, p := range giteaList[struct {
		Number             int64
		Title, Body, State string
		Draft              bool
		Head, Base         struct{ Label, Sha string }
	}](t, r, r.route("GET", "/pulls")) {
		pulls = append(pulls, pull{
			Number: p.Number, Title: strings.TrimPrefix(p.Title, "WIP: "), Body: p.Body, Branch: p.Head.Label, Head: p.Head.Sha, Base: p.Base.Label,
			Draft: p.Draft, Open: p.State == "open",
		})
	}
	return pulls
}

func (r *giteaRepository) Comments(t *testing.T, on subject) (comments []comment) {
	add := func(route string) {
		var list []struct {
			Body, Path string
			User       struct{ Login string }
		}
		r.call(t, alice, route, nil, &list)
		for _, c := range list {
			comments = append(comments, comment{Author: c.User.Login, Body: c.Body, Path: c.Path})
		}
	}
	add(r.route("GET", "/issues/%d/comments", on.Number))
	if on.Pull {
		for _, review := range giteaList[struct {
			ID    int64
			State string
		}](t, r, r.route("GET", "/pulls/%d/reviews", on.Number)) {
			if review.State != "PENDING" {
				add(r.route("GET", "/pulls/%d/reviews/%d/comments", on.Number, review.ID))
			}
		}
	}
	return comments
}

func (r *giteaRepository) Statuses(t *testing.T, commit string) (statuses []status) {
	for _, s := range giteaList[struct{ Context, Description, Status string }](t, r, r.route("GET", "/statuses/%s", commit)) {
		statuses = append(statuses, status{Name: s.Context, Summary: s.Description, Failed: s.Status != "success"})
	}
	return statuses
}
