package secret

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	gitleaks "github.com/zricethezav/gitleaks/v8/config"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

// rule is an entry of a gitleaks configuration. Gitleaks' own engine compiles every rule at start and links in archive
// readers and a template library, so only its rules are used, and each is compiled when its keyword is first seen.
type rule struct {
	ID, Regex, Path string
	SecretGroup     int
	Entropy         float64
	Keywords        []string
	Allowlists      []Allowlist

	// allowsNames passes over values that isName is true of.
	allowsNames bool
	compiled    func() *regexp.Regexp
}

// unusedRules match by guesswork that often hits ordinary code, or match identifiers that are public.
var unusedRules = []string{"generic-api-key", "curl-auth-", PrivateKey, "-client-id", "-pub-", "-public-key", "sourcegraph-"}

const (
	passwordName = `(?i:passw(?:or)?d|passphrase|_pass|_pwd)`
	otherName    = `(?i:secret(?:_?access)?(?:_?key)?(?:_?base)?|api_?key|(?:access|refresh|auth|api)[_-]?token|(?:^|[^\w?-])token)|_TOKEN`
	assigned     = `["']?[ \t]*[=:][ \t]*["']?`
	valueEnd     = `(?:["'\s,;]|$)`
	// An account or a contract on a blockchain has a public address, which is shorter than its key.
	publicAddress = `^0x[0-9a-fA-F]{40}$`
)

var placeholders = []string{"example", "test", "fake", "dummy", "change", "12345"}

// ownRules take the place of the generic rule: they need a name or a position that says that the value is secret.
var ownRules = []*rule{
	{
		ID: "assigned-secret", Entropy: 3.5, Keywords: []string{"secret", "pass", "pwd", "token", "key"}, allowsNames: true,
		Regex: `(?:` + passwordName + `|` + otherName + `)` + assigned + `([\w+/-]{16,}=*)` + valueEnd,
		// Words joined by capitals or punctuation are a variable's name or a placeholder.
		Allowlists: []Allowlist{{Regexes: []string{`^\D*(\d+\D*){0,2}$`, publicAddress}, Stopwords: placeholders}},
	},
	{
		ID: "assigned-password", Entropy: 3.5, Keywords: []string{"pass", "pwd"},
		Regex: passwordName + assigned + `([A-Za-z0-9][\w+/!@#$%^&*?~-]{15,})` + valueEnd,
		// It has to mix symbols, digits and both cases, as a generated password does and an expression does not.
		Allowlists: []Allowlist{{Regexes: []string{`^[\w+/-]*$`, `^\D*$`, `^[^a-z]*$`, `^[^A-Z]*$`}, Stopwords: append([]string{"passw", "ssw0rd"}, placeholders...)}},
	},
	{
		ID: "bearer-token", Entropy: 3.5, Keywords: []string{"bearer", "authorization"}, allowsNames: true,
		Regex:      `(?i:bearer|authorization` + assigned + `token) +([\w+/.~-]{24,}=*)`,
		Allowlists: []Allowlist{{Regexes: []string{`^\D*$`, `^[A-Z0-9]+(_[A-Z0-9]+)+$`}, Stopwords: placeholders}},
	},
	{
		ID: "password-in-url", Entropy: 3.5, Keywords: []string{"://"}, Regex: `://[\w.%+-]*:([\w.%+=~-]{16,})@`,
		Allowlists: []Allowlist{{Regexes: []string{`^\D*$`}, Stopwords: []string{"example", "password", "12345"}}},
	},
}

var (
	joinedParts = lazyregexp.New(`^[a-z0-9]{1,15}([-_/]+[a-z0-9]{1,15})+$`)
	word        = lazyregexp.New(`^[a-z]{3,}\d?$`)
)

// isName reports whether a value is lowercase words joined by punctuation, as the name of a resource or a variable is.
// The parts of a UUID are no words.
func isName(value string) bool {
	words := 0
	for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune("-_/", r) }) {
		if word().MatchString(part) && strings.Trim(part, "0123456789abcdef") != "" {
			words++
		}
	}
	return words >= 2 && joinedParts().MatchString(value)
}

type keyword struct {
	text string
	rule *rule
}

type ruleSet struct {
	// byStart holds the keywords by their first two bytes.
	byStart map[string][]keyword
	allowed Allowlist
}

var defaultRules = sync.OnceValue(func() *ruleSet {
	var file struct {
		Allowlist Allowlist
		Rules     []*rule
	}
	if err := toml.Unmarshal([]byte(gitleaks.DefaultConfig), &file); err != nil {
		panic(err) // the text is part of the binary, and the tests read it
	}
	set := &ruleSet{byStart: map[string][]keyword{}, allowed: file.Allowlist}
	for _, r := range slices.Concat(file.Rules, ownRules) {
		if r.Path != "" || slices.ContainsFunc(unusedRules, func(part string) bool { return strings.Contains(r.ID, part) }) {
			continue
		}
		// Gitleaks wants a quote or a space after a token. In a URL or a log line, other punctuation follows.
		pattern := strings.Replace(r.Regex, `(?:[\x60'"\s;]|`, `(?:[\x60'"\s;&,)<@]|`, 1)
		r.compiled = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
		for _, text := range r.Keywords {
			set.byStart[text[:2]] = append(set.byStart[text[:2]], keyword{text, r})
		}
	}
	return set
})

// match tries each rule whose keyword is in the line.
func (s *ruleSet) match(line string) (found []Finding) {
	var tried []*rule
	lower := strings.ToLower(line)
	for i := 0; i+2 <= len(lower); i++ {
		for _, k := range s.byStart[lower[i:i+2]] {
			if strings.HasPrefix(lower[i:], k.text) && !slices.Contains(tried, k.rule) {
				tried, found = append(tried, k.rule), append(found, s.apply(k.rule, line)...)
			}
		}
	}
	return found
}

func (s *ruleSet) apply(r *rule, line string) (found []Finding) {
	for _, groups := range r.compiled().FindAllStringSubmatchIndex(line, -1) {
		group := cmp.Or(r.SecretGroup, 1)
		// In some rules the first group is only a piece of the credential.
		if 2*group >= len(groups) || groups[2*group+1]-groups[2*group] < shortestToken {
			group = 0
		}
		start, end := groups[2*group], groups[2*group+1]
		value := line[start:end]
		allows := func(list Allowlist) bool { return list.AllowsValue(value) }
		if entropy(value) > r.Entropy && !allows(s.allowed) && !slices.ContainsFunc(r.Allowlists, allows) && (!r.allowsNames || !isName(value)) {
			found = append(found, Finding{r.ID, start, end})
		}
	}
	return found
}

// entropy returns Shannon's, in bits a byte.
func entropy(text string) (bits float64) {
	var counts [256]int
	for _, c := range []byte(text) {
		counts[c]++
	}
	for _, count := range counts {
		if count > 0 {
			share := float64(count) / float64(len(text))
			bits -= share * math.Log2(share)
		}
	}
	return bits
}
