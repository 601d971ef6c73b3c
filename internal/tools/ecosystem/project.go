package ecosystem

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// maxDepth reaches a monorepo's packages/group/name.
	maxDepth = 3
	// maxFolders bounds the search in a tree of any size.
	maxFolders      = 2000
	maxManifestSize = 1 << 20
)

// notParts are folders whose projects are samples, copies or helpers, and not a part of the repository's own.
var notParts = []string{
	".*", "_*", "example*", "sample*", "demo*", "template*", "fixture*", "testdata", "test", "tests", "e2e", "bench*", "fuzz*",
	"doc", "docs", "website", "vendor", "third_party", "third-party", "thirdparty", "3rdparty", "external", "extern", "deps",
	"subprojects", "node_modules", "contrib", "scripts", "hack",
}

// Host is what is known of the machine on which the commands will run. The zero value assumes that every tool is there.
type Host struct {
	// Path is the value of PATH.
	Path string
	// Checkout is the user's copy of the repository, if there is one, and Lent the ignored paths that come from it.
	Checkout string
	Lent     []string
}

// Project is a folder that an ecosystem's markers were found in.
type Project struct {
	*Ecosystem
	// Dir is "." for the top folder.
	Dir string

	files fs.FS
	host  Host
}

// Find returns a tree's projects, outer ones first. A folder has at most one for each language. It skips what it
// cannot read.
func Find(files fs.FS, host Host) []Project {
	var projects []Project
	type folder struct {
		dir string
		// above holds the names in the folders above it.
		above []string
	}
	queue := []folder{{dir: "."}}
	for i := 0; i < min(len(queue), maxFolders); i++ {
		dir := queue[i].dir
		entries, _ := fs.ReadDir(files, dir)
		var names []string
		for _, entry := range entries {
			if !entry.IsDir() {
				names = append(names, entry.Name())
			}
		}
		inSight := slices.Concat(names, queue[i].above)
		var languages []string
		for _, e := range Table {
			if !slices.Contains(languages, e.Language) && anyMatches(e.Markers, names) && (len(e.Signs) == 0 || anyMatches(e.Signs, inSight)) {
				projects = append(projects, Project{e, dir, files, host})
				// CMake, Meson and Make often share a folder, and only one of them may know of the tests.
				if e.Install != "" {
					languages = append(languages, e.Language)
				}
			}
		}
		if dir != "." && strings.Count(dir, "/")+1 >= maxDepth {
			continue
		}
		signs := slices.DeleteFunc(inSight, func(name string) bool {
			return !slices.ContainsFunc(Table, func(e *Ecosystem) bool { return slices.Contains(e.Signs, name) })
		})
		for _, entry := range entries {
			if entry.IsDir() && !Matches(notParts, entry.Name()) {
				queue = append(queue, folder{path.Join(dir, entry.Name()), signs})
			}
		}
	}
	return projects
}

// anyMatches takes base names.
func anyMatches(patterns, names []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		// Nearly every pattern is a plain name, and this is asked of every file for every ecosystem.
		if !strings.ContainsAny(pattern, `*?[\`) {
			return slices.Contains(names, pattern)
		}
		return slices.ContainsFunc(names, func(name string) bool { return Matches([]string{pattern}, name) })
	})
}

// Locked reports whether the project's own folder has a lock file.
func (p Project) Locked() bool { return p.has(p.Locks...) }

// InstallCommand returns the command that fetches the project's dependencies, to be run in Dir. It may be empty.
func (p Project) InstallCommand() string {
	if p.InstallLocked != "" && p.Locked() {
		return p.InstallLocked
	}
	return p.Install
}

// BuildCommand returns the step that the project's tests need first, to be run in Dir. It may be empty.
func (p Project) BuildCommand() string {
	if p.Build == nil {
		return ""
	}
	return p.Build(p)
}

// RebuildCommand returns what remakes the project's out-of-date products before script, to be run in Dir. It may be empty.
func (p Project) RebuildCommand(script string) string {
	if p.Rebuild == nil {
		return p.BuildCommand()
	}
	return p.Rebuild(p, script)
}

// Contains reports whether a path from the top of the tree is in the project's folder.
func (p Project) Contains(name string) bool {
	return p.Dir == "." || name == p.Dir || strings.HasPrefix(name, p.Dir+"/")
}

func (p Project) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := fs.Stat(p.files, path.Join(p.Dir, name))
		return err == nil
	})
}

// read returns the text of those of the files that exist.
func (p Project) read(names ...string) []byte {
	var texts [][]byte
	for _, name := range names {
		text := ReadHead(p.files, path.Join(p.Dir, name), maxManifestSize)
		if text != nil {
			texts = append(texts, bytes.TrimPrefix(text, []byte("\ufeff")))
		}
	}
	return bytes.Join(texts, []byte("\n"))
}

// list returns the files in one of the project's folders that match the patterns.
func (p Project) list(folder string, patterns ...string) []string {
	entries, _ := fs.ReadDir(p.files, path.Join(p.Dir, folder))
	var names []string
	for _, entry := range entries {
		if Matches(patterns, entry.Name()) {
			names = append(names, path.Join(folder, entry.Name()))
		}
	}
	return names
}

// glob returns the paths in the project that match a pattern.
func (p Project) glob(pattern string) []string {
	inside, err := fs.Sub(p.files, p.Dir)
	if err != nil {
		return nil
	}
	names, _ := fs.Glob(inside, pattern)
	return names
}

// lentFolder returns the lent folder, within the project, that holds the file named by sign.
func (p Project) lentFolder(sign string) string {
	for _, below := range []string{"", "*/", "*/*/"} {
		for _, name := range p.host.Lent {
			if path.Dir(name) != p.Dir || below != "" && Matches(slices.Concat(nodeDependencies, pythonDependencies), name) {
				continue
			}
			if found, _ := fs.Glob(os.DirFS(filepath.Join(p.host.Checkout, name)), below+sign); len(found) > 0 {
				return path.Join(path.Base(name), path.Dir(found[0]))
			}
		}
	}
	return ""
}

func (h Host) hasProgram(name string) bool {
	return h.Path == "" || slices.ContainsFunc(filepath.SplitList(h.Path), func(folder string) bool {
		_, err := os.Stat(filepath.Join(folder, name))
		return err == nil
	})
}
