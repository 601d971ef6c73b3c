// Package skill finds Agent Skills: folders with a SKILL.md that starts with a name and a description.
package skill

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
)

// RepositoryDirs are where a repository keeps skills. On a clash of names the earlier wins.
var RepositoryDirs = []string{".pi-harness/skills", ".pi/skills", ".agents/skills", ".claude/skills"}

// OperatorPath is where the `read` tool finds the operator's skills, which are in no workspace.
const OperatorPath = "/pi-harness/skills/"

const (
	fileName       = "SKILL.md"
	maxFileBytes   = 256 << 10
	maxDescription = 1024
	// These two bound a search that symlinks send in circles.
	maxDepth   = 6
	maxFolders = 2000
)

var validName = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

// Skill is one SKILL.md.
type Skill struct {
	Name        string `yaml:"name"`
	Description string `yaml:"description"`
	// Hidden keeps it out of the model's instructions, so that only a person invokes it.
	Hidden bool `yaml:"disable-model-invocation"`
	// Path is the file's, within the file system that was searched.
	Path string `yaml:"-"`
	// Body is what follows the front matter.
	Body string `yaml:"-"`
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
	if info, err := fs.Stat(s.files, dir); err != nil || !info.IsDir() || depth > maxDepth || s.folders >= maxFolders {
		return
	}
	s.folders++
	file := path.Join(dir, fileName)
	if info, err := fs.Stat(s.files, file); err == nil && info.Mode().IsRegular() {
		found, err := load(s.files, file)
		if err != nil {
			s.problems = append(s.problems, fmt.Errorf("%s: %w", file, err))
		} else if !slices.ContainsFunc(s.skills, func(other Skill) bool { return other.Name == found.Name }) {
			s.skills = append(s.skills, found)
		}
		return
	}
	entries, err := fs.ReadDir(s.files, dir)
	if err != nil {
		s.problems = append(s.problems, err)
	}
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasPrefix(name, ".") && name != "node_modules" {
			s.visit(path.Join(dir, name), depth+1)
		}
	}
}

func load(files fs.FS, name string) (Skill, error) {
	file, err := files.Open(name)
	if err != nil {
		return Skill{}, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return Skill{}, err
	}
	if len(text) > maxFileBytes {
		return Skill{}, fmt.Errorf("it is over %d KiB", maxFileBytes>>10)
	}
	return Parse(name, string(text))
}

// Parse reads the text of the SKILL.md at file. A skill with no name takes its folder's.
func Parse(file, text string) (Skill, error) {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	rest, opened := strings.CutPrefix(text, "---\n")
	front, body, closed := strings.Cut(rest+"\n", "\n---\n")
	if !opened || !closed {
		return Skill{}, errors.New("it must start with front matter between two lines of ---")
	}
	var s Skill
	if err := yaml.Unmarshal([]byte(front), &s); err != nil {
		return Skill{}, errors.New(yaml.FormatError(err, false, false))
	}
	if s.Name == "" {
		s.Name = path.Base(path.Dir(file))
	}
	s.Description = strings.Join(strings.Fields(s.Description), " ")
	s.Path, s.Body = file, strings.TrimSpace(body)
	if !validName.MatchString(s.Name) || len(s.Name) > 64 {
		return Skill{}, fmt.Errorf("the name %q must be up to 64 lower-case letters, digits and single hyphens", s.Name)
	}
	if s.Description == "" || utf8.RuneCountInString(s.Description) > maxDescription {
		return Skill{}, fmt.Errorf("it needs a description of up to %d characters", maxDescription)
	}
	return s, nil
}
