package chat

import (
	"fmt"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"

func (s *screen) View() tea.View {
	if s.left {
		return tea.NewView("")
	}
	p := s.page
	above := []string{"", s.statusLine(), p.styled(terminal.Dim, strings.Repeat("─", p.width))}
	if above[1] == "" {
		above = above[1:]
	}
	var input []string
	if s.picker != nil {
		input = s.picker.view(p)
	} else {
		input = append(strings.Split(s.editor.View(), "\n"), s.footer()...)
	}
	above = append(last(s.inProgress(), s.height-len(above)-len(input)-1), above...)
	view := tea.NewView(strings.Join(append(above, input...), "\n"))
	if cursor := s.editor.Cursor(); cursor != nil && s.picker == nil {
		cursor.Y += len(above)
		view.Cursor = cursor
	}
	return view
}

// inProgress shows what is not yet in the record.
func (s *screen) inProgress() (lines []string) {
	p, t := s.page, s.transcript
	if s.replaying {
		return nil
	}
	if t.reply != "" {
		lines = spaced(p.markdown(t.reply))
	} else if t.reasoning != "" {
		const reasoningLines = 3
		lines = spaced(last(p.prose("", terminal.Dim, t.reasoning), reasoningLines))
	}
	var waiting []string
	for i, call := range t.running {
		waiting = append(waiting, callLine(p, terminal.Yellow.Of("•"), call))
		if i == 0 && t.printed != "" {
			for _, line := range last(strings.Split(strings.TrimSpace(t.printed), "\n"), outputLines) {
				waiting = append(waiting, "  "+p.narrowed(2).brief(terminal.Dim, line))
			}
		}
	}
	for _, text := range t.queued {
		waiting = append(waiting, p.brief(terminal.Dim, "queued: "+abridged(text)))
	}
	return append(lines, spaced(waiting)...)
}

// activity says what the user is waiting for, or is empty.
func (s *screen) activity() string {
	switch {
	case len(s.jobs) > 0:
		return s.jobs[0].label
	case s.replaying:
		return "opening"
	case s.interrupting:
		return "stopping"
	case s.transcript.question() != nil:
		return ""
	}
	for _, waits := range s.transcript.waits {
		for _, wait := range waits {
			if wait.GetKind() != harnessv1.WaitKind_WAIT_KIND_INPUT {
				return "waiting: " + wait.GetMessage()
			}
		}
	}
	return s.transcript.activity
}

func (s *screen) statusLine() string {
	activity, frames := s.activity(), []rune(spinner)
	switch {
	case s.warned:
		return s.page.brief(terminal.Yellow, "Ctrl-C again leaves. The conversation is kept.")
	case activity == "" && s.transcript.question() != nil:
		return s.page.brief(terminal.Yellow, "Approve? Type y, or n and a reason, then Enter.")
	case activity == "":
		return ""
	case s.away:
		activity = "reconnecting to the server; nothing is lost"
	}
	return s.page.brief(terminal.Cyan, fmt.Sprintf("%c %s (%s)", frames[s.ticks%len(frames)], activity, time.Since(s.busySince).Truncate(time.Second)))
}

func (s *screen) footer() []string {
	if fitting := s.completions(); len(fitting) > 0 {
		return s.page.draw(func(out *terminal.Printer) { commandTable(out, fitting[:min(len(fitting), pickerRows)]) })
	}
	if files := s.files.matching(s.editor.Value()); len(files) > 0 {
		for i, name := range files {
			files[i] = "  " + s.page.narrowed(2).brief(terminal.Cyan, name)
		}
		return files
	}
	t := s.transcript
	if t.model == nil {
		return []string{s.page.brief(terminal.Dim, "Enter sends · / for commands · Ctrl-D leaves")}
	}
	facts := []string{t.model.GetModel()}
	if t.tokens > 0 {
		facts = append(facts, fmt.Sprintf("%s of %s tokens", render.Count(t.tokens), render.Count(t.model.GetContextWindow())))
	}
	facts = append(facts, render.Cost(&t.spent))
	if t.activity != "" {
		facts = append(facts, "Enter steers · Ctrl-C stops")
	}
	return []string{s.page.brief(terminal.Dim, strings.Join(facts, " · "))}
}
