package secret

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

const maskStart = "[secret:"

var anyMask = lazyregexp.New(`\[secret:[0-9a-f]{8}\]`)

// maskOf tells credentials apart, and is too short to reveal one.
func maskOf(value string) string {
	sum := sha256.Sum256([]byte(value))
	return fmt.Sprintf("%s%x]", maskStart, sum[:4])
}

// Mask replaces each credential in text with [secret:HASH].
func Mask(text string) string {
	found := merge(append(Find(text), keyFragments(text, true)...))
	if len(found) == 0 {
		return text
	}
	var masked strings.Builder
	done := 0
	for _, f := range found {
		masked.WriteString(text[done:f.Start])
		masked.WriteString(maskOf(text[f.Start:f.End]))
		done = f.End
	}
	return masked.String() + text[done:]
}

// Masks returns the masks that text holds.
func Masks(text string) []string {
	if !strings.Contains(text, maskStart) {
		return nil
	}
	return anyMask().FindAllString(text, -1)
}

// Unmask puts back those credentials that source holds, and leaves other masks as they are.
func Unmask(text, source string) string {
	if !strings.Contains(text, maskStart) {
		return text
	}
	var pairs []string
	for _, f := range append(Find(source), keyFragments(source, false)...) {
		pairs = append(pairs, maskOf(source[f.Start:f.End]), source[f.Start:f.End])
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
