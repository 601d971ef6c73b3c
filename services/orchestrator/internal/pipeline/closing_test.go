package pipeline

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACommitMessageClosesNoIssue(t *testing.T) {
	for message, want := range map[string]string{
		"Fixes #12, and closes: team/service#3":      "Fixes ref. #12, and closes: ref. team/service#3",
		"Resolving issue GH-4":                       "Resolving ref. issue GH-4",
		"Implements https://a.test/a/b/-/issues/5":   "Implements ref. https://a.test/a/b/-/issues/5",
		"Fix UTF-8 input, as #12 asks. Close files.": "Fix UTF-8 input, as #12 asks. Close files.",
	} {
		assert.Equal(t, want, withoutClosing(message))
	}
}
