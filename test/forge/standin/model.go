package standin

import (
	"slices"
	"time"
)

type repo struct {
	id        int64
	name, dir string
	public    bool
	// canWrite has the members, and whether each can push.
	canWrite map[string]bool
	items    []*item
	checks   []*check

	hookURL, hookSecret string
}

// item is an issue or a pull request.
type item struct {
	id, number          int64
	pull                bool
	title, body, author string
	closed, merged      bool
	confidential        bool
	// edited is when the body last changed.
	created, updated, edited time.Time
	history                  []*change
	notes                    []*note

	head, base string
	// headCommit follows the branch while the pull request is open. baseAtStart does not follow.
	headCommit, baseAtStart string
	draft                   bool
	// trialMerge is the commit of GitLab's latest merged results pipeline.
	trialMerge string
}

// The kinds of change.
const (
	labelled  = "labeled"
	assigned  = "assigned"
	renamed   = "renamed"
	rewritten = "rewritten"
)

// change is an entry in an item's history.
type change struct {
	id             int64
	kind, name, by string
	at             time.Time
}

// The kinds of note.
const (
	plain = iota
	review
	inline
)

// note is a comment of any kind.
type note struct {
	id              int64
	kind            int
	author, body    string
	created, edited time.Time
	// hidden is a minimized comment on GitHub, and an internal note on GitLab.
	hidden bool
	// verdict is a review's, in GitHub's words.
	verdict string
	// review holds an inline comment, and first begins the thread that a reply is in.
	review, first *note
	path          string
	line          int64
}

func (n *note) thread() *note {
	if n.first != nil {
		return n.first
	}
	return n
}

func (n *note) pending() bool { return n.verdict == "PENDING" || n.review != nil && n.review.pending() }

// check is a commit status or, if it has a log, a job of the forge's own CI.
type check struct {
	id      int64
	created time.Time
	// state is "pending", "success" or "failure".
	commit, name, state, summary, url, log string
	// outside makes it a check run of another CI system on GitHub, with the log as its report.
	outside bool
}

func (r *repo) item(number int64, pull bool) *item {
	return find(r.items, func(i *item) bool { return i.number == number && i.pull == pull })
}

// changedSince lists the items with the latest update first.
func (r *repo) changedSince(since time.Time) []*item {
	items := where(r.items, func(i *item) bool { return !i.updated.Before(since) })
	slices.SortStableFunc(items, func(a, b *item) int { return b.updated.Compare(a.updated) })
	return items
}

// pulls lists the newest first. An empty branch is any.
func (r *repo) pulls(head, base string) []*item {
	pulls := where(r.items, func(i *item) bool { return i.pull && (head == "" || i.head == head) && (base == "" || i.base == base) })
	slices.Reverse(pulls)
	return pulls
}

func (r *repo) hasOpenPull(head, base string) bool {
	return slices.ContainsFunc(r.pulls(head, base), func(i *item) bool { return !i.closed })
}

// latestChecks returns the last of each name.
func (r *repo) latestChecks(commit string) (latest []*check) {
	for _, c := range r.checks {
		if c.commit == commit {
			latest = append(where(latest, func(old *check) bool { return old.name != c.name }), c)
		}
	}
	return latest
}

func (r *repo) job(id int64) *check {
	return find(r.checks, func(c *check) bool { return c.id == id && c.log != "" })
}

func (i *item) changes(kinds ...string) []*change {
	return where(i.history, func(c *change) bool { return slices.Contains(kinds, c.kind) })
}

// present returns the labels or the assignees.
func (i *item) present(kind string) (names []string) {
	for _, c := range i.changes(kind) {
		if !slices.Contains(names, c.name) {
			names = append(names, c.name)
		}
	}
	return names
}

func (s *Server) addItem(r *repo, i *item) *item {
	i.id, i.number, i.created = s.newID(), s.dialect.number(r, i.pull), time.Now()
	if i.pull {
		i.headCommit, i.baseAtStart = r.tip(i.head), r.tip(i.base)
	}
	r.items = append(r.items, i)
	s.touch(r, i)
	return i
}

func (s *Server) touch(r *repo, i *item) {
	i.updated = time.Now()
	s.notify(r, event{item: i})
}

func (s *Server) record(r *repo, i *item, kind, name, by string) {
	i.history = append(i.history, &change{id: s.newID(), kind: kind, name: name, by: by, at: time.Now()})
	s.touch(r, i)
}

func (s *Server) addNote(r *repo, on *item, n *note) *note {
	n.id, n.created = s.newID(), time.Now()
	on.notes = append(on.notes, n)
	if !n.pending() {
		s.noteChanged(r, on, n)
	}
	return n
}

func (s *Server) addReply(r *repo, on *item, to, within *note, author, body string) *note {
	return s.addNote(r, on, &note{kind: to.kind, author: author, body: body, first: to, review: within, path: to.path, line: to.line})
}

func (s *Server) editNote(r *repo, on *item, n *note, body string) {
	n.body, n.edited = body, time.Now()
	s.noteChanged(r, on, n)
}

func (s *Server) deleteNote(r *repo, on *item, n *note) {
	on.notes = where(on.notes, func(other *note) bool { return other != n })
	s.noteChanged(r, on, n)
}

func (s *Server) noteChanged(r *repo, on *item, n *note) {
	s.dialect.commented(on)
	s.notify(r, event{item: on, note: n})
}

func (s *Server) addCheck(r *repo, c *check) *check {
	c.id, c.created = s.newID(), time.Now()
	r.checks = append(r.checks, c)
	s.notify(r, event{check: c})
	return c
}
