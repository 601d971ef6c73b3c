package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
)

// Options adjust a capture or a restore. The zero value is valid.
type Options struct {
	// Cache belongs to this one folder. With it, files that have not changed are not read.
	Cache *StatCache
	// Exclude lists paths, such as dependency layers, that are neither captured nor touched by a restore.
	Exclude []string
	// MaxBytes limits the files that are captured or written. The default is DefaultMaxBytes.
	MaxBytes int64
	// Foreign says that the folder is somebody's checkout. A capture then keeps only the modes that git would, and
	// fails on an unreadable file instead of changing its mode for a moment.
	Foreign bool
}

func (o *Options) excludes(path string) bool { return slices.Contains(o.Exclude, path) }

func (o *Options) maxBytes() int64 { return cmp.Or(o.MaxBytes, DefaultMaxBytes) }

// Capture stores all of dir, and returns the snapshot's id once it is durable. It follows no symlink under dir, and
// leaves out FIFOs, sockets and devices.
func Capture(ctx context.Context, store Store, dir string, opts Options) (string, error) {
	return capture(ctx, store, dir, "", nil, plain, opts)
}

// CapturePaths returns parent with the given paths, and all under them, as they now are in dir.
func CapturePaths(ctx context.Context, store Store, dir, parent string, paths []string, opts Options) (string, error) {
	if len(paths) == 0 {
		return parent, nil
	}
	only, err := selectPaths(paths, true)
	if err != nil {
		return "", err
	}
	return capture(ctx, store, dir, parent, only, plain, opts)
}

// CaptureListed stores just the listed paths of dir. A listed folder holds only what is listed too.
func CaptureListed(ctx context.Context, store Store, dir string, paths []string, opts Options) (string, error) {
	only, err := selectPaths(paths, false)
	if err != nil {
		return "", err
	}
	return capture(ctx, store, dir, "", only, listed, opts)
}

// CaptureUpper returns the snapshot that an overlayfs mount shows, given its upper folder and the snapshot that its
// lower folder holds. It reads whiteouts and opaque folders. The mount must have redirect_dir and metacopy off.
func CaptureUpper(ctx context.Context, store Store, upper, lower string, opts Options) (string, error) {
	return capture(ctx, store, upper, lower, nil, overlay, opts)
}

type captureKind int

const (
	plain captureKind = iota
	listed
	overlay
)

// selection is the part of a folder to look at. Nil is all of it.
type selection map[string]selection

func selectPaths(paths []string, withContent bool) (selection, error) {
	root := selection{}
	for _, path := range paths {
		names, err := splitPath(path)
		if err != nil {
			return nil, err
		}
		node := root
		for i, name := range names {
			if withContent && i == len(names)-1 {
				node[name] = nil
			} else if _, ok := node[name]; !ok {
				node[name] = selection{}
			}
			node = node[name]
			if node == nil {
				break
			}
		}
	}
	return root, nil
}

func capture(ctx context.Context, store Store, dir, parent string, only selection, kind captureKind, opts Options) (string, error) {
	base, err := rootOf(parent)
	if err != nil {
		return "", err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer func() { _ = root.Close() }()
	s := cached(store)
	for attempt := 0; ; attempt++ {
		w := &walker{
			Options: opts, root: root, kind: kind,
			writer:  &writer{store: s},
			helpers: make(chan struct{}, 2*runtime.GOMAXPROCS(0)),
		}
		id, err := w.run(ctx, base, only)
		if errors.Is(err, errStoreLacksBlobs) && attempt == 0 {
			continue
		}
		if errors.Is(err, errStoreLacksBlobs) && attempt == 1 {
			opts.Cache = nil
			continue
		}
		if err != nil {
			return "", fmt.Errorf("snapshot the files: %w", err)
		}
		return id, nil
	}
}
