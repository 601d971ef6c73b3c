package sandbox

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/tools/ecosystem"
)

// ToolchainVariables are the variables that locate toolchains or choose among them. None holds a key.
var ToolchainVariables = []string{
	"PATH", "HOME", "LANG", "LC_ALL", "TZ",
	"GOROOT", "GOPATH", "GOMODCACHE", "GOFLAGS", "GOTOOLCHAIN", "GOEXPERIMENT", "CGO_ENABLED",
	"VIRTUAL_ENV", "PYENV_ROOT", "PYENV_VERSION", "CONDA_PREFIX", "PYTHONUSERBASE",
	"NVM_DIR", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "JAVA_HOME", "RBENV_ROOT", "RBENV_VERSION",
	"ASDF_DATA_DIR", "DOTNET_ROOT", "SDKROOT", "DEVELOPER_DIR",
	"GEM_HOME", "GEM_PATH", "BUNDLE_PATH", "CC", "CXX", "CFLAGS", "CXXFLAGS", "RUSTFLAGS",
}

// ToolchainEnv picks the ToolchainVariables, and those that locate caches, out of an environment such as os.Environ().
func ToolchainEnv(environ []string) map[string]string {
	env := map[string]string{}
	for _, entry := range environ {
		if name, value, _ := strings.Cut(entry, "="); value != "" && (slices.Contains(ToolchainVariables, name) || ecosystem.LocatesCache(name)) {
			env[name] = value
		}
	}
	return env
}

var (
	// installMarks show that a folder holds one toolchain and nothing else.
	installMarks = []string{"pkg/tool", "pyvenv.cfg", "conda-meta", "lib/modules", "libexec/pyenv", "libexec/rbenv", "bin/m2.conf"}
	// installParts are what programs need from beside their bin folder, when the rest of the parent is unknown.
	installParts = []string{"lib", "lib64", "libexec", "include", "share", "Cellar", "opt", "Frameworks", "installs", "plugins"}
	// credentialFiles are hidden at the top of every toolchain folder.
	credentialFiles = []string{
		".condarc", "condarc", ".mambarc", ".npmrc", "etc/npmrc", ".pypirc", "pip.conf", ".netrc", ".env", ".git",
		".git-credentials", "credentials", "credentials.toml", ".ssh", ".aws", "conda-meta/state", "etc/conda", "conf/settings.xml",
	}
)

// Toolchain is what commands need in order to use the compilers and interpreters of one environment.
type Toolchain struct {
	// View includes the SystemView.
	View View
	// Env has the variables that point to them, now that HOME is elsewhere.
	Env map[string]string

	homes    []string
	checkout string
}

// FindToolchain works out a Toolchain from the values of ToolchainVariables, without running anything. It grants
// nothing inside checkout, and does grant the interpreters of any virtualenvs among layers.
// The result is shared, and must not be modified.
func FindToolchain(env map[string]string, checkout string, layers []string) *Toolchain {
	key := fmt.Sprintf("%q %q %q", env, checkout, layers)
	return toolchainSearches.get(key, func() *Toolchain { return findToolchain(env, checkout, layers) })
}

var toolchainSearches recent[*Toolchain]

func findToolchain(env map[string]string, checkout string, layers []string) *Toolchain {
	ownHome, _ := os.UserHomeDir()
	home := cmp.Or(env["HOME"], ownHome)
	t := &Toolchain{View: SystemView(), Env: map[string]string{}, homes: []string{realPath(home), realPath(ownHome)}}
	if checkout != "" {
		t.checkout = realPath(checkout)
		t.View.Hidden = append(t.View.Hidden, t.checkout)
	}
	t.View.Hidden = append(t.View.Hidden, t.homes...)
	for _, name := range ToolchainVariables {
		if env[name] != "" && name != "HOME" && name != "GOPATH" {
			t.Env[name] = env[name]
		}
	}
	t.Env["PATH"] = cmp.Or(env["PATH"], "/usr/local/bin:/usr/bin:/bin")
	for _, folder := range filepath.SplitList(t.Env["PATH"]) {
		t.addPrograms(folder)
		t.addLinkedPrograms(folder)
	}
	for _, name := range []string{"GOROOT", "VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "DOTNET_ROOT", "SDKROOT", "DEVELOPER_DIR", "GEM_HOME", "BUNDLE_PATH"} {
		t.add(env[name])
	}
	goPath, _, _ := strings.Cut(cmp.Or(env["GOPATH"], filepath.Join(home, "go")), ":")
	// Each of these has a default under the home folder, and lends only the parts named.
	for _, tool := range []struct {
		variable, standard string
		parts              []string
	}{
		{"GOMODCACHE", filepath.Join(goPath, "pkg/mod"), []string{"."}},
		{"PYENV_ROOT", filepath.Join(home, ".pyenv"), []string{"."}},
		{"RBENV_ROOT", filepath.Join(home, ".rbenv"), []string{"."}},
		{"RUSTUP_HOME", filepath.Join(home, ".rustup"), []string{"."}},
		{"CARGO_HOME", filepath.Join(home, ".cargo"), []string{"bin", "registry", "git/checkouts"}},
		{"NVM_DIR", filepath.Join(home, ".nvm"), []string{"versions", "alias"}},
		{"ASDF_DATA_DIR", filepath.Join(home, ".asdf"), []string{"installs", "plugins", "shims"}},
		{"PYTHONUSERBASE", filepath.Join(home, ".local"), []string{"lib"}},
	} {
		for _, part := range tool.parts {
			if root := cmp.Or(env[tool.variable], tool.standard); t.add(filepath.Join(root, part)) {
				t.Env[tool.variable] = root
			}
		}
	}
	if modules := t.Env["GOMODCACHE"]; modules != "" {
		// These clones keep the URLs, with any passwords, that they were fetched from.
		t.View.Hidden = append(t.View.Hidden, filepath.Join(modules, "cache/vcs"))
	}
	if venv := PoetryEnvironment(env, checkout); venv != "" && t.add(venv) {
		t.Env["VIRTUAL_ENV"], t.Env["PATH"] = venv, venv+"/bin:"+t.Env["PATH"]
	}
	for _, folder := range append(slices.Clone(layers), t.Env["VIRTUAL_ENV"]) {
		t.addBaseInterpreter(folder)
	}
	return t
}

