//go:build !linux

package postgres

import "path/filepath"

// dataPath names a file of the folder for a program started by spawn.
func dataPath(dir, name string) string { return filepath.Join(dir, name) }
