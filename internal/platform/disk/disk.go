// Package disk tells whether a file system has run out of room.
package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// leastFree allows for a failed write giving back what it had taken: a disk that is full seldom shows exactly zero.
const leastFree = 8 << 20

// IsFull reports whether this process has next to no bytes, or no inodes, left on the file system that holds dir.
// It is false when dir cannot be examined.
func IsFull(dir string) bool {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return false
	}
	blocks := stat.Bavail
	if os.Geteuid() == 0 {
		blocks = stat.Bfree
	}
	return blocks*uint64(stat.Bsize) < leastFree || stat.Files > 0 && stat.Ffree == 0
}
