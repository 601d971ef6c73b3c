// Package manifest reads which packages a project needs from its manifests and lock files. It runs nothing, and skips
// what it cannot understand.
package manifest

import (
	"bytes"
	"path"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The kinds of registry.
const (
	NPM    = "npm"
	PyPI   = "pypi"
	Go     = "go"
	Crates = "crates"
	Maven  = "maven"
)

// Package names a package in a kind of registry. A Maven name is GROUP:ARTIFACT, and may be a pattern with * in it.
type Package struct{ Registry, Name string }

// String returns the form that people approve, such as "npm:left-pad".
func (p Package) String() string { return p.Registry + ":" + p.Name }

// ParsePackage is the inverse of String.
func ParsePackage(text string) Package {
	registry, name, _ := strings.Cut(text, ":")
	return Package{registry, name}
}

// Need is one dependency.
type Need struct {
	Package
	// Version is set if exactly one will do. Otherwise Range says which, and an empty Range means any.
	Version, Range string
	// Extras lists, with commas, the Python extras that are wanted. For Maven it may be Inherited.
	Extras string
	// Marker is the condition under which Python installs it.
	Marker string
	// Locked says that it is from a lock file, which lists this package's dependencies too.
	Locked bool
	// Optional says that it is installed only under some conditions.
	Optional bool
	// Elsewhere says that it comes from a path, a URL or git, which Range holds, and not from a registry.
	Elsewhere bool
}

var parsers = []struct {
	patterns []string
	parse    func([]byte) []Need
}{
	{[]string{"package.json"}, parsePackageJSON},
	{[]string{"package-lock.json", "npm-shrinkwrap.json"}, parsePackageLock},
	{[]string{"yarn.lock"}, parseYarnLock},
	{[]string{"pnpm-lock.yaml"}, parsePnpmLock},
	{[]string{"bun.lock"}, parseBunLock},
	{[]string{"pyproject.toml", "Pipfile"}, parsePyproject},
	{[]string{"setup.py"}, parseSetupPy},
	{[]string{"setup.cfg", "tox.ini"}, parseSetupCfg},
	{[]string{"*requirements*.txt", "*requirements*.in", "constraints*.txt", "requirements/*.txt", "requirements/*.in"}, ParseRequirements},
	{[]string{"uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"}, parsePythonLock},
	{[]string{"Pipfile.lock"}, parsePipfileLock},
	{[]string{"go.mod"}, ParseGoMod},
	{[]string{"go.sum", "go.work.sum"}, parseGoSum},
	{[]string{"Cargo.toml"}, parseCargoToml},
	{[]string{"Cargo.lock"}, parseCargoLock},
	{[]string{"pom.xml", ".mvn/extensions.xml"}, parseProjectPOM},
}

func parserFor(file string) func([]byte) []Need {
	name := path.Base(file)
	withFolder := path.Join(path.Base(path.Dir(file)), name)
	for _, parser := range parsers {
		for _, pattern := range parser.patterns {
			if matches(pattern, name) || matches(pattern, withFolder) {
				return parser.parse
			}
		}
	}
	return nil
}

func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name)
	return matched
}

// Known reports whether Parse understands a file of this name.
func Known(file string) bool { return parserFor(file) != nil }

// Parse returns what a manifest or lock file needs, in no particular order.
func Parse(file string, text []byte) []Need {
	parse := parserFor(file)
	if parse == nil {
		return nil
	}
	return parse(PlainText(text))
}

// PlainText undoes a byte order mark, UTF-16 (as PowerShell writes `pip freeze`) and CRLF.
func PlainText(text []byte) []byte {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err == nil {
		text = decoded
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}
