// Package workspace gives each session its own copy of a snapshot, runs commands on it in a sandbox, and captures what
// they changed. Everything that it keeps on disk is a cache.
//
// A workspace starts as a view of a restored base that all of a tenant's workspaces share. The first write or command
// gives it files of its own: an overlay on that base where the sandbox can mount one, and otherwise a plain copy.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/internal/tools/sandbox/proxy"
)

// Options configure a Manager.
type Options struct {
	// Dir holds the caches. Several managers may share it.
	Dir     string
	Sandbox config.Sandbox
	// Hidden lists more folders that commands must never see.
	Hidden []string
	Blobs  func(tenant string) snapshot.Store
	Log    *slog.Logger
}

// Manager opens workspaces.
type Manager struct {
	options Options
	tier    sandbox.Tier
	// refusal says why commands cannot run, if they cannot.
	refusal  error
	overlays bool
	proxy    func() (*proxy.Proxy, error)
	disk     *disk
	bases    *bases
	spares   spareCopies
	boxes    sandbox.Pool
	helpers  struct {
		sync.Mutex
		folder string
	}
	// building holds, for each checkout, when its user last ran a build there while a check was using its build output.
	building sync.Map
	// preparing is held by Prepare's work, which ends with life.
	preparing sync.Mutex
	life      context.Context
	end       context.CancelFunc

	mu     sync.Mutex
	open   map[*Workspace]bool
	closed bool
}

var errClosed = errors.New("the workspace is closed")

// NewManager succeeds on a host with no sandbox too: files can be read and written there, and commands are refused.
func NewManager(options Options) (*Manager, error) {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	m := &Manager{options: options, open: map[*Workspace]bool{}}
	m.proxy = sync.OnceValues(func() (*proxy.Proxy, error) { return proxy.New(options.Sandbox) })
	var err error
	if options.Sandbox.CAFile != "" {
		_, err = m.proxy()
		if err != nil {
			return nil, err
		}
	}
	m.tier, m.refusal = sandbox.Choose(options.Sandbox.Tier)
	if m.refusal != nil {
		if !errors.As(m.refusal, new(*sandbox.UnavailableError)) {
			return nil, m.refusal
		}
		options.Log.Warn("commands will be refused", "error", m.refusal)
	}
	m.disk, err = openDisk(options.Dir, options.Log)
	if err != nil {
		return nil, fmt.Errorf("prepare %s for workspaces: %w", options.Dir, err)
	}
	m.life, m.end = context.WithCancel(context.Background())
	m.bases = &bases{disk: m.disk, entries: map[baseKey]*base{}}
	if m.tier == sandbox.Namespaces {
		err := m.tryOverlay()
		m.overlays = err == nil
		if !m.overlays {
			options.Log.Warn("workspaces will be plain copies, because this folder cannot hold an overlay", "dir", options.Dir, "error", err)
		}
	}
	return m, nil
}

func (m *Manager) tryOverlay() error {
	dir, err := m.disk.newFolder("trial")
	if err != nil {
		return err
	}
	defer m.disk.discard(dir)
	mount := overlay(filepath.Join(dir, "lower"), defaultPath, dir)
	if err := makeFolders(mount); err != nil {
		return err
	}
	box, err := sandbox.Start(context.Background(), sandbox.Spec{Tier: m.tier, Dir: defaultPath, Mounts: []sandbox.Mount{mount}})
	if err != nil {
		return err
	}
	defer box.Close()
	// Some file systems mount, and then cannot mark a folder as replaced.
	if err := os.Mkdir(filepath.Join(mount.Source, "folder"), 0o700); err != nil {
		return err
	}
	return errors.Join(os.Remove(box.Files()+"/folder"), os.Mkdir(box.Files()+"/folder", 0o700))
}

// Close closes every workspace, and removes all but the caches that a later manager can use.
func (m *Manager) Close() error {
	m.mu.Lock()
	m.closed = true
	open := slices.Collect(maps.Keys(m.open))
	m.mu.Unlock()
	var errs []error
	for _, w := range open {
		errs = append(errs, w.Close())
	}
	m.boxes.Close()
	m.end()
	m.preparing.Lock()
	defer m.preparing.Unlock()
	m.bases.close()
	return errors.Join(append(errs, m.disk.close())...)
}

// Prepare starts to restore a task's starting tree, so that its first Open has less to wait for. It does one at a time,
// and leaves any failure for Open to find.
func (m *Manager) Prepare(tenant, snapshot string) {
	key := baseKey{tenant, snapshot}
	if m.bases.has(key) || !m.preparing.TryLock() {
		return
	}
	go func() {
		defer m.preparing.Unlock()
		if b, err := m.bases.acquire(m.life, m.options.Blobs(tenant), key, m.maxBytes()); err == nil {
			m.bases.release(b)
		}
	}()
}

func (m *Manager) maxBytes() int64 { return m.options.Sandbox.WorkspaceMB << 20 }

// Tier is empty if commands are refused.
func (m *Manager) Tier() sandbox.Tier { return m.tier }

// CheckNetwork returns nil if a call may ask for these hosts, and otherwise a sentence for the model.
func (m *Manager) CheckNetwork(hosts []string) error {
	return proxy.Check(m.options.Sandbox.Network, hosts)
}

// Rules describes the sandbox for a system prompt.
func (m *Manager) Rules() string {
	if m.refusal != nil {
		return "Commands cannot run on this host. Work with the file tools."
	}
	rules := []string{
		"Commands start in the workspace. Each one's processes, those started with & too, are killed when it ends.",
		"Only the workspace is saved. $HOME, $TMPDIR, dependency folders such as node_modules and .venv, and ignored build products are " +
			"scratch space: what you write there can be lost, and is not there when your work is checked.",
	}
	switch {
	case m.tier == sandbox.None:
		return strings.Join(rules, "\n")
	case m.tier == sandbox.Namespaces:
		rules = append(rules, "System folders and toolchains are read-only. The loopback is private, so any port is free to use.")
	case m.tier == sandbox.Landlock && !m.options.Sandbox.SharedNetwork:
		rules = append(rules, "System folders and toolchains are read-only. Use $TMPDIR, not /tmp. The loopback is private, so any port is free to use.")
	default:
		rules = append(rules, "System folders and toolchains are read-only. Use $TMPDIR, not /tmp. Ports are shared with other work.")
	}
	if hosts := m.options.Sandbox.Network; len(hosts) > 0 {
		rules = append(rules, "A command reaches a host only if its call asks for it. It may ask for: "+strings.Join(hosts, ", ")+".")
	} else {
		rules = append(rules, "There is no outside network.")
	}
	return strings.Join(append(rules, m.packageRule()), "\n")
}
