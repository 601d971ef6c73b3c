// Package ecosystem describes languages and their build tools: how a project is recognised, what it installs and
// builds, where its tools keep their state, and which commands install, build and test it.
//
// All of that is in Table. To support another tool, add a row.
package ecosystem

import (
	"path"
	"slices"
)

// Ecosystem is one package manager or build tool. File names in it are path.Match patterns for a base name.
type Ecosystem struct {
	Name string
	// Language groups the rows that are alternatives to each other, such as npm and pnpm.
	Language string
	// Registry is the kind of package registry that it uses: go, crates, npm, pypi or maven. It is empty for others.
	Registry string

	// Markers make a folder a project, if it has any one of them.
	Markers []string
	// Signs choose this row among those of its Language. If there are any, the project or a folder above it has one.
	Signs []string
	// Manifests declare dependencies, and Locks pin them.
	Manifests, Locks []string
	// CoversSubfolders says that a project's commands also see to the projects of its Language below it.
	CoversSubfolders bool

	// Dependencies are the git-ignored folders that it installs into. A pattern may span folders, as vendor/bundle does.
	Dependencies []string
	// Products are the git-ignored files and folders that its builds make.
	Products []Product
	// Caches are its folders outside the project.
	Caches []Cache
	// Env is what its tools need in order to use a private $HOME and $TMPDIR, which the values may name.
	Env map[string]string

	// Install fetches the dependencies. InstallLocked, if set, takes its place in a project that has a lock file.
	Install, InstallLocked string
	// Build returns the step that must come before the tests, and Test the command that runs them. Either may be nil,
	// or return "" for a project that has none.
	Build, Test func(Project) string
	// Rebuild, if set, takes the place of Build in remaking out-of-date products before another script.
	Rebuild func(p Project, script string) string
}

// Matches reports whether the base name of file matches any of the patterns.
func Matches(patterns []string, file string) bool {
	name := path.Base(file)
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

// IsLockFile reports whether file is a lock file of any ecosystem.
func IsLockFile(file string) bool {
	return slices.ContainsFunc(Table, func(e *Ecosystem) bool { return Matches(e.Locks, file) })
}

// IsDependencyFolder reports whether an ecosystem installs into folders of this name.
func IsDependencyFolder(folder string) bool {
	lastTwo := path.Join(path.Base(path.Dir(folder)), path.Base(folder))
	return slices.ContainsFunc(Table, func(e *Ecosystem) bool {
		return Matches(e.Dependencies, folder) || slices.Contains(e.Dependencies, lastTwo)
	})
}
