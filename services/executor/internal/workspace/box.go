package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/services/executor/internal/install"
)

// scratchPath is where commands see their home and caches, in the tier that has mounts.
const scratchPath = "/run/pi-harness"

var baseEnv = map[string]string{
	"LANG": "C.UTF-8", "TERM": "dumb", "PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0",
	"GIT_AUTHOR_NAME": "Pi-Harness", "GIT_AUTHOR_EMAIL": "agent@pi-harness.invalid",
	"GIT_COMMITTER_NAME": "Pi-Harness", "GIT_COMMITTER_EMAIL": "agent@pi-harness.invalid",
	"PIP_DISABLE_PIP_VERSION_CHECK": "1", "npm_config_update_notifier": "false",
}

// installVariables name the folders, outside the tree, in which package managers install.
var installVariables = []string{"GOMODCACHE", "CARGO_HOME", "PYTHONUSERBASE", "COREPACK_HOME", "UV_PYTHON_INSTALL_DIR", install.ToolsVariable}

func upperOf(scratch string) string { return filepath.Join(scratch, "upper") }

func overlay(source, target, scratch string) sandbox.Mount {
	return sandbox.Mount{Source: source, Target: target, Upper: upperOf(scratch), Work: filepath.Join(scratch, "work")}
}

func makeFolders(mounts ...sandbox.Mount) error {
	var errs []error
	for _, m := range mounts {
		if !m.Optional {
			errs = append(errs, os.MkdirAll(m.Source, 0o700))
		}
		if m.Upper != "" {
			errs = append(errs, os.MkdirAll(m.Upper, 0o755), os.MkdirAll(m.Work, 0o700))
		}
	}
	return errors.Join(errs...)
}

// scratch returns the mount of one of the folders that commands have besides the tree.
func (w *Workspace) scratch(name, source string) sandbox.Mount {
	mount := sandbox.Mount{Source: cmp.Or(source, filepath.Join(w.dir, name)), Target: filepath.Join(scratchPath, name)}
	if w.m.tier != sandbox.Namespaces {
		mount.Target = mount.Source
	} else if name == "tmp" {
		mount.Target = "/tmp"
	}
	return mount
}

// startBox starts the workspace's sandbox, and works out the environment of its commands.
func (w *Workspace) startBox(ctx context.Context) error {
	settings := w.m.options.Sandbox
	toolchain := w.toolchain()
	cache, err := w.buildCache(ctx)
	if err != nil {
		return err
	}
	home, tmp, trust := w.scratch("home", ""), w.scratch("tmp", ""), w.scratch("trust", "")
	trust.ReadOnly = true
	lent, err := w.lendCaches(ctx, home, tmp)
	if err != nil {
		return err
	}
	mounts := slices.Concat([]sandbox.Mount{home, tmp, trust, cache}, lent.mounts, w.treeMounts())

	if w.spec.Environment.GetStableName() != "" {
		mounts = append(mounts, w.scratch("state", ""))
	}

	env := maps.Clone(baseEnv)
	maps.Copy(env, toolchain.Env)
	maps.Copy(env, lent.env)
	if w.spec.Verification {
		env["CI"] = "true" // Test runners then run once, and neither watch nor ask.
	}
	maps.Copy(env, map[string]string{
		"HOME": home.Target, "TMPDIR": tmp.Target, "PWD": w.path(),
		"SHELL":          shell(), // Without it bash looks its user up each time that it starts.
		"XDG_CACHE_HOME": cache.Target, "GOCACHE": cache.Target + "/go-build", "npm_config_cache": cache.Target + "/npm",
	})
	if w.installed != "" {
		mounts = append(mounts, w.installedMount(env))
	}
	w.pointAtCopy(env)
	maps.Copy(env, settings.Env)
	history, err := w.lendHistory(env)
	if err != nil {
		return err
	}
	mounts = append(mounts, history...)

	if err := makeFolders(mounts...); err != nil {
		return err
	}
	view := sandbox.View{
		Read: slices.DeleteFunc(slices.Concat(toolchain.View.Read, lent.read, settings.Read), func(path string) bool {
			return slices.ContainsFunc(lent.overlaid, func(overlaid string) bool { return pathname.Within(path, overlaid) })
		}),
		Hidden: slices.Concat(toolchain.View.Hidden, lent.hidden, []string{w.m.disk.dir}, w.m.options.Hidden),
	}
	var sharedMemory string
	if w.m.tier == sandbox.Landlock {
		sharedMemory = filepath.Join(w.dir, "shm")
		if err := os.MkdirAll(sharedMemory, 0o700); err != nil {
			return err
		}
	}
	w.env = env
	w.box, err = w.m.boxes.Start(ctx, sandbox.Spec{
		Tier: w.m.tier, Owner: w.spec.Tenant, Dir: w.path(), View: view, Mounts: mounts, SharedNetwork: settings.SharedNetwork,
		SharedMemory: sharedMemory,
		Limits: sandbox.Limits{
			CPU: settings.CPU, Memory: settings.MemoryMB << 20, Processes: settings.Processes,
			Output: settings.OutputMB << 20, Disk: w.m.maxBytes(),
		},
	})
	return err
}