// PoetryEnvironment returns the virtualenv that Poetry keeps for a checkout outside it, unless another comes first.
func PoetryEnvironment(env map[string]string, checkout string) string {
	if checkout == "" || env["VIRTUAL_ENV"] != "" || exists(filepath.Join(checkout, ".venv")) {
		return ""
	}
	folder := ecosystem.PoetryEnvironments.Path(env)
	hash := sha256.Sum256([]byte(realPath(checkout)))
	names, _ := fs.Glob(os.DirFS(folder), "*-"+base64.URLEncoding.EncodeToString(hash[:])[:8]+"-py*")
	if len(names) == 0 {
		return ""
	}
	return filepath.Join(folder, names[len(names)-1])
}

// add grants one path, unless it is too wide to be a toolchain's.
func (t *Toolchain) add(path string) bool {
	if !filepath.IsAbs(path) || !exists(path) {
		return false
	}
	real := realPath(path)
	if t.checkout != "" && pathname.Within(real, t.checkout) || slices.ContainsFunc(t.homes, func(home string) bool { return pathname.Within(home, real) }) ||
		slices.Contains([]string{"/", "/tmp", "/var", "/run", "/home", "/mnt", "/srv", "/opt"}, real) {
		return false
	}
	if !slices.Contains(t.View.Read, path) {
		t.View.Read = append(t.View.Read, path)
		for _, name := range credentialFiles {
			if file := filepath.Join(path, name); exists(file) {
				t.View.Hidden = append(t.View.Hidden, file)
			}
		}
	}
	return true
}

// addPrograms grants a folder of programs with what was installed beside it.
func (t *Toolchain) addPrograms(folder string) {
	if !t.add(folder) {
		return
	}
	folder = realPath(folder)
	root := filepath.Dir(folder)
	if !slices.Contains([]string{"bin", "sbin", "shims", "condabin"}, filepath.Base(folder)) || root == "/" || slices.Contains(t.homes, root) {
		return
	}
	if slices.ContainsFunc(installMarks, func(mark string) bool { return exists(filepath.Join(root, mark)) }) {
		if known := slices.Contains(t.View.Read, root); t.add(root) && !known {
			t.addBaseInterpreter(root)
		}
		return
	}
	for _, part := range installParts {
		// ~/.local/share is where every application keeps its data.
		if part != "share" || filepath.Base(root) != ".local" {
			t.add(filepath.Join(root, part))
		}
	}
}

// addLinkedPrograms follows the symlinks that installers such as pipx and Homebrew leave in a folder on PATH.
func (t *Toolchain) addLinkedPrograms(folder string) {
	if !filepath.IsAbs(folder) || slices.Contains([]string{"/bin", "/sbin", "/usr/bin", "/usr/sbin"}, folder) {
		return
	}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		// A checkout's links are the repository's to write, and must grant nothing.
		if entry.Type() == os.ModeSymlink && (t.checkout == "" || !pathname.Within(realPath(folder), t.checkout)) {
			t.addLink(filepath.Join(folder, entry.Name()))
		}
	}
}

// addLink grants the program that a link leads to, and each further link on the way.
func (t *Toolchain) addLink(link string) {
	const maxLinks = 8
	if !isProgram(link) {
		return
	}
	t.addProgram(realPath(link))
	for range maxLinks {
		target, err := os.Readlink(link)
		if err != nil {
			return
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(realPath(filepath.Dir(link)), target)
		}
		link = target
		if link != realPath(link) && !pathname.Within(link, "/usr") && !pathname.Within(link, "/etc") {
			t.add(link)
		}
	}
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func (t *Toolchain) addProgram(program string) {
	if !isProgram(program) || pathname.Within(program, "/usr") {
		return
	}
	if packages, _, found := strings.Cut(program, "/node_modules/"); found {
		// A program that bun or Yarn installed imports the packages beside its own.
		t.add(packages + "/node_modules")
	}
	if folder := filepath.Dir(program); filepath.Base(folder) != "bin" {
		t.add(program)
	} else if !slices.Contains(t.View.Read, folder) {
		t.addPrograms(folder)
	}
}

// addBaseInterpreter grants the Python installation that a virtualenv was made from.
func (t *Toolchain) addBaseInterpreter(venv string) {
	if !filepath.IsAbs(venv) {
		return
	}
	settings, _ := os.ReadFile(filepath.Join(venv, "pyvenv.cfg"))
	for line := range strings.Lines(string(settings)) {
		key, value, _ := strings.Cut(line, "=")
		folder := strings.TrimSpace(value)
		if strings.TrimSpace(key) == "home" && (exists(folder+"/python3") || exists(folder+"/python")) {
			t.addPrograms(folder)
			t.addProgram(realPath(filepath.Join(venv, "bin/python")))
		}
	}
}

func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return filepath.Clean(path)
}
