package cli

import (
	"fmt"

	tea "charm.land/bubbletea/v2"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/insight"
)

// replayScreen shows a task one step at a time.
type replayScreen struct {
	out           *terminal.Printer
	trace         *insight.Trace
	steps         []*insight.Step
	at, scroll    int
	width, height int
}

func (r *replayScreen) Init() tea.Cmd { return nil }

func (r *replayScreen) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	before := r.at
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		r.width, r.height = message.Width, message.Height
	case tea.KeyPressMsg:
		switch message.String() {
		case "q", "esc", "ctrl+c":
			return r, tea.Quit
		case "right", "l", "n", "enter", "space":
			r.at++
		case "left", "h", "p":
			r.at--
		case "home", "g":
			r.at = 0
		case "end", "G":
			r.at = len(r.steps) - 1
		case "e":
			r.at = r.nextProblem()
		case "down", "j":
			r.scroll++
		case "up", "k":
			r.scroll--
		case "pgdown":
			r.scroll += r.height - 2
		case "pgup":
			r.scroll -= r.height - 2
		}
	}
	r.at = min(max(r.at, 0), len(r.steps)-1)
	if r.at != before {
		r.scroll = 0
	}
	r.scroll = max(0, min(r.scroll, len(r.lines())-r.height+1))
	return r, nil
}

// nextProblem finds the next step with a call that did not work, an error or a recovery.
func (r *replayScreen) nextProblem() int {
	for i := r.at + 1; i < len(r.steps); i++ {
		if r.steps[i].Troubled() {
			return i
		}
	}
	return r.at
}

func (r *replayScreen) lines() []string {
	return drawn(r.out, r.width, func(out *terminal.Printer) { render.Step(out, r.trace, r.steps[r.at]) })
}

func (r *replayScreen) View() tea.View {
	footer := drawn(r.out, r.width, func(out *terminal.Printer) {
		out.Printf("%s %s\n", terminal.Reverse.Of(fmt.Sprintf(" %d of %d ", r.at+1, len(r.steps))),
			terminal.Dim.Of("←→ step  ↑↓ scroll  g/G first/last  e next trouble  q quit"))
	})
	return screenOf(r.height, r.lines()[r.scroll:], footer)
}
