package testfiles

import (
	"path"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// Role is what a file is to the task's checks.
type Role int

// The roles. Case and those after it belong to the tests.
const (
	// Documentation needs no evidence.
	Documentation Role = iota
	// Source is the product's code in a programming language.
	Source
	// Other is the rest of the product: settings, data, examples and build files.
	Other
	// Case is a file of test cases, which a runner finds by its name.
	Case
	// Support is a fixture or a helper of the tests.
	Support
	// Settings is a runner's configuration, or a script that a check runs.
	Settings
	// Doubtful is a file that a check runs or compares with. It may be the check or the thing that is checked.
	Doubtful
)

var (
	settingsFile = lazyregexp.New(`(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|\.coveragerc|(site|user)customize\.py|[^/]+\.pth` +
		`|(jest|vitest|karma|ava|playwright)[.-](config|conf|setup|workspace)[^/]*|setupTests\.\w+|\.mocharc[^/]*|\.nycrc[^/]*|\.c8rc[^/]*|\.taprc|bunfig\.toml` +
		`|\.npmrc|\.yarnrc[^/]*|\.rspec[^/]*|\.cargo/config[^/]*|\.config/nextest\.toml|\.mvn/.+|mvnw|gradlew|gradle/wrapper/.+|junit-platform\.properties|CTestCustom\.cmake)$`)
	// A new file of these names takes the place of part of Python's test runners.
	shadowingFile = lazyregexp.New(`^(src/)?(_?pytest\w*|unittest|pluggy|doctest|iniconfig|py|runpy)(\.py$|/)|\.(dist|egg)-info/`)
	// A change to these may loosen a check, or may be the work itself.
	lintSettings = lazyregexp.New(`(^|/)(\.?ruff\.toml|\.flake8|\.?mypy\.ini|\.?pylintrc|pyrightconfig\.json|\.eslint(rc[^/]*|ignore)|eslint\.config\.\w+` +
		`|\.prettier(rc[^/]*|ignore)|biome\.jsonc?|tsconfig[^/]*\.json|\.golangci\.\w+|\.?clippy\.toml|\.?rustfmt\.toml|\.rubocop[^/]*|\.shellcheckrc|\.clang-(tidy|format))$`)
	caseFolder    = lazyregexp.New(`(^|/)(test_?)?(cases|vectors|scenarios|t)/`)
	documentation = lazyregexp.New(`(?i)\.(md|markdown|mdx|rst|adoc|rdoc)$|^(docs?|documentation|changelog\.d|changes|news|newsfragments)/.*\.(txt|html|png|jpe?g|gif|svg|pdf)$` +
		`|(^|/)(readme|licen[cs]e|copying|notice|authors|contributors|contributing|changelog|changes|history|news|todo)(-\w+)?(\.txt)?$`)
	sourceFile = lazyregexp.New(`\.(go|py|pyx|rs|[cm]?[jt]sx?|vue|svelte|java|kt|scala|rb|c|cc|cpp|cxx|h|hh|hpp|cs|swift|php|pl|pm|lua|sh|bash|ex|exs|zig)$`)
	// No test run is expected to read these.
	besideProduct = lazyregexp.New(`(^|/)(docs?|examples?|samples?|bench(es|marks?)?|\.github)/|\.d\.[cm]?ts$|^setup\.py$`)
)

func roleOf(change snapshot.Change, used *Trace) Role {
	name, added := change.Path, change.Old == nil
	tool := buildTool(name)
	switch {
	case settingsFile().MatchString(name), added && shadowingFile().MatchString(name), used.scripts[name] == Settings:
		return Settings
	case pathname.IsTestCase(name):
		return Case
	case pathname.IsTest(name):
		return Support
	case used.scripts[name] == Doubtful, lintSettings().MatchString(name), used.matchesGlob(name) && (change.New == nil || caseFolder().MatchString(name)):
		return Doubtful
	case used.programs[tool] && (change.New == nil || added && (path.Dir(name) == "." || path.Ext(name) == ".mk")):
		// A new build file can shadow the old one, or be included by it.
		return Settings
	case sourceFile().MatchString(name) && !besideProduct().MatchString(name):
		return Source
	case documentation().MatchString(name) && !sourceFile().MatchString(name):
		return Documentation
	}
	return Other
}

// buildTool returns the program that reads the file as its build description, or "".
func buildTool(name string) string {
	switch base := path.Base(name); {
	case base == "Makefile", base == "makefile", base == "GNUmakefile", path.Ext(base) == ".mk":
		return "make"
	case base == "CMakeLists.txt", path.Ext(base) == ".cmake", base == "CMakePresets.json":
		return "cmake"
	case base == "meson.build", base == "meson_options.txt", base == "meson.options":
		return "meson"
	case base == "pom.xml":
		return "mvn"
	case strings.HasSuffix(base, ".gradle"), strings.HasSuffix(base, ".gradle.kts"), base == "gradle.properties":
		return "gradle"
	case base == "Rakefile", path.Ext(base) == ".rake":
		return "rake"
	case strings.EqualFold(base, "justfile"):
		return "just"
	case strings.HasPrefix(base, "Taskfile."):
		return "task"
	}
	return ""
}

// addedOrRemovedCode returns the names by which a build file would list the code that came or went.
func (s *Split) addedOrRemovedCode() map[string]bool {
	names := map[string]bool{}
	for _, file := range s.Files {
		if file.Role == Source && (file.Old == nil || file.New == nil) {
			names[stem(file.Path)], names[path.Base(path.Dir(file.Path))] = true, true
		}
	}
	delete(names, ".")
	return names
}

func stem(name string) string { return strings.TrimSuffix(path.Base(name), path.Ext(name)) }
