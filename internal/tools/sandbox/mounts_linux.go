package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/piharness/pi-harness/internal/files/pathname"
)

// staging is where the new root is put together. It is mounted over, in the keeper's namespace alone, so it has to be
// a folder that every host has and that holds nothing a sandbox is made from.
const staging = "/sys"

const (
	sealed       = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	noPrivileges = unix.MS_NOSUID | unix.MS_NODEV
)

var errNotMountable = errors.New("a symlink or a file is in the way")

// step puts one thing at a path of the new root.
type step struct {
	target string
	do     func() error
}

// root is a root that holds only what a Spec grants. Most of it is read-only, and is built once for all of a keeper's
// boxes. Each Box gets a copy, and mounts its own folders there.
type root struct {
	// paths and links are the part of the view that lies inside those folders.
	paths []string
	links map[string]string
}

// buildRoot builds the read-only part at staging, and confines the keeper to it.
func buildRoot(spec Spec) (*root, error) {
	own := ownSteps(spec)
	covered := func(path string) bool {
		return slices.ContainsFunc(own, func(s step) bool { return pathname.Within(path, s.target) })
	}
	paths, links := spec.View.expand()
	r := &root{paths: slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !covered(path) }), links: maps.Clone(links)}
	maps.DeleteFunc(r.links, func(link, _ string) bool { return !covered(link) })
	maps.DeleteFunc(links, func(link, _ string) bool { return covered(link) })
	steps, err := viewSteps(slices.DeleteFunc(paths, covered), links)
	if err != nil {
		return nil, err
	}
	steps = append(steps,
		step{"/dev", mountDevices},
		step{"/proc", func() error { return errors.Join(makeMountPoint("/proc", true), mountProc(staging+"/proc")) }})
	for _, s := range own {
		if !covered(filepath.Dir(s.target)) {
			steps = append(steps, step{s.target, func() error { return makeMountPoint(s.target, true) }})
		}
	}

	if err := unix.Mount("tmpfs", staging, "tmpfs", noPrivileges, "mode=755"); err != nil {
		return nil, fmt.Errorf("mount the root: %w", err)
	}
	if err := takeSteps(steps); err != nil {
		return nil, err
	}
	for _, path := range []string{"/dev", "/"} {
		if err := restrictMount(staging+path, unix.MOUNT_ATTR_RDONLY, 0); err != nil {
			return nil, fmt.Errorf("seal %s: %w", path, err)
		}
	}
	// The chroot keeps the host's mounts out of the keeper's mountinfo, which commands can read.
	return r, errors.Join(unix.Chroot(staging), os.Chdir("/"))
}

// enter adds a Box's own folders to the calling thread's copy of the root, and leaves the thread no other mount.
func (r *root) enter(spec Spec) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	steps, err := viewSteps(r.paths, r.links)
	if err != nil {
		return err
	}
	if err := takeSteps(append(steps, ownSteps(spec)...)); err != nil {
		return err
	}
	if err := unix.Chdir(staging); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
}

// takeSteps puts each thing in place after the folders above it.
func takeSteps(steps []step) error {
	slices.SortStableFunc(steps, func(a, b step) int { return strings.Compare(a.target, b.target) })
	for _, s := range steps {
		if err := s.do(); err != nil {
			return fmt.Errorf("mount %s: %w", s.target, err)
		}
	}
	return nil
}

// ownSteps mounts all that belongs to one Box.
func ownSteps(spec Spec) []step {
	size := "size=50%"
	if spec.Limits.Memory > 0 {
		size = fmt.Sprint("size=", spec.Limits.Memory)
	}
	steps := []step{
		{"/dev/pts", func() error {
			return unix.Mount("devpts", staging+"/dev/pts", "devpts", unix.MS_NOSUID, "newinstance,ptmxmode=666")
		}},
		{"/dev/shm", func() error { return unix.Mount("tmpfs", staging+"/dev/shm", "tmpfs", noPrivileges, size) }},
	}
	for _, m := range spec.Mounts {
		steps = append(steps, step{m.Target, func() error { return mountFolder(m) }})
	}
	return steps
}

