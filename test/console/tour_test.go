package console

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	piharness "github.com/piharness/pi-harness/clients/go"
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
		scripted.Text("Any run of punctuation now becomes **one hyphen**, with none at either end: `Hello, World!` gives `hello-world`."),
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
			scripted.Call("verdict", scripted.Args{"approve": true, "comments": "Small, tested and documented. I ran `sh test.sh` myself."})}
	case strings.Contains(r.Brief(), "# Your part\n\nDescribe"):
		replies = []scripted.Reply{scripted.Bash("echo 'Punctuation becomes one hyphen.' >> README.md").Saying("One line says it."), scripted.Text("The README states the rule.")}
	}
	return scripted.Steps(replies...)(r).After(120 * time.Millisecond)
}

// requireAccessible fails on what axe-core calls serious or critical.
func (b *tab) requireAccessible(page string) {
	b.Helper()
	if !eval[bool](b, "Boolean(window.axe)") {
		axe, err := os.ReadFile("../../services/gateway/internal/console/node_modules/axe-core/axe.min.js")
		require.NoError(b, err, "run `make console-tools`")
		_, err = b.page.evaluate(string(axe) + `;""`)
		require.NoError(b, err)
	}
	b.await("document.getAnimations().length === 0")
	assert.Empty(b, eval[[]string](b, `axe.run({preload: false, resultTypes: ["violations"]}).then(({violations}) => violations
		.filter(({impact}) => impact === "serious" || impact === "critical")
		.flatMap(({id, nodes}) => nodes.slice(0, 3).map((node) => id + ": " + node.html.slice(0, 150) + " " + node.failureSummary)))`), page)
}

var looks = []struct {
	name, theme   string
	width, height int
}{{"phone", "light", 390, 1500}, {"light", "light", 1440, 1000}, {"dark", "dark", 1440, 1000}}

// inspect checks the page in both themes and at a phone's width. axe-core is slow, so it takes the looks in turn, one a page.
// With -screenshots it takes them all, and a picture of each is kept.
func (b *tab) inspect(page string) {
	b.Helper()
	b.inspected++
	for i, look := range looks {
		b.resize(look.width, look.height)
		b.do("document.documentElement.dataset.theme = '" + look.theme + "', scrollTo(0, 0)")
		b.seeNo(".loading:not(.file ~ .file ~ .file .loading)", "")
		b.seeNo(".alert", "")
		assert.NotRegexp(b, `NaN|undefined|\[object`, eval[string](b, "document.body.innerText"), page)
		assert.LessOrEqual(b, eval[int](b, "document.documentElement.scrollWidth"), look.width, "%s is wider than the screen", page)
		if *screenshots != "" || i == b.inspected%len(looks) {
			b.requireAccessible(page + ", " + look.name)
		}
		if *screenshots != "" {
			b.save(page + "-" + look.name)
		}
	}
}

func TestEveryPageDrawsAndIsAccessible(t *testing.T) {
	t.Parallel()
	source, _ := remote(t, tourFiles)
	scripts.Store(tourGoal, tourScript)
	made, err := site.Client.Access.CreateToken(t.Context(), &harnessv1.CreateTokenRequest{Name: "maintainer", Tenant: "tools", Role: "admin"})
	require.NoError(t, err)
	// A tenant of its own keeps other tests' tasks off these pages.
	client, err := piharness.Dial(site.Address(), made.GetSecret())
	require.NoError(t, err)
	defer func() { _ = client.Close() }()
	start := func(spec *harnessv1.TaskSpec) string {
		task, err := client.Submit(t.Context(), spec)
		require.NoError(t, err)
		return task.GetId()
	}
	failed := start(&harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Find the missing fixture", scripted.Steps(scripted.Bash("touch notes.txt"), scripted.Bash("cat fixture.json")))})
	waiting := start(&harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Release version 1.4", scripted.Steps(scripted.Bash("echo 1.4 >VERSION"), scripted.Bash("echo publish --tag 1.4")))})
	id := start(&harnessv1.TaskSpec{Goal: tourGoal, Source: source, Acceptance: []string{"sh test.sh"}})
	for _, ending := range []string{id, failed} {
		_, err = client.Wait(t.Context(), ending)
		require.NoError(t, err)
	}

	b := signedIn(t, site, made.GetSecret())
	task := "/tasks/" + id
	for _, page := range [][4]string{
		{"list", "/", "a.goal", "verified"}, {"new", "/new", "select", "A git repository"}, {"inbox", "/inbox", ".approval", "--tag 1.4"}, {"audit", "/audit", "td", "stuck"},
		{"failed", "/tasks/" + failed, ".checked", "not checked"}, {"waiting", "/tasks/" + waiting, ".code", "1.4"},
		{"timeline", task + "/timeline", ".lane", "sh test.sh"}, {"tree", task + "/tree", ".branch", "Describe the rule"},
		{"cost", task + "/cost", "td", "reviewer"}, {"steps", task + "/steps/coder-2/6", ".code.added", "s/-$//"},
		{"review", task, ".verdict h2", "Verified"},
	} {
		b.goTo(page[1])
		b.see(page[2], page[3])
		b.inspect(page[0])
	}
	b.click(".toggle button", "Split")
	b.click(file("slugify.sh")+".line-number.added button", "")
	b.press("Should letters with accents be kept?")
	b.inspect("comment")
	if *screenshots != "" {
		require.NoError(t, b.page.resize(1360, 960, 1.5))
		b.do("document.activeElement.blur(), scrollTo(0, 0)")
		b.save("readme")
	}
	b.click("button", "Review and send")
	b.aim("dialog button", "Send")
	b.inspect("dialog")
	b.press(keyEscape)
	b.click("button", "Sign out")
	b.see("button", "Sign in")
	b.inspect("sign-in")
}
