package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/treecopy"
)

// defaultPath is where commands see a workspace that has no checkout.
const defaultPath = "/workspace"

// ErrTooLarge means that the files are past sandbox.workspace_mb.
var ErrTooLarge = snapshot.ErrTooLarge

// Spec says what to open.
type Spec struct {
	Tenant, Snapshot string
	Environment      *executorv1.Environment
	// Task names the build cache of a repository that has no checkout on this machine.
	Task string
	// Verification marks a copy for checks. Only such a copy of the starting tree, where no agent's code can run,
	// writes the build cache that all others start from.
	Verification bool
	// Untrusted marks a copy for checks that runs commands which an agent chose.
	Untrusted bool
}

// Workspace is one copy of a snapshot. Reads and read-only commands may overlap; the caller orders everything else.
type Workspace struct {
	m     *Manager
	spec  Spec
	store snapshot.Store
	base  *base
	// overlay says whether the workspace's own files are an overlay on the base, or else a copy of it.
	overlay  bool
	layers   []*layer
	products []*product
	// includedSecrets holds the text of the included files of credentials.
	includedSecrets []string
	// installed is the folder in which a setup put what does not belong in the tree, such as Go modules.
	installed string
	// setupDir is set while this workspace is the one in which a setup runs.
	setupDir string
	services services
	jobs     jobs
	dependencies

	mu       sync.Mutex
	snapshot string
	// dirty says that the files may differ from snapshot.
	dirty  bool
	closed bool
	// dir holds all that is this workspace's own. It is made when first needed.
	dir string
	// named holds the lock on dir, if that has a stable name.
	named *os.File
	// own says that the workspace has files of its own, and root opens them.
	own   bool
	root  *os.Root
	stats *snapshot.StatCache
	// copy is set if the files are a plain copy whose changes are tracked.
	copy *treecopy.Copy
	// copyAdopted is whether the base had a checkout's times when that copy was made.
	copyAdopted bool
	box         *sandbox.Box
	// seed holds the build cache that the box has mounted against the sweep.
	seed *os.File
	env  map[string]string
	// given is the disk space that the workspace used before any command ran, not counting its tree.
	given int64
	// lentAt is when the products were put in place, and stale lists those that a check has yet to remake.
	lentAt time.Time
	stale  []staleProject
	// withheld lists the products that a check lost for being out of date.
	withheld []string
	// readOnlyCaches are those that commands use in place until they have to write there.
	readOnlyCaches []lentCache
}

// Open returns a new workspace. If the snapshot is on disk already, it starts no process and writes nothing.
// It runs Environment.setup if that has not been done, and returns a *SetupError if that fails.
func (m *Manager) Open(ctx context.Context, spec Spec) (*Workspace, error) {
	w, err := m.newWorkspace(ctx, spec)
	if err != nil {
		return nil, err
	}
	err = w.findLayers(ctx)
	if err == nil && w.snapshot != w.base.snapshot {
		err = w.locked(func() error { return w.materialize(ctx) })
	}
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (m *Manager) newWorkspace(ctx context.Context, spec Spec) (*Workspace, error) {
	if err := checkLocal(spec.Environment.GetLocal()); err != nil {
		return nil, err
	}
	w := &Workspace{m: m, spec: spec, store: m.options.Blobs(spec.Tenant), snapshot: spec.Snapshot, overlay: m.overlays}
	// All of a task's snapshots are laid over its starting tree, and so cost only what differs from it.
	key := baseKey{spec.Tenant, spec.Snapshot}
	if !m.bases.has(key) {
		key.snapshot = cmp.Or(spec.Environment.GetBaseSnapshot(), spec.Snapshot)
	}
	var err error
	w.base, err = m.bases.acquire(ctx, w.store, key, w.m.maxBytes())
	if err != nil {
		return nil, fmt.Errorf("restore snapshot %s: %w", key.snapshot, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		m.bases.release(w.base)
		return nil, errClosed
	}
	m.open[w] = true
	return w, nil
}

func (w *Workspace) locked(f func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return errClosed
	}
	return f()
}

// checkout is the path by which the user knows the repository.
func (w *Workspace) checkout() string {
	return filepath.Clean(cmp.Or(w.spec.Environment.GetLocal().GetPath(), defaultPath))
}

// Path returns the workspace's folder as commands see it.
func (w *Workspace) Path() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.m.tier != sandbox.Namespaces && !w.closed {
		_ = w.makeDir() // The next write or command reports a failure.
	}
	return w.path()
}

