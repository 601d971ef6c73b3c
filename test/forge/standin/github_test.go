package standin_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/internal/platform/forge/github"
	"github.com/piharness/pi-harness/test/forge/standin"
)

func TestGitHubKeepsTheAccountsOwnCommentWhenItIsHidden(t *testing.T) {
	t.Parallel()
	server := standin.StartGitHub(t, standin.GitHubOptions{})
	r := newRig(t, server.Server, must(github.New(server.URL, standin.Token))(t), "team/service")
	ref := r.repo.OpenIssue("writer", "Title", "")
	r.repo.Hide(ref, must(strconv.ParseInt(must(r.api.Post(t.Context(), ref, "Working"))(t), 10, 64))(t))
	require.Contains(t, r.comments(ref), "Working")
}

func TestWatchingAnUnchangedPullRequestCostsGitHubNothing(t *testing.T) {
	t.Parallel()
	server := standin.StartGitHub(t, standin.GitHubOptions{FineGrained: true})
	r := newRig(t, server.Server, must(github.New(server.URL, standin.Token))(t), "team/service")
	ref, head := r.openPull(forge.PullText{Title: "Fix"})
	r.repo.Review(ref, "writer", "COMMENTED", "One thing", forge.Comment{Path: "README.md", Line: 1, Body: "This"})
	r.repo.Check(head, "unit", "success", "", "ok")
	look := func() (counted int) {
		must(r.api.Pull(t.Context(), ref))(t)
		require.Len(t, r.comments(ref), 2)
		require.Len(t, must(r.api.Checks(t.Context(), r.repo.Name, head))(t), 1)
		return server.Traffic().Counted
	}
	require.Equal(t, look(), look())
}

func TestAGitHubAppGetsANewTokenWhenItsOwnIsRefused(t *testing.T) {
	t.Parallel()
	server := standin.StartGitHub(t, standin.GitHubOptions{})
	oneLine := strings.ReplaceAll(server.AppKey, "\n", `\n`)
	r := newRig(t, server.Server, must(github.NewApp(server.URL, standin.AppID, oneLine))(t), "team/service")
	must(r.api.Repository(t.Context(), r.repo.Name))(t)
	server.ExpireTokens()
	must(r.api.Repository(t.Context(), r.repo.Name))(t)
}

func TestGitHubGivesAnotherCISystemsReportAsItsLog(t *testing.T) {
	t.Parallel()
	server := standin.StartGitHub(t, standin.GitHubOptions{})
	r := newRig(t, server.Server, must(github.New(server.URL, standin.Token))(t), "team/service")
	commit := r.push("topic", "Ours")
	r.repo.FailOutsideCheckRun(commit, "lint", "One problem")
	check := must(r.api.Checks(t.Context(), r.repo.Name, commit))(t)[0]
	require.Equal(t, "One problem\n\nREADME.md:1: Here", must(r.api.Log(t.Context(), r.repo.Name, commit, check))(t))
}
