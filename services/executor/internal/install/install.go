// Package install works out, from a tree's manifests and lock files, the shell script that installs its dependencies.
package install

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/piharness/pi-harness/internal/tools/ecosystem"
	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

// ToolsVariable names the folder in which a script installs a package manager that the host lacks. Its bin is on PATH.
const ToolsVariable = "PI_HARNESS_TOOLS"

// maxManifest has room for the largest lock files.
const maxManifest = 64 << 20

// Plan is an installation.
type Plan struct {
	// Script is empty if there is nothing to install.
	Script   string
	projects []ecosystem.Project
}

// Installs reports whether a path, from the top of the tree, is a folder that the script installs into.
func (p Plan) Installs(name string) bool {
	return slices.ContainsFunc(p.projects, func(project ecosystem.Project) bool {
		if project.Name == "cargo" {
			return name == path.Join(project.Dir, "target")
		}
		if project.Name == "yarn" && name == path.Join(project.Dir, ".yarn") {
			return true
		}
		return project.Contains(name) && slices.ContainsFunc(project.Dependencies, func(pattern string) bool {
			return ecosystem.Matches([]string{pattern}, name) || strings.HasSuffix("/"+name, "/"+pattern)
		})
	})
}

// generated matches the single files that an install writes and that do not go out of date with the sources: Yarn's map
// of its packages, and a Python package's version.
var generated = []string{".pnp.cjs", ".pnp.loader.mjs", ".pnp.data.json", "install-state.gz", "_version.py", "version.py", "__version__.py"}

// Generates reports whether a new file is one to keep from the install.
func (p Plan) Generates(name string) bool { return ecosystem.Matches(generated, name) }

// ForStart installs everything that a tree's builds and tests need, for an executor that has no checkout to borrow from.
// Maven is left to fetch as it builds, since only a build finds out all that its plugins need.
func ForStart(files fs.FS) Plan {
	var plan Plan
	var steps []string
	for _, p := range outermost(ecosystem.Find(files, ecosystem.Host{})) {
		if p.Registry == "" || p.Registry == manifest.Maven || !declaresAny(files, p) {
			continue
		}
		// A lock file that is out of date should not stop a task, whose goal may be to mend it.
		script := p.InstallCommand()
		if script != p.Install {
			script += " || " + p.Install
		}
		switch p.Language {
		case "node":
			script = nodeTool(files, p) + script
		case "python":
			script = pythonForStart(files, p, script)
		case "rust":
			// The old time makes Cargo rebuild the project's own crates, and only those, in every later tree.
			script += "\ncargo test --workspace --no-run\nmkdir -p target && find target -exec touch -h -t 200001010000 {} +"
		}
		// The other tools fetch what they lack as they build, and one part of a repository should not hold up the rest.
		essential := p.Dir == "." && (p.Language == "node" || p.Language == "python")
		plan.projects, steps = append(plan.projects, p), append(steps, step(p, script, essential))
	}
	plan.Script = strings.Join(steps, "\n")
	return plan
}

// ForChange installs the dependencies of the projects in which they differ between two trees. It takes the paths that
// differ, and the virtualenvs that are there to start from.
//
// Go, Cargo and Maven need no step of their own, since each of their builds takes exactly what the manifest names.
func ForChange(before, after fs.FS, changed, virtualenvs []string) Plan {
	var plan Plan
	var steps []string
	changed = slices.DeleteFunc(slices.Clone(changed), func(name string) bool { return !manifest.Known(name) || IsInstalled(path.Dir(name)) })
	if len(changed) == 0 {
		return plan
	}
	projects := outermost(ecosystem.Find(after, ecosystem.Host{}))
	for i, p := range projects {
		if p.Language != "node" && p.Language != "python" {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(changed), func(name string) bool {
			return !p.Contains(name) || slices.ContainsFunc(projects[i+1:], func(inner ecosystem.Project) bool {
				return inner.Language == p.Language && inner.Contains(name)
			})
		})
		c := compare(before, after, own, p.Registry)
		if len(c.files) == 0 {
			continue
		}
		script := p.InstallCommand()
		if p.Language == "python" {
			script = pythonForChange(after, p, c, virtualenvs)
		}
		plan.projects, steps = append(plan.projects, p), append(steps, step(p, script, true))
	}
	plan.Script = strings.Join(steps, "\n")
	return plan
}

func step(p ecosystem.Project, script string, essential bool) string {
	onFailure := map[bool]string{true: "exit", false: "true"}[essential]
	return "(cd " + shellescape.Quote("./"+p.Dir) + " || exit\n" + script + "\n) || " + onFailure
}

// outermost drops the members of a workspace, which its top project installs.
func outermost(projects []ecosystem.Project) (kept []ecosystem.Project) {
	for _, p := range projects {
		covered := slices.ContainsFunc(kept, func(outer ecosystem.Project) bool {
			return outer.Language == p.Language && outer.CoversSubfolders && outer.Contains(p.Dir)
		})
		if !covered || p.Locked() {
			kept = append(kept, p)
		}
	}
	return kept
}

func declaresAny(files fs.FS, p ecosystem.Project) bool {
	entries, _ := fs.ReadDir(files, p.Dir)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return len(needsIn(files, path.Join(p.Dir, entry.Name()), p.Registry)) > 0
	})
}

// change is how the dependencies in some files differ between two trees.
type change struct {
	// files are those that differ in what they need.
	files          []string
	added, removed []manifest.Need
}

func compare(before, after fs.FS, names []string, registry string) (c change) {
	for _, name := range names {
		old, now := needsIn(before, name, registry), needsIn(after, name, registry)
		if maps.Equal(old, now) {
			continue
		}
		c.files = append(c.files, name)
		c.added, c.removed = append(c.added, without(now, old)...), append(c.removed, without(old, now)...)
	}
	return c
}

func without(needs, others map[manifest.Need]bool) (rest []manifest.Need) {
	for need := range needs {
		if !others[need] {
			rest = append(rest, need)
		}
	}
	return rest
}

func needsIn(files fs.FS, name, registry string) map[manifest.Need]bool {
	needs := map[manifest.Need]bool{}
	if !manifest.Known(name) {
		return needs
	}
	for _, need := range manifest.Parse(name, Read(files, name)) {
		if need.Registry == registry {
			needs[need] = true
		}
	}
	return needs
}

// Read returns a manifest's text, or nothing if it cannot be read.
func Read(files fs.FS, name string) []byte { return ecosystem.ReadHead(files, name, maxManifest) }

// IsInstalled reports whether a folder is within one that holds other people's packages, and so their manifests.
func IsInstalled(folder string) bool {
	return slices.ContainsFunc(strings.Split(folder, "/"), func(name string) bool {
		return slices.Contains([]string{".git", "node_modules", "site-packages", ".venv", ".tox", ".nox"}, name)
	})
}

// Needs returns what all of a tree's manifests and lock files need.
func Needs(files fs.FS) (needs []manifest.Need) {
	_ = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && IsInstalled(entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && manifest.Known(name):
			needs = append(needs, manifest.Parse(name, Read(files, name))...)
		}
		return nil
	})
	return needs
}
