// Package version says which build this is.
package version

import "runtime/debug"

// release is set by the linker for a release.
var release string

// String returns the release, or else the module version that the Go toolchain recorded.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
