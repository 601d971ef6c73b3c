package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/ecosystem"
)

// A product up to this size is copied, which takes a tenth of a second. A copy can be removed whole, as builds often
// do, and does not change when the checkout's owner builds.
const (
	maxCopiedBytes   = 64 << 20
	maxCopiedEntries = 1500
)

// product is an ignored file or folder that is lent from the checkout: what a build made, or what the user included.
// Like a layer, it is outside the snapshot.
type product struct {
	ecosystem.Built
	// included marks one that was asked for by name, and is lent whatever it holds.
	included bool
	// mounted marks one that is an overlay on the checkout's folder, and not a copy.
	mounted bool
	seen    fingerprint
}

// findProducts takes those of the checkout's products that the snapshots have room for.
func (w *Workspace) findProducts(ctx context.Context) error {
	local := w.spec.Environment.GetLocal()
	if local.GetPath() == "" {
		return nil
	}
	included, err := w.findIncluded()
	if err != nil {
		return err
	}
	var candidates []*product
	for _, name := range included {
		candidates = append(candidates, &product{Built: ecosystem.Built{Path: name}, included: true})
	}
	for _, name := range local.GetProducts() {
		if built, ok := ecosystem.Recognize(os.DirFS(w.checkout()), name); ok && onlyFoldersAbove(w.checkout(), name) {
			candidates = append(candidates, &product{Built: built})
		}
	}
	taken := w.Layers()
	for _, p := range candidates {
		free, err := w.isFree(ctx, p.Path)
		if err != nil {
			return err
		}
		if free && !slices.ContainsFunc(taken, func(other string) bool { return pathname.Within(p.Path, other) || pathname.Within(other, p.Path) }) {
			p.mounted = w.overlay && p.Large && exists(filepath.Join(w.base.dir, path.Dir(p.Path))) && isLarge(w.sourceOf(p)) && !w.m.isBuilding(w.checkout())
			w.products, taken = append(w.products, p), append(taken, p.Path)
		}
	}
	return nil
}

// isFree reports whether neither the starting tree nor the workspace's snapshot has anything at name.
func (w *Workspace) isFree(ctx context.Context, name string) (bool, error) {
	for _, id := range []string{w.base.snapshot, w.snapshot} {
		if entry, err := snapshot.Lookup(ctx, w.store, id, name); err != nil || entry != nil {
			return false, err
		}
	}
	return true, nil
}

func (w *Workspace) sourceOf(p *product) string { return filepath.Join(w.checkout(), p.Path) }

func (w *Workspace) productScratch(p *product) string {
	return filepath.Join(w.dir, "products", digest(p.Path))
}

// onlyFoldersAbove reports whether no symlink or file lies between root and name.
func onlyFoldersAbove(root, name string) bool {
	for above := path.Dir(name); above != "."; above = path.Dir(above) {
		if info, err := os.Lstat(root + "/" + above); err == nil && !info.IsDir() {
			return false
		}
	}
	return true
}

func isLarge(folder string) bool {
	var entries, bytes int64
	_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			entries, bytes = entries+1, bytes+info.Size()
		}
		if entries > maxCopiedEntries || bytes > maxCopiedBytes {
			return fs.SkipAll
		}
		return nil
	})
	return entries > maxCopiedEntries || bytes > maxCopiedBytes
}

// lendProducts puts the products in a workspace's new files, and gives the sources the times that make builds remake
// what is out of date. The checkout is compared after the copy, so an edit that a product has seen is not missed.
func (w *Workspace) lendProducts(ctx context.Context) error {
	if len(w.products) == 0 {
		return nil
	}
	root, err := os.OpenRoot(w.files())
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	w.lentAt = time.Now()
	for _, p := range w.products {
		if err := w.placeProduct(ctx, root, p); err != nil {
			return fmt.Errorf("lend %s from the checkout: %w", p.Path, err)
		}
	}
	changes, err := w.setTimes(ctx, root)
	if err != nil || !w.spec.Verification {
		return err
	}
	return w.removeStale(root, changes)
}

func (w *Workspace) placeProduct(ctx context.Context, root *os.Root, p *product) error {
	source, target := w.sourceOf(p), filepath.Join(w.files(), p.Path)
	if !onlyFoldersAbove(w.files(), p.Path) || !p.mounted && exists(target) {
		return nil // A later snapshot has put something else there.
	}
	if p.mounted {
		return filepath.WalkDir(source, func(file string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || !w.isPrivate(file) {
				return nil // What cannot be listed here cannot be read in the sandbox.
			}
			return root.RemoveAll(p.Path + strings.TrimPrefix(file, source))
		})
	}
	var options copyOptions
	if p.included {
		source, _ = filepath.EvalSymlinks(source)
	} else if p.Folder {
		options.skip = w.isPrivate
	}
	if !exists(source) {
		return nil
	}
	if w.path() != w.checkout() && !p.included {
		options.moved = newRelocation(w.checkout(), w.path())
		options.moved.built, options.moved.incremental = true, p.Incremental
		if p.Unmovable != "" {
			options.skip = func(file string) bool {
				return w.isPrivate(file) || strings.Contains(strings.TrimPrefix(file, source), "/"+p.Unmovable+"/")
			}
		}
	}
	if err := root.MkdirAll(path.Dir(p.Path), 0o755); err != nil {
		return err
	}
	if err := copyTree(ctx, source, target, options); err != nil {
		return err
	}
	w.given += diskUsed(target)
	if p.isHandWritten() {
		p.seen = fingerprintOf(target)
	}
	return nil
}

// isHandWritten reports whether an agent might edit the product and expect the edit to last.
func (p *product) isHandWritten() bool {
	return p.included || p.Generated || ecosystem.IsLockFile(p.Path)
}

// writtenProducts is like writtenLayers. It passes over what any build rewrites.
func (w *Workspace) writtenProducts() (names []string) {
	if w.root == nil {
		return nil
	}
	for _, p := range w.products {
		if !p.isHandWritten() || !onlyFoldersAbove(w.files(), p.Path) {
			continue
		}
		if now := fingerprintOf(filepath.Join(w.files(), p.Path)); now != p.seen {
			p.seen, names = now, append(names, p.Path)
		}
	}
	return names
}

// errOwnerBuilt makes the caller try again with a new workspace.
var errOwnerBuilt = errors.New("a build in the checkout changed files that this check was using")

// checkMountedProducts fails a check whose overlaid products have changed beneath it. They may now be newer than the
// sources here, and made from others. The checkout's next workspaces get copies.
func (w *Workspace) checkMountedProducts() error {
	if !w.spec.Verification {
		return nil
	}
	for _, p := range w.products {
		if p.mounted && changedSince(w.sourceOf(p), w.lentAt) {
			w.m.building.Store(w.checkout(), time.Now())
			return errOwnerBuilt
		}
	}
	return nil
}

func changedSince(folder string, since time.Time) (changed bool) {
	since = since.Add(-clockTick)
	_ = filepath.WalkDir(folder, func(name string, _ fs.DirEntry, _ error) error {
		if now, err := stampOf(name); err == nil && now.changed.After(since) {
			changed = true
			return fs.SkipAll
		}
		return nil
	})
	return changed
}

// isBuilding reports whether a checkout's owner has lately built during a check.
func (m *Manager) isBuilding(checkout string) bool {
	const lately = 5 * time.Minute
	last, ok := m.building.Load(checkout)
	return ok && time.Since(last.(time.Time)) < lately
}
