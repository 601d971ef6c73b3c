package tool

import (
	"bytes"
	"io"
	"regexp"
	"sync"
)

// A longer line is passed on in pieces.
const longestFoldedLine = 64 << 10

// terminalCode matches colours, cursor movements, titles and links.
var terminalCode = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\)|\([A-Z0-9])`)
})

// Folder is a writer that drops what only a terminal needs: colour codes, and every state of a progress bar but its last.
// Text before a carriage return is dropped only if the same words follow it, so a message that a bar wrote over stays.
// Writes may be concurrent.
type Folder struct {
	mu  sync.Mutex
	out io.Writer
	// line is the text since the last line feed or carriage return, and drawn is what it may replace.
	line, drawn []byte
}

// NewFolder returns a Folder that writes to out, whose errors it ignores. Call Flush after the last write.
func NewFolder(out io.Writer) *Folder { return &Folder{out: out} }

func (f *Folder) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for rest := p; len(rest) > 0; {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			f.line = append(f.line, rest...)
			if len(f.line) > longestFoldedLine {
				f.endLine("")
			}
			break
		}
		f.line = append(f.line, rest[:end]...)
		if rest[end] == '\n' {
			f.endLine("\n")
		} else {
			f.redraw()
		}
		rest = rest[end+1:]
	}
	return len(p), nil
}

// Flush writes a last line that has no end.
func (f *Folder) Flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.endLine("")
}

// Inspect calls look with the progress bar that is being held back, if any. Nothing is written meanwhile.
func (f *Folder) Inspect(look func(drawn []byte)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	look(f.drawn)
}

// redraw makes the current line the one that is drawn, and passes on the one before unless this replaces it.
func (f *Folder) redraw() {
	if bytes.IndexByte(f.line, 0x1b) >= 0 {
		f.line = terminalCode().ReplaceAll(f.line, nil)
	}
	if len(f.drawn) > 0 && len(bytes.TrimSpace(f.line)) == 0 {
		f.line = f.line[:0]
		return
	}
	if len(bytes.TrimSpace(f.drawn)) > 0 && !bytes.Equal(letters(f.drawn), letters(f.line)) {
		_, _ = f.out.Write(append(f.drawn, '\r'))
	}
	f.drawn, f.line = f.line, f.drawn[:0]
}

func (f *Folder) endLine(ending string) {
	if ending == "\n" && len(f.line) == 0 && len(f.drawn) > 0 {
		ending = "\r\n"
	}
	f.redraw()
	_, _ = f.out.Write(append(f.drawn, ending...))
	f.drawn = f.drawn[:0]
}

func letters(text []byte) []byte {
	return bytes.Map(func(r rune) rune {
		if 'a' <= r|0x20 && r|0x20 <= 'z' {
			return r
		}
		return -1
	}, text)
}
