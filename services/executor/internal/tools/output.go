package tools

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/tool"
)

const (
	// How much of a long output's start is saved for later reading, beside its end.
	maxSaved = 8 << 20
	// The start gets a fifth of what is shown: the first error is often there, and the verdict is at the end.
	headBytes, headLines = tool.MaxBytes / 5, tool.MaxLines / 5
)

// output collects what a tool prints, in bounded memory. Writes may not be concurrent.
type output struct {
	start []byte
	// end holds what came after start was full.
	end tool.Tail
}

func (o *output) Write(p []byte) (int, error) {
	room := min(len(p), maxSaved-len(o.start))
	o.start = append(o.start, p[:room]...)
	if room < len(p) {
		_, _ = o.end.Write(p[room:])
	}
	return len(p), nil
}

func (o *output) String() string {
	end, lost := o.end.Held()
	if lost > 0 {
		return fmt.Sprintf("%s\n[%d bytes were not kept.]\n%s", o.start, lost, end)
	}
	return string(o.start) + end
}

// fit masks text and cuts out its middle if it is too long for a model. The whole is then saved where read, grep and
// commands find it, in a file that is named after key, so that the same call gives the same result.
func (e *Env) fit(text, key string) string {
	// More is masked than can be shown, so that no cut splits a secret.
	const margin = 2 * tool.MaxBytes
	shown := text
	if len(text) > 2*margin {
		shown = text[:margin] + text[len(text)-margin:]
	}
	shown = tool.Clean(e.Masker.Mask(shown))
	if len(text) <= 2*margin && len(shown) <= tool.MaxBytes && strings.Count(strings.TrimSuffix(shown, "\n"), "\n") < tool.MaxLines {
		return shown
	}
	const noteBytes = 300
	head := firstLines(tool.Head(shown, headBytes), headLines)
	tail, _ := tool.End(shown[len(head):], tool.MaxBytes-headBytes-noteBytes, tool.MaxLines-headLines-2)
	first := strings.Count(head, "\n") + 1
	last := strings.Count(strings.TrimSuffix(text, "\n"), "\n") - strings.Count(strings.TrimSuffix(tail, "\n"), "\n")
	note := fmt.Sprintf("Lines %d-%d are left out.", first, max(first, last))
	sum := sha256.Sum256([]byte(key))
	if saved, err := e.Workspace.SaveOutput(fmt.Sprintf("%x.log", sum[:4]), text); err == nil {
		note += " Read or grep " + saved + " for them."
	}
	return strings.TrimSuffix(head, "\n") + "\n[" + note + "]\n" + tail
}

// newest returns the last few lines that a running command has written through folder, for people to watch.
func (e *Env) newest(folder *tool.Folder, printed *output) string {
	// Far more is masked than is shown, since a private key is known by its first line.
	const masked, shownBytes, shownLines = 20 << 10, 2 << 10, 10
	var text string
	folder.Inspect(func(drawn []byte) {
		text = string(printed.start[max(0, len(printed.start)-masked):]) + printed.end.Kept() + string(drawn)
	})
	text, _ = tool.End(tool.Clean(e.Masker.Mask(text)), shownBytes, shownLines)
	return text
}

// firstLines returns up to count whole lines, or all of text if it has no line end.
func firstLines(text string, count int) string {
	end := 0
	for range count {
		end += strings.IndexByte(text[end:], '\n') + 1
	}
	if end == 0 {
		return text
	}
	return text[:end]
}
