package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/services/executor/internal/treecopy"
)

// Without overlays, as in a pod, a workspace is a plain copy of its base. A large one is tracked, so that a capture looks
// only at what changed, and the next workspace can start from it once those changes are undone.

const (
	// minTrackedFiles is the size from which tracking saves more than it costs.
	minTrackedFiles = 500
	// maxSpareCopies bounds the disk that closed workspaces' copies take.
	maxSpareCopies = 4
)

// spareCopy is the copy of a closed workspace. It is the only thing in dir.
type spareCopy struct {
	*treecopy.Copy
	base *base
	dir  string
	// adopted is whether the base had a checkout's times when it was copied.
	adopted bool
}

// spareCopies has the newest last.
type spareCopies struct {
	mu   sync.Mutex
	list []spareCopy
}

func (s *spareCopies) take(of *base) (spareCopy, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.list, func(spare spareCopy) bool { return spare.base == of })
	if i < 0 {
		return spareCopy{}, false
	}
	spare := s.list[i]
	s.list = slices.Delete(s.list, i, i+1)
	return spare, true
}

// put returns the folder of the copy that has to make room, if any.
func (s *spareCopies) put(spare spareCopy) (evicted string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = append(s.list, spare)
	if len(s.list) > maxSpareCopies {
		evicted, s.list = s.list[0].dir, slices.Delete(s.list, 0, 1)
	}
	return evicted
}

// copyBase makes the workspace's tree a copy of its base.
func (w *Workspace) copyBase(ctx context.Context) error {
	if !w.reuseCopy(ctx) {
		if err := removeTree(w.tree()); err != nil {
			return err
		}
		w.copyAdopted = w.base.hasAdoptedTimes()
		files := 0
		count := func(string) bool { files++; return false }
		if err := copyTree(ctx, w.base.dir, w.tree(), copyOptions{skip: count}); err != nil {
			return err
		}
		// Only in this tier can commands leave nothing in a folder, such as an attribute, that a comparison would miss.
		if files >= minTrackedFiles && w.m.tier == sandbox.Landlock {
			w.copy, _ = treecopy.Track(w.tree()) // Without it, each capture looks at every file.
		}
	}
	w.watchCopy()
	return nil
}

// sharesCopies is false where a setup keeps the tree.
func (w *Workspace) sharesCopies() bool { return w.setupDir == "" }

// reuseCopy takes over a spare copy, and reports whether it now equals the base. Whatever an earlier workspace's commands
// touched is replaced, so it is as fit for a check as a new copy is.
func (w *Workspace) reuseCopy(ctx context.Context) bool {
	if !w.sharesCopies() {
		return false
	}
	spare, found := w.m.spares.take(w.base)
	if !found {
		return false
	}
	defer w.m.disk.discard(spare.dir)
	top, err := os.Stat(w.base.dir)
	if err != nil || spare.adopted != w.base.hasAdoptedTimes() || spare.Move(w.tree()) != nil || os.Chmod(w.tree(), top.Mode()) != nil {
		return false
	}
	// Moving a folder of dependencies away is far quicker than deleting it.
	remove := func(name string) error {
		err := os.Rename(filepath.Join(w.tree(), name), filepath.Join(spare.dir, rand.Text()))
		if errors.Is(err, fs.ErrNotExist) && exists(spare.dir) {
			return nil
		}
		return err
	}
	recopy := func(name string) error {
		return copyTree(ctx, filepath.Join(w.base.dir, name), filepath.Join(w.tree(), name), copyOptions{})
	}
	if spare.Revert(remove, recopy) != nil {
		return false
	}
	w.copy, w.copyAdopted = spare.Copy, spare.adopted
	return true
}

// spareCopy leaves the copy of a workspace that has been stopped to the next one.
func (w *Workspace) spareCopy() {
	// A spare keeps what its last user left in it, and lent credentials must not outlive their task.
	if w.copy == nil || !w.sharesCopies() || len(w.includedSecrets) > 0 || w.m.CheckRoom() != nil {
		return
	}
	dir, err := w.m.disk.newFolder("spare")
	if err != nil {
		return
	}
	if w.copy.Move(filepath.Join(dir, "tree")) == nil {
		dir = w.m.spares.put(spareCopy{w.copy, w.base, dir, w.copyAdopted})
	}
	w.m.disk.discard(dir)
}

// watchCopy turns events on, unless a process in the background could write through a memory mapping or a hard link.
func (w *Workspace) watchCopy() {
	hostsAgent := w.spec.Environment.GetStableName() != ""
	if w.copy != nil && len(w.spec.Environment.GetServices()) == 0 && !w.jobs.anyRunning() && !hostsAgent {
		w.copy.Watch()
	}
}

// unwatchCopy makes the next capture compare every file's times.
func (w *Workspace) unwatchCopy() {
	if w.copy != nil {
		w.copy.Unwatch()
	}
}

func (w *Workspace) forgetCopy() {
	w.unwatchCopy()
	w.copy = nil
}

func (w *Workspace) scanCopy(ctx context.Context) (string, error) {
	if w.copy == nil {
		return snapshot.Capture(ctx, w.store, w.tree(), w.snapshotOptions())
	}
	// A job that ends during the comparison may write after it, so only one that had ended before lets events take over.
	quiet := !w.jobs.anyRunning()
	changed, err := w.copy.Changes()
	if err != nil {
		return "", err
	}
	if quiet {
		w.watchCopy()
	}
	return snapshot.CapturePaths(ctx, w.store, w.tree(), w.base.snapshot, changed, w.snapshotOptions())
}
