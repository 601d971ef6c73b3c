package sandbox

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/piharness/pi-harness/internal/files/pathname"
)

// In the Namespaces tier a workspace is an overlay, with more overlays mounted in it as layers. The kernel then refuses
// what works in a plain folder: to rename a folder of the lower tree, to rename between layers, and to rename or remove
// a layer. The keeper does these itself, with ordinary file operations, so the upper folder stays easy to read.

// moveCall describes a call that renames or removes a folder. Its numbers are positions of arguments.
type moveCall struct{ fromDir, from, toDir, to, flags int }

var moveCalls = merged(olderMoveCalls, map[uint32]moveCall{
	unix.SYS_RENAMEAT:  {0, 1, 2, 3, unused},
	unix.SYS_RENAMEAT2: {0, 1, 2, 3, 4},
	unix.SYS_UNLINKAT:  {0, 1, unused, unused, unused},
})

func (r rules) addMoveRules() {
	for call := range moveCalls {
		r[call] = supervised
	}
	r[unix.SYS_UNLINKAT] = slices.Concat(argument(2), is(unix.AT_REMOVEDIR, supervised), allowed)
}

// move leaves to the kernel whatever is not in the workspace.
func move(t *trap, call moveCall, workspace string) error {
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return errProceed
	}
	defer func() { _ = root.Close() }()
	tree := layeredTree{root}
	from, ok := tree.nameOf(t, call.fromDir, call.from)
	if !ok {
		return errProceed
	}
	if call.to == unused {
		tree.unmountIfEmpty(from)
		return errProceed
	}
	flags := t.flags(call.flags)
	to, ok := tree.nameOf(t, call.toDir, call.to)
	if !ok || flags&^unix.RENAME_NOREPLACE != 0 || pathname.Within(to, from) || pathname.Within(from, to) {
		return errProceed
	}
	if err := tree.rename(from, to, flags); !errors.Is(err, unix.EXDEV) && !errors.Is(err, unix.EBUSY) {
		return err
	}
	return tree.renameByCopy(from, to, flags)
}

// layeredTree is the workspace. No name or symlink leads out of it.
type layeredTree struct{ *os.Root }

// nameOf returns the name in the tree of a call's path, if the caller may change the folder that holds it.
func (w layeredTree) nameOf(t *trap, dirAt, pathAt int) (name string, ok bool) {
	file, _, err := t.file(dirAt, pathAt, unused, false)
	if err != nil {
		return "", false
	}
	folder, base := file.split()
	err = withFileIn([]string{w.Name()}, folder, unix.O_DIRECTORY, func(folder string) error {
		// The keeper has capabilities that the caller lacks.
		if info, err := os.Stat(folder); err != nil || info.Mode()&0o200 == 0 {
			return unix.EACCES
		}
		path, err := os.Readlink(folder)
		if err == nil {
			name, err = filepath.Rel(w.Name(), filepath.Join(path, base))
		}
		return err
	})
	return name, err == nil && base != "" && base != "." && base != ".."
}

func (w layeredTree) openFolder(name string) (*os.File, error) {
	if info, err := w.Lstat(name); err != nil || !info.IsDir() {
		return nil, cmp.Or[error](err, unix.ENOTDIR)
	}
	return w.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
}

func (w layeredTree) rename(from, to string, flags int) error {
	source, err := w.openFolder(filepath.Dir(from))
	if err != nil {
		return err
	}
	defer closeAll(source)
	target, err := w.openFolder(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer closeAll(target)
	return unix.Renameat2(int(source.Fd()), filepath.Base(from), int(target.Fd()), filepath.Base(to), uint(flags))
}

// openLayer returns nil unless name is where a layer is mounted.
func (w layeredTree) openLayer(name string) *os.File {
	folder, err := w.openFolder(name)
	if err != nil {
		return nil
	}
	var status unix.Statx_t
	var system unix.Statfs_t
	if unix.Statx(int(folder.Fd()), "", unix.AT_EMPTY_PATH, 0, &status) != nil || status.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 ||
		unix.Fstatfs(int(folder.Fd()), &system) != nil || system.Type != unix.OVERLAYFS_SUPER_MAGIC {
		closeAll(folder)
		return nil
	}
	return folder
}

// unmountIfEmpty turns an emptied layer into a plain folder, which can be removed or replaced.
func (w layeredTree) unmountIfEmpty(name string) {
	if layer := w.openLayer(name); layer != nil {
		defer closeAll(layer)
		if _, err := layer.Readdirnames(1); err == io.EOF {
			_ = unix.Unmount(ownDescriptorPath(int(layer.Fd())), unix.MNT_DETACH) // If it stays, the caller gets EBUSY.
		}
	}
}

// renameByCopy builds a copy beside the target and renames that, so a failure leaves both names as they were.
func (w layeredTree) renameByCopy(from, to string, flags int) error {
	temporary := filepath.Join(filepath.Dir(to), ".rename-"+rand.Text())
	layers := map[string]*os.File{}
	defer func() {
		for _, layer := range layers {
			closeAll(layer)
		}
	}()
	err := w.copy(from, temporary, layers)
	if err == nil {
		if info, _ := w.Lstat(temporary); info != nil && info.IsDir() && flags == 0 {
			w.unmountIfEmpty(to)
		}
		err = w.rename(temporary, to, flags)
	}
	if err != nil {
		return errors.Join(err, w.RemoveAll(temporary))
	}
	for name, layer := range layers {
		place, err := w.openFolder(to + name[len(from):])
		if err != nil {
			return err
		}
		err = unix.MoveMount(int(layer.Fd()), "", int(place.Fd()), "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
		closeAll(place)
		if err != nil {
			return err
		}
	}
	return w.RemoveAll(from)
}

// copy links files where it can, and keeps modes and times. It leaves an empty folder for each layer, and adds it to layers.
func (w layeredTree) copy(from, to string, layers map[string]*os.File) error {
	info, err := w.Lstat(from)
	if err != nil {
		return err
	}
	if layer := w.openLayer(from); layer != nil {
		layers[from] = layer
		return w.Mkdir(to, 0o755)
	}
	if !info.IsDir() {
		if err := w.Link(from, to); !errors.Is(err, unix.EXDEV) {
			return err
		}
	}
	switch {
	case info.IsDir():
		err = w.copyFolder(from, to, layers)
	case info.Mode().IsRegular():
		err = w.copyFile(from, to)
	default:
		target, err := w.Readlink(from)
		if err != nil {
			return unix.EXDEV
		}
		return w.Symlink(target, to)
	}
	if err != nil {
		return err
	}
	return errors.Join(w.Chmod(to, info.Mode()), w.Chtimes(to, time.Time{}, info.ModTime()))
}

func (w layeredTree) copyFolder(from, to string, layers map[string]*os.File) error {
	folder, err := w.openFolder(from)
	if err != nil {
		return err
	}
	names, err := folder.Readdirnames(0)
	closeAll(folder)
	if err == nil {
		err = w.Mkdir(to, fs.ModePerm)
	}
	for i := 0; i < len(names) && err == nil; i++ {
		err = w.copy(filepath.Join(from, names[i]), filepath.Join(to, names[i]), layers)
	}
	return err
}

func (w layeredTree) copyFile(from, to string) error {
	source, err := w.OpenFile(from, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer closeAll(source)
	if info, err := source.Stat(); err != nil || !info.Mode().IsRegular() {
		return unix.EXDEV // The command has swapped it for something that may never end.
	}
	target, err := w.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
