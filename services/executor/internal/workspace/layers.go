package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/ecosystem"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// layer is a folder of installed dependencies. The workspace sees it at name, and its writes never reach source.
type layer struct {
	name, source string
	// origin is the path that the workspace had when the layer was installed.
	origin string
	seen   fingerprint
	// installed marks one that was not lent by the checkout, and file one that is a single file, which is always copied.
	installed, file bool
}

func checkLocal(local *harnessv1.LocalHost) error {
	lent := slices.Concat(local.GetLayers(), local.GetProducts())
	if path := local.GetPath(); (path != "" || len(lent) > 0) && (!filepath.IsAbs(path) || filepath.Clean(path) == "/") {
		return fmt.Errorf("%w: the checkout's path %q is not the absolute path of a folder", snapshot.ErrInvalid, path)
	}
	for _, name := range lent {
		if !filepath.IsLocal(name) || filepath.Clean(name) == "." {
			return fmt.Errorf("%w: the lent path %q is not inside the checkout", snapshot.ErrInvalid, name)
		}
	}
	return nil
}

// HostOf describes the submitter's machine for the search for projects and their commands.
func HostOf(local *harnessv1.LocalHost) ecosystem.Host {
	return ecosystem.Host{Path: local.GetEnv()["PATH"], Checkout: local.GetPath(), Lent: slices.Concat(local.GetLayers(), local.GetProducts())}
}

// findLayers takes the layers that setup made, and then the checkout's. Any that the snapshot outdates are installed anew.
func (w *Workspace) findLayers(ctx context.Context) error {
	candidates, err := w.setUp(ctx)
	if err != nil {
		return err
	}
	for _, name := range w.spec.Environment.GetLocal().GetLayers() {
		source, err := filepath.EvalSymlinks(filepath.Join(w.checkout(), name))
		if home, _ := os.UserHomeDir(); err == nil && isFolder(source) && !pathname.Within(w.checkout(), source) &&
			!pathname.Within(home, source) && !pathname.Within(w.m.disk.dir, source) {
			source, err = w.withoutLogins(name, source)
			if err != nil {
				return err
			}
			candidates = append(candidates, &layer{name: filepath.Clean(name), source: source, origin: w.checkout()})
		}
	}
	for _, l := range candidates {
		fits := !slices.ContainsFunc(w.layers, func(other *layer) bool {
			return pathname.Within(l.name, other.name) || pathname.Within(other.name, l.name)
		})
		for _, id := range []string{w.base.snapshot, w.snapshot} {
			room, err := canMount(ctx, w.store, id, l.name)
			if err != nil {
				return err
			}
			fits = fits && room
		}
		if fits {
			w.layers = append(w.layers, l)
		}
	}
	if err := w.findProducts(ctx); err != nil {
		return err
	}
	return w.reinstall(ctx)
}

// canMount reports whether a snapshot has the folder that a layer goes in, and nothing that the layer would cover.
func canMount(ctx context.Context, store snapshot.Store, id, name string) (bool, error) {
	if entry, err := snapshot.Lookup(ctx, store, id, name); err != nil || entry != nil || filepath.Dir(name) == "." {
		return entry == nil, err
	}
	parent, err := snapshot.Lookup(ctx, store, id, filepath.Dir(name))
	return parent.GetKind() == snapshot.Folder, err
}

// Layers returns the dependency folders, build products and included files, which are outside the snapshot.
func (w *Workspace) Layers() []string {
	var names []string
	for _, l := range w.layers {
		names = append(names, l.name)
	}
	for _, p := range w.products {
		names = append(names, p.Path)
	}
	if w.spec.Environment.GetLocal().GetHistory() != nil {
		names = append(names, checkout.AlternatesFile)
	}
	return names
}

// layerScratch is the folder that takes an overlaid layer's writes.
func (w *Workspace) layerScratch(l *layer) string {
	return filepath.Join(w.dir, "layer-"+digest(l.name))
}

// copyLayers puts the layers in a plain copy. Links to the originals would not do: Node resolves a package's imports
// from its real path, which would lead back to the user's checkout.
func (w *Workspace) copyLayers(ctx context.Context) error {
	for _, l := range w.layers {
		if w.overlay && !l.file {
			continue
		}
		target := filepath.Join(w.files(), l.name)
		if !onlyFoldersAbove(w.files(), l.name) || !isFolder(filepath.Dir(target)) || exists(target) {
			continue // A later snapshot has put something else there.
		}
		if err := copyTree(ctx, l.source, target, copyOptions{moved: newRelocation(l.origin, w.path())}); err != nil {
			return fmt.Errorf("copy the dependencies in %s: %w", l.name, err)
		}
		l.seen = fingerprintOf(target)
		w.given += diskUsed(target)
	}
	return nil
}

func (w *Workspace) writtenLayers() (names []string) {
	for _, l := range w.layers {
		folder := filepath.Join(w.tree(), l.name)
		if l.file {
			continue
		} else if w.overlay {
			folder = upperOf(w.layerScratch(l))
		}
		if now := fingerprintOf(folder); now != l.seen {
			l.seen, names = now, append(names, l.name)
		}
	}
	return names
}

// fingerprint changes when a folder's files do.
type fingerprint struct{ files, bytes, times int64 }

// toolCaches are written in the course of any test run, and nothing is lost with them.
var toolCaches = []string{"__pycache__", ".cache", ".vite", ".vite-temp", ".tmp"}

func fingerprintOf(folder string) (f fingerprint) {
	_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if entry.IsDir() && slices.Contains(toolCaches, entry.Name()) {
			return fs.SkipDir
		}
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			f = fingerprint{f.files + 1, f.bytes + info.Size(), f.times + info.ModTime().UnixNano()}
		}
		return nil
	})
	return f
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
