package pipeline

import "regexp"

// closing matches what makes a forge close an issue when a commit is merged: a keyword, and then a reference.
var closing = regexp.MustCompile(`(?i)\b((?:clos|fix|resolv|implement|reopen)(?:e|es|ed|s|ing)?:?\s+)((?:issues?\s+)?[(\[]?(?:[\w./-]*[#!]\d|https?://\S+/(?:issues|pulls?|work_items)/\d|GH-\d))`)

// withoutClosing keeps a model's commit message from closing issues. The references stay.
func withoutClosing(message string) string { return closing.ReplaceAllString(message, "${1}ref. ${2}") }