// viewSteps binds what may be read.
func viewSteps(paths []string, links map[string]string) ([]step, error) {
	var steps []step
	for _, path := range paths {
		// The source is taken now, because staging is about to be covered.
		tree, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		if err == unix.ENOENT || err == unix.EACCES {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("bind %s: %w", path, err)
		}
		folder := isFolder(path)
		steps = append(steps, step{path, func() error {
			defer func() { _ = unix.Close(tree) }()
			// Private, so that nothing which the host mounts there later comes in unsealed.
			attributes := unix.MountAttr{Attr_set: sealed, Propagation: unix.MS_PRIVATE}
			if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes); err != nil {
				return err
			}
			if err := makeMountPoint(path, folder); err != nil {
				return err
			}
			return unix.MoveMount(tree, "", unix.AT_FDCWD, staging+path, unix.MOVE_MOUNT_F_EMPTY_PATH)
		}})
	}
	for link, target := range links {
		steps = append(steps, step{link, func() error {
			// Either call fails if the link is there already, as part of a folder that was bound.
			if makeMountPoint(filepath.Dir(link), true) == nil {
				_ = os.Symlink(target, staging+link)
			}
			return nil
		}})
	}
	return steps, nil
}

func mountFolder(m Mount) error {
	target := staging + m.Target
	if m.Optional && (!isFolder(filepath.Dir(target)) || hasEntries(target)) {
		return nil
	}
	if err := makeMountPoint(m.Target, true); m.Optional && errors.Is(err, errNotMountable) {
		return nil
	} else if err != nil {
		return err
	}
	if m.ReadOnly {
		return bind(m.Source, target, sealed)
	}
	if m.Upper == "" {
		return bind(m.Source, target, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	}
	// "volatile" spares a sync of the whole disk at unmount. It leaves a mark in Work that would refuse the next mount.
	if err := os.RemoveAll(filepath.Join(m.Work, "work")); err != nil {
		return err
	}
	options := "userxattr,volatile"
	for option, path := range map[string]string{"lowerdir": m.Source, "upperdir": m.Upper, "workdir": m.Work} {
		// Named by descriptor, a folder may have commas and colons in its path.
		folder, err := os.Open(path)
		if err != nil {
			return err
		}
		defer closeAll(folder)
		options += fmt.Sprintf(",%s=/proc/self/fd/%d", option, folder.Fd())
	}
	return unix.Mount("overlay", target, "overlay", noPrivileges, options)
}

func hasEntries(folder string) bool {
	dir, err := os.OpenFile(folder, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer closeAll(dir)
	names, _ := dir.Readdirnames(1)
	return len(names) > 0
}

// makeMountPoint creates a path in the new root. It follows no symlink, since commands may have left some.
func makeMountPoint(path string, folder bool) error {
	if path == "/" {
		return nil
	}
	if err := makeMountPoint(filepath.Dir(path), true); err != nil {
		return err
	}
	info, err := os.Lstat(staging + path)
	switch {
	case err == nil && (info.IsDir() != folder || info.Mode()&fs.ModeSymlink != 0):
		return errNotMountable
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case folder:
		return os.Mkdir(staging+path, 0o755)
	}
	return os.WriteFile(staging+path, nil, 0o644)
}

func bind(source, target string, attributes uint64) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	return restrictMount(target, attributes, unix.AT_RECURSIVE)
}

func restrictMount(path string, attributes uint64, flags uint) error {
	return unix.MountSetattr(unix.AT_FDCWD, path, flags, &unix.MountAttr{Attr_set: attributes})
}

// mountProc mounts read-only, because root needs no capability to write much of /proc/sys.
func mountProc(target string) error {
	return unix.Mount("proc", target, "proc", noPrivileges|unix.MS_NOEXEC|unix.MS_RDONLY, "")
}

func mountDevices() error {
	const dev = staging + "/dev"
	if err := errors.Join(makeMountPoint("/dev", true), unix.Mount("tmpfs", dev, "tmpfs", unix.MS_NOSUID, "mode=755")); err != nil {
		return err
	}
	var errs []error
	for _, device := range devices {
		errs = append(errs, makeMountPoint(device, false), bind(device, staging+device, unix.MOUNT_ATTR_RDONLY))
	}
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx",
	} {
		errs = append(errs, os.Symlink(target, dev+"/"+name))
	}
	return errors.Join(errs...)
}
