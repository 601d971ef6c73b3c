package sandbox

import "golang.org/x/sys/unix"

// fileCall describes a system call that changes a file without Landlock's say. Its numbers are positions of arguments.
type fileCall struct {
	dir, path, flags int
	noFollow         bool
	// change gets the arguments that follow those naming the file.
	change func(file string, t *trap, args []uint64) error
}

const unused = -1

var fileCalls = merged(olderFileCalls, map[uint32]fileCall{
	unix.SYS_FCHMOD:    {dir: 0, path: unused, flags: unused, change: changeMode},
	unix.SYS_FCHMODAT:  {dir: 0, path: 1, flags: unused, change: changeMode},
	unix.SYS_FCHOWN:    {dir: 0, path: unused, flags: unused, change: changeOwner},
	unix.SYS_FCHOWNAT:  {dir: 0, path: 1, flags: 4, change: changeOwner},
	unix.SYS_UTIMENSAT: {dir: 0, path: 1, flags: 3, change: changeTimes},
	unix.SYS_TRUNCATE:  {dir: unused, path: 0, flags: unused, change: changeSize},
})

func changeMode(file string, _ *trap, args []uint64) error {
	return unix.Chmod(file, uint32(args[0]))
}

func changeOwner(file string, _ *trap, args []uint64) error {
	return unix.Chown(file, int(int32(args[0])), int(int32(args[1])))
}

func changeSize(file string, _ *trap, args []uint64) error {
	return unix.Truncate(file, int64(args[0]))
}

func changeTimes(file string, t *trap, args []uint64) error {
	if args[0] == 0 {
		return unix.UtimesNanoAt(unix.AT_FDCWD, file, nil, 0)
	}
	var times [2]unix.Timespec
	if err := t.read(args[0], bytesOf(&times)); err != nil {
		return err
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, file, times[:], 0)
}

// changeFile makes the change if the file is one that the command may write.
func (s *supervisor) changeFile(t *trap, call fileCall) error {
	path, flags, err := t.file(call.dir, call.path, call.flags, call.noFollow)
	if err != nil {
		return err
	}
	return withFileIn(s.writable, path, flags, func(file string) error {
		return call.change(file, t, t.args[max(call.dir, call.path)+1:])
	})
}

// The first version of Landlock, before Linux 5.19, refuses to rename or link a file into another folder. The supervisor
// does that for a command that may write both folders.

func (s *supervisor) renameBetweenFolders(t *trap, call moveCall) error {
	return s.betweenFolders(t, call, func(from, to string) error {
		return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, uint(t.flags(call.flags)))
	})
}

func (s *supervisor) linkBetweenFolders(t *trap) error {
	call := moveCall{unused, 0, unused, 1, unused}
	if t.call == unix.SYS_LINKAT {
		call = moveCall{0, 1, 2, 3, 4}
		if t.integer(call.flags) != 0 {
			return errProceed
		}
	}
	return s.betweenFolders(t, call, unix.Link)
}

// betweenFolders leaves any other call to Landlock. The folder that stands in for /dev/shm must get no symlink.
func (s *supervisor) betweenFolders(t *trap, call moveCall, do func(from, to string) error) error {
	from, _, err := t.file(call.fromDir, call.from, unused, false)
	if err != nil {
		return errProceed
	}
	to, _, err := t.file(call.toDir, call.to, unused, false)
	if err != nil {
		return errProceed
	}
	source, oldName := from.split()
	target, newName := to.split()
	writable, result := s.keeper.spec.writable(s.readOnly), errProceed
	_ = withFileIn(writable, source, unix.O_DIRECTORY, func(source string) error {
		return withFileIn(writable, target, unix.O_DIRECTORY, func(target string) error {
			result = do(source+"/"+oldName, target+"/"+newName)
			return nil
		})
	})
	return result
}
