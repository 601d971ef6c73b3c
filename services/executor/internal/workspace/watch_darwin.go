package workspace

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// WatchFolder is Workspace.Watch for any folder. APFS updates an access time that is older than the file's content.
func WatchFolder(dir string, paths []string) (opened func() []string, err error) {
	longAgo := time.Unix(1, 0)
	for _, path := range paths {
		if err := os.Chtimes(filepath.Join(dir, path), longAgo, time.Time{}); err != nil {
			return nil, err
		}
	}
	return func() (found []string) {
		for _, path := range paths {
			var stat unix.Stat_t
			if unix.Lstat(filepath.Join(dir, path), &stat) == nil && stat.Atim.Sec > longAgo.Unix() {
				found = append(found, path)
			}
		}
		return found
	}, nil
}
