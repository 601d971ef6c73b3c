// Package skill finds Agent Skills: folders with a SKILL.md that starts with a name and a description.
package skill

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/shorten"
)

// RepositoryDirs are where a repository keeps skills. On a clash of names the earlier wins.
var RepositoryDirs = []string{
	".pi-harness/skills", ".pi/skills", ".agents/skills", ".claude/skills",
	".codex/skills", ".github/skills", ".cursor/skills", ".gemini/skills", ".opencode/skills",
}

// OperatorPath is where the `read` tool finds the operator's skills, which are in no workspace.
const OperatorPath = "/pi-harness/skills/"

const (
	fileName       = "SKILL.md"
	maxFileBytes   = 256 << 10
	maxName        = 64
	maxDescription = 1024
	// These two bound a search that symlinks send in circles.
	maxDepth   = 6
	maxFolders = 2000
)

// Skill is one SKILL.md.
type Skill struct {
	Name        string
	Description string
	// Hidden keeps it out of the model's instructions, so that only a person invokes it.
	Hidden bool
	// Path is the file's, within the file system that was searched.
	Path string
	// Body is what follows the front matter.
	Body string
}

// Discover searches folders in order. It returns the skills that are sound, and an error that names the others.
func Discover(files fs.FS, dirs ...string) ([]Skill, error) {
	s := search{files: files}
	for _, dir := range dirs {
		s.visit(dir, 0)
	}
	return s.skills, errors.Join(s.problems...)
}

type search struct {
	files    fs.FS
	folders  int
	skills   []Skill
	problems []error
}

func (s *search) visit(dir string, depth int) {
	info, err := fs.Stat(s.files, dir)
	if err != nil {
		if target, err := fs.ReadLink(s.files, dir); err == nil {
			s.problems = append(s.problems, fmt.Errorf("%s: it links to %s, which cannot be reached", dir, target))
		}
		return
	}
	if !info.IsDir() || depth > maxDepth || s.folders >= maxFolders {
		return
	}
	s.folders++
	entries, err := fs.ReadDir(s.files, dir)
	if err != nil {
		s.problems = append(s.problems, err)
	}
	// On macOS and Windows, skill.md works as well.
	if i := slices.IndexFunc(entries, func(entry fs.DirEntry) bool { return strings.EqualFold(entry.Name(), fileName) && !entry.IsDir() }); i >= 0 {
		file := path.Join(dir, entries[i].Name())
		found, err := load(s.files, file)
		if err != nil {
			s.problems = append(s.problems, fmt.Errorf("%s: %w", file, err))
		} else if !slices.ContainsFunc(s.skills, func(other Skill) bool { return other.Name == found.Name }) {
			s.skills = append(s.skills, found)
		}
		// A stray file at the top does not hide the skills beside it.
		if depth > 0 {
			return
		}
	}
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasPrefix(name, ".") && name != "node_modules" {
			s.visit(path.Join(dir, name), depth+1)
		}
	}
}

func load(files fs.FS, name string) (Skill, error) {
	if info, err := fs.Stat(files, name); err != nil || !info.Mode().IsRegular() {
		return Skill{}, cmp.Or(err, ErrNotText)
	}
	text, whole, err := ReadText(files, name, maxFileBytes)
	if err != nil {
		return Skill{}, err
	}
	if !whole {
		return Skill{}, fmt.Errorf("it is over %d KiB", maxFileBytes>>10)
	}
	return Parse(name, text)
}

// Parse reads the text of the SKILL.md at file. As in Claude Code, every field is optional: the name defaults to the
// folder's, and the description to the first paragraph.
func Parse(file, text string) (Skill, error) {
	fields, body := SplitFrontMatter(text)
	s := Skill{Path: file, Body: body, Hidden: fields.Bool("disable-model-invocation")}
	// People type a name after a slash, so it is one word.
	s.Name = strings.Join(strings.Fields(strings.ToLower(cmp.Or(fields.Text("name"), path.Base(path.Dir(file))))), "-")
	s.Name = shorten.Characters(s.Name, maxName)
	opening, _, _ := strings.Cut(strings.TrimLeft(body, "# "), "\n\n")
	description := cmp.Or(fields.Text("description"), opening) + " " + fields.Text("when_to_use")
	s.Description = shorten.Characters(strings.Join(strings.Fields(description), " "), maxDescription)
	if s.Description == "" {
		return Skill{}, errors.New("it is empty")
	}
	return s, nil
}
