package demo

import (
	"time"

	"github.com/piharness/pi-harness/internal/scripted"
)

const changelogEntry = "Punctuation becomes a single hyphen."

// pace streams the replies slowly enough to be followed.
const pace = 4 * time.Millisecond

// script has the coder get it half right and claim success without running the tests.
func script() scripted.Script {
	edit := func(from, to string) scripted.Reply {
		return scripted.Call("edit", scripted.Args{"path": "slugify.sh", "edits": []scripted.Args{{"oldText": from, "newText": to}}})
	}
	byAgent := scripted.ByAgent(map[string]scripted.Script{
		"planner": scripted.Steps(
			scripted.Call("read", scripted.Args{"path": "slugify.sh"}).And("read", scripted.Args{"path": "test.sh"}).
				Saying("First, the script and its tests."),
			scripted.Call("handoff", scripted.Args{"to": "coder", "id": "punctuation", "targets": []string{"slugify.sh", "CHANGELOG.md"},
				"spec": "Turn each run of punctuation into one hyphen, with none at either end. Add a changelog line."}).
				Saying("Only spaces are replaced today. One coder can fix that."),
		),
		"coder": scripted.Steps(
			edit(`s/ /-/g`, `s/[^a-z0-9]\{1,\}/-/g`).Saying("I will replace every run of other characters."),
			scripted.Bash("echo '- "+changelogEntry+"' >> CHANGELOG.md; sleep 2").Saying("Now the changelog, with a slow command."),
			scripted.Text("Done. All the tests pass."),
			edit(`/-/g'`, `/-/g; s/^-//; s/-$//'`).Saying("They do not: I left hyphens at the ends."),
			scripted.Bash("sh test.sh"),
			scripted.Text("Punctuation becomes one hyphen, and none is left at the ends. I ran the tests this time."),
		),
		"reviewer": scripted.Steps(
			scripted.Bash("git diff HEAD").Saying("I will read the change itself."),
			scripted.Call("verdict", scripted.Args{"approve": true, "comments": "The change is small, does what was asked and is in the changelog."}),
		),
	})
	return func(request *scripted.Request) scripted.Reply { return byAgent(request).Paced(pace) }
}

// repeats counts the requests for a step that had been asked for before.
func repeats(requests []*scripted.Request) int {
	type step struct {
		agent  string
		number int
	}
	asked := map[step]bool{}
	for _, request := range requests {
		asked[step{request.Agent(), request.Step()}] = true
	}
	return len(requests) - len(asked)
}
