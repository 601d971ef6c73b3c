package instructions

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/skill"
)

const maxRules = 500

// ruleFolders are those of Claude Code, Cursor and Copilot, each with the field that lists a rule's globs.
var ruleFolders = []struct{ dir, globs string }{
	{".claude/rules", "paths"}, {".cursor/rules", "globs"}, {".github/instructions", "applyto"},
}

// rule is a file of instructions that applies always, to files that match its globs, or when its description fits.
type rule struct {
	path, description string
	always            bool
	globs             []string
}

func (l *loader) rules() (rules []rule) {
	for i, folder := range ruleFolders {
		_ = fs.WalkDir(l.files, folder.dir, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || path.Ext(name) != ".md" && path.Ext(name) != ".mdc" {
				return nil // most repositories have none of these folders
			}
			if len(rules) == maxRules {
				l.problem("Only the first %d rule files are used.", maxRules)
				return fs.SkipAll
			}
			text, _, err := skill.ReadText(l.files, name, maxBytes)
			if err != nil {
				l.problem("%s is left out: %v.", name, err)
				return nil
			}
			fields, _ := skill.SplitFrontMatter(text)
			r := rule{path: name, description: fields.Text("description"), globs: fields.Globs(folder.globs)}
			r.always = fields.Bool("alwaysapply") || i == 0 && len(r.globs) == 0
			rules = append(rules, r)
			return nil
		})
	}
	return rules
}

// matches reads a glob as .gitignore does: with no slash it matches at any depth, and a folder stands for all in it.
func (r rule) matches(name string) bool {
	// Each pair of braces multiplies the work.
	globs := slices.DeleteFunc(slices.Clone(r.globs), func(glob string) bool { return strings.Count(glob, "{") > 4 })
	_, matches := policy.MatchPath(globs, name)
	return matches
}
