package tool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"
)

// What a model is shown of one result.
const (
	MaxLines = 2000
	MaxBytes = 50 * 1024
)

// Clean returns valid UTF-8 with no NUL. Each byte that had to go is shown as \xNN.
func Clean(text string) string {
	if utf8.ValidString(text) && strings.IndexByte(text, 0) < 0 {
		return text
	}
	var clean strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == 0 || r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&clean, `\x%02x`, text[0])
		} else {
			clean.WriteString(text[:size])
		}
		text = text[size:]
	}
	return clean.String()
}

// Head returns at most limit bytes from the start of text, without splitting a character.
func Head(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for back := 0; back < utf8.UTFMax-1 && limit > 0 && !utf8.RuneStart(text[limit]); back++ {
		limit--
	}
	return text[:limit]
}

// WithNotes puts the harness's remarks after a tool's output, each in brackets on a line of its own.
func WithNotes(output string, notes ...string) string {
	if len(notes) == 0 {
		return output
	}
	output = strings.TrimSuffix(output, "\n")
	if output != "" {
		output += "\n\n"
	}
	return output + "[" + strings.Join(notes, "]\n[") + "]"
}

// Masker hides secrets. Its zero value hides none.
type Masker struct {
	// known is shared by a Masker's copies.
	known *knownSecrets
	// Others hides secrets that are known by their form and not by their value.
	Others func(text string) string
}

type knownSecrets struct {
	mu       sync.Mutex
	values   []string
	replacer atomic.Pointer[strings.Replacer]
}

// Mask is what stands for one of a Masker's values.
const Mask = "[secret]"

// Shorter values would match ordinary text, and masking them would show what they are.
const shortestSecret = 4

// NewMasker returns a Masker for these values.
func NewMasker(secrets ...string) Masker {
	m := Masker{known: new(knownSecrets)}
	m.Add(secrets...)
	return m
}

// Add makes a Masker from NewMasker, and its copies, hide more values. Each line of a value with several is hidden on
// its own too, since search tools show single lines.
func (m Masker) Add(secrets ...string) {
	m.known.mu.Lock()
	defer m.known.mu.Unlock()
	values := m.known.values
	for _, secret := range secrets {
		secret = strings.TrimSpace(secret)
		if len(secret) >= shortestSecret {
			values = append(values, secret)
		}
		for line := range strings.Lines(secret) {
			line = strings.TrimSpace(line)
			if len(line) >= 4*shortestSecret && line != secret {
				values = append(values, line)
			}
		}
	}
	if len(values) == 0 {
		return
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	m.known.values = slices.Compact(values)
	var pairs []string
	for _, value := range m.known.values {
		pairs = append(pairs, value, Mask)
	}
	m.known.replacer.Store(strings.NewReplacer(pairs...))
}

// Mask hides each secret in text.
func (m Masker) Mask(text string) string {
	if m.HasValues() {
		text = m.known.replacer.Load().Replace(text)
	}
	if m.Others != nil {
		text = m.Others(text)
	}
	return text
}

// HasValues reports whether the Masker can produce Mask.
func (m Masker) HasValues() bool { return m.known != nil && m.known.replacer.Load() != nil }

// HidesValueIn reports whether text holds one of the Masker's values.
func (m Masker) HidesValueIn(text string) bool {
	return m.HasValues() && m.known.replacer.Load().Replace(text) != text
}

// Tail is a writer that keeps the end of what it is given, in bounded memory. It is safe for concurrent use.
type Tail struct {
	mu    sync.Mutex
	kept  []byte
	total int64
}

// A Tail keeps more than it shows, so that a secret is masked whole before the cut is made.
const tailKept = 2 * MaxBytes

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.total += int64(len(p))
	if len(p) > tailKept {
		t.kept = t.kept[:0]
	}
	t.kept = append(t.kept, p[max(0, len(p)-tailKept):]...)
	if len(t.kept) > 2*tailKept {
		t.kept = append(t.kept[:0], t.kept[len(t.kept)-tailKept:]...)
	}
	return len(p), nil
}

// Held returns the bytes that are kept and how many earlier ones were lost, as of one moment.
func (t *Tail) Held() (kept string, lost int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.kept), t.total - int64(len(t.kept))
}

// Kept returns the bytes that are held, as they were written.
func (t *Tail) Kept() string {
	kept, _ := t.Held()
	return kept
}

// Text returns the last MaxLines lines or MaxBytes bytes, masked and clean, and whether anything is left out.
func (t *Tail) Text(masker Masker) (text string, cut bool) {
	kept, lost := t.Held()
	text, cut = End(Clean(masker.Mask(kept)), MaxBytes, MaxLines)
	return text, cut || lost > 0
}

// Last returns about the last limit bytes as clean text, after a note if anything is left out. limit must be
// under twice MaxBytes.
func (t *Tail) Last(limit int) string {
	text := t.Kept()
	if len(text) <= limit {
		return Clean(text)
	}
	text = text[len(text)-limit:]
	// Half of a secret would get past masking, so the word that was cut goes too.
	return "[earlier output is cut]\n" + Clean(text[strings.IndexAny(text[:limit/2], " \n")+1:])
}

// End returns the last lines of valid UTF-8 that fit both limits, and whether anything is left out.
func End(text string, maxBytes, maxLines int) (_ string, cut bool) {
	if len(text) > maxBytes {
		start := len(text) - maxBytes
		if i := strings.IndexByte(text[start-1:len(text)-1], '\n'); i >= 0 {
			start += i
		}
		for !utf8.RuneStart(text[start]) {
			start++
		}
		text, cut = text[start:], true
	}
	for extra := strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1 - maxLines; extra > 0; extra-- {
		text, cut = text[strings.IndexByte(text, '\n')+1:], true
	}
	return text, cut
}
