package ecosystem

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

func goTest(p Project) string {
	if p.Dir != "." {
		// The command fails in a module with no packages, such as one that pins tools, and in one that go.work leaves out.
		workspace, err := fs.ReadFile(p.files, "go.work")
		hasTests := slices.ContainsFunc([]string{"", "*/", "*/*/", "*/*/*/"}, func(below string) bool { return len(p.glob(below+"*_test.go")) > 0 })
		if !hasTests || err == nil && !bytes.Contains(workspace, []byte(p.Dir)) {
			return ""
		}
	}
	return "go test ./..."
}

func cargoTest(p Project) string {
	// The tests of a Python extension are in Python.
	if bytes.Contains(p.read("pyproject.toml"), []byte("maturin")) && pythonTest(p) != "" {
		return ""
	}
	return "cargo test --workspace"
}

type packageJSON struct {
	Scripts                       struct{ Test, Pretest, Build string }
	Main, Exports, Bin            json.RawMessage
	Dependencies, DevDependencies map[string]any
	Workspaces                    json.RawMessage
}

func (p Project) packageJSON() (manifest packageJSON) {
	_ = json.Unmarshal(p.read("package.json"), &manifest) // What cannot be read has no scripts.
	return manifest
}

// nodeRunner returns the program that runs scripts. npm will do whichever tool installed node_modules.
func (p Project) nodeRunner() string {
	if p.Name != "yarn-classic" && p.host.hasProgram(p.Name) {
		return p.Name
	}
	return "npm"
}

func nodeTest(p Project) string {
	script, runner := p.packageJSON().Scripts.Test, p.nodeRunner()
	switch {
	case script == "" && runner == "bun" && slices.ContainsFunc([]string{".", "src", "test", "tests"}, func(folder string) bool {
		return len(p.list(folder, "*.test.*", "*.spec.*")) > 0
	}):
		return "bun test"
	case script == "" || strings.Contains(script, "no test specified"):
		return ""
	case runner == "bun":
		return "bun run test"
	}
	return runner + " test"
}

var (
	entryPoint      = lazyregexp.New(`"(?:\./)?((?:dist|build|lib|out|esm|cjs|es)/)[^"]*"`)
	buildFolderName = lazyregexp.New(`\b(dist|build|lib|out)/`)
	testScript      = lazyregexp.New(`\b(npm|pnpm|yarn|bun) (run )?test\b`)
	buildsAlready   = lazyregexp.New(`\bbuild\b|\bturbo\b|\bnx\b`)
)

// nodeBuild builds a package whose entry points are not in the tree, since its tests may import them.
func nodeBuild(p Project) string {
	manifest := p.packageJSON()
	if manifest.Scripts.Build == "" || buildsAlready().MatchString(manifest.Scripts.Pretest+" "+manifest.Scripts.Test) {
		return ""
	}
	if strings.Contains(manifest.Scripts.Test, "dist/") {
		return p.nodeRunner() + " run build"
	}
	packages := []Project{p}
	if manifest.Workspaces != nil || p.has("pnpm-workspace.yaml") {
		for _, dir := range p.list("packages", "*") {
			packages = append(packages, Project{p.Ecosystem, path.Join(p.Dir, dir), p.files, p.host})
		}
	}
	for _, member := range packages {
		entries := member.packageJSON()
		for _, match := range entryPoint().FindAllSubmatch(slices.Concat(entries.Main, entries.Exports, entries.Bin), -1) {
			if !member.has(string(match[1])) && !member.neverBuilt(string(match[1])) {
				return p.nodeRunner() + " run build"
			}
		}
	}
	return ""
}

// nodeRebuild leaves the build out before tests that have no use for it.
func nodeRebuild(p Project, script string) string {
	if p.packageJSON().Scripts.Build == "" || nodeBuild(p) == "" && testScript().MatchString(script) && !buildFolderName().MatchString(script) {
		return ""
	}
	return p.nodeRunner() + " run build"
}

// neverBuilt reports whether the owner of a checkout gets by without a build product.
func (p Project) neverBuilt(product string) bool {
	return p.host.Checkout != "" && !slices.Contains(p.host.Lent, path.Join(p.Dir, product))
}

var (
	usesUnittest = lazyregexp.New(`(?m)^(import|from) unittest\b`)
	hasExtension = lazyregexp.New(`\bext[_-]modules\b|\bcffi_modules\b|\brust_extensions\b`)
)

func pythonTest(p Project) string {
	const pytest = "python3 -m pytest"
	settings := p.read("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements.txt", "requirements-dev.txt")
	if p.has("pytest.ini", "conftest.py", "tests/conftest.py") || bytes.Contains(settings, []byte("pytest")) {
		return pytest
	}
	folders := []string{".", "tests", "test"}
	if len(p.list(".", pythonMarkers...)) > 0 {
		// Tests may also be sorted into subfolders, or kept inside the package.
		for _, pattern := range []string{"test*/*", "*/tests", "*/test", "src/*/tests"} {
			folders = append(folders, p.glob(pattern)...)
		}
	}
	for _, folder := range folders {
		tests := p.list(folder, "test_*.py", "*_test.py")
		switch {
		case len(tests) == 0:
		case slices.ContainsFunc(tests, func(file string) bool {
			text := p.read(file)
			return !usesUnittest().Match(text) || !bytes.Contains(text, []byte("TestCase")) ||
				bytes.Contains(text, []byte("pytest")) || strings.HasSuffix(file, "_test.py")
		}):
			return pytest
		case folder == "." || p.has(folder+"/__init__.py") && (path.Dir(folder) == "." || p.has(path.Dir(folder)+"/__init__.py")):
			return "python3 -m unittest discover"
		default:
			return "python3 -m unittest discover -s " + shellescape.Quote(folder)
		}
	}
	return ""
}

