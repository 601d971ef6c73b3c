package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
	"github.com/piharness/pi-harness/test/forge/standin"
)

// The test uses the keyboard alone, from the form for a new task to the follow-up.
func TestAChangeIsReviewedCommentedOnAndFollowedUp(t *testing.T) {
	t.Parallel()
	source, sh := remote(t, map[string]string{"poem": "one\ntwo\nthree\nfour\n"})
	told := make(chan string, 1)
	goal := scriptedGoal("Edit", func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Last().Role == scripted.Tool && r.Mentions("Break it."):
			return scripted.Text("Broken.")
		case r.Mentions("Break it.") && strings.Contains(r.LastUser(), "Break it."):
			return scripted.Bash("echo broken >poem")
		case r.Mentions("Break it."):
			return held(r, nil, scripted.Text(""))
		case r.Last().Role == scripted.Tool:
			return scripted.Text("Edited the poem.")
		case r.Mentions("Keep this line."):
			told <- r.LastUser()
			return scripted.Bash(`printf 'one\ntwo\nthree\nFOUR!\n' >poem`)
		}
		return scripted.Bash(`printf 'one\nthree\nFOUR\n' >poem; : publish`)
	})
	b := signedIn(t, site, site.Token)
	b.pressUntil(keyTab, "a", "New task")
	b.press(keyEnter)
	b.await(`document.activeElement.name === "goal"`)
	b.press(goal + keyTab + keyDown)
	b.see("[name=url]", "")
	b.press(keyTab + source.GetGit().GetUrl() + keyTab + keyTab + " " + keyTab + "grep FOUR poem" + keyTab + keyTab + "solo")
	b.pressUntil(keyTab, "button", "Submit task")
	b.press(keyEnter)
	id := b.taskID()
	b.pressUntil(keyTab, "button", "Approve")
	b.press(keyEnter)

	b.see(".verdict h2", "Verified")
	b.see(".code.added", "FOUR")
	b.pressUntil(keyTab, ".patch", "FOUR")
	for _, comment := range [][2]string{{"[aria-label='Comment on removed line 2']", "Keep this line."}, {"[aria-label='Comment on line 3']", "Shout it."}} {
		b.pressUntil(keyDown, comment[0], "")
		b.press(keyEnter)
		b.await(`document.activeElement.matches("textarea")`)
		b.press(comment[1] + keyEscape)
	}
	b.pressUntil(keyTab, "button", "Review and send")
	b.see(".comment-bar", "2 comments not sent")
	b.press(keyEnter)
	b.pressUntil(keyTab, "dialog button", "Send")
	b.press(keyEnter)

	b.see(".revisions li:nth-child(2)", "Show its changes")
	brief := <-told
	require.Contains(t, brief, "poem:2 (a removed line, numbered as in the old file)\n> two\nKeep this line.")
	require.Contains(t, brief, "poem:3\n> FOUR\nShout it.")
	branch := "pi-harness/" + id
	require.Equal(t, "2\none\ntwo\nthree\nFOUR!\n", sh(fmt.Sprintf("git rev-list --count main..%s; git show %[1]s:poem", branch)))
	b.see(".revisions", sh("git rev-parse " + branch)[:8])
	b.see(".totals", "1 file, +1 −1")
	b.seeNo(".comment-bar, .comment", "")
	b.pressUntil(keyTab, ".revisions li:nth-child(2) a", "Show its changes")
	b.press(keyEnter)
	b.see(".tree-section header", "Revision 2 alone1 file, +2 −1")
	b.see(".checked", "checks passed")
	b.inspect("revisions")

	b.pressUntil(keyTab, ".tabs a", "Steps")
	b.press(keyEnter)
	b.pressUntil(keyTab, ".long-list", "")
	b.pressUntil(keyDown, ".step-row", "FOUR!")
	b.press(keyEnter)
	b.see(".told", "Shout it.")

	// What others have merged meanwhile is no part of the task's change.
	sh("echo news >news; git add news; git commit -qm news")
	b.goTo("/tasks/" + id)
	b.click("button", "Sync")
	b.click("dialog button", "Sync")
	b.see(".revisions li:nth-child(3)", "Show its changes")
	require.Equal(t, "news\n", sh("git show "+branch+":news"))
	b.see(".tree-section header", "The result1 file, +1 −1")

	cancelAtEnd(t, id)
	b.click("button", "Request changes")
	b.set("note", "Break it.")
	b.click("dialog button", "Send")
	b.see(".verdict", "The branch still holds revision 3")
	b.see(".tree-section header", "1 file, +1 −4")
	b.see(".checked", "checks failed")
}

func TestAPullRequestIsOpenedWithAButton(t *testing.T) {
	t.Parallel()
	host := standin.StartGitLab(t)
	repo := host.NewRepo("team/service")
	f, err := fleet.Start(t.Context(), fleet.Options{
		Bin: site.Bin, Dir: t.TempDir(), OneProcess: true, Env: []string{"FORGE_TOKEN=" + standin.Token},
		Config: model.Config(scripted.Chat) + fmt.Sprintf("forges: [{kind: gitlab, url: %q, token_env: FORGE_TOKEN, repositories: [%s], poll: 1s}]\n", host.URL, repo.Name),
	})
	require.NoError(t, err)
	t.Cleanup(f.Stop)
	task, err := f.Client.Submit(t.Context(), &harnessv1.TaskSpec{
		Pipeline: "solo", Source: &harnessv1.Source{Git: &harnessv1.GitRemote{Url: host.URL + "/" + repo.Name + ".git"}}, Acceptance: []string{"grep world README.md"},
		Goal: scriptedGoal("Greet", scripted.Steps(scripted.Bash("echo world >>README.md"), scripted.Text("Done."))),
	})
	require.NoError(t, err)
	b := signedIn(t, f, f.Token)
	b.goTo("/tasks/" + task.GetId())
	b.click("button", "Open a pull request")
	require.Empty(t, repo.Pulls())
	b.click("dialog button", "Open it")
	b.see("a[href^='"+host.URL+"']", "Pull request #1")
	require.Len(t, repo.Pulls(), 1)
	require.True(t, strings.HasSuffix(repo.Pulls()[0].Branch, task.GetId()))
}
