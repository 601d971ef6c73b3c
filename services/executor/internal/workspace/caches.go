package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/ecosystem"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/internal/tools/sandbox/gocache"
)

// cacheMounts is what a box needs in order to use the caches of the user's tools.
type cacheMounts struct {
	mounts []sandbox.Mount
	// read is added to the view. overlaid is taken out of it, since mounts take its place.
	read, overlaid []string
	hidden         []string
	env            map[string]string
}

// lentCache is one of the user's caches, with the workspace's own folder for it.
type lentCache struct {
	ecosystem.Cache
	owner *ecosystem.Ecosystem
	// source is empty if the user has no such cache. own is inside the workspace's home, and target is how commands see it.
	source, own, target string
}

// projects returns those of the starting tree. The search lists many folders, so a base's workspaces share it.
func (w *Workspace) projects() []ecosystem.Project {
	files, host := w.base.root.FS(), HostOf(w.spec.Environment.GetLocal())
	find := sync.OnceValue(func() []ecosystem.Project { return ecosystem.Find(files, host) })
	shared, _ := w.base.projects.LoadOrStore(fmt.Sprintf("%q", host), find)
	return shared.(func() []ecosystem.Project)()
}

func (w *Workspace) uses(language string) bool {
	return slices.ContainsFunc(w.projects(), func(p ecosystem.Project) bool { return p.Language == language })
}

// hostEnv is the environment in which toolchains and caches are looked for.
func (w *Workspace) hostEnv() map[string]string {
	env := maps.Clone(w.spec.Environment.GetLocal().GetEnv())
	if len(env) == 0 {
		env = sandbox.ToolchainEnv(os.Environ())
	}
	return env
}

// lendCaches lends the caches of the ecosystems that the repository uses. Commands never write to the originals:
// they get an overlay, or else a folder of links and copies.
func (w *Workspace) lendCaches(ctx context.Context, home, tmp sandbox.Mount) (*cacheMounts, error) {
	l := &cacheMounts{env: map[string]string{}}
	// Commands may have put symlinks in a home that exists, so only a new one is filled.
	fresh := !exists(home.Source)
	w.readOnlyCaches = nil
	lent := map[string]bool{}
	for _, project := range w.projects() {
		for name, value := range project.Env {
			l.env[name] = strings.NewReplacer("$HOME", home.Target, "$TMPDIR", tmp.Target).Replace(value)
		}
		for _, cache := range project.Caches {
			if lent[cache.Default] {
				continue
			}
			lent[cache.Default] = true
			c := lentCache{
				Cache: cache, owner: project.Ecosystem, source: w.cacheSource(cache),
				own: cache.Path(map[string]string{"HOME": home.Source}), target: cache.Path(map[string]string{"HOME": home.Target}),
			}
			if w.overlay && c.source != "" {
				w.overlayCache(l, &c)
			} else if c.source != "" {
				for _, part := range c.parts() {
					l.read = append(l.read, filepath.Join(c.source, part))
				}
				for _, part := range c.Hidden {
					l.hidden = append(l.hidden, filepath.Join(c.source, part))
				}
				if c.Fetch != nil {
					// Builds record this path, so it stays until a command has to write there.
					c.own = filepath.Join(w.dir, "caches", c.Variable)
					mount := w.scratch("caches/"+c.Variable, "")
					l.mounts, c.target = append(l.mounts, mount), mount.Target
					w.readOnlyCaches = append(w.readOnlyCaches, c)
					continue
				}
				if fresh {
					if err := c.mirror(ctx); err != nil {
						return nil, err
					}
				}
			}
			if c.Variable != "" {
				l.env[c.Variable] = c.target
			}
		}
	}
	return l, w.lendGoBuildCache(l)
}

// cacheSource returns the folder of the user's cache, if there is one that may be lent. An executor's own user lends
// only what its tenants could always read.
func (w *Workspace) cacheSource(cache ecosystem.Cache) string {
	if source, filled := w.installedCache(cache); filled {
		return source
	}
	env := w.hostEnv()
	if w.spec.Environment.GetLocal().GetPath() == "" && cache.Fetch == nil || w.isSetup() || env["HOME"] == "" && env[cache.Variable] == "" {
		return ""
	}
	source := cache.Path(env)
	real, err := filepath.EvalSymlinks(source)
	ownHome, _ := os.UserHomeDir()
	if err != nil || !filepath.IsAbs(source) || !isFolder(real) || pathname.Within(real, w.checkout()) ||
		slices.ContainsFunc([]string{env["HOME"], ownHome, w.checkout(), w.m.disk.dir}, func(private string) bool { return pathname.Within(private, real) }) {
		return ""
	}
	return source
}

// parts returns the subfolders to lend that exist.
func (c *lentCache) parts() []string {
	if len(c.Parts) == 0 {
		return []string{"."}
	}
	return slices.DeleteFunc(slices.Clone(c.Parts), func(part string) bool { return !isFolder(filepath.Join(c.source, part)) })
}

