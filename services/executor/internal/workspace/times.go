package workspace

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/ecosystem"
)

// Build tools decide what to rebuild from modification times, which snapshots do not store. So a file with the same
// content as the checkout's gets the time that it has there, and any other has the time when it was written here.

// clockTick is how far a file's time may lag behind the clock.
const clockTick = 20 * time.Millisecond

// stamp changes whenever a file does.
type stamp struct {
	inode, size       int64
	mode              uint32
	modified, changed time.Time
}

func stampOf(name string) (stamp, error) {
	var st unix.Stat_t
	err := unix.Lstat(name, &st)
	//nolint:unconvert // The mode has 16 bits on macOS.
	return stamp{int64(st.Ino), st.Size, uint32(st.Mode), time.Unix(st.Mtim.Unix()), time.Unix(st.Ctim.Unix())}, err
}

// checkoutMatcher compares a base with a checkout.
type checkoutMatcher struct {
	mu sync.Mutex
	// folders holds the names in each of the base's folders, in order, and times the time of each of its files.
	folders map[string][]string
	times   map[string]time.Time
	// same holds the stamps of the checkout's files that were found to equal the base's.
	same map[string]stamp
}

// drift is how a checkout differs from a base.
type drift struct {
	// changed files have other content there, or are missing. extra ones are only there.
	changed, extra []string
	// retimed files have the same content and another time.
	retimed map[string]time.Time
}

// adoptTimes gives a base's files and folders the times of the identical ones in the checkout. Only the first call does
// anything.
func (b *base) adoptTimes(checkout string) {
	t := &b.checkoutMatcher
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.folders != nil {
		return
	}
	t.folders, t.times, t.same = map[string][]string{}, map[string]time.Time{}, map[string]stamp{}
	_ = fs.WalkDir(os.DirFS(b.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if name != "." {
			t.folders[path.Dir(name)] = append(t.folders[path.Dir(name)], entry.Name())
		}
		if name == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		modified, same := t.match(b.dir, checkout, name)
		// A file whose time cannot be set keeps the current time, which only makes a build do more.
		if !same || os.Chtimes(filepath.Join(b.dir, name), modified, modified) != nil {
			modified = time.Time{}
		}
		if entry.Type().IsRegular() {
			t.times[name] = modified
		}
		return nil
	})
}

func (b *base) hasAdoptedTimes() bool {
	b.checkoutMatcher.mu.Lock()
	defer b.checkoutMatcher.mu.Unlock()
	return b.checkoutMatcher.folders != nil
}

// match returns the time of the checkout's file or folder at name, if it is like the base's.
func (t *checkoutMatcher) match(base, checkout, name string) (time.Time, bool) {
	theirs, err := stampOf(filepath.Join(checkout, name))
	if err != nil || t.same[name] == theirs {
		return theirs.modified, err == nil
	}
	ours, err := stampOf(filepath.Join(base, name))
	kind := theirs.mode & unix.S_IFMT
	switch {
	case err != nil || ours.mode&unix.S_IFMT != kind:
		return time.Time{}, false
	case kind == unix.S_IFDIR:
		return theirs.modified, true
	case kind != unix.S_IFREG || ours.size != theirs.size || !sameContent(filepath.Join(base, name), filepath.Join(checkout, name), ours.size):
		return time.Time{}, false
	}
	// A second write within one tick of the clock would leave the stamp as it is.
	if time.Since(theirs.changed) > clockTick {
		t.same[name] = theirs
	}
	return theirs.modified, true
}

func sameContent(a, b string, size int64) bool {
	var files [2]*os.File
	for i, name := range []string{a, b} {
		file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			return false
		}
		defer func() { _ = file.Close() }()
		files[i] = file
	}
	piece := min(size+1, 1<<20)
	first, second := make([]byte, piece), make([]byte, piece)
	for {
		n, err := io.ReadFull(files[0], first)
		m, _ := io.ReadFull(files[1], second)
		if equal := bytes.Equal(first[:n], second[:m]); !equal || err != nil {
			return equal
		}
	}
}

// driftOf compares the base with the checkout as it is now. It reads only the files that have changed since last time.
func (b *base) driftOf(checkout string) drift {
	t := &b.checkoutMatcher
	t.mu.Lock()
	defer t.mu.Unlock()
	d := drift{retimed: map[string]time.Time{}}
	for name, own := range t.times {
		if modified, same := t.match(b.dir, checkout, name); !same {
			d.changed = append(d.changed, name)
		} else if !modified.Equal(own) {
			d.retimed[name] = modified
		}
	}
	for folder, names := range t.folders {
		entries, _ := os.ReadDir(filepath.Join(checkout, folder))
		for _, entry := range entries {
			if _, known := slices.BinarySearch(names, entry.Name()); !known {
				d.extra = append(d.extra, path.Join(folder, entry.Name()))
			}
		}
	}
	return d
}

// sourceChanges is how a workspace's files differ from those that the checkout's products were made from.
type sourceChanges struct{ changed, removed []string }

// setTimes corrects the times that a workspace's new files got from the base.
func (w *Workspace) setTimes(ctx context.Context, root *os.Root) (sourceChanges, error) {
	drifted := w.base.driftOf(w.checkout())
	changes := sourceChanges{changed: drifted.changed}
	for _, name := range drifted.extra {
		changes.removed = append(changes.removed, w.sourcesAt(name)...)
	}
	edits, err := snapshot.Diff(ctx, w.store, w.base.snapshot, w.snapshot)
	if err != nil {
		return changes, err
	}
	for _, edit := range edits {
		switch {
		case strings.HasPrefix(edit.Path, ".git/"):
		case edit.New == nil:
			changes.removed = append(changes.removed, edit.Path)
		default:
			changes.changed = append(changes.changed, edit.Path)
		}
	}
	now := time.Now()
	for _, name := range changes.changed {
		drifted.retimed[name] = now
	}
	for name, modified := range drifted.retimed {
		if info, err := root.Lstat(name); err == nil && info.Mode().IsRegular() {
			if err := root.Chtimes(name, modified, modified); err != nil {
				return changes, err
			}
		}
	}
	return changes, nil
}

// sourcesAt returns the source files at or under a path of the checkout that are not ignored. It looks at a few only.
func (w *Workspace) sourcesAt(top string) (sources []string) {
	const maxEntries = 100
	seen := 0
	_ = fs.WalkDir(os.DirFS(w.checkout()), top, func(name string, entry fs.DirEntry, err error) error {
		seen++
		switch {
		case err != nil || seen > maxEntries:
			return fs.SkipAll
		case w.isIgnored(name) && entry.IsDir():
			return fs.SkipDir
		case !w.isIgnored(name) && ecosystem.IsSourceCode(name):
			sources = append(sources, name)
		}
		return nil
	})
	return sources
}

// isIgnored reports whether the import found name among the checkout's ignored files.
func (w *Workspace) isIgnored(name string) bool {
	local := w.spec.Environment.GetLocal()
	return ecosystem.IsToolCache(name) || slices.Contains(local.GetProducts(), name) || slices.Contains(local.GetLayers(), name) ||
		slices.Contains(local.GetLeftOut(), name) || slices.Contains(local.GetLeftOut(), name+"/")
}
