package workspace

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/internal/files/pathname"
)

const (
	copyWorkers = 4
	// maxPointerSize is far more than any script or path file that an installer writes.
	maxPointerSize = 1 << 20
	// maxRelocatedSize bounds the memory in which a product's file is searched for the checkout's path.
	maxRelocatedSize = 128 << 20
)

// relocation makes a layer that was installed for one folder work in another. Editable installs, the scripts of a
// virtualenv and some workspace links hold the first folder's absolute path.
type relocation struct {
	from, to string
	mention  *regexp.Regexp
	// built is set for a build's product, where any text may hold the path. If the product is incremental, binary
	// files that hold it are left out, so that they are made again.
	built, incremental bool
}

func newRelocation(from, to string) *relocation {
	return &relocation{from: from, to: to, mention: regexp.MustCompile(`(^|[^\w.-])` + regexp.QuoteMeta(from) + `($|[^\w.-])`)}
}

func (r *relocation) applies(path string, size int64) bool {
	if r.built {
		return size <= maxRelocatedSize
	}
	if size > maxPointerSize {
		return false
	}
	name := filepath.Base(path)
	switch filepath.Base(filepath.Dir(path)) {
	case "bin", ".bin":
		return true
	case "site-packages":
		return strings.HasSuffix(name, ".pth") || strings.HasSuffix(name, ".egg-link") || strings.Contains(name, "editable")
	}
	return name == "pyvenv.cfg" || name == "direct_url.json"
}

func (r *relocation) rewrite(text []byte) []byte {
	if !bytes.Contains(text, []byte(r.from)) || isBinary(text) {
		return text
	}
	return r.mention.ReplaceAll(text, []byte("${1}"+strings.ReplaceAll(r.to, "$", "$$")+"${2}"))
}

func isBinary(content []byte) bool { return bytes.IndexByte(content, 0) >= 0 }

// copyOptions adjust copyTree. Each may be nil.
type copyOptions struct {
	moved *relocation
	// skip picks the files to leave out, and link those to put a symlink to.
	skip, link func(file string) bool
}

// copyTree copies files, folders and symlinks with their modes. They keep their times, by which builds and
// compiled Python are known to be fresh. What vanishes meanwhile is left out.
func copyTree(ctx context.Context, from, to string, options copyOptions) error {
	moved := options.moved
	var group errgroup.Group
	group.SetLimit(copyWorkers)
	var finish []func() error
	err := filepath.WalkDir(from, func(source string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err != nil || ctx.Err() != nil {
			if source != from && errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return errors.Join(err, ctx.Err())
		}
		target := to + strings.TrimPrefix(source, from)
		switch {
		case info.IsDir():
			finish = append(finish, func() error {
				return errors.Join(os.Chmod(target, info.Mode()), os.Chtimes(target, info.ModTime(), info.ModTime()))
			})
			return os.MkdirAll(target, 0o700)
		case options.skip != nil && options.skip(source):
		case options.link != nil && options.link(source):
			return os.Symlink(source, target)
		case info.Mode().IsRegular():
			group.Go(func() error { return copyFile(source, target, info, moved) })
		case info.Mode()&fs.ModeSymlink != 0:
			link, err := os.Readlink(source)
			if err != nil {
				return err
			}
			if moved != nil && pathname.Within(link, moved.from) {
				link = moved.to + strings.TrimPrefix(link, moved.from)
			}
			return os.Symlink(link, target)
		}
		return nil
	})
	err = errors.Join(err, group.Wait())
	for i := len(finish) - 1; i >= 0 && err == nil; i-- {
		err = finish[i]()
	}
	return err
}

func copyFile(source, target string, info fs.FileInfo, moved *relocation) error {
	in, err := os.Open(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	var content io.Reader = in
	modified := info.ModTime()
	if moved != nil && moved.applies(source, info.Size()) {
		text, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		if moved.incremental && isBinary(text) && bytes.Contains(text, []byte(moved.from)) {
			return nil
		}
		content = bytes.NewReader(moved.rewrite(text))
		if !moved.built {
			// A new time keeps Python from using a compiled finder that has the old path.
			modified = modified.AddDate(0, 0, -1)
		}
	}
	out, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, out.Chmod(info.Mode()), out.Close(), os.Chtimes(target, modified, modified))
}
