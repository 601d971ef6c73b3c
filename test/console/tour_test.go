package console

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const tourGoal = "Make slugify handle punctuation (scripted model)"

var tourFiles = map[string]string{
	"slugify.sh": "#!/bin/sh\n# Prints the URL slug of a title.\necho \"$1\" | tr A-Z a-z | sed 's/ /-/g'\n",
	"test.sh":    "check() { got=$(sh slugify.sh \"$1\"); [ \"$got\" = \"$2\" ] || { echo \"FAIL $1: got $got, want $2\"; exit 1; }; echo \"ok $1\"; }\ncheck 'Two Words' two-words\ncheck 'Hello, World!' hello-world\n",
	"README.md":  "# slugify\n",
	"go.sum":     "",
}

// tourScript has one coder get it half right, so that the task has a failed check and a rework in it.
func tourScript(r *scripted.Request) scripted.Reply {
	read := func(path string) scripted.Reply { return scripted.Call("read", scripted.Args{"path": path}) }
	edit := func(from, to string) scripted.Reply {
		return scripted.Call("edit", scripted.Args{"path": "slugify.sh", "edits": []scripted.Args{{"oldText": from, "newText": to}}})
	}
	replies := []scripted.Reply{
		read("slugify.sh").Saying("First, the script as it is."),
		edit(`s/ /-/g`, `s/[^a-z0-9]\{1,\}/-/g`).Saying("Any run of other characters becomes one hyphen."),
		scripted.Text("That should cover punctuation."),
		edit(`/-/g'`, `/-/g; s/^-//; s/-$//'`).
			Thought("The closing \"!\" became a hyphen too. Hyphens have to come off both ends.").Saying("The check is right: I will trim the ends."),
		scripted.Bash("sh test.sh").Saying("Now the tests, before I finish."),
		scripted.Text("Punctuation becomes one hyphen, with none at either end."),
	}
	switch {
	case r.Agent() == "planner":
		replies = []scripted.Reply{
			read("slugify.sh").And("read", scripted.Args{"path": "test.sh"}).Saying("I will look at the script and its tests."),
			scripted.Call("handoff", scripted.Args{"to": "coder", "id": "fix", "spec": "Turn punctuation into hyphens", "acceptance": []string{"sh test.sh"}}).
				And("handoff", scripted.Args{"to": "coder", "id": "docs", "spec": "Describe the rule in the README"}).Saying("The fix and its docs can go side by side."),
		}
	case r.Agent() == "reviewer":
		replies = []scripted.Reply{scripted.Bash("git diff --stat; sh test.sh").Saying("I will check it myself."),
			scripted.Call("verdict", scripted.Args{"approve": true}).Saying("Small, tested and documented.")}
	case strings.Contains(r.Brief(), "# Your part\n\nDescribe"):
		replies = []scripted.Reply{scripted.Bash("echo 'Punctuation becomes one hyphen.' >> README.md").Saying("One line says it."), scripted.Text("Documented.")}
	}
	return scripted.Steps(replies...)(r).After(120 * time.Millisecond)
}

// TestEveryPageDraws walks through the console in both themes. With -screenshots it keeps a picture of each page.
func TestEveryPageDraws(t *testing.T) {
	if *screenshots == "" {
		t.Parallel()
	}
	dir := t.TempDir()
	for name, text := range tourFiles {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	git := exec.Command("sh", "-c", "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm start")
	git.Dir = dir
	output(t, git)
	scripts.Store(tourGoal, tourScript)
	failed := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Find the missing fixture", scripted.Steps(scripted.Bash("cat fixture.json")))})
	waiting := submit(t, &harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Release version 1.4", scripted.Steps(scripted.Bash("echo publish --tag 1.4")))})
	id := strings.TrimSpace(output(t, command(site, "run", tourGoal, "--repo", dir, "--accept", "sh test.sh", "--detach")))
	require.True(t, finish(t, id).GetResult().GetVerified())
	finish(t, failed)

	b := signedIn(t, site, site.Token)
	task := "/tasks/" + id
	for _, theme := range []string{"light", "dark"} {
		eval[string](b, "document.documentElement.dataset.theme = '"+theme+"'")
		for _, page := range [][4]string{
			{"list", "/", "a.goal", tourGoal}, {"new", "/new", "select", dir}, {"inbox", "/inbox", ".approval", "--tag 1.4"}, {"audit", "/audit", "td", "stuck"},
			{"failed", "/tasks/" + failed + "/cost", "td", "failed the same way"}, {"waiting", "/tasks/" + waiting, ".detail", "--tag 1.4"},
			{"timeline", task + "/timeline", ".lane", "sh test.sh"}, {"tree", task + "/tree", ".branch", "Describe the rule"},
			{"cost", task + "/cost", "td", "reviewer"}, {"changes", task + "/changes", ".patch", "README.md"},
			{"steps", task + "/steps/coder-2/6", ".patch .added", "s/-$//"},
		} {
			b.goTo(page[1])
			b.see(page[2], page[3])
			require.Empty(t, eval[string](b, `document.querySelector(".alert").textContent + (document.body.innerText.match(/NaN|undefined|\[object/) ?? "")`), page[0])
			if *screenshots != "" {
				b.save(page[0] + "-" + theme)
			}
		}
		b.see(".chip", "go.sum")
		if *screenshots != "" {
			run(b, chromedp.EmulateViewport(1360, 1210, chromedp.EmulateScale(1.5)))
			b.save("readme-" + theme)
			run(b, chromedp.EmulateViewport(1440, 1000))
		}
	}
	run(b, chromedp.EmulateViewport(400, 1400))
	require.LessOrEqual(t, eval[int](b, "document.documentElement.scrollWidth"), 400, "the page is wider than a phone")
	if *screenshots != "" {
		b.save("phone")
		run(b, chromedp.EmulateViewport(1440, 1000))
		b.click("summary", "Prompt")
		b.see(".message", "You are the coder")
		require.NoError(t, os.WriteFile(filepath.Join(*screenshots, "prompt.png"), run(b, chromedp.FullScreenshot(100)), 0o644))
		b.click("button", "Fork from here")
		b.save("fork")
		b.click("dialog button", "Close")
		b.click("button", "Sign out")
		b.see("button", "Sign in")
		b.save("sign-in")
	}
}
