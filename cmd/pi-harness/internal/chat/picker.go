package chat

import "github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"

const pickerRows = 10

// picker is a list to choose from, which takes the editor's place.
type picker struct {
	title  string
	items  []string
	at     int
	choose func(index int)
}

// press takes a key, and reports whether the picker is done with.
func (c *picker) press(key string) (done bool) {
	switch key {
	case "up", "k", "ctrl+p":
		c.at = max(c.at-1, 0)
	case "down", "j", "ctrl+n":
		c.at = min(c.at+1, len(c.items)-1)
	case "enter":
		c.choose(c.at)
		return true
	}
	return key == "esc" || key == "ctrl+c"
}

func (c *picker) view(p page) []string {
	lines := []string{p.brief(terminal.Bold, c.title)}
	first := max(0, min(c.at-pickerRows/2, len(c.items)-pickerRows))
	for i := first; i < min(first+pickerRows, len(c.items)); i++ {
		lead, style := "  ", terminal.Plain
		if i == c.at {
			lead, style = "→ ", terminal.Cyan
		}
		lines = append(lines, lead+p.narrowed(2).brief(style, c.items[i]))
	}
	return append(lines, p.brief(terminal.Dim, "↑ ↓ move · Enter chooses · Esc goes back"))
}
