package ecosystem

import (
	"regexp"
	"slices"
)

var (
	cSources        = []string{"*.c", "*.cc", "*.cpp", "*.cxx", "*.h", "*.hh", "*.hpp", "*.hxx", "*.inc", "*.inl", "*.m", "*.mm", "*.s", "*.S", "*.cu", "*.f90"}
	rustSources     = []string{"*.rs", "Cargo.toml", "Cargo.lock"}
	nativeSources   = slices.Concat(cSources, rustSources, []string{"*.pyx", "*.pxd", "*.pxi", "*.go", "*.zig", "*.gyp", "setup.py", "CMakeLists.txt", "meson.build"})
	extensionInputs = slices.Concat(nativeSources, []string{"*.[ch].in", "*.pyx.*", "*.pxi.*", "*.i", "*.y", "*.l"})
	buildInputs     = slices.Concat(nativeSources, generatorInputs, []string{"*.cmake", "*.in", "Makefile", "*.mk", "*.def", "*.tbl", "*.tpp", "*.ipp", "*.asm"})
	nodeSources     = []string{"*.js", "*.jsx", "*.mjs", "*.cjs", "*.ts", "*.tsx", "*.mts", "*.cts", "*.vue", "*.svelte", "*.css", "*.scss", "*.less", "*.html", "*.json", "*.yaml", "*.yml", "*.graphql", "*.sql", "*.svg", "*.txt", "*.md", "*.mdx"}
	anyFile         = []string{"*"}

	// The JVM ignores HOME and TMPDIR.
	jvmOptions = `-Duser.home="$HOME" -Djava.io.tmpdir="$TMPDIR"`

	nodeMarkers      = []string{"package.json"}
	nodeDependencies = []string{"node_modules", "bower_components", ".yarn/cache", ".yarn/unplugged"}
	nodeProducts     = []Product{
		{Names: []string{"dist", "build", "lib", "out", "esm", "cjs", "es", "types", ".svelte-kit", ".nuxt"}, Folder: true, Sources: slices.Concat(nodeSources, nativeSources)},
		{Names: []string{"*.node", "*.wasm"}, Sources: nativeSources},
		{Names: []string{".pnp.cjs", ".pnp.loader.mjs", "install-state.gz"}},
	}
	corepackCache = Cache{Variable: "COREPACK_HOME", Default: "$XDG_CACHE_HOME/node/corepack", Downloads: []string{"."}, Immutable: []string{"*.js", "*.cjs"}}

	pythonMarkers      = []string{"pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "pytest.ini", "requirements*.txt", "Pipfile"}
	pythonManifests    = []string{"pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "constraints*.txt", "*-requirements.txt", "Pipfile", "environment.yml", "environment.yaml", ".python-version"}
	pythonDependencies = []string{".venv", "venv", "__pypackages__", ".eggs", "*.egg-info"}
	pythonProducts     = []Product{
		{Names: []string{"*.so", "*.pyd"}, Sources: extensionInputs},
		{Names: []string{"build"}, Folder: true, Sources: extensionInputs},
	}
)

// Table lists the ecosystems. A folder's tests are those of the first row that fits it and finds some, so a language's
// own runner, whose report names each test, comes before Make.
var Table = []*Ecosystem{
	{
		Name: "go", Language: "go", Registry: "go",
		Markers: []string{"go.mod"}, Manifests: []string{"go.mod", "go.work"}, Locks: []string{"go.sum", "go.work.sum"},
		Dependencies: []string{"vendor"},
		Products:     []Product{{Names: []string{"bin"}, Folder: true, Large: true, Sources: anyFile}},
		Caches: []Cache{{
			Variable: "GOMODCACHE", Default: "$GOPATH/pkg/mod", InPlace: true, Hidden: []string{"cache/vcs"},
			Downloads: []string{"cache/download"}, Immutable: []string{"*.zip", "*.ziphash", "*.mod"},
			Fetch: regexp.MustCompile(`\bgo\s+(get|mod|install|work)\b|\bgo\s+run\s+\S+@`),
		}},
		Install: "go mod download", Test: goTest,
	},
	{
		Name: "cargo", Language: "rust", Registry: "crates", CoversSubfolders: true,
		Markers: []string{"Cargo.toml"}, Manifests: []string{"Cargo.toml"}, Locks: []string{"Cargo.lock"},
		Products: []Product{{
			Folder: true, Signs: []string{".rustc_info.json", "debug/.fingerprint", "release/.fingerprint"}, Large: true,
			Sources: anyFile, Incremental: true, NoticesRemovals: true, Unmovable: "incremental",
			Outputs: []string{"debug/*", "release/*", "*/debug/*", "*/release/*", "*/examples/*"},
		}},
		Caches: []Cache{{
			Variable: "CARGO_HOME", Default: "$HOME/.cargo", InPlace: true, Parts: []string{"registry", "git"},
			Downloads: []string{"registry/index", "registry/cache", "git/db"}, Immutable: []string{"*.crate", "*.pack", "*.idx"},
			Fetch: regexp.MustCompile(`\bcargo\s+(add|update|fetch|install|generate-lockfile|vendor)\b`),
		}},
		Install: "cargo fetch", Test: cargoTest,
	},
	{
		Name: "pnpm", Language: "node", Registry: "npm", CoversSubfolders: true,
		Markers: nodeMarkers, Signs: []string{"pnpm-lock.yaml", "pnpm-workspace.yaml"},
		Manifests: []string{"package.json", "pnpm-workspace.yaml"}, Locks: []string{"pnpm-lock.yaml"},
		Dependencies: nodeDependencies, Products: nodeProducts,
		Caches: []Cache{corepackCache, {
			Variable: "PNPM_HOME", Default: "$DATA/pnpm", InPlace: true,
			Downloads: []string{".tools"}, Immutable: []string{"*.js", "*.cjs"},
		}},
		Install: "pnpm install --no-frozen-lockfile", InstallLocked: "pnpm install --frozen-lockfile", Build: nodeBuild, Rebuild: nodeRebuild, Test: nodeTest,
	},
	{
		Name: "yarn", Language: "node", Registry: "npm", CoversSubfolders: true,
		Markers: nodeMarkers, Signs: []string{".yarnrc.yml", ".pnp.cjs"}, Manifests: nodeMarkers, Locks: []string{"yarn.lock"},
		Dependencies: nodeDependencies, Products: nodeProducts,
		Caches: []Cache{corepackCache, {
			Variable: "YARN_GLOBAL_FOLDER", Default: "$HOME/.yarn/berry", InPlace: true, Parts: []string{"cache"},
			Downloads: []string{"cache"}, Immutable: []string{"*.zip"},
		}},
		Install: "YARN_ENABLE_GLOBAL_CACHE=false yarn install --no-immutable", InstallLocked: "YARN_ENABLE_GLOBAL_CACHE=false yarn install --immutable", Build: nodeBuild, Rebuild: nodeRebuild, Test: nodeTest,
	},
	{
		Name: "yarn-classic", Language: "node", Registry: "npm", CoversSubfolders: true,
		Markers: nodeMarkers, Signs: []string{"yarn.lock"}, Manifests: nodeMarkers, Locks: []string{"yarn.lock"},
		Dependencies: nodeDependencies, Products: nodeProducts, Caches: []Cache{corepackCache},
		Install: "yarn install", InstallLocked: "yarn install --frozen-lockfile", Build: nodeBuild, Rebuild: nodeRebuild, Test: nodeTest,
	},
	{
		Name: "bun", Language: "node", Registry: "npm", CoversSubfolders: true,
		Markers: nodeMarkers, Signs: []string{"bun.lock", "bun.lockb"}, Manifests: nodeMarkers, Locks: []string{"bun.lock", "bun.lockb"},
		Dependencies: nodeDependencies, Products: nodeProducts,
		Caches:  []Cache{{Variable: "BUN_INSTALL_CACHE_DIR", Default: "$HOME/.bun/install/cache", InPlace: true}},
		Install: "bun install", InstallLocked: "bun install --frozen-lockfile", Build: nodeBuild, Rebuild: nodeRebuild, Test: nodeTest,
	},
	{
		Name: "npm", Language: "node", Registry: "npm", CoversSubfolders: true,
		Markers: nodeMarkers, Manifests: []string{"package.json", ".nvmrc"}, Locks: []string{"package-lock.json", "npm-shrinkwrap.json"},
		Dependencies: nodeDependencies, Products: nodeProducts, Caches: []Cache{corepackCache},
		Install: "npm install", InstallLocked: "npm ci", Build: nodeBuild, Rebuild: nodeRebuild, Test: nodeTest,
	},
	{
		Name: "uv", Language: "python", Registry: "pypi", CoversSubfolders: true,
		Markers: pythonMarkers, Signs: []string{"uv.lock"}, Manifests: pythonManifests, Locks: []string{"uv.lock"},
		Dependencies: pythonDependencies, Products: pythonProducts,
		Caches:  []Cache{{Variable: "UV_CACHE_DIR", Default: "$XDG_CACHE_HOME/uv", InPlace: true, Hidden: []string{"git-v0"}}},
		Install: "uv sync --inexact", InstallLocked: "uv sync --inexact --locked", Build: pythonBuild, Rebuild: pythonRebuild, Test: pythonTest,
	},
	{
		Name: "poetry", Language: "python", Registry: "pypi", CoversSubfolders: true,
		Markers: pythonMarkers, Signs: []string{"poetry.lock"}, Manifests: pythonManifests, Locks: []string{"poetry.lock"},
		Dependencies: pythonDependencies, Products: pythonProducts,
		Install: "poetry install --no-interaction", Build: pythonBuild, Rebuild: pythonRebuild, Test: pythonTest,
	},
	{
		Name: "pip", Language: "python", Registry: "pypi", CoversSubfolders: true,
		Markers: pythonMarkers, Manifests: pythonManifests, Locks: []string{"Pipfile.lock", "pdm.lock", "pylock.toml"},
		Dependencies: pythonDependencies, Products: pythonProducts,
		Install: pipInstall, Build: pythonBuild, Rebuild: pythonRebuild, Test: pythonTest,
	},
	{
		Name: "maven", Language: "jvm", Registry: "maven", CoversSubfolders: true,
		Markers: []string{"pom.xml"}, Manifests: []string{"pom.xml"},
		Products: []Product{{Names: []string{"target"}, Folder: true, Signs: []string{"maven-status"}, Sources: anyFile, Incremental: true, Outputs: []string{"*.jar", "*.war"}}},
		Caches: []Cache{{
			Default: "$HOME/.m2", Parts: []string{"repository", "wrapper"},
			Downloads: []string{"repository", "wrapper"}, Immutable: []string{"*.jar", "*.pom", "*.sha1", "*.zip"},
		}},
		// Maven notes which server an artifact came from, and the user's settings, which name that server, are not lent.
		Env:     map[string]string{"JAVA_TOOL_OPTIONS": jvmOptions, "MAVEN_OPTS": "-Daether.enhancedLocalRepository.trackingFilename=_sandbox.repositories"},
		Install: "mvn -B -q dependency:go-offline", Test: mavenTest,
	},
	{
		Name: "gradle", Language: "jvm", Registry: "maven", CoversSubfolders: true,
		Markers:   []string{"settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts"},
		Manifests: []string{"*.gradle", "*.gradle.kts", "*.versions.toml"}, Locks: []string{"gradle.lockfile"},
		Products: []Product{
			{Names: []string{"build"}, Folder: true, Sources: anyFile, Incremental: true, Outputs: []string{"libs/*"}},
			{Names: []string{".gradle"}, Folder: true},
		},
		Caches: []Cache{{
			Variable: "GRADLE_USER_HOME", Default: "$HOME/.gradle", Parts: []string{"caches", "wrapper", "jdks"},
			Downloads: []string{"caches/modules-2", "wrapper", "jdks"}, Immutable: []string{"*.jar", "*.pom", "*.module", "*.zip", "*.so", "*.jmod", "modules"},
		}},
		Env:  map[string]string{"JAVA_TOOL_OPTIONS": jvmOptions},
		Test: gradleTest,
	},
	{
		Name: "bundler", Language: "ruby", CoversSubfolders: true,
		Markers: []string{"Gemfile", "*.gemspec"}, Manifests: []string{"Gemfile", "*.gemspec"}, Locks: []string{"Gemfile.lock"},
		Dependencies: []string{"vendor/bundle", ".bundle"},
		Products:     []Product{{Names: []string{"*.so", "*.bundle"}, Sources: nativeSources}},
		Caches: []Cache{
			{Default: "$HOME/.gem", Parts: []string{"ruby"}, Downloads: []string{"ruby"}, Immutable: anyFile},
			{Default: "$HOME/.local/share/gem", Parts: []string{"ruby"}, Downloads: []string{"ruby"}, Immutable: anyFile},
		},
		Install: "BUNDLE_PATH=vendor/bundle bundle install", Build: rubyBuild, Test: rubyTest,
	},
	{
		Name: "cmake", Language: "c", CoversSubfolders: true,
		Markers:  []string{"CMakeLists.txt"},
		Products: []Product{{Folder: true, Signs: []string{"CMakeCache.txt", "*/CMakeCache.txt", "*/*/CMakeCache.txt"}, Large: true, Sources: buildInputs, Incremental: true}},
		Build:    cmakeBuild, Test: cmakeTest,
	},
	{
		Name: "meson", Language: "c", CoversSubfolders: true,
		Markers:  []string{"meson.build"},
		Products: []Product{{Folder: true, Signs: []string{"meson-private"}, Large: true, Sources: buildInputs, Incremental: true}},
		Build:    mesonBuild, Test: mesonTest,
	},
	{
		Name: "make", Language: "c", CoversSubfolders: true,
		Markers: slices.Concat(makefiles, []string{"Makefile.am"}),
		Products: []Product{
			// A Makefile often leaves out the headers that an object needs, so Make is not trusted to notice a change.
			{Names: []string{"*.o", "*.a", "*.so", "*.so.*", "*.dylib", "*.lo", "*.la"}, Sources: anyFile},
			{Names: []string{"build", "obj", "bin", ".libs"}, Folder: true, Sources: buildInputs},
			{Names: []string{"Makefile", "Makefile.in", "configure", "config.status", "config.h.in", "aclocal.m4", "libtool", "ltmain.sh", "stamp-h1",
				"compile", "depcomp", "install-sh", "missing", "test-driver", "config.guess", "config.sub", "*.pc"}},
			{Names: []string{".deps", "build-aux", "m4"}, Folder: true},
		},
		Test: makeTest,
	},
	{Name: "composer", Language: "php", Markers: []string{"composer.json"}, Manifests: []string{"composer.json"}, Locks: []string{"composer.lock"}, Dependencies: []string{"vendor"}},
	{Name: "mix", Language: "elixir", Markers: []string{"mix.exs"}, Manifests: []string{"mix.exs"}, Locks: []string{"mix.lock"}, Dependencies: []string{"deps"}},
	{Name: "cocoapods", Language: "swift", Markers: []string{"Podfile"}, Manifests: []string{"Podfile"}, Locks: []string{"Podfile.lock"}, Dependencies: []string{"Pods"}},
}

// GoBuildCache is the folder that `go env GOCACHE` names.
var GoBuildCache = Cache{Variable: "GOCACHE", Default: "$CACHE/go-build"}

// PoetryEnvironments holds the virtualenvs that Poetry makes outside projects.
var PoetryEnvironments = Cache{Variable: "POETRY_VIRTUALENVS_PATH", Default: "$CACHE/pypoetry/virtualenvs"}

// pipInstall needs an active virtualenv, as the other Python rows' commands do.
const pipInstall = `for f in requirements.txt *requirements*dev*.txt *requirements*test*.txt dev*requirements.txt test*requirements.txt ` +
	`requirements/test*.txt test*/requirements.txt; do [ ! -f "$f" ] || pip install -r "$f" || exit; done && ` +
	`if [ -f setup.py ] || grep -qs '^\[project\]\|^\[build-system\]' pyproject.toml; then pip install -e '.[test,tests,testing]'; fi`
