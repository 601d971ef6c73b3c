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
