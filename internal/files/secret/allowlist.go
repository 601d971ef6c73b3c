package secret

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// AllowlistFile is where a repository says which findings are no secret, in gitleaks' format.
const AllowlistFile = ".gitleaks.toml"

// Allowlist names values and files that are no secret. Paths and Regexes are regular expressions.
type Allowlist struct {
	Paths, Regexes, Stopwords []string
}

// ParseAllowlist reads the top-level allowlists of a gitleaks configuration as one. It passes over those that hold
// only under a further condition.
func ParseAllowlist(text []byte) (Allowlist, error) {
	type entry struct {
		Allowlist
		Condition   string
		TargetRules []string
	}
	var file struct {
		Allowlist  entry
		Allowlists []entry
	}
	var all Allowlist
	if err := toml.Unmarshal([]byte(strings.TrimPrefix(string(text), "\ufeff")), &file); err != nil {
		return all, fmt.Errorf("%s: %w", AllowlistFile, err)
	}
	for _, list := range append(file.Allowlists, file.Allowlist) {
		if !strings.EqualFold(list.Condition, "and") && len(list.TargetRules) == 0 {
			all = Allowlist{append(all.Paths, list.Paths...), append(all.Regexes, list.Regexes...), append(all.Stopwords, list.Stopwords...)}
		}
	}
	for _, pattern := range slices.Concat(all.Paths, all.Regexes) {
		if _, err := regexp.Compile(pattern); err != nil {
			return Allowlist{}, fmt.Errorf("%s: %w", AllowlistFile, err)
		}
	}
	return all, nil
}

// AllowsPath reports whether a file may hold anything.
func (a Allowlist) AllowsPath(path string) bool { return matchesAny(a.Paths, path) }

// AllowsValue reports whether a value is known to be no secret.
func (a Allowlist) AllowsValue(value string) bool {
	lower := strings.ToLower(value)
	return slices.ContainsFunc(a.Stopwords, func(word string) bool { return strings.Contains(lower, strings.ToLower(word)) }) ||
		matchesAny(a.Regexes, value)
}

// matchesAny compiles as it goes, since it runs only once something has been found.
func matchesAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := regexp.MatchString(pattern, text) // a pattern that does not compile allows nothing
		return matched
	})
}

// AllowMark is gitleaks' comment for a value that is no secret.
const AllowMark = "gitleaks:allow"

// FindUnmarked is Find, less the credentials that have AllowMark on their line or on one of the two above.
func FindUnmarked(text string) (unmarked []Finding) {
	findings := Find(text)
	if len(findings) == 0 || !strings.Contains(text, AllowMark) {
		return findings
	}
	lines := strings.Split(text, "\n")
	line, counted, marked := 0, 0, false
	for i, f := range findings {
		previous := line
		line, counted = line+strings.Count(text[counted:f.Start], "\n"), f.Start
		// A key's later lines share the mark of its first, which can stand above its header.
		if sameKey := i > 0 && f.Rule == PrivateKey && findings[i-1].Rule == f.Rule && line <= previous+1; !sameKey {
			marked = slices.ContainsFunc(lines[max(0, line-2):line+1], func(l string) bool { return strings.Contains(l, AllowMark) })
		}
		if !marked {
			unmarked = append(unmarked, f)
		}
	}
	return unmarked
}
