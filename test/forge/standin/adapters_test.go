package standin_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/internal/platform/forge/github"
	"github.com/piharness/pi-harness/internal/platform/forge/gitlab"
	"github.com/piharness/pi-harness/test/forge/standin"
)

// rig is an adapter, its stand-in, and a repository in which "writer" can push and "reader" cannot.
type rig struct {
	*testing.T
	api    forge.Forge
	server *standin.Server
	repo   *standin.Repo
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func newRig(t *testing.T, server *standin.Server, api forge.Forge, name string) rig {
	repo := server.NewRepo(name)
	repo.AddMember("writer", true)
	repo.AddMember("reader", false)
	return rig{t, api, server, repo}
}

func onGitLab(t *testing.T) rig {
	server := standin.StartGitLab(t)
	return newRig(t, server.Server, must(gitlab.New(server.URL, standin.Token))(t), "team/sub.group/service")
}

// onEach runs a test for GitLab, for a GitHub App, and for the most limited kind of GitHub account.
func onEach(t *testing.T, test func(rig)) {
	t.Parallel()
	t.Run("gitlab", func(t *testing.T) { t.Parallel(); test(onGitLab(t)) })
	t.Run("github app", func(t *testing.T) {
		t.Parallel()
		server := standin.StartGitHub(t, standin.GitHubOptions{})
		test(newRig(t, server.Server, must(github.NewApp(server.URL, standin.AppID, server.AppKey))(t), "team/service"))
	})
	t.Run("github token", func(t *testing.T) {
		t.Parallel()
		server := standin.StartGitHub(t, standin.GitHubOptions{NoDrafts: true, FineGrained: true})
		test(newRig(t, server.Server, must(github.New(server.URL, standin.Token))(t), "team/service"))
	})
}

// push commits a README on top of main, and pushes it with the adapter's credentials.
func (r rig) push(branch, readme string) (commit string) {
	user, password, err := r.api.GitCredentials(r.Context(), r.repo.Name)
	require.NoError(r, err)
	dir := r.TempDir()
	git := func(args ...string) string {
		cmd := exec.Command("git", append([]string{"-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
		cmd.Env = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0"}
		output, err := cmd.CombinedOutput()
		require.NoError(r, err, string(output))
		return strings.TrimSpace(string(output))
	}
	git("clone", strings.Replace(r.server.URL, "//", "//"+user+":"+password+"@", 1)+"/"+r.repo.Name+".git", ".")
	require.NoError(r, os.WriteFile(filepath.Join(dir, "README.md"), []byte(readme), 0o600))
	git("commit", "-am", "Change")
	git("push", "--force", "origin", "HEAD:refs/heads/"+branch)
	return git("rev-parse", "HEAD")
}

func (r rig) openPull(text forge.PullText) (ref forge.Ref, head string) {
	head = r.push("pi-harness/1", "Ours")
	return forge.Ref{Repo: r.repo.Name, Pull: true, Number: must(r.api.OpenPull(r.Context(), r.repo.Name, "pi-harness/1", "main", text))(r)}, head
}

func (r rig) comments(ref forge.Ref) map[string]forge.Comment {
	byBody := map[string]forge.Comment{}
	for _, comment := range must(r.api.Comments(r.Context(), ref))(r) {
		byBody[comment.Body] = comment
	}
	return byBody
}

func TestAnAdapterKnowsWhoMayWrite(t *testing.T) {
	onEach(t, func(r rig) {
		require.Equal(r, standin.Bot, strings.TrimSuffix(must(r.api.Login(r.Context()))(r), "[bot]"))
		require.Equal(r, forge.Repository{DefaultBranch: "main", CanPush: true}, must(r.api.Repository(r.Context(), r.repo.Name))(r))
		r.repo.OpenIssue("stranger", "Hello", "")
		for login, want := range map[string]bool{"writer": true, "reader": false, "stranger": false, "unknown": false, "other[bot]": false, "": false} {
			require.Equal(r, want, must(r.api.CanWrite(r.Context(), r.repo.Name, login))(r), login)
		}
		_, err := r.api.Repository(r.Context(), "team/missing")
		require.Equal(r, http.StatusNotFound, forge.Status(err), err)
	})
}

func TestAnIssueSaysWhoAskedAndWhetherItWasEdited(t *testing.T) {
	onEach(t, func(r rig) {
		ref := r.repo.OpenIssue("stranger", "Title", "Text")
		for i := range 11 {
			r.repo.Label(ref, "reader", fmt.Sprint("other-", i))
		}
		r.repo.Label(ref, "reader", "pi-harness")
		r.repo.Label(ref, "writer", "pi-harness")
		r.repo.Assign(ref, "writer", standin.Bot)
		r.repo.Comment(ref, "stranger", "assigned to @bot")
		r.repo.Comment(ref, "stranger", "changed the description")
		issue := must(r.api.Issue(r.Context(), ref))(r)
		require.Equal(r, []any{"Title", "Text", "stranger", true}, []any{issue.Title, issue.Body, issue.Author, issue.Open})
		require.Zero(r, issue.Edited)
		for name, added := range map[string]forge.Addition{"pi-harness": issue.Labels[11], standin.Bot: issue.Assignees[0]} {
			require.Equal(r, []string{name, "writer"}, []string{added.Name, added.By})
			require.False(r, added.Time.Before(issue.Created))
		}

		for _, edit := range []func(forge.Ref, string, string){r.repo.EditIssue, r.repo.Rename} {
			ref := r.repo.OpenIssue("stranger", "Title", "Text")
			edit(ref, "stranger", "Changed")
			require.NotZero(r, must(r.api.Issue(r.Context(), ref))(r).Edited)
		}
	})
}

func TestChangesAreListedAcrossPages(t *testing.T) {
	onEach(t, func(r rig) {
		pull, _ := r.openPull(forge.PullText{Title: "Fix"})
		want := []forge.Ref{pull}
		for range 25 {
			want = append(want, r.repo.OpenIssue("writer", "Title", ""))
		}
		r.repo.Close(want[1])
		var got []forge.Ref
		for _, change := range must(r.api.Changes(r.Context(), r.repo.Name, time.Now().Add(-time.Hour)))(r) {
			got = append(got, change.Ref)
		}
		require.ElementsMatch(r, want, got)
		require.Empty(r, must(r.api.Changes(r.Context(), r.repo.Name, time.Now().Add(time.Hour)))(r))
	})
}

func TestCommentsLeaveOutWhatPeopleDoNotSee(t *testing.T) {
	onEach(t, func(r rig) {
		ref := r.repo.OpenIssue("writer", "Title", "")
		r.repo.Assign(ref, "writer", standin.Bot)
		for i := range 101 {
			r.repo.Comment(ref, "writer", fmt.Sprint(i))
		}
		hidden, edited := r.repo.Comment(ref, "writer", "Hidden"), r.repo.Comment(ref, "writer", "Before")
		id := must(r.api.Post(r.Context(), ref, "Working"))(r)
		require.NoError(r, r.api.Edit(r.Context(), ref, id, "Done"))
		require.Contains(r, r.comments(ref), "Hidden")
		r.repo.Hide(ref, hidden)
		require.NotContains(r, r.comments(ref), "Hidden")
		r.repo.EditComment(ref, edited, "After")

		comments := r.comments(ref)
		require.Len(r, comments, 103)
		require.NotZero(r, comments["After"].Edited)
		require.Zero(r, comments["100"].Edited)
		require.Equal(r, []string{id, must(r.api.Login(r.Context()))(r)}, []string{comments["Done"].ID, comments["Done"].Author})
		require.NoError(r, r.api.Delete(r.Context(), ref, id))
		require.NotContains(r, r.comments(ref), "Done")
	})
}

func TestAReviewsThreadsAreAnswered(t *testing.T) {
	onEach(t, func(r rig) {
		ref, _ := r.openPull(forge.PullText{Title: "Fix"})
		r.repo.Review(ref, "writer", "CHANGES_REQUESTED", "Two things",
			forge.Comment{Path: "README.md", Line: 1, Body: "First"}, forge.Comment{Path: "README.md", Line: 1, Body: "Second"})
		r.repo.Review(ref, "writer", "PENDING", "Not yet", forge.Comment{Path: "README.md", Line: 1, Body: "Nor this"})
		r.repo.Review(ref, "writer", "APPROVED", "Fine")
		comments := r.comments(ref)
		require.Len(r, comments, 4)
		first := comments["First"]
		require.Equal(r, []any{forge.Inline, "writer", "README.md", int64(1)}, []any{first.Kind, first.Author, first.Path, first.Line})
		require.Equal(r, forge.Review, comments["Two things"].Kind)
		require.Contains(r, []forge.CommentKind{forge.Approval, forge.Plain}, comments["Fine"].Kind)
		require.NotEqual(r, first.Thread, comments["Second"].Thread)

		require.NoError(r, r.api.Reply(r.Context(), ref, first.Thread, "Answer"))
		answer := r.comments(ref)["Answer"]
		require.Equal(r, first.Thread, answer.Thread)
		require.NoError(r, r.api.Delete(r.Context(), ref, answer.ID))
		require.Equal(r, comments, r.comments(ref))
	})
}

func TestAPullRequestGoesFromDraftToConflict(t *testing.T) {
	onEach(t, func(r rig) {
		require.Zero(r, must(r.api.FindPull(r.Context(), r.repo.Name, "pi-harness/1", "main"))(r))
		text := forge.PullText{Title: "Fix", Body: "Because", Draft: true}
		ref, head := r.openPull(text)
		for _, text.Draft = range []bool{false, true, true} {
			before := must(r.api.Pull(r.Context(), ref))(r)
			require.NoError(r, r.api.UpdatePull(r.Context(), ref, text))
			require.Equal(r, text, must(r.api.Pull(r.Context(), ref))(r).PullText)
			require.True(r, before.Draft || text.Draft, "it was opened as a draft")
			require.False(r, before.Conflict)
		}
		base := r.push("main", "Theirs")
		pull := must(r.api.Pull(r.Context(), ref))(r)
		require.Equal(r, forge.Pull{PullText: text, URL: pull.URL, Open: true, HeadCommit: head, Base: "main", BaseCommit: base, Conflict: true}, pull)

		r.repo.Close(ref)
		require.False(r, must(r.api.Pull(r.Context(), ref))(r).Open)
		require.Equal(r, ref.Number, must(r.api.FindPull(r.Context(), r.repo.Name, "pi-harness/1", "main"))(r))
		require.Zero(r, must(r.api.FindPull(r.Context(), r.repo.Name, "pi-harness/2", "main"))(r))
	})
}

func TestChecksHaveTheirLatestStateAndACleanLog(t *testing.T) {
	onEach(t, func(r rig) {
		commit := r.push("topic", "Ours")
		r.repo.Check(commit, "unit", "failure", "", "--- FAIL: TestSum")
		r.repo.Check(commit, "flaky", "failure", "", "timeout")
		r.repo.Check(commit, "flaky", "success", "", "ok")
		r.repo.Check(commit, "slow", "pending", "", "starting")
		r.repo.Check(commit, "outside", "failure", "2 tests fail", "")
		own := forge.Check{Name: "pi-harness", State: forge.Passed, Summary: strings.Repeat("é", 300)}
		require.NoError(r, r.api.SetStatus(r.Context(), r.repo.Name, commit, own))

		states, logs := map[string]forge.CheckState{}, map[string]string{}
		for _, check := range must(r.api.Checks(r.Context(), r.repo.Name, commit))(r) {
			states[check.Name] = check.State
			if check.State == forge.Failed {
				logs[check.Name] = must(r.api.Log(r.Context(), r.repo.Name, commit, check))(r)
			}
		}
		require.Equal(r, map[string]forge.CheckState{
			"unit": forge.Failed, "flaky": forge.Passed, "slow": forge.Pending, "outside": forge.Failed, "pi-harness": forge.Passed,
		}, states)
		require.Regexp(r, `^--- FAIL: TestSum\n(##\[error\].*)?$`, logs["unit"])
		require.Empty(r, logs["outside"])
	})
}

func TestARateLimitStopsFurtherRequests(t *testing.T) {
	onEach(t, func(r rig) {
		r.server.RateLimit(10 * time.Minute)
		for range 3 {
			_, err := r.api.Changes(r.Context(), r.repo.Name, time.Now())
			var refusal *forge.Error
			require.ErrorAs(r, err, &refusal)
			require.InDelta(r, 10, time.Until(refusal.RetryAt).Minutes(), 2)
		}
		require.Equal(r, 1, r.server.Traffic().Limited)
	})
}

func TestAWebhookNeedsItsSecret(t *testing.T) {
	onEach(t, func(r rig) {
		type delivery struct {
			header http.Header
			body   []byte
		}
		deliveries := make(chan delivery, 1)
		receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			deliveries <- delivery{request.Header, body}
		}))
		defer receiver.Close()
		r.repo.SendWebhooks(receiver.URL, "secret")
		ref := r.repo.OpenIssue("writer", "Title", "")
		got := <-deliveries
		require.Equal(r, forge.Hint{Ref: ref}, must(r.api.Webhook(got.header, got.body, "secret"))(r))
		_, err := r.api.Webhook(got.header, got.body, "another")
		require.ErrorIs(r, err, forge.ErrSignature)
		_, err = r.api.Webhook(http.Header{"Content-Type": {"application/json"}}, got.body, "secret")
		require.ErrorIs(r, err, forge.ErrSignature)
	})
}

func TestWrongCredentialsAreRefused(t *testing.T) {
	t.Parallel()
	hub, lab := standin.StartGitHub(t, standin.GitHubOptions{}), standin.StartGitLab(t)
	for _, api := range []forge.Forge{
		must(github.New(hub.URL, "wrong"))(t), must(github.NewApp(hub.URL, standin.AppID+1, hub.AppKey))(t), must(gitlab.New(lab.URL, "wrong"))(t),
	} {
		_, err := api.Login(t.Context())
		require.Equal(t, http.StatusUnauthorized, forge.Status(err), err)
	}
	_, err := github.NewApp(hub.URL, standin.AppID, "/path/to/key.pem")
	require.ErrorContains(t, err, "must hold the text of the App's .pem file")
}
