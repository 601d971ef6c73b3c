// Package instructions reads the files in which a repository instructs coding agents, whichever agent they were
// written for: those for the whole repository, those of a folder, and rules for files that match a glob.
package instructions

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/shorten"
	"github.com/piharness/pi-harness/internal/tools/skill"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

const (
	// maxBytes bounds one load, since every later request pays for it. What does not fit is named instead.
	maxBytes = 64 << 10
	// maxImportDepth is Claude Code's.
	maxImportDepth = 5
	maxNamed       = 40
)

// families lists each agent's files. Teams keep the same advice for several agents, so of a folder's families only
// the first is loaded, and the others are named.
var families = [][]string{
	{"AGENTS.override.md"}, {"AGENTS.md"}, {"AGENTS.MD"},
	{"CLAUDE.md", "CLAUDE.MD", ".claude/CLAUDE.md", "CLAUDE.local.md"},
	{"GEMINI.md"}, {".github/copilot-instructions.md"}, {".cursorrules"},
}

// Loaded is text for a model.
type Loaded struct {
	Text string
	// Files names what Text holds.
	Files []string
	// Problems tells the user what it lacks.
	Problems []string
}

// Repository is what applies from the start, and the rules that apply later.
type Repository struct {
	Loaded
	scoped []rule
}

// Load reads the instructions at a repository's root.
func Load(files fs.FS) Repository {
	l := newLoader(files)
	l.folder(".")
	var scoped []rule
	for _, r := range l.rules() {
		switch {
		case r.always:
			l.add(r.path, 0)
		case len(r.globs) > 0:
			scoped = append(scoped, r)
		case r.description != "":
			l.named = append(l.named, fmt.Sprintf("%s (%s)", r.path, tool.Head(r.description, 200)))
		}
	}
	return Repository{l.result(), scoped}
}

// For returns the instructions that come with some files and are not in seen, to which it adds them: those of the
// folders above each file, and the rules that match it.
func (r Repository) For(files fs.FS, paths []string, seen map[string]bool) Loaded {
	l := newLoader(files)
	for _, name := range r.Files {
		seen[name] = true
	}
	l.seen = seen
	for _, name := range paths {
		seen[name] = true // the agent has just read or written it
	}
	for _, name := range paths {
		for i, c := range name {
			if c == '/' && !seen[name[:i+1]] {
				seen[name[:i+1]] = true
				l.folder(name[:i])
			}
		}
		for _, scoped := range r.scoped {
			if !seen[scoped.path] && scoped.matches(name) {
				l.add(scoped.path, 0)
			}
		}
	}
	return l.result()
}

type loader struct {
	files fs.FS
	seen  map[string]bool
	room  int

	loaded       Loaded
	parts, named []string
	// cut names the files that did not fit.
	cut []string
	// imports wait until the files that apply directly have had their share of the room.
	imports []imported
}

type imported struct {
	name  string
	depth int
}

func newLoader(files fs.FS) *loader {
	return &loader{files: files, seen: map[string]bool{}, room: maxBytes}
}

func (l *loader) folder(dir string) {
	first := ""
	for _, family := range families {
		leads := first == ""
		for _, name := range family {
			name = path.Join(dir, name)
			// In a subfolder that is .claude itself, the file belongs to the folder above.
			if path.Base(dir) == ".claude" || name == path.Join(dir, "AGENTS.md") && strings.HasSuffix(first, ".override.md") {
				continue
			}
			text, _ := l.read(name)
			switch {
			case text == "":
			case leads || slices.Contains(importsOf(name, text), first):
				l.add(name, 0)
				first = cmp.Or(first, name)
			case !l.seen[name] && !l.holds(text):
				l.named = append(l.named, name)
			}
		}
	}
}

// read returns a file without its front matter, or "" if there is none to read.
func (l *loader) read(name string) (text string, whole bool) {
	info, err := fs.Stat(l.files, name)
	if err == nil && info.Mode().IsRegular() {
		text, whole, err = skill.ReadText(l.files, name, maxBytes)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.problem("%s is left out: %v.", name, err)
	} else if target, linkErr := fs.ReadLink(l.files, name); err != nil && linkErr == nil {
		l.problem("%s is left out: it links to %s, which is not in the repository.", name, target)
	}
	if fields, body := skill.SplitFrontMatter(text); len(fields) > 0 {
		text = body
	}
	return strings.TrimSpace(text), whole
}

func (l *loader) holds(text string) bool {
	return slices.ContainsFunc(l.parts, func(part string) bool { return strings.HasSuffix(part, "\n"+text) })
}

func (l *loader) add(name string, depth int) {
	if l.seen[name] {
		return
	}
	l.seen[name] = true
	text, whole := l.read(name)
	if text == "" || l.holds(text) {
		return
	}
	imports := importsOf(name, text)
	if !whole || len(text) > l.room {
		l.cut = append(l.cut, name)
		if len(l.parts) > 0 {
			l.named = append(l.named, name)
			return
		}
		text = tool.WithNotes(tool.Head(text, l.room), "The file goes on: read the rest.")
	}
	l.room -= len(text)
	l.parts = append(l.parts, fmt.Sprintf("The repository's own instructions, from %s:\n\n%s", name, text))
	l.loaded.Files = append(l.loaded.Files, name)
	for _, target := range imports {
		_, err := fs.Stat(l.files, target)
		switch {
		case err == nil && depth < maxImportDepth:
			l.imports = append(l.imports, imported{target, depth + 1})
		case err == nil:
			l.named = append(l.named, target)
		// An @ also starts the names of people and of npm packages.
		case strings.HasSuffix(target, ".md"):
			l.problem("%s imports %s, which is not in the repository.", name, target)
		}
	}
}

var (
	code      = regexp.MustCompile("(?ms)^[ \t]*```.*?^[ \t]*```|^[ \t]*~~~.*?^[ \t]*~~~|`[^`\n]*`|<!--.*?-->")
	reference = regexp.MustCompile(`(?:^|[\s(*])@((?:\\ |[^\s#*)])+)`)
)

// importsOf returns the paths that a file names with @ outside code.
func importsOf(name, text string) (paths []string) {
	if !strings.Contains(text, "@") {
		return nil
	}
	for _, match := range reference.FindAllStringSubmatch(code.ReplaceAllString(text, " "), -1) {
		target := strings.ReplaceAll(strings.TrimRight(match[1], ".,;:!?"), `\ `, " ")
		if !strings.HasPrefix(target, "~") && !path.IsAbs(target) {
			target = path.Join(path.Dir(name), target)
		}
		paths = append(paths, target)
	}
	return paths
}

func (l *loader) problem(format string, a ...any) {
	if text := fmt.Sprintf(format, a...); !slices.Contains(l.loaded.Problems, text) {
		l.loaded.Problems = append(l.loaded.Problems, text)
	}
}

func (l *loader) result() Loaded {
	for i := 0; i < len(l.imports); i++ {
		l.add(l.imports[i].name, l.imports[i].depth)
	}
	l.named = slices.DeleteFunc(l.named, func(name string) bool { return slices.Contains(l.loaded.Files, name) })
	if len(l.named) > 0 {
		l.parts = append(l.parts, "More instructions, to read where they bear on your work: "+shorten.Join(l.named, maxNamed))
	}
	if len(l.cut) > 0 {
		l.problem("Instructions past %d KB are left for agents to read themselves: %s", maxBytes>>10, shorten.Join(l.cut, maxNamed))
	}
	l.loaded.Text = strings.Join(l.parts, "\n\n")
	return l.loaded
}
