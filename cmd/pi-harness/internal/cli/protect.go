package cli

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`)

// withShellPaths adds to --protect's globs, which count from the top of the repository, what each means as a path
// typed in dir. Otherwise a path that the shell completed would protect nothing, and nobody would be told.
func withShellPaths(globs []string, repo, dir string) []string {
	all := slices.Clone(globs)
	for _, glob := range globs {
		var rooted string
		switch folder, inside := placeIn(repo, dir); {
		case filepath.IsAbs(glob):
			rooted, _ = placeIn(repo, glob)
		case inside && folder != "/" && strings.Contains(strings.TrimSuffix(glob, "/"), "/"):
			rooted = path.Join(globEscaper.Replace(folder), glob)
		}
		if rooted != "" && !slices.Contains(all, rooted) {
			all = append(all, rooted)
		}
	}
	return all
}

// placeIn returns an absolute path as it is from the top of the repository, whichever links lead there.
func placeIn(repo, name string) (rooted string, inside bool) {
	top, err := filepath.EvalSymlinks(repo)
	if repo == "" || err != nil {
		return "", false
	}
	name = filepath.Clean(name)
	for folder := name; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if resolved, _ := filepath.EvalSymlinks(folder); resolved == top {
			return path.Join("/", name[len(folder):]), true
		}
	}
	return "", false
}
