//go:build !crashpoints

package crashpoint

// Reach marks a place where a crash must be survivable.
func Reach(string) {}

// Broken reports whether the named protection is switched off.
func Broken(string) bool { return false }
