package main

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A tree is the content of one layer, by absolute path. It has no times or owners, so equal files give an equal digest.
type tree map[string]entry

// An entry is a folder, a symlink, a copy of source, or else text.
type entry struct {
	mode         int64
	folder       bool
	link, source string
	text         string
}

func (t tree) put(name string, e entry) {
	t[name] = e
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		if _, ok := t[dir]; !ok {
			t[dir] = entry{folder: true, mode: 0o755}
		}
	}
}

// copies reads SOURCE=PATH pairs, where a source is a file or a folder.
func copies(pairs []string) (tree, error) {
	files := tree{}
	for _, pair := range pairs {
		source, target, _ := strings.Cut(pair, "=")
		if !path.IsAbs(target) {
			return nil, fmt.Errorf("-add %s: use SOURCE=/PATH/IN/IMAGE", pair)
		}
		source, err := filepath.EvalSymlinks(source)
		if err != nil {
			return nil, err
		}
		err = filepath.WalkDir(source, func(name string, _ fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			return files.putCopy(name, path.Join(target, strings.TrimPrefix(name, source)))
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// putCopy copies a file, a link or an empty folder. Whatever the umask was, every user can read it, and none is set-id.
func (t tree) putCopy(source, target string) error {
	info, err := os.Lstat(source)
	if err != nil {
		return err
	}
	e := entry{mode: 0o644, folder: info.IsDir(), source: source}
	if info.Mode()&0o100 != 0 {
		e.mode = 0o755
	}
	if info.Mode().Type() == fs.ModeSymlink {
		e.link, err = os.Readlink(source)
	}
	t.put(target, e)
	return err
}

// open streams the tree as a tar file.
func (t tree) open() (io.ReadCloser, error) {
	reader, writer := io.Pipe()
	go func() { _ = writer.CloseWithError(t.write(tar.NewWriter(writer))) }()
	return reader, nil
}

func (t tree) write(archive *tar.Writer) error {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		e := t[name]
		header, content := &tar.Header{Name: name[1:], Mode: e.mode}, []byte(e.text)
		switch {
		case e.folder:
			header.Typeflag = tar.TypeDir
		case e.link != "":
			header.Typeflag, header.Linkname = tar.TypeSymlink, e.link
		case e.source != "":
			var err error
			content, err = os.ReadFile(e.source)
			if err != nil {
				return err
			}
		}
		header.Size = int64(len(content))
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(content); err != nil {
			return err
		}
	}
	return archive.Close()
}
