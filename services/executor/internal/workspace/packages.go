package workspace

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
	"github.com/piharness/pi-harness/internal/tools/packages/registry"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/internal/tools/sandbox/proxy"
	"github.com/piharness/pi-harness/services/executor/internal/install"
	"github.com/piharness/pi-harness/services/executor/internal/snapshotfs"
)

// The values of sandbox.packages that serve any.
const (
	askForPackages   = "ask"
	allowPackages    = "allow"
	existingPackages = "existing"
)

const (
	// packageCache is the kind of shared folder that holds a tenant's downloads from registries.
	packageCache      = "packages"
	packageCacheBytes = 10 << 30
)

// packages is a workspace's way to package registries.
type packages struct {
	// approved replaces the environment's list once a later call has brought a newer one.
	approved atomic.Pointer[[]string]
	// troubled is set once a registry has failed a command.
	troubled atomic.Bool
	// explained is set once the agent has been told that the setup failed.
	explained atomic.Bool

	// These are set when the first command runs, under Workspace.mu. The call ends with the box.
	host   *packageHost
	server *registry.Server
	call   *proxy.Call

	// needs remembers what the manifests of one snapshot need.
	mu      sync.Mutex
	needsOf string
	needs   []manifest.Need
}

// packageHost is what the user's machine has to say about packages.
type packageHost struct {
	*registry.Settings
	// wrapped lists the programs on PATH that have to be started through a wrapper.
	wrapped []string
}

// installsPackages reports whether the operator lets commands install any.
func (m *Manager) installsPackages() bool {
	return m.refusal == nil && slices.Contains([]string{askForPackages, allowPackages, existingPackages}, m.options.Sandbox.Packages)
}

// proxiesPackages is false where commands have the host's network, and so reach registries themselves.
func (m *Manager) proxiesPackages() bool {
	return m.installsPackages() && (m.tier == sandbox.Namespaces || m.tier != sandbox.None && !m.options.Sandbox.SharedNetwork)
}

// AsksForPackages reports whether a person decides about the packages in a result's NewPackages.
func (m *Manager) AsksForPackages() bool { return m.options.Sandbox.Packages == askForPackages }

// packageRule tells the model about registries.
func (m *Manager) packageRule() string {
	switch {
	case !m.installsPackages():
		return "Use the dependencies that are installed."
	case m.options.Sandbox.Packages == existingPackages:
		return "Package managers can install what the project already depends on, and nothing new."
	}
	return "Package managers do reach npm, PyPI, Go, crates.io and Maven; a new package may wait for a person's approval. " +
		"Checks install from the manifests and lock files, so record a new dependency there."
}

// ApprovePackages sets the new packages that commands may install.
func (w *Workspace) ApprovePackages(approved []string) { w.packages.approved.Store(&approved) }

func (w *Workspace) packageScope() registry.Scope {
	mode, environment := w.m.options.Sandbox.Packages, w.spec.Environment
	return registry.Scope{
		// A setup runs on the starting tree, so whatever it asks for is what that tree needs.
		All:     mode == allowPackages || mode == askForPackages && environment.GetAllowPackages() || w.isSetup(),
		Start:   func(ctx context.Context) ([]manifest.Need, error) { return w.needsOf(ctx, w.startingTree()) },
		Current: func(ctx context.Context) ([]manifest.Need, error) { return w.needsOf(ctx, w.Snapshot()) },
		Approved: func() []string {
			if approved := w.packages.approved.Load(); approved != nil {
				return *approved
			}
			return environment.GetApprovedPackages()
		},
	}
}

func (w *Workspace) needsOf(ctx context.Context, id string) ([]manifest.Need, error) {
	p := &w.packages
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.needsOf != id {
		files := snapshotfs.New(ctx, w.store, id)
		needs := install.Needs(files)
		if files.Err() != nil {
			return nil, files.Err()
		}
		p.needsOf, p.needs = id, needs
	}
	return p.needs, nil
}

func (w *Workspace) readPackageHost(ctx context.Context) (*packageHost, error) {
	local, settings := w.spec.Environment.GetLocal(), w.m.options.Sandbox
	env := map[string]string{}
	maps.Copy(env, w.hostEnv())
	maps.Copy(env, settings.Env)
	files := snapshotfs.New(ctx, w.store, w.startingTree())
	project := registry.Project{
		Read:    func(name string) string { return string(manifest.PlainText(install.Read(files, name))) },
		Granted: func(host string) bool { return proxy.Check(settings.SetupNetwork, []string{host}) == nil },
	}
	if _, err := fs.Stat(files, ".npmrc"); err != nil && local.GetPath() != "" {
		project.OwnNPMRC = filepath.Join(local.GetPath(), ".npmrc")
	}
	host := &packageHost{Settings: registry.ReadSettings(env, project)}
	folders := filepath.SplitList(env["PATH"])
	for _, name := range local.GetLayers() {
		folders = append(folders, filepath.Join(w.checkout(), name, "bin"))
	}
	for _, program := range registry.Wrapped {
		if slices.ContainsFunc(folders, func(folder string) bool { return exists(filepath.Join(folder, program)) }) {
			host.wrapped = append(host.wrapped, program)
		}
	}
	return host, files.Err()
}