func (w *Workspace) overlayCache(l *cacheMounts, c *lentCache) {
	scratch := filepath.Join(w.dir, "caches", digest(c.source))
	if c.InPlace {
		real, _ := filepath.EvalSymlinks(c.source)
		c.target = c.source
		if real != c.source {
			c.target = real
			l.read = append(l.read, c.source) // This keeps the link.
		}
		if len(c.Parts) > 0 {
			l.mounts = append(l.mounts, sandbox.Mount{Source: filepath.Join(scratch, "top"), Target: c.target})
			l.read = slices.DeleteFunc(l.read, func(path string) bool { return path == c.source })
		}
	}
	for _, part := range c.parts() {
		l.mounts = append(l.mounts, overlay(filepath.Join(c.source, part), filepath.Join(c.target, part), filepath.Join(scratch, digest(part))))
		l.overlaid = append(l.overlaid, filepath.Join(c.source, part))
	}
	for _, part := range c.Hidden {
		l.mounts = append(l.mounts, sandbox.Mount{Source: filepath.Join(scratch, digest(part)), Target: filepath.Join(c.target, part)})
	}
}

// mirror fills the workspace's own folder from the user's.
func (c *lentCache) mirror(ctx context.Context) error {
	for _, part := range c.Downloads {
		source, err := filepath.EvalSymlinks(filepath.Join(c.source, part))
		if err != nil {
			continue
		}
		link := func(file string) bool { return ecosystem.Matches(c.Immutable, file) }
		if err := copyTree(ctx, source, filepath.Join(c.own, part), copyOptions{link: link}); err != nil {
			return fmt.Errorf("lend %s: %w", source, err)
		}
	}
	return nil
}

// writableCaches returns the variables that move a command from the user's read-only caches to the workspace's own,
// once it has run a command that fetches or its dependencies differ from the starting tree's.
func (w *Workspace) writableCaches(ctx context.Context, script string) (map[string]string, error) {
	if len(w.readOnlyCaches) == 0 {
		return w.env, nil
	}
	changes, err := snapshot.Diff(ctx, w.store, w.base.snapshot, w.snapshot)
	if err != nil {
		return nil, err
	}
	env := maps.Clone(w.env)
	for _, c := range w.readOnlyCaches {
		filled := c.own + ".filled"
		if !exists(filled) {
			if !c.Fetch.MatchString(script) && !slices.ContainsFunc(changes, func(change snapshot.Change) bool {
				return ecosystem.Matches(slices.Concat(c.owner.Manifests, c.owner.Locks), change.Path)
			}) {
				continue
			}
			if err := w.fillCache(ctx, c); err != nil {
				return nil, err
			}
			if err := os.WriteFile(filled, nil, 0o600); err != nil {
				return nil, err
			}
		}
		env[c.Variable] = filepath.Join(c.target, "lent")
	}
	return env, nil
}

// fillCache mirrors a cache where no command can interfere, and then moves it into their reach.
func (w *Workspace) fillCache(ctx context.Context, c lentCache) error {
	place := filepath.Join(c.own, "lent")
	c.own += ".new"
	if err := errors.Join(removeTree(c.own), os.MkdirAll(c.own, 0o700), c.mirror(ctx), os.RemoveAll(place)); err != nil {
		return err
	}
	w.given += diskUsed(c.own)
	return os.Rename(c.own, place)
}

func (w *Workspace) lendGoBuildCache(l *cacheMounts) error {
	source := w.cacheSource(ecosystem.GoBuildCache)
	if source == "" || !w.uses("go") {
		return nil
	}
	folder, err := w.m.helperFolder()
	if err != nil {
		return fmt.Errorf("lend Go's build cache: %w", err)
	}
	mount := w.scratch("helpers", folder)
	mount.ReadOnly = true
	l.mounts, l.read = append(l.mounts, mount), append(l.read, source)
	l.env["GOCACHEPROG"], l.env[gocache.LentVariable] = `"`+filepath.Join(mount.Target, gocache.Program)+`"`, source
	return nil
}

// helperFolder returns a folder with this program in it, under the name that makes it serve Go's build cache.
func (m *Manager) helperFolder() (string, error) {
	m.helpers.Lock()
	defer m.helpers.Unlock()
	if exists(m.helpers.folder) {
		return m.helpers.folder, nil
	}
	program, err := os.Executable()
	if runtime.GOOS == "linux" {
		program, err = "/proc/self/exe", nil // It works even after an upgrade has replaced the file.
	}
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(program)
	}
	if err != nil {
		return "", err
	}
	folder, err := m.disk.newFolder("helpers")
	if err != nil {
		return "", err
	}
	// A process that is forked meanwhile would hold the new file open for writing, and so keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := copyFile(program, filepath.Join(folder, gocache.Program), info, nil); err != nil {
		return "", err
	}
	m.helpers.folder = folder
	return folder, nil
}
