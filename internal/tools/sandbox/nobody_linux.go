package sandbox

import (
	"errors"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// Servers such as PostgreSQL refuse to run as root, and others try to change user, which takes capabilities that no
// command has. So under a root executor a service is told that it is nobody, and that nobody owns the Box's files.
// Its rights do not change. (A real change of user would lock it out of those files, and the supervisor out of it.)
const nobody = 65534

// statCall describes a call that reports a file's owner. Its numbers are positions of arguments.
type statCall struct {
	dir, path, flags, result int
	noFollow                 bool
}

var statCalls = merged(olderStatCalls, map[uint32]statCall{
	unix.SYS_FSTAT:      {dir: 0, path: unused, flags: unused, result: 1},
	unix.SYS_NEWFSTATAT: {dir: 0, path: 1, flags: 3, result: 2},
	unix.SYS_STATX:      {dir: 0, path: 1, flags: 2, result: 4},
})

var userCalls = []uint32{unix.SYS_GETUID, unix.SYS_GETEUID, unix.SYS_GETRESUID}

func (r rules) addNobodyRules() {
	r.set(supervised, userCalls...)
	r.set(supervised, slices.Collect(maps.Keys(statCalls))...)
}

func answerUser(t *trap) (int, error) {
	if t.call != unix.SYS_GETRESUID {
		return nobody, nil
	}
	user := uint32(nobody)
	return 0, errors.Join(t.write(t.args[0], bytesOf(&user)), t.write(t.args[1], bytesOf(&user)), t.write(t.args[2], bytesOf(&user)))
}

// answerOwner answers for the Box's own files. It leaves all others, and every failure, to the kernel.
func (s *supervisor) answerOwner(t *trap, call statCall) error {
	path, flags, err := t.file(call.dir, call.path, call.flags, call.noFollow)
	if err != nil {
		return errProceed
	}
	var folders []string
	for _, m := range s.keeper.spec.Mounts {
		folders = append(folders, m.Target)
	}
	err = withFileIn(folders, path, flags, func(file string) error {
		if t.call == unix.SYS_STATX {
			var status unix.Statx_t
			if err := unix.Statx(unix.AT_FDCWD, file, 0, t.integer(3), &status); err != nil {
				return err
			}
			status.Uid = nobody
			return t.write(t.args[call.result], bytesOf(&status))
		}
		var status unix.Stat_t
		if err := unix.Stat(file, &status); err != nil {
			return err
		}
		status.Uid = nobody
		return t.write(t.args[call.result], bytesOf(&status))
	})
	if err != nil {
		return errProceed
	}
	return nil
}