func (w *Workspace) path() string {
	if w.m.tier == sandbox.Namespaces || w.dir == "" {
		return w.checkout()
	}
	return w.tree()
}

// tree holds a plain copy's files, or an overlay's upper and work folders.
func (w *Workspace) tree() string { return filepath.Join(cmp.Or(w.setupDir, w.dir), "tree") }

func (w *Workspace) makeDir() (err error) {
	name := w.spec.Environment.GetStableName()
	switch {
	case w.dir != "":
	case name == "" || w.m.tier == sandbox.Namespaces:
		w.dir, err = w.m.disk.newFolder("w")
	default:
		// Without mounts, commands see the folder's own path.
		w.named, err = w.m.disk.namedFolder(w.spec.Tenant, name)
		if err == nil {
			w.dir = w.named.Name()
		}
	}
	return err
}

// Snapshot returns the snapshot last opened, captured or reset to.
func (w *Workspace) Snapshot() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.snapshot
}

// Intact reports whether the workspace's folders are still on disk. If not, close it and open another.
func (w *Workspace) Intact() bool { return w.locked(w.checkIntact) == nil }

func (w *Workspace) checkIntact() error {
	if !exists(w.base.dir) || w.own && !exists(w.tree()) || w.installed != "" && !exists(w.installed) {
		return errors.New("the workspace's folder was removed from the executor's disk")
	}
	return nil
}

// materialize gives the workspace files of its own, and makes root open them.
func (w *Workspace) materialize(ctx context.Context) (err error) {
	if w.box != nil && !w.box.Alive() {
		w.stop()
	}
	if w.root != nil {
		return nil
	}
	if err := w.makeDir(); err != nil {
		return err
	}
	if !w.own {
		// Go's cache of test results also goes by the times of files.
		if local := w.spec.Environment.GetLocal(); len(w.products) > 0 || local.GetPath() != "" && w.uses("go") {
			w.base.adoptTimes(w.checkout())
		}
		w.given = 0
		defer func() {
			if err != nil {
				err = errors.Join(err, w.dropFiles())
			}
		}()
	}
	if w.overlay {
		err = w.startBox(ctx)
	} else if !w.own {
		err = w.copyBase(ctx)
	}
	if err != nil {
		return err
	}
	if !w.own {
		if err := snapshot.Restore(ctx, w.store, w.files(), w.base.snapshot, w.snapshot, w.snapshotOptions()); err != nil {
			return fmt.Errorf("restore snapshot %s: %w", w.snapshot, err)
		}
		if err := w.copyLayers(ctx); err != nil {
			return err
		}
		if err := w.lendProducts(ctx); err != nil {
			return err
		}
		w.own, w.stats = true, new(snapshot.StatCache)
	}
	w.root, err = os.OpenRoot(w.files())
	return err
}

// files is the path by which this process reaches the workspace's own files.
func (w *Workspace) files() string {
	if w.overlay {
		return w.box.Files()
	}
	return w.tree()
}

func (w *Workspace) snapshotOptions() snapshot.Options {
	return snapshot.Options{Cache: w.stats, Exclude: w.Layers(), MaxBytes: w.m.maxBytes()}
}

// Capture is the state of the files after a call.
type Capture struct {
	Snapshot string
	// Changed lists, in order, the files that differ from the snapshot before.
	Changed []string
	// Unsaved lists the layers written to since the last capture. Those writes are outside the snapshot.
	Unsaved []string
}

