package terminal

// Style is a colour or weight. It shows only on a terminal.
type Style string

// The values are SGR parameters.
const (
	Plain   Style = ""
	Bold    Style = "1"
	Dim     Style = "2"
	Reverse Style = "7"
	Red     Style = "31"
	Green   Style = "32"
	Yellow  Style = "33"
	Blue    Style = "34"
	Magenta Style = "35"
	Cyan    Style = "36"
)

// Span is untrusted text with a style.
type Span struct {
	Style Style
	Text  string
}

// Of gives text this style.
func (s Style) Of(text string) Span { return Span{s, text} }

func (s Style) wrap(safe string, colour bool) string {
	if !colour || s == Plain || safe == "" {
		return safe
	}
	return "\x1b[" + string(s) + "m" + safe + "\x1b[0m"
}
