// Package forge is what Pi-Harness needs of a code host such as Gitea, GitHub or GitLab.
//
// An adapter only translates. It decides nothing, retries nothing and returns every page of a list. It sends its
// requests through NewHTTPClient, which makes them conditional and turns refusals into an *Error.
package forge

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// Forge is one account on one code host. A repo is a path such as "team/service". It is safe for concurrent use.
type Forge interface {
	// Login returns the account's name, as it appears as the author of its comments.
	Login(ctx context.Context) (string, error)
	// GitCredentials returns what git needs to fetch and push over HTTP.
	GitCredentials(ctx context.Context, repo string) (username, password string, err error)
	Repository(ctx context.Context, repo string) (Repository, error)
	// CanWrite reports whether a person can push to the repository. An unknown login cannot.
	CanWrite(ctx context.Context, repo, login string) (bool, error)

	// Changes lists the issues and pull requests, open or closed, that were updated at or after a time.
	// It is all that an idle repository costs, and since stays the same while nothing changes.
	Changes(ctx context.Context, repo string, since time.Time) ([]Change, error)
	Issue(ctx context.Context, ref Ref) (Issue, error)

	// Comments returns all that people have written on an issue or a pull request, in any order. For a pull request
	// that includes submitted reviews and their inline comments. It leaves out pending reviews and the forge's own notes.
	Comments(ctx context.Context, ref Ref) ([]Comment, error)
	// Post adds a plain comment and returns its ID.
	Post(ctx context.Context, ref Ref, body string) (id string, err error)
	// Reply adds an inline comment to the thread that a Comment names.
	Reply(ctx context.Context, ref Ref, thread, body string) error
	// Edit replaces the text of one of the account's plain comments.
	Edit(ctx context.Context, ref Ref, id, body string) error
	// Delete removes one of the account's comments, plain or inline.
	Delete(ctx context.Context, ref Ref, id string) error

	// FindPull returns the number of the pull request, open or not, from the repository's own branch head into base.
	// It is zero if there is none.
	FindPull(ctx context.Context, repo, head, base string) (int64, error)
	OpenPull(ctx context.Context, repo, head, base string, text PullText) (int64, error)
	UpdatePull(ctx context.Context, ref Ref, text PullText) error
	Pull(ctx context.Context, ref Ref) (Pull, error)

	// Checks returns the latest outcome of each CI job and commit status on a commit.
	Checks(ctx context.Context, repo, commit string) ([]Check, error)
	// Log returns a failed check's log, or at least its end. It is empty if the forge does not hold one.
	Log(ctx context.Context, repo, commit string, check Check) (string, error)
	// SetStatus sets a commit status, which is Passed or Failed.
	SetStatus(ctx context.Context, repo, commit string, check Check) error

	// Webhook says what a delivery is about, or returns ErrSignature. The secret is never empty.
	Webhook(header http.Header, body []byte, secret string) (Hint, error)
}

// ErrSignature means that a webhook delivery was not signed with the secret.
var ErrSignature = errors.New("the signature does not match the webhook secret")

// Repository describes a repository as the account sees it.
type Repository struct {
	DefaultBranch string
	CanPush       bool
}

// Ref names an issue or a pull request. GitLab numbers the two separately.
type Ref struct {
	Repo   string
	Number int64
	Pull   bool
}

// Change says when an issue or a pull request was last updated, by the forge's clock.
type Change struct {
	Ref     Ref
	Updated time.Time
}

// Hint says where to look after a webhook. It is never taken as fact.
type Hint struct {
	// Ref has no Number if the event is about no one issue or pull request, and no Repo if it is about no repository.
	Ref Ref
	// Commit is set when the event is about a commit's checks.
	Commit string
	// Branch is set when the event is a push to one.
	Branch string
}

// Issue is an issue as it is now.
type Issue struct {
	Title, Body, Author string
	Open                bool
	Created             time.Time
	// Edited is the latest time at which the title or the body may have changed, and zero if they never have.
	// A forge that does not record that gives the time of the last update of any kind.
	Edited time.Time
	// Labels and Assignees are the present ones, each with its latest addition.
	Labels, Assignees []Addition
}

// Addition says who added a label or an assignee, and when. By is empty if the forge does not say.
type Addition struct {
	Name, By string
	Time     time.Time
}

// CommentKind says where a comment stands.
type CommentKind int

// The kinds of comment.
const (
	// Plain is a comment on the issue or pull request as a whole.
	Plain CommentKind = iota
	// Review is the text of a review that comments or asks for changes.
	Review
	// Approval is the text of a review that approves.
	Approval
	// Inline is a comment on a line of the diff, or a reply to one.
	Inline
)

// Comment is something that a person or the account wrote.
type Comment struct {
	// ID is unique among all the kinds of comment on its issue or pull request.
	ID           string
	Kind         CommentKind
	Author, Body string
	// Created is when others could first read it. Edited is zero unless it is known to have changed since.
	Created, Edited time.Time
	// Thread is what Reply takes. The comments of one thread share it. An Inline comment always has one.
	Thread string
	// Path, Line and Hunk, which is the diff around the line, place an Inline comment.
	Path string
	Line int64
	Hunk string
}

// PullText is the part of a pull request that its author writes.
type PullText struct {
	// Title has no "WIP:" or "Draft:" in front.
	Title, Body string
	Draft       bool
}

// Pull is a pull request as it is now.
type Pull struct {
	PullText
	URL          string
	Open, Merged bool
	HeadCommit   string
	// BaseCommit is the present tip of the branch Base.
	Base, BaseCommit string
	// Conflict is false while the forge is still working that out.
	Conflict bool
}

// CheckState is how a check stands.
type CheckState int

// A check that was skipped or cancelled counts as Passed, since there is nothing to repair.
const (
	Pending CheckState = iota
	Passed
	Failed
)

// Check is a CI job or a commit status.
type Check struct {
	// ID is whatever the adapter needs in Log.
	ID string
	// Name is the same for the same job on another commit.
	Name         string
	State        CheckState
	Summary, URL string
}