// Capture stores the files, and returns once their snapshot is durable. After ErrTooLarge, call Reset.
func (w *Workspace) Capture(ctx context.Context) (captured Capture, err error) {
	err = w.locked(func() error {
		captured.Snapshot = w.snapshot
		if !w.dirty {
			return nil
		}
		captured.Snapshot, err = w.scan(ctx)
		if err != nil {
			return err
		}
		changes, err := snapshot.Diff(ctx, w.store, w.snapshot, captured.Snapshot)
		if err != nil {
			return err
		}
		for _, change := range changes {
			captured.Changed = append(captured.Changed, change.Path)
		}
		captured.Unsaved = append(w.writtenLayers(), w.writtenProducts()...)
		w.snapshot, w.dirty = captured.Snapshot, false
		return nil
	})
	return captured, err
}

func (w *Workspace) scan(ctx context.Context) (id string, err error) {
	if w.overlay {
		id, err = snapshot.CaptureUpper(ctx, w.store, upperOf(w.tree()), w.base.snapshot, w.snapshotOptions())
	} else {
		id, err = w.scanCopy(ctx)
	}
	// A wiped folder must not pass for one whose files were all deleted.
	return id, cmp.Or(err, w.checkIntact())
}

// Reset makes the files equal a snapshot. It is free if they do.
func (w *Workspace) Reset(ctx context.Context, id string) error {
	return w.locked(func() error {
		if id == w.snapshot && !w.dirty && (w.own || id == w.base.snapshot) {
			return nil
		}
		if err := snapshot.CheckID(id); err != nil {
			return err
		}
		// Undoing the difference in place keeps services running. If that fails, the files are made anew.
		w.dirty = true
		if !w.own || w.restoreInPlace(ctx, id) != nil {
			if err := w.dropFiles(); err != nil {
				return err
			}
		}
		w.snapshot, w.dirty = id, false
		if id != w.base.snapshot {
			return w.materialize(ctx)
		}
		return nil
	})
}

func (w *Workspace) restoreInPlace(ctx context.Context, id string) error {
	if err := w.materialize(ctx); err != nil {
		return err
	}
	current, err := w.scan(ctx)
	if err != nil {
		return err
	}
	return snapshot.Restore(ctx, w.store, w.files(), current, id, w.snapshotOptions())
}

// Suspend ends the sandbox's own process until it is next needed, unless that would stop services or jobs.
// Files and scratch space stay. Nothing may be using the workspace.
func (w *Workspace) Suspend() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.spec.Environment.GetServices()) == 0 && !w.jobs.anyRunning() {
		w.stop()
	}
}

// stop ends the workspace's processes, and keeps its files.
func (w *Workspace) stop() {
	if w.root != nil {
		_ = w.root.Close()
	}
	w.packages.stop()
	if w.box != nil && !w.box.Alive() {
		// Its commands may have outlived it.
		w.forgetCopy()
	}
	if w.box != nil {
		w.box.Close()
	}
	_ = w.seed.Close()
	w.root, w.box, w.seed = nil, nil, nil
}

func (w *Workspace) dropFiles() error {
	w.stop()
	w.forgetCopy()
	w.own, w.dirty, w.stats = false, false, nil
	if w.dir == "" {
		return nil
	}
	// What was built from these files would look newer than the next ones.
	return errors.Join(removeTree(w.tree()), removeTree(filepath.Join(w.dir, "products")))
}

// Close returns once the workspace's processes, its services too, are gone.
func (w *Workspace) Close() error {
	_ = w.locked(func() error { // Closing twice is harmless.
		w.closed = true
		w.stop()
		w.spareCopy()
		w.forgetCopy()
		_ = w.reinstalled.Close()
		if w.named != nil {
			w.m.disk.discardNamed(w.named)
		} else {
			w.m.disk.discard(w.dir)
		}
		w.m.bases.release(w.base)
		w.m.mu.Lock()
		defer w.m.mu.Unlock()
		delete(w.m.open, w)
		return nil
	})
	return nil
}