func (w *Workspace) toolchain() *sandbox.Toolchain {
	local := w.spec.Environment.GetLocal()
	// What a setup made is the repository's to decide, so only the user's own layers may name an interpreter.
	var folders []string
	for _, name := range local.GetLayers() {
		folders = append(folders, filepath.Join(w.checkout(), name))
	}
	return sandbox.FindToolchain(w.hostEnv(), local.GetPath(), folders)
}

func (w *Workspace) treeMounts() []sandbox.Mount {
	if !w.overlay {
		return []sandbox.Mount{{Source: w.tree(), Target: w.path()}}
	}
	mounts := []sandbox.Mount{overlay(w.base.dir, w.path(), w.tree())}
	for _, l := range w.layers {
		if l.file {
			continue
		}
		mount := overlay(l.source, filepath.Join(w.path(), l.name), w.layerScratch(l))
		mount.Optional = true
		mounts = append(mounts, mount)
	}
	for _, p := range w.products {
		if p.mounted {
			mount := overlay(w.sourceOf(p), filepath.Join(w.path(), p.Path), w.productScratch(p))
			mount.Optional = true
			mounts = append(mounts, mount)
		}
	}
	return mounts
}

// pointAtCopy makes variables that name the checkout name the workspace, and activates the repository's virtualenv.
func (w *Workspace) pointAtCopy(env map[string]string) {
	for _, name := range []string{"PATH", "VIRTUAL_ENV", "CONDA_PREFIX"} {
		paths := filepath.SplitList(env[name])
		for i, path := range paths {
			if pathname.Within(path, w.checkout()) {
				paths[i] = w.path() + strings.TrimPrefix(path, w.checkout())
				env[name] = strings.Join(paths, ":")
			}
		}
	}
	if paths := w.editablePaths(cmp.Or(env["VIRTUAL_ENV"], env["CONDA_PREFIX"])); len(paths) > 0 {
		env["PYTHONPATH"] = strings.Join(paths, ":")
	}
	for _, l := range w.layers {
		if (env["VIRTUAL_ENV"] == "" || l.installed) && filepath.Dir(l.name) == "." && exists(filepath.Join(l.source, "pyvenv.cfg")) {
			env["VIRTUAL_ENV"] = filepath.Join(w.path(), l.name)
			env["PATH"] = env["VIRTUAL_ENV"] + "/bin:" + env["PATH"]
		}
	}
}

// editablePaths returns the folders of a moved copy that stand for those which a Python environment outside the
// checkout imports from the checkout.
func (w *Workspace) editablePaths(environment string) (paths []string) {
	if environment == "" || w.path() == w.checkout() || pathname.Within(environment, w.path()) {
		return nil
	}
	files := os.DirFS(environment)
	names, _ := fs.Glob(files, "lib/*/site-packages/*.pth")
	for _, name := range names {
		text, _ := fs.ReadFile(files, name)
		for line := range strings.Lines(string(text)) {
			if folder := strings.TrimSpace(line); pathname.Within(folder, w.checkout()) {
				paths = append(paths, w.path()+strings.TrimPrefix(folder, w.checkout()))
			}
		}
	}
	return paths
}
