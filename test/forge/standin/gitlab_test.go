package standin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

func TestGitLabRunsNoQuickActionFromTheAccountsText(t *testing.T) {
	t.Parallel()
	r := onGitLab(t)
	// The stand-in fails the test if it would run one.
	const text = " /merge\nSee\r\n\r/close\n/approve now"
	ref, _ := r.openPull(forge.PullText{Title: "Fix", Body: text})
	require.NoError(t, r.api.Edit(t.Context(), ref, must(r.api.Post(t.Context(), ref, text))(t), text))
	require.Contains(t, r.comments(ref), "\\/merge\nSee\n /close\n /approve now")
}

func TestGitLabReportsACommentThatLeftTheUpdateTimeAlone(t *testing.T) {
	t.Parallel()
	r := onGitLab(t)
	ref := r.repo.OpenIssue("writer", "Title", "")
	seen := must(r.api.Changes(t.Context(), r.repo.Name, time.Now().Add(-time.Hour)))(t)[0].Updated
	r.repo.Comment(ref, "writer", "And this")
	require.True(t, must(r.api.Changes(t.Context(), r.repo.Name, seen))(t)[0].Updated.After(seen))
}

func TestGitLabsConfidentialIssuesAreLeftAloneUnlessTheProjectIsPrivate(t *testing.T) {
	t.Parallel()
	r := onGitLab(t)
	ref := r.repo.OpenIssue("writer", "Title", "")
	r.repo.MakeConfidential(ref)
	require.True(t, must(r.api.Issue(t.Context(), ref))(t).Open)
	r.repo.MakePublic()
	require.False(t, must(r.api.Issue(t.Context(), ref))(t).Open)
}

func TestGitLabsMergedResultsPipelineStandsForTheHead(t *testing.T) {
	t.Parallel()
	r := onGitLab(t)
	ref, head := r.openPull(forge.PullText{Title: "Fix"})
	merge := r.repo.StartMergedResultsPipeline(ref)
	r.repo.Check(merge, "unit", "failure", "", "--- FAIL: TestSum")
	require.Equal(t, forge.Failed, must(r.api.Checks(t.Context(), r.repo.Name, head))(t)[0].State)
	require.NoError(t, r.api.SetStatus(t.Context(), r.repo.Name, head, forge.Check{Name: "pi-harness", State: forge.Passed}))
	require.Len(t, r.repo.Checks(merge), 2)
	require.Empty(t, r.repo.Checks(head))

	// That pipeline says nothing of the next head.
	require.Empty(t, must(r.api.Checks(t.Context(), r.repo.Name, r.push("pi-harness/1", "Ours again")))(t))
}
