// Package secret recognises credentials in text, and the files that hold them.
//
// It reports only what has the form of a credential, so that ordinary code is left alone. It cannot find a short
// password or an encoded copy.
package secret

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

// Finding is one credential, or one line of a private key.
type Finding struct {
	// Rule names its kind, such as github-pat.
	Rule string
	// Start and End are offsets in the text.
	Start, End int
}

// PrivateKey is the rule for a key in PEM or PGP armour.
const PrivateKey = "private-key"

const (
	shortestToken = 16
	// How far a rule may look to either side of a token, for the name that it is assigned to.
	reach = 120
)

// Find returns the credentials in text, in order and with no overlap.
func Find(text string) []Finding {
	found := privateKeyLines(text)
	for at := 0; at < len(text); {
		start, end := nextToken(text, at)
		if start == end {
			break
		}
		from, to := max(0, start-reach), min(len(text), end+reach)
		from += strings.LastIndexByte(text[from:start], '\n') + 1
		if newline := strings.IndexByte(text[end:to], '\n'); newline >= 0 {
			to = end + newline
		}
		for _, f := range defaultRules().match(text[from:to]) {
			f.Start, f.End = from+f.Start, from+f.End
			// One that only touches the window may be cut short, and is found again with its own token.
			if f.Start < end && f.End > start {
				found = append(found, f)
			}
		}
		at = end
	}
	return merge(found)
}

// merge sorts findings and joins those that overlap.
func merge(found []Finding) (merged []Finding) {
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Or(a.Start-b.Start, b.End-a.End) })
	for _, f := range found {
		if last := len(merged) - 1; last >= 0 && f.Start < merged[last].End {
			merged[last].End = max(merged[last].End, f.End)
		} else {
			merged = append(merged, f)
		}
	}
	return merged
}

// tokenWeight is 0 for a byte that ends a token. The rest say how far a byte goes to make its token look random.
var tokenWeight = func() (weights [256]uint8) {
	for weight, members := range map[uint8]string{
		1: "abcdefghijklmnopqrstuvwxyz_-+/=.~%!@#$^&*?", 2: "ABCDEFGHIJKLMNOPQRSTUVWXYZ", 9: "0123456789",
	} {
		for _, c := range []byte(members) {
			weights[c] = weight
		}
	}
	return weights
}()

// nextToken finds the next long word that has a digit or eight capitals. Regular expressions are slow, and this keeps
// them away from nearly all of a source file. With no such word it returns an empty range.
func nextToken(text string, at int) (start, end int) {
	for end = at; end < len(text); end++ {
		weight := 0
		for start = end; end < len(text) && tokenWeight[text[end]] > 0; end++ {
			weight += int(tokenWeight[text[end]])
		}
		if length := end - start; length >= shortestToken && weight-length >= 8 {
			return start, end
		}
	}
	return 0, 0
}

var (
	keyHeader = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^-----BEGIN[ A-Z0-9]{0,30}PRIVATE KEY( BLOCK)?-----`)
	})
	// In JSON a key's lines are parted by \n, whose n is not part of the next line.
	keyLine = lazyregexp.New(`(?:\\[nr])?([A-Za-z0-9+/]{40,}=*)`)
	// lastKeyLine matches all that is left between a key's full lines and its footer, if that is one short line.
	lastKeyLine = sync.OnceValue(func() *regexp.Regexp {
		const gap = `(?:\\[nr]|" ?\+|[\s"',])+`
		return regexp.MustCompile(`^` + gap + `([A-Za-z0-9+/]{2,}=*)` + gap + `$`)
	})
)

// privateKeyLines reports a key line by line, so that masking it keeps line numbers and works on its first half too.
func privateKeyLines(text string) (found []Finding) {
	const longestKey = 16 << 10
	for at := 0; ; {
		i := strings.Index(text[at:], "-----BEGIN")
		if i < 0 {
			return found
		}
		header := keyHeader().FindString(text[at+i:])
		if header == "" {
			at += i + 1
			continue
		}
		at += i + len(header)
		body, _, _ := strings.Cut(text[at:min(len(text), at+longestKey)], "-----")
		previous := 0
		for _, line := range keyLine().FindAllStringSubmatchIndex(body, -1) {
			// Code that only mentions the header has no key right after it.
			if line[2]-previous > 2*reach || entropy(body[line[2]:line[3]]) < 2.5 {
				break
			}
			found, previous = append(found, Finding{PrivateKey, at + line[2], at + line[3]}), line[3]
		}
		if last := lastKeyLine().FindStringSubmatchIndex(body[previous:]); previous > 0 && last != nil {
			found = append(found, Finding{PrivateKey, at + previous + last[2], at + previous + last[3]})
		}
	}
}
