package standin

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// PeoplesPassword lets a test fetch and push as a person.
const PeoplesPassword = "made-up-password"

// Repo is a repository, as people use it.
type Repo struct {
	Name string
	s    *Server
	r    *repo
}

// NewRepo makes a private repository that Bot can push to, with a README on main.
func (s *Server) NewRepo(name string) *Repo {
	r := &repo{name: name, dir: filepath.Join(s.dir, name+".git"), canWrite: map[string]bool{Bot: true}}
	require.NoError(s.t, r.create())
	defer s.locked()()
	r.id, s.repos[name] = s.newID(), r
	return &Repo{Name: name, s: s, r: r}
}

// acting takes the lock, and makes an account for a person who is new.
func (r *Repo) acting(login string) (unlock func()) {
	unlock = r.s.locked()
	if !slices.Contains(r.s.people, login) {
		r.s.people = append(r.s.people, login)
	}
	return unlock
}

func (r *Repo) item(ref forge.Ref) *item { return r.r.item(ref.Number, ref.Pull) }

func (r *Repo) note(ref forge.Ref, id int64) *note {
	return find(r.item(ref).notes, func(n *note) bool { return n.id == id })
}

// AddMember lets a person read, and perhaps push.
func (r *Repo) AddMember(login string, canWrite bool) {
	defer r.acting(login)()
	r.r.canWrite[login] = canWrite
}

// MakePublic lets anyone read.
func (r *Repo) MakePublic() {
	defer r.s.locked()()
	r.r.public = true
}

// SendWebhooks starts sending every event to an address.
func (r *Repo) SendWebhooks(address, secret string) {
	defer r.s.locked()()
	r.r.hookURL, r.r.hookSecret = address, secret
}

// GitURL is an address at which a person can fetch and push.
func (r *Repo) GitURL() string {
	return strings.Replace(r.s.URL, "//", "//person:"+PeoplesPassword+"@", 1) + "/" + r.Name + ".git"
}

// OpenIssue returns the new issue.
func (r *Repo) OpenIssue(by, title, body string) forge.Ref {
	defer r.acting(by)()
	return forge.Ref{Repo: r.Name, Number: r.s.addItem(r.r, &item{author: by, title: title, body: body}).number}
}

// MakeConfidential is GitLab's.
func (r *Repo) MakeConfidential(ref forge.Ref) {
	defer r.s.locked()()
	r.item(ref).confidential = true
}

// EditIssue replaces an issue's text.
func (r *Repo) EditIssue(ref forge.Ref, by, body string) {
	defer r.acting(by)()
	issue := r.item(ref)
	issue.body, issue.edited = body, time.Now()
	r.s.record(r.r, issue, rewritten, "", by)
}

// Rename replaces an issue's title.
func (r *Repo) Rename(ref forge.Ref, by, title string) {
	defer r.acting(by)()
	r.item(ref).title = title
	r.s.record(r.r, r.item(ref), renamed, title, by)
}

// Label adds a label.
func (r *Repo) Label(ref forge.Ref, by, label string) {
	defer r.acting(by)()
	r.s.record(r.r, r.item(ref), labelled, label, by)
}

// Assign adds an assignee.
func (r *Repo) Assign(ref forge.Ref, by, login string) {
	defer r.acting(by)()
	r.s.record(r.r, r.item(ref), assigned, login, by)
}

// Comment adds a plain comment and returns its id.
func (r *Repo) Comment(ref forge.Ref, by, body string) int64 {
	defer r.acting(by)()
	return r.s.addNote(r.r, r.item(ref), &note{author: by, body: body}).id
}

// EditComment replaces a comment's text.
func (r *Repo) EditComment(ref forge.Ref, id int64, body string) {
	defer r.s.locked()()
	r.s.editNote(r.r, r.item(ref), r.note(ref, id), body)
}

// Hide minimizes a comment on GitHub, and makes it an internal note on GitLab.
func (r *Repo) Hide(ref forge.Ref, id int64) {
	defer r.s.locked()()
	r.note(ref, id).hidden = true
}

// Review adds a review with a verdict such as COMMENTED, APPROVED or PENDING. Of each inline comment it takes the path,
// the line and the body.
func (r *Repo) Review(ref forge.Ref, by, verdict, body string, comments ...forge.Comment) {
	defer r.acting(by)()
	whole := r.s.addNote(r.r, r.item(ref), &note{kind: review, author: by, verdict: verdict, body: body})
	for _, c := range comments {
		r.s.addNote(r.r, r.item(ref), &note{kind: inline, author: by, body: c.Body, review: whole, path: c.Path, line: c.Line})
	}
}

// Check reports on a commit, with the state pending, success or failure. With a log it is a job of the forge's own CI.
func (r *Repo) Check(commit, name, state, summary, log string) {
	defer r.s.locked()()
	r.s.addCheck(r.r, &check{commit: commit, name: name, state: state, summary: summary, log: log})
}

// FailOutsideCheckRun is another CI system's App reporting a failure to GitHub.
func (r *Repo) FailOutsideCheckRun(commit, name, report string) {
	defer r.s.locked()()
	r.s.addCheck(r.r, &check{commit: commit, name: name, state: "failure", log: report, outside: true})
}

// StartMergedResultsPipeline returns the commit that such a pipeline of GitLab's runs on.
func (r *Repo) StartMergedResultsPipeline(ref forge.Ref) string {
	defer r.s.locked()()
	commit, err := r.r.merge(r.item(ref))
	require.NoError(r.s.t, err)
	r.item(ref).trialMerge = commit
	return commit
}

// Close closes an issue or a pull request.
func (r *Repo) Close(ref forge.Ref) {
	defer r.s.locked()()
	r.item(ref).closed = true
	r.s.touch(r.r, r.item(ref))
}

var closes = regexp.MustCompile(`(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? #(\d+)`)

// Merge merges a pull request, and closes the issues that its text says it does.
func (r *Repo) Merge(ref forge.Ref) {
	defer r.s.locked()()
	pull, before := r.item(ref), r.r.tips()
	require.False(r.s.t, pull.draft, "a draft cannot be merged")
	commit, err := r.r.merge(pull)
	require.NoError(r.s.t, err, "the pull request has conflicts")
	_, err = r.r.git("", "update-ref", "refs/heads/"+pull.base, commit)
	require.NoError(r.s.t, err)
	pull.closed, pull.merged = true, true
	r.s.touch(r.r, pull)
	r.s.pushed(r.r, before)
	for _, match := range closes.FindAllStringSubmatch(pull.body, -1) {
		number, _ := strconv.ParseInt(match[1], 10, 64)
		if issue := r.r.item(number, false); issue != nil {
			issue.closed = true
			r.s.touch(r.r, issue)
		}
	}
}
