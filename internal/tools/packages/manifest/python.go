package manifest

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

var separators = regexp.MustCompile(`[-_.]+`)

// PythonName returns the one spelling by which PyPI knows a project or an extra.
func PythonName(name string) string {
	return separators.ReplaceAllString(strings.ToLower(strings.TrimSpace(name)), "-")
}

var requirement = regexp.MustCompile(`^([A-Za-z0-9][\w.-]*)\s*(?:\[([^\]]*)\])?\s*(@\s*\S+\s*|\(?\s*[<>=!~][^;]*)?(;.*)?$`)

// ParseRequirement reads a PEP 508 requirement.
func ParseRequirement(text string) (Need, bool) {
	match := requirement.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return Need{}, false
	}
	var extras []string
	for extra := range strings.SplitSeq(match[2], ",") {
		extras = append(extras, PythonName(extra))
	}
	return Need{
		Package: Package{PyPI, PythonName(match[1])}, Extras: strings.Join(extras, ","), Marker: strings.Trim(match[4], "; "),
		Range: strings.Trim(match[3], "() \t"), Elsewhere: strings.HasPrefix(match[3], "@"),
	}, true
}

// appendRequirement skips text that is not a requirement.
func appendRequirement(needs []Need, text string) []Need {
	if need, ok := ParseRequirement(text); ok {
		return append(needs, need)
	}
	return needs
}

var commentOrOption = regexp.MustCompile(`(^|\s)(#|--?[a-z]|\\$).*`)

// ParseRequirements reads a requirements file. It does not follow the files that it includes.
func ParseRequirements(text []byte) (needs []Need) {
	for line := range strings.SplitSeq(string(text), "\n") {
		needs = appendRequirement(needs, commentOrOption.ReplaceAllString(line, ""))
	}
	return needs
}

var (
	setupKeyword = regexp.MustCompile(`(?i)\w*(require|deps|dependenc|extras)\w*["']?\s*\+?[=:]\s*(dict)?[\[({]`)
	setupToken   = regexp.MustCompile(`"([^"\n]*)"(\s*:)?|'([^'\n]*)'(\s*:)?|#.*|[\[({\])}]`)
)

// parseSetupPy takes the strings in lists with names such as install_requires, since the script cannot be run here.
func parseSetupPy(text []byte) (needs []Need) {
	for rest := string(text); ; {
		keyword := setupKeyword.FindStringIndex(rest)
		if keyword == nil {
			return needs
		}
		rest = rest[keyword[1]:]
		for depth := 1; depth > 0; {
			token := setupToken.FindStringSubmatchIndex(rest)
			if token == nil {
				return needs
			}
			switch first, isKey := rest[token[0]], rest[token[1]-1] == ':'; {
			case strings.IndexByte("[({", first) >= 0:
				depth++
			case strings.IndexByte("])}", first) >= 0:
				depth--
			case first != '#' && !isKey:
				needs = appendRequirement(needs, rest[token[0]+1:token[1]-1])
			}
			rest = rest[token[1]:]
		}
	}
}

var (
	cfgKey       = regexp.MustCompile(`^([\w.-]+)\s*[=:]\s*(.*)`)
	toxCondition = regexp.MustCompile(`^\s*[\w!,{}.-]+:\s+`)
)

func parseSetupCfg(text []byte) (needs []Need) {
	var section string
	var wanted bool
	for line := range strings.SplitSeq(string(text), "\n") {
		if strings.HasPrefix(line, "[") {
			section, wanted = strings.Trim(line, "[] "), false
		} else if key := cfgKey.FindStringSubmatch(line); key != nil {
			wanted = section == "options.extras_require" || slices.Contains([]string{"install_requires", "setup_requires", "tests_require", "requires", "deps"}, key[1])
			line = key[2]
		}
		if wanted {
			needs = append(needs, ParseRequirements([]byte(toxCondition.ReplaceAllString(line, "")))...)
		}
	}
	return needs
}

func parsePyproject(text []byte) []Need {
	var document map[string]any
	_ = toml.Unmarshal(text, &document)
	return pyprojectNeeds(document, false)
}

// pyprojectNeeds looks under every key that any tool lists requirements in.
func pyprojectNeeds(table map[string]any, listsNeeds bool) (needs []Need) {
	for key, value := range table {
		wanted := listsNeeds || strings.HasSuffix(key, "dependencies") || slices.Contains([]string{"requires", "dependency-groups", "deps"}, key)
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				if text, ok := item.(string); ok && wanted {
					needs = appendRequirement(needs, text)
				}
			}
		case map[string]any:
			if slices.Contains([]string{"dependencies", "dev-dependencies", "packages", "dev-packages"}, key) {
				needs = append(needs, poetryNeeds(value)...)
			}
			needs = append(needs, pyprojectNeeds(value, wanted && key != "dependencies")...)
		}
	}
	return needs
}

// poetryNeeds reads a table from names to versions, as Poetry and Pipenv have.
func poetryNeeds(table map[string]any) (needs []Need) {
	for name, value := range table {
		details, _ := value.(map[string]any)
		need := Need{Package: Package{PyPI, PythonName(name)}}
		need.Range, _ = value.(string)
		if details != nil {
			need.Range, _ = details["version"].(string)
			extras, _ := details["extras"].([]any)
			for _, extra := range extras {
				text, _ := extra.(string)
				need.Extras += PythonName(text) + ","
			}
		}
		if name != "python" && need.Range != "" {
			needs = append(needs, need)
		}
	}
	return needs
}

func parsePythonLock(text []byte) (needs []Need) {
	type entry struct {
		Name, Version string
		Source        map[string]any
	}
	var lock struct{ Package, Packages []entry }
	_ = toml.Unmarshal(text, &lock)
	for _, e := range append(lock.Package, lock.Packages...) {
		if e.Source["editable"] == nil && e.Source["virtual"] == nil {
			needs = append(needs, Need{Package: Package{PyPI, PythonName(e.Name)}, Version: e.Version, Locked: true})
		}
	}
	return needs
}

func parsePipfileLock(text []byte) (needs []Need) {
	var lock map[string]map[string]struct{ Version string }
	_ = json.Unmarshal(text, &lock)
	delete(lock, "_meta")
	for _, group := range lock {
		for name, entry := range group {
			needs = append(needs, Need{Package: Package{PyPI, PythonName(name)}, Version: strings.TrimPrefix(entry.Version, "=="), Locked: true})
		}
	}
	return needs
}
