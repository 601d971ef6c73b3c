package chat

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/piharness/pi-harness/internal/tools/skill"
)

const maxCommandBytes = 256 << 10

// Library holds the prompts that a user can send by name.
type Library struct {
	skills   []skill.Skill
	commands []template
	// problems names the files that are left out.
	problems error
}

// template is a slash command of the user's own.
type template struct {
	Description string
	name, text  string
}

// LoadLibrary reads the operator's skills and commands in dir, the commands of extensions, and the repository's skills.
// On a clash of names the first wins.
func LoadLibrary(dir string, extensions []string, repository string) Library {
	var l Library
	own, problems := skill.Discover(os.DirFS(filepath.Join(dir, "skills")), ".")
	for _, found := range own {
		found.Path = skill.OperatorPath + found.Path
		l.skills = append(l.skills, found)
	}
	// A link in the repository must not lead to the user's other files.
	root, err := os.OpenRoot(repository)
	if err == nil {
		defer func() { _ = root.Close() }()
		var brought []skill.Skill
		brought, err = skill.Discover(root.FS(), skill.RepositoryDirs...)
		l.skills = append(l.skills, brought...)
	}
	l.problems = errors.Join(problems, err)
	for _, folder := range append([]string{dir}, extensions...) {
		names, _ := fs.Glob(os.DirFS(folder), "commands/*.md") // It fails only on a bad pattern.
		for _, name := range names {
			file := filepath.Join(folder, name)
			if command, err := readTemplate(file); err != nil {
				l.problems = errors.Join(l.problems, fmt.Errorf("%s: %w", file, err))
			} else {
				l.commands = append(l.commands, command)
			}
		}
	}
	return l
}

func readTemplate(file string) (template, error) {
	command := template{name: strings.TrimSuffix(filepath.Base(file), ".md")}
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxCommandBytes {
		return command, cmp.Or(err, fmt.Errorf("it must be a file of up to %d KiB", maxCommandBytes>>10))
	}
	raw, err := os.ReadFile(file)
	switch {
	case err != nil:
		return command, err
	case !utf8.Valid(raw):
		return command, errors.New("it is not UTF-8 text: save it as that")
	case strings.Contains(command.name, " ") || slices.ContainsFunc(commands(), func(c slashCommand) bool { return c.name == command.name }):
		return command, errors.New("its name has a space or is that of a built-in command: rename it")
	}
	fields, body := skill.SplitFrontMatter(string(raw))
	command.text, command.Description = body, cmp.Or(fields.Text("description"), body)
	return command, nil
}

// expand fills in $ARGUMENTS and $1 to $9. With neither in the text, the arguments follow it.
func (t template) expand(arguments string) string {
	placeholder, words := regexp.MustCompile(`\$(ARGUMENTS|[1-9])\b`), strings.Fields(arguments)
	if !placeholder.MatchString(t.text) {
		return strings.TrimSpace(t.text + "\n\n" + arguments)
	}
	return placeholder.ReplaceAllStringFunc(t.text, func(name string) string {
		n, err := strconv.Atoi(name[1:])
		if err != nil {
			return arguments
		} else if n > len(words) {
			return ""
		}
		return words[n-1]
	})
}

const skillEnd = "\n</skill>"

func invocation(s skill.Skill, request string) string {
	return strings.TrimSpace(fmt.Sprintf("<skill name=%q>\nFollow this skill. Paths in it are relative to %s.\n\n%s%s\n\n%s",
		s.Name, path.Dir(s.Path), s.Body, skillEnd, request))
}

// abridged shows the invocation of a skill as it was typed.
func abridged(message string) string {
	var name string
	_, err := fmt.Sscanf(message, "<skill name=%q>", &name)
	if _, request, found := strings.Cut(message, skillEnd); err == nil && found {
		return strings.TrimSpace("/skill " + name + " " + strings.TrimSpace(request))
	}
	return message
}
