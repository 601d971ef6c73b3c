package standin

import (
	"strings"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// These show tests what people would see. They read the model, and so do not depend on the adapters under test.

// Pull is a pull request, with its number and its branch.
type Pull struct {
	forge.Pull
	Number int64
	Branch string
}

// Pulls returns them all, open or not.
func (r *Repo) Pulls() (pulls []Pull) {
	defer r.s.locked()()
	for _, i := range where(r.r.items, func(i *item) bool { return i.pull }) {
		text := forge.PullText{Title: strings.TrimPrefix(i.title, "Draft: "), Body: i.body, Draft: i.draft}
		pulls = append(pulls, Pull{forge.Pull{PullText: text, Open: !i.closed, Merged: i.merged, HeadCommit: i.headCommit, Base: i.base}, i.number, i.head})
	}
	return pulls
}

// Comments returns the author, text and path of each plain or inline comment.
func (r *Repo) Comments(ref forge.Ref) (comments []forge.Comment) {
	defer r.s.locked()()
	for _, n := range r.item(ref).notes {
		// On GitLab a reply can follow what is a review's text elsewhere.
		if n.kind != review || n.first != nil {
			comments = append(comments, forge.Comment{Author: n.author, Body: n.body, Path: n.path})
		}
	}
	return comments
}

// Checks returns the latest of each name on a commit.
func (r *Repo) Checks(commit string) (checks []forge.Check) {
	defer r.s.locked()()
	states := map[string]forge.CheckState{"pending": forge.Pending, "success": forge.Passed, "failure": forge.Failed}
	for _, c := range r.r.latestChecks(commit) {
		checks = append(checks, forge.Check{Name: c.name, State: states[c.state], Summary: c.summary, URL: c.url})
	}
	return checks
}
