package tools

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/piharness/pi-harness/internal/desktop/settings"
)

// Place is a path inside an allowed folder, with no symlink in it when it was resolved.
type Place struct {
	Path         string
	folder, name string
}

// Resolve finds the place that a path names. What lies outside the folders gets one answer, whether it exists or not.
func Resolve(s *settings.Settings, path string) (Place, error) {
	full := s.Expand(path)
	if !filepath.IsAbs(full) || strings.ContainsRune(full, 0) {
		return Place{}, badParams("%q is not a full path: start it with ~/, as in ~/Documents/report.csv", path)
	}
	// Cleaning link/.. would name another file than the system means by it. A colon names a hidden stream on Windows,
	// where merely looking at \\host\share also sends that host the user's login.
	volume := filepath.VolumeName(full)
	if slices.Contains(parts(full), "..") || runtime.GOOS == "windows" && (len(volume) > 2 || strings.Contains(full[len(volume):], ":")) {
		return Place{}, notAllowed("%q is not a plain path: write it without ..", path)
	}
	if resolved, err := realPath(filepath.Clean(full)); err == nil {
		if place, ok := locate(s, resolved); ok {
			return place, nil
		}
	}
	return Place{}, notAllowed("%q does not lead into a folder that may be used: %s", path, strings.Join(s.Folders, ", "))
}

func parts(path string) []string { return strings.Split(filepath.ToSlash(path), "/") }

// realPath follows the symlinks in as much of a path as exists. A link to nowhere is an error.
func realPath(path string) (string, error) {
	if _, err := os.Lstat(path); (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) && filepath.Dir(path) != path {
		parent, err := realPath(filepath.Dir(path))
		return filepath.Join(parent, filepath.Base(path)), err
	}
	return filepath.EvalSymlinks(path)
}

func locate(s *settings.Settings, resolved string) (Place, bool) {
	for _, folder := range s.Folders {
		folder, err := realPath(filepath.Clean(s.Expand(folder)))
		if err != nil {
			continue
		}
		if name, err := filepath.Rel(folder, resolved); err == nil && filepath.IsLocal(name) {
			return Place{Path: resolved, folder: folder, name: name}, true
		}
	}
	return Place{}, false
}

// Reachable reports whether the file tools can get at a path.
func Reachable(s *settings.Settings, path string) bool {
	// A link inside the folders counts as well as its target.
	_, named := locate(s, path)
	resolved, err := realPath(path)
	_, target := locate(s, resolved)
	return named || err == nil && target
}

// within runs work on the place's folder. A symlink that has appeared since cannot lead out of it.
func (p Place) within(work func(*os.Root) (any, error)) (any, error) {
	root, err := os.OpenRoot(p.folder)
	if err != nil {
		return nil, failed("the folder %s cannot be opened: %v", p.folder, errors.Unwrap(err))
	}
	defer func() { _ = root.Close() }()
	result, err := work(root)
	if system, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, failed("%s: %v", p.Path, system.Err)
	}
	return result, err
}

// open does not wait on a named pipe, and then refuses it.
func (p Place) open(root *os.Root, flags int) (*os.File, fs.FileInfo, error) {
	file, err := root.OpenFile(p.name, flags|syscall.O_NONBLOCK, 0o666)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = failed("%s is not a regular file", p.Path)
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func (p Place) ending() string {
	// Windows drops dots and spaces from the end of a name.
	return strings.ToLower(strings.TrimPrefix(filepath.Ext(strings.TrimRight(p.name, ". ")), "."))
}

// Program finds a program that the settings name, unless an agent could have written it.
func Program(s *settings.Settings, name string) (string, error) {
	path, err := exec.LookPath(s.Expand(name))
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return "", failed("%s is not installed: %v", name, err)
	}
	if Reachable(s, path) {
		return "", notAllowed("%s is in a folder that agents can write to, so it is never run", path)
	}
	return path, nil
}
