package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// expand returns the paths that may be read whole, and the symlinks among them. A folder with something to hide is
// granted entry by entry: Landlock has no rule that denies, and a mount that covers a file falls away when the host
// replaces the file.
func (v View) expand() (paths []string, links map[string]string) {
	v, links = v.resolve()
	var add func(path string)
	add = func(path string) {
		if slices.Contains(v.Hidden, path) {
			return
		}
		if !slices.ContainsFunc(v.Hidden, func(hidden string) bool { return Within(path, hidden) }) {
			paths = append(paths, path)
			return
		}
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			child := filepath.Join(path, entry.Name())
			if entry.IsDir() || entry.Type().IsRegular() {
				add(child)
			} else if entry.Type() == fs.ModeSymlink {
				links[child], _ = os.Readlink(child)
			}
		}
	}
	for _, path := range v.Read {
		add(path)
	}
	return paths, links
}
