package forge

import (
	"fmt"
	"strings"
	"testing"

	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/test/forge/standin"
)

func TestGitHubStandIn(t *testing.T) {
	runScenarios(t, gitHubHost(standin.StartGitHub(t, standin.GitHubOptions{})))
}

// gitHubHost signs in as an App, which takes more than a token does.
func gitHubHost(server *standin.GitHub) *standInHost {
	return &standInHost{
		server: server.Server, kind: "github", owner: "team",
		settings: fmt.Sprintf("app_id: %d, app_key_env: APP_KEY", standin.AppID), secret: "APP_KEY=" + server.AppKey,
	}
}

type standInHost struct {
	server                        *standin.Server
	kind, owner, settings, secret string
}

func (h *standInHost) Kind() string                    { return h.kind }
func (h *standInHost) URL() string                     { return h.server.URL }
func (h *standInHost) Credentials() (string, []string) { return h.settings, []string{h.secret} }

func (h *standInHost) NewRepository(t *testing.T, name string, files map[string]string, hookURL string) driver {
	repo := h.server.NewRepo(h.owner + "/" + name)
	for login, canWrite := range map[string]bool{alice: true, bob: true, stranger: false} {
		repo.AddMember(login, canWrite)
	}
	dir := t.TempDir()
	git(t, dir, "clone", "--quiet", repo.GitURL(), ".")
	commitFiles(t, dir, files)
	git(t, dir, "push", "--quiet")
	repo.SendWebhooks(hookURL, webhookSecret)
	return standInDriver{repo, h.kind}
}

type standInDriver struct {
	repo *standin.Repo
	kind string
}

func (d standInDriver) Name() string   { return d.repo.Name }
func (d standInDriver) GitURL() string { return d.repo.GitURL() }

func (d standInDriver) ref(on subject) forge.Ref {
	return forge.Ref{Repo: d.repo.Name, Number: on.Number, Pull: on.Pull}
}

func (d standInDriver) OpenIssue(_ *testing.T, by, title, body string) int64 {
	return d.repo.OpenIssue(by, title, body).Number
}

func (d standInDriver) EditIssue(_ *testing.T, by string, issue int64, body string) {
	d.repo.EditIssue(d.ref(subject{Number: issue}), by, body)
}

func (d standInDriver) Label(_ *testing.T, by string, issue int64) {
	d.repo.Label(d.ref(subject{Number: issue}), by, label)
}

// AssignBot assigns GitHub's App too, which the real GitHub offers only for a user's account.
func (d standInDriver) AssignBot(_ *testing.T, by string, issue int64) {
	d.repo.Assign(d.ref(subject{Number: issue}), by, map[string]string{"github": standin.AppLogin, "gitlab": standin.Bot}[d.kind])
}

func (d standInDriver) Comment(_ *testing.T, by string, on subject, body string) {
	d.repo.Comment(d.ref(on), by, body)
}

func (d standInDriver) Review(_ *testing.T, by string, pull int64, body string, inline ...inlineComment) {
	var comments []forge.Comment
	for _, c := range inline {
		comments = append(comments, forge.Comment{Path: c.Path, Line: c.Line, Body: c.Body})
	}
	d.repo.Review(d.ref(subject{pull, true}), by, "CHANGES_REQUESTED", body, comments...)
}

// SetStatus reports as the forge's own CI, with the summary only in the job's log, so that the log has to be read.
func (d standInDriver) SetStatus(_ *testing.T, commit string, s status) {
	d.repo.Check(commit, s.Name, map[bool]string{true: "failure", false: "success"}[s.Failed], "", "Running "+s.Name+"\n"+s.Summary)
}

func (d standInDriver) Close(_ *testing.T, _ string, on subject) { d.repo.Close(d.ref(on)) }

func (d standInDriver) Merge(_ *testing.T, _ string, pull int64) {
	d.repo.Merge(d.ref(subject{pull, true}))
}

func (d standInDriver) Pulls(*testing.T) (pulls []pull) {
	for _, p := range d.repo.Pulls() {
		pulls = append(pulls, pull{Number: p.Number, Title: p.Title, Body: p.Body, Branch: p.Branch, Head: p.HeadCommit, Base: p.Base, Draft: p.Draft, Open: p.Open})
	}
	return pulls
}

func (d standInDriver) Comments(_ *testing.T, on subject) (comments []comment) {
	for _, c := range d.repo.Comments(d.ref(on)) {
		comments = append(comments, comment{Author: strings.TrimSuffix(c.Author, "[bot]"), Body: c.Body, Path: c.Path})
	}
	return comments
}

func (d standInDriver) Statuses(_ *testing.T, commit string) (statuses []status) {
	for _, c := range d.repo.Checks(commit) {
		statuses = append(statuses, status{Name: c.Name, Summary: c.Summary, Failed: c.State == forge.Failed})
	}
	return statuses
}
