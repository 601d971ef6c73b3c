package ecosystem

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

// TestCommand returns the shell command that builds and tests a tree, or "" if it has no tests. Of several parts it
// runs every one, and fails if any does.
func TestCommand(files fs.FS, host Host) string {
	projects := Find(files, host)
	// Python needs no manifest.
	if !slices.ContainsFunc(projects, func(p Project) bool { return p.Dir == "." && p.Language == "python" }) {
		at := slices.IndexFunc(projects, func(p Project) bool { return p.Dir != "." || p.Name == "make" })
		if at < 0 {
			at = len(projects)
		}
		projects = slices.Insert(projects, at, Project{named("pip"), ".", files, host})
	}
	var tested []Project
	var commands []string
	for _, p := range projects {
		if p.Test == nil || slices.ContainsFunc(tested, func(outer Project) bool { return outer.standsFor(p) }) {
			continue
		}
		command := p.Test(p)
		if command == "" {
			continue
		}
		if build := p.BuildCommand(); build != "" {
			command = build + " && " + command
		}
		tested, commands = append(tested, p), append(commands, p.InDir(command))
	}
	if len(commands) <= 1 {
		return strings.Join(commands, "")
	}
	return "failed=0; (" + strings.Join(commands, ") || failed=1; (") + ") || failed=1; exit $failed"
}

// standsFor reports whether the tests of p make those of inner needless, or inner is no part in its own right.
func (p Project) standsFor(inner Project) bool {
	switch {
	case !p.Contains(inner.Dir):
		return false
	case p.Dir == inner.Dir || p.Name == "make":
		return true
	case p.Language == inner.Language && p.CoversSubfolders:
		return true
	case inner.Language == "go":
		return false
	}
	// Under a native project, one that installs nothing is likely to be its bindings, which need a build of their own.
	return !inner.installed() && (inner.needsInstall() || p.Language == "c" || p.Language == "rust")
}

var pythonRequires = lazyregexp.New(`dependenc|install_requires`)

// needsInstall is false for a project that is known to have no dependencies.
func (p Project) needsInstall() bool {
	switch p.Language {
	case "node":
		manifest := p.packageJSON()
		return len(manifest.Dependencies)+len(manifest.DevDependencies) > 0
	case "python":
		return len(p.glob("requirements*.txt")) > 0 || pythonRequires().Match(p.read("pyproject.toml", "setup.py", "setup.cfg"))
	}
	return true
}

// installed reports whether the owner of a checkout has installed the project's dependencies, or built it. With
// no checkout, a setup installs what is locked.
func (p Project) installed() bool {
	if p.host.Checkout == "" {
		return p.Locked()
	}
	return slices.ContainsFunc(p.host.Lent, func(name string) bool {
		return path.Dir(name) == p.Dir && (Matches(p.Dependencies, name) || path.Base(name) == "target" && p.Registry != "")
	})
}

// InDir returns a command that runs command in the project's folder, with the project's own virtualenv if it has one.
func (p Project) InDir(command string) string {
	if p.Dir == "." {
		return command
	}
	if p.Language == "python" {
		venv := p.lentFolder("pyvenv.cfg")
		if venv == "" && p.host.Checkout == "" {
			venv = ".venv"
		}
		if venv != "" {
			command = `export PATH="$PWD"/` + shellescape.Quote(venv) + `/bin:"$PATH" && ` + command
		}
	}
	return "cd " + shellescape.Quote("./"+p.Dir) + " && " + command
}

func named(name string) *Ecosystem {
	return Table[slices.IndexFunc(Table, func(e *Ecosystem) bool { return e.Name == name })]
}
