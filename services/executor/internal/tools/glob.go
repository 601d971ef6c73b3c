package tools

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

var bracketEscaper = strings.NewReplacer(`\[`, `\[`, `\]`, `\]`, "[", `\[`, "]", `\]`)

// compileGlob matches the end of a path, so that a pattern means the same whichever folder is searched.
// A leading ! turns it round.
func (e *Env) compileGlob(glob string) (func(name string) bool, error) {
	pattern, negated := strings.CutPrefix(norm.NFC.String(glob), "!")
	if path.IsAbs(pattern) {
		pattern = strings.TrimPrefix(pattern, e.Workspace.Path()+"/")
	}
	pattern = strings.TrimSuffix(strings.TrimPrefix(pattern, "./"), "/")
	if pattern == "" {
		pattern = "*"
	}
	// Each pair of braces multiplies the work.
	if len(pattern) > 500 || strings.Count(pattern, "{") > 4 {
		return nil, errors.New("a glob can have 500 characters and 4 pairs of braces")
	}
	// Other tools take a list such as *.js,*.ts, and read src/**.go as any depth.
	if strings.Contains(pattern, ",") && strings.Contains(pattern, "*") && !strings.ContainsAny(pattern, "{[") {
		pattern = "{" + strings.ReplaceAll(pattern, ", ", ",") + "}"
	}
	pattern = strings.ReplaceAll(pattern, "**.", "**/*.")
	wholePath := strings.Contains(pattern, "/")
	if wholePath {
		pattern = "**/" + strings.TrimPrefix(pattern, "/")
	}
	readings := slices.DeleteFunc(bracketReadings(pattern), func(reading string) bool { return !doublestar.ValidatePattern(reading) })
	if len(readings) == 0 {
		return nil, fmt.Errorf("the glob %q is not valid", glob)
	}
	return func(name string) bool {
		name = norm.NFC.String(name)
		if !wholePath {
			name = path.Base(name)
		}
		return slices.ContainsFunc(readings, func(reading string) bool { return doublestar.MatchUnvalidated(reading, name) }) != negated
	}, nil
}

// bracketReadings returns what a pattern can mean. Web frameworks name folders [lang], which is also a glob for one
// letter, so the brackets in any number of leading parts may be plain text.
func bracketReadings(pattern string) []string {
	readings, parts := []string{pattern}, strings.Split(pattern, "/")
	for i, part := range parts {
		parts[i] = bracketEscaper.Replace(part)
		if parts[i] != part {
			readings = append(readings, strings.Join(parts, "/"))
		}
	}
	return readings
}
