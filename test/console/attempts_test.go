package console

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
)

func TestAttemptsAreComparedSideBySide(t *testing.T) {
	t.Parallel()
	source, _ := remote(t, map[string]string{"leap.py": "def leap(year):\n    return False\n"})
	bodies := []string{"return year % 4 == 0", "return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)"}
	var begun atomic.Int32
	goal := scriptedGoal("Tell leap years", scripted.ByAgent(map[string]scripted.Script{
		"judge": scripted.Steps(scripted.Text(`{"winner": "A", "reason": "It is the easier to read."}`)),
		"coder": func(r *scripted.Request) scripted.Reply {
			if r.Step() > 0 {
				return scripted.Text("It now returns `True` for a leap year.")
			}
			return scripted.Call("write", scripted.Args{"path": "leap.py", "content": "def leap(year):\n    " + bodies[begun.Add(1)-1] + "\n"})
		},
	}))
	b := signedIn(t, site, site.Token)
	b.click("a", "New task")
	for _, field := range [][2]string{
		{"goal", goal}, {"files", "git"}, {"url", source.GetGit().GetUrl()}, {"pipeline", "solo"}, {"attempts", "2"}, {"acceptance", "grep '% 4' leap.py"},
	} {
		b.set(field[0], field[1])
	}
	b.click("button", "Submit task")
	b.see(".verdict h2", "Verified")

	b.click(".tabs a", "Attempts")
	b.see(".attempt .won", "It is the easier to read.")
	b.see(".attempt .lost", "Verified")
	b.await(`document.querySelectorAll(".attempt .code.added").length === 2`)
	require.ElementsMatch(t, []string{"    " + bodies[0], "    " + bodies[1]}, b.texts(".attempt .code.added"))
	require.True(t, eval[bool](b, `(([a, b]) => a.top === b.top && a.right < b.left)([...document.querySelectorAll(".attempt .file")].map(e => e.getBoundingClientRect()))`))
	b.inspect("attempts")
}