// servePackages opens the registries' port in the box, unless it is open, and points the box's commands at it.
func (w *Workspace) servePackages(ctx context.Context) error {
	p := &w.packages
	if p.call != nil || !w.m.proxiesPackages() {
		return nil
	}
	outside, err := w.m.proxy()
	if err != nil {
		return err
	}
	if p.server == nil {
		p.host, err = w.readPackageHost(ctx)
		if err != nil {
			return err
		}
		p.server = registry.New(registry.Options{
			Settings: p.host.Settings, Scope: w.packageScope(), Transport: outside.RegistryTransport,
			Cache: registry.Cache(w.m.disk.sharedPath(packageCache, w.spec.Tenant)),
		})
	}
	listener, err := w.box.Listen()
	if err != nil {
		return err
	}
	call, trust := outside.Serve(listener, nil, p.server), w.scratch("trust", "")
	endpoint := registry.Endpoint{
		Proxy: call.URL(), Direct: call.DirectURL(),
		CAFile: filepath.Join(trust.Target, "registries.pem"), ScriptShell: filepath.Join(trust.Target, "sh"),
	}
	trusted := map[string]string{"registries.pem": string(outside.Authority()), "sh": registry.ScriptShell}
	wrappers, wraps := filepath.Join(trust.Target, "bin"), false
	for _, program := range registry.Wrapped {
		if slices.Contains(p.host.wrapped, program) || w.installed != "" && exists(filepath.Join(w.installed, install.ToolsVariable, "bin", program)) {
			trusted["bin/"+program], wraps = p.host.Wrapper(program, wrappers, endpoint), true
		}
	}
	if err := writeFiles(trust.Source, trusted, 0o755); err != nil {
		call.Close()
		return err
	}
	// Commands can put anything in their home, and must not thereby keep the next ones from running.
	if err := writeFiles(w.scratch("home", "").Source, p.host.HomeFiles(endpoint), 0o644); IsHostError(err) {
		call.Close()
		return err
	}
	w.env = maps.Clone(w.env)
	maps.Copy(w.env, p.host.Env(endpoint))
	if wraps {
		w.env["PATH"] = wrappers + ":" + w.env["PATH"]
	}
	p.call = call
	return nil
}

// writeFiles follows no link out of folder, and writes through none.
func writeFiles(folder string, files map[string]string, mode fs.FileMode) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	// A process that is forked meanwhile would hold a script open for writing, and so keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for name, text := range files {
		_ = root.Remove(name)
		_ = root.MkdirAll(filepath.Dir(name), 0o755)
		file, openErr := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		err = errors.Join(err, openErr)
		if openErr == nil {
			_, writeErr := file.WriteString(text)
			err = errors.Join(err, writeErr, file.Close())
		}
	}
	return err
}

func (p *packages) stop() {
	if p.call != nil {
		p.call.Close()
	}
	p.call = nil
}

// explainPackages adds to a result what the registries refused or failed to do for its command.
func (w *Workspace) explainPackages(ctx context.Context, r runner, result *sandbox.Result) {
	if w.setupFailure != "" && !result.OK() && (w.spec.Verification || !w.packages.explained.Swap(true)) {
		result.Note = strings.TrimSpace(result.Note + " The repository's dependencies may be missing, because their install " + w.setupFailure)
	}
	if r.registries == nil {
		return
	}
	notes, report := []string{result.Note}, r.registries.TakeReport(ctx)
	if hosts := r.registryCall.TakeRefused(); len(hosts) > 0 {
		notes = append(notes, "The sandbox refused connections to "+strings.Join(hosts, ", ")+": it reaches only the package registries that the user's own tools are set to use.")
	}
	if len(report.Problems) > 0 {
		w.packages.troubled.Store(true)
		notes = append(notes, "A package could not be fetched: "+strings.Join(report.Problems, "; ")+".")
	}
	result.NewPackages = report.New
	if len(report.New) > 0 {
		remedy := "To have a person asked, install them with a command that asks for no network."
		if !w.m.AsksForPackages() {
			remedy = "The operator allows no new packages (sandbox.packages), so do without them."
		}
		notes = append(notes, "These new packages have not been approved: "+strings.Join(report.New, ", ")+". "+remedy)
	}
	result.Note = strings.TrimSpace(strings.Join(notes, " "))
}
