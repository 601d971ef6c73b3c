package ecosystem

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// Cache is a folder in which a tool keeps downloads or compiled code for all of a user's projects.
type Cache struct {
	// Variable is the environment variable that moves it, if there is one.
	Variable string
	// Default is its place otherwise. It may start with $CACHE or $DATA, the platform's folders of those kinds.
	Default string
	// Parts are the subfolders to lend, where the others may hold settings and credentials. Empty means all of it.
	Parts []string
	// Hidden subfolders are never lent. They hold clones, which keep the passwords in their URLs.
	Hidden []string
	// InPlace says that builds record its path, so it is best lent at that path.
	InPlace bool

	// Downloads are the subfolders worth having where they must be copied. Of the files in them, those that match
	// Immutable are never changed once written, so a link will do.
	Downloads, Immutable []string
	// Fetch is set for a tool that works with a read-only cache. It matches the commands that need to write.
	Fetch *regexp.Regexp
}

// Path returns where the cache is for a user with this environment.
func (c Cache) Path(env map[string]string) string {
	if moved := env[c.Variable]; moved != "" {
		return filepath.Clean(moved)
	}
	home := env["HOME"]
	goPath, _, _ := strings.Cut(env["GOPATH"], ":")
	folders := map[string]string{
		"HOME": home, "GOPATH": cmp.Or(goPath, home+"/go"), "XDG_CACHE_HOME": cmp.Or(env["XDG_CACHE_HOME"], home+"/.cache"),
	}
	if runtime.GOOS == "darwin" {
		folders["CACHE"], folders["DATA"] = home+"/Library/Caches", home+"/Library"
	} else {
		folders["CACHE"], folders["DATA"] = folders["XDG_CACHE_HOME"], cmp.Or(env["XDG_DATA_HOME"], home+"/.local/share")
	}
	return filepath.Clean(os.Expand(c.Default, func(name string) string { return folders[name] }))
}

// LocatesCache reports whether Cache.Path may read a variable.
func LocatesCache(variable string) bool {
	return slices.Contains([]string{"XDG_CACHE_HOME", "XDG_DATA_HOME", GoBuildCache.Variable, PoetryEnvironments.Variable}, variable) ||
		variable != "" && slices.ContainsFunc(Table, func(e *Ecosystem) bool {
			return slices.ContainsFunc(e.Caches, func(c Cache) bool { return c.Variable == variable })
		})
}
