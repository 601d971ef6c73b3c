//go:build !crashpoints

package crashpoint

// Reach marks a place where a crash must be survivable.
func Reach(string) {}
