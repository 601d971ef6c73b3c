package sandbox

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/piharness/pi-harness/internal/files/pathname"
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
		if !slices.ContainsFunc(v.Hidden, func(hidden string) bool { return pathname.Within(hidden, path) }) {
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

var identities recent[string]

// identity changes when a root that was built from the view is out of date: a path has come, gone or been replaced,
// or the host's mounts have changed.
func (v View) identity() string {
	return identities.get(strings.Join(v.Read, "\x00")+"\x00\x00"+strings.Join(v.Hidden, "\x00"), func() string {
		paths, links := v.expand()
		slices.Sort(paths)
		mounts, _ := os.ReadFile("/proc/self/mountinfo")
		hash := sha256.New()
		_, _ = fmt.Fprintf(hash, "%q %q", mounts, links)
		for _, path := range paths {
			var st syscall.Stat_t
			_ = syscall.Stat(path, &st) // A path that has gone has no inode.
			_, _ = fmt.Fprintf(hash, "%q %d %d", path, st.Dev, st.Ino)
		}
		return string(hash.Sum(nil))
	})
}
