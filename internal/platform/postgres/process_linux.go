package postgres

import "path/filepath"

// dataPath names a file of the folder for a program started by spawn. Root's programs run as another user, who
// may not pass through the folder's parents, so they go by way of the descriptor that they inherit.
func dataPath(dir, name string) string {
	if isRoot() {
		dir = "/proc/self/fd/3"
	}
	return filepath.Join(dir, name)
}
