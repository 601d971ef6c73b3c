// Package forge tests the way from an issue to a merged pull request, with real processes and git. Only the model is
// scripted. The scenarios are written against host and driver, so that every kind of forge runs the same ones.
package forge

import "testing"

// The accounts that a host has. All but the stranger can push to each repository, and the stranger can read and comment.
const (
	bot      = "bot"
	alice    = "alice"
	bob      = "bob"
	stranger = "mallory"

	label         = "pi-harness"
	webhookSecret = "a-made-up-webhook-secret"
)

// A host is a running forge. Pi-Harness reaches it through a proxy, so it must not mind the Host header.
type host interface {
	// Kind is the value of `kind` in the configuration.
	Kind() string
	// URL is the forge's web address. Its API and its git repositories are at their usual paths under it.
	URL() string
	// Credentials returns the bot's settings, such as "token_env: FORGE_TOKEN", and the variables that they name.
	// The settings go inside a YAML flow mapping, so commas separate them.
	Credentials() (settings string, env []string)
	// NewRepository makes one whose branch main has these files. Its webhooks go to hookURL, signed with webhookSecret.
	NewRepository(t *testing.T, name string, files map[string]string, hookURL string) driver
}

// A driver is people at work in one repository. It is safe for concurrent use, and fails the test on any error.
type driver interface {
	// Name is the repository's path, such as "team/service".
	Name() string
	// GitURL has Alice's credentials in it. The scenarios clone and push with git itself.
	GitURL() string

	OpenIssue(t *testing.T, by, title, body string) int64
	EditIssue(t *testing.T, by string, issue int64, body string)
	// Label adds the label, after removing it if it is there.
	Label(t *testing.T, by string, issue int64)
	AssignBot(t *testing.T, by string, issue int64)
	Comment(t *testing.T, by string, on subject, body string)
	// Review asks for changes. Each inline comment starts a thread.
	Review(t *testing.T, by string, pull int64, body string, inline ...inlineComment)
	// SetStatus is a CI system reporting on a commit.
	SetStatus(t *testing.T, commit string, status status)
	Close(t *testing.T, by string, on subject)
	Merge(t *testing.T, by string, pull int64)

	// Pulls returns all the pull requests, open or not.
	Pulls(t *testing.T) []pull
	// Comments returns the plain and the inline comments that have any text.
	Comments(t *testing.T, on subject) []comment
	Statuses(t *testing.T, commit string) []status
}

// A subject is an issue or a pull request.
type subject struct {
	Number int64
	Pull   bool
}

type inlineComment struct {
	Path string
	Line int64
	Body string
}

type comment struct {
	// Author is bot for the bot, whatever suffix its login has.
	Author, Body string
	// Path is set on an inline comment.
	Path string
}

type pull struct {
	Number int64
	// Title has no prefix for a draft.
	Title, Body        string
	Branch, Head, Base string
	Draft, Open        bool
}

type status struct {
	Name, Summary string
	Failed        bool
}