// pythonBuild compiles a project's extensions in place, if its environment has the tool for that.
func pythonBuild(p Project) string {
	switch {
	case p.has("Cargo.toml") && bytes.Contains(p.read("pyproject.toml"), []byte("maturin")) && p.environmentHas("maturin"):
		return "maturin develop"
	case hasExtension().Match(p.read("setup.py")) && p.environmentHas("setuptools"):
		return "python3 setup.py -q build_ext --inplace"
	case hasExtension().Match(p.read("pyproject.toml")) && p.environmentHas("setuptools"):
		return "python3 -c 'import setuptools; setuptools.setup()' -q build_ext --inplace"
	}
	return ""
}

// pythonRebuild falls back on an installer, which fetches the build tool.
func pythonRebuild(p Project, _ string) string {
	switch build := pythonBuild(p); {
	case build != "" || !p.has("pyproject.toml", "setup.py"):
		return build
	case p.environmentHas("pip"):
		return "python3 -m pip install -q --no-deps -e ."
	}
	return "uv pip install -q --no-deps --reinstall -e ."
}

// environmentHas reports whether the project's virtualenv has a package. Any other environment is taken to have it,
// but for one that is yet to be made from a lock file.
func (p Project) environmentHas(name string) bool {
	venv := p.lentFolder("pyvenv.cfg")
	if venv == "" {
		return p.host.Checkout != "" || !p.Locked()
	}
	found, _ := fs.Glob(os.DirFS(filepath.Join(p.host.Checkout, p.Dir, venv)), "lib/*/site-packages/"+name)
	return len(found) > 0
}

func mavenTest(p Project) string {
	if p.has("mvnw") && (p.host.Path == "" || !p.host.hasProgram("mvn")) {
		return "./mvnw -B test"
	}
	return "mvn -B test"
}

func gradleTest(p Project) string {
	if p.has("gradlew") {
		return "./gradlew test"
	}
	return "gradle test"
}

func (p Project) bundled(command string) string {
	if p.has("Gemfile") && p.host.hasProgram("bundle") {
		return "bundle exec " + command
	}
	return command
}

func rubyBuild(p Project) string {
	if bytes.Contains(p.read("Rakefile"), []byte("ExtensionTask")) {
		return p.bundled("rake compile")
	}
	return ""
}

func rubyTest(p Project) string {
	switch {
	case p.has(".rspec", "spec/spec_helper.rb"):
		return p.bundled("rspec")
	case p.has("bin/rails") && p.has("test"):
		return "bin/rails test"
	case p.has("Rakefile") && p.has("test"):
		return p.bundled("rake test")
	}
	return ""
}

// buildFolder returns the folder that the checkout's owner configured, which holds sign, or else a free name.
func (p Project) buildFolder(sign string) string {
	free := "build"
	if p.has(free) {
		free = "_build"
	}
	return shellescape.Quote(cmp.Or(p.lentFolder(sign), free))
}

var cmakeTesting = lazyregexp.New(`(?i)\b(enable_testing|add_test)\s*\(|\binclude\s*\(\s*CTest\b`)

func cmakeBuild(p Project) string {
	folder := p.buildFolder("CMakeCache.txt")
	return "cmake -S . -B " + folder + " && cmake --build " + folder + ` -j "$(getconf _NPROCESSORS_ONLN)"`
}

func cmakeTest(p Project) string {
	if !cmakeTesting().Match(p.read("CMakeLists.txt")) || p.lentFolder("CMakeCache.txt") == "" && p.lentFolder("meson-private") != "" {
		return ""
	}
	return "ctest --test-dir " + p.buildFolder("CMakeCache.txt") + " --output-on-failure"
}

func mesonBuild(p Project) string {
	folder := p.buildFolder("meson-private")
	return "{ [ -f " + folder + "/meson-private/coredata.dat ] || meson setup " + folder + "; } && meson compile -C " + folder
}

var mesonTesting = lazyregexp.New(`\btest\s*\(|\bsubdir\s*\(\s*'tests?\b`)

func mesonTest(p Project) string {
	if !mesonTesting().Match(p.read("meson.build")) {
		return ""
	}
	return "meson test -C " + p.buildFolder("meson-private") + " --print-errorlogs"
}

var makefiles = []string{"GNUmakefile", "makefile", "Makefile"}

func makeTest(p Project) string {
	if p.has("Makefile.am") && slices.Contains(p.host.Lent, path.Join(p.Dir, "Makefile")) {
		return "make check"
	}
	for _, target := range []string{"test", "check"} {
		rule := regexp.MustCompile(`(?m)^(?:[\w.-]+[ \t]+)*` + target + `(?:[ \t]+[\w.-]+)*[ \t]*:(?:[^=]|$)`)
		// Outside C projects, `make check` usually lints.
		if rule.Match(p.read(makefiles...)) && (target == "test" || len(p.list(".", cSources...))+len(p.list("src", cSources...)) > 0) {
			return "make " + target
		}
	}
	return ""
}
