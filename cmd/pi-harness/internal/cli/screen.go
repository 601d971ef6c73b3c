package cli

import (
	"context"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
)

// fullScreen runs an interactive view until it quits.
func (a *app) fullScreen(ctx context.Context, view tea.Model) error {
	_, err := tea.NewProgram(view, tea.WithContext(ctx), tea.WithInput(a.stdin), tea.WithOutput(a.stdout), tea.WithoutSignalHandler()).Run()
	return err
}

// drawn returns the lines that draw prints. Those wider than the screen are broken, so that nothing is cut off.
func drawn(like *terminal.Printer, width int, draw func(*terminal.Printer)) []string {
	var text strings.Builder
	draw(like.Into(&text, width))
	styled := strings.ReplaceAll(strings.TrimSuffix(text.String(), "\n"), "\t", "    ")
	return strings.Split(ansi.Hardwrap(styled, width, true), "\n")
}

// screenOf fills a screen of the given height, with the footer at the bottom.
func screenOf(height int, body, footer []string) tea.View {
	lines := make([]string, max(0, height-len(footer)))
	copy(lines, body)
	view := tea.NewView(strings.Join(append(lines, footer...), "\n"))
	view.AltScreen = true
	return view
}
