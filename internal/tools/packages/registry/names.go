package registry

import (
	"regexp"
	"strings"

	"golang.org/x/mod/module"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

// maxName is npm's limit, and ample for the others.
const maxName = 214

var (
	names = map[string]*regexp.Regexp{
		manifest.NPM:    regexp.MustCompile(`^(@[\w~-][\w.~-]*/)?[\w~-][\w.~-]*$`),
		manifest.PyPI:   regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`),
		manifest.Crates: regexp.MustCompile(`^[a-z0-9_-]+$`),
		manifest.Maven:  regexp.MustCompile(`^[\w-]+(\.[\w-]+)*:\w[\w.-]*$`),
	}
	versionText = regexp.MustCompile(`^\w[\w.+!-]{0,79}$`)
)

// validName reports whether a name can be put in a URL, and shown to a person, as it is.
func validName(p manifest.Package) bool {
	if p.Registry == manifest.Go {
		return len(p.Name) <= maxName && module.CheckPath(p.Name) == nil
	}
	return len(p.Name) <= maxName && names[p.Registry] != nil && names[p.Registry].MatchString(p.Name)
}

func validVersion(version string) bool {
	return versionText.MatchString(version) && !strings.Contains(version, "..")
}
