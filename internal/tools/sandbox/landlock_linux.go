package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	accessResolveUnix = 1 << 16
	// unixSocketABI is the first version of Landlock that can keep commands from Unix sockets outside their folders.
	unixSocketABI = 9

	accessRead = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	// accessFile holds the rights that a rule for a single file may have.
	accessFile = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
)

// landlockVariable lets tests have a keeper use an older version of Landlock. A keeper's environment is keeperEnv alone.
const landlockVariable = "PI_HARNESS_TEST_LANDLOCK_VERSION"

// landlockVersion is zero or less if the kernel has no Landlock.
var landlockVersion = sync.OnceValue(func() int {
	version, _, _ := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if older, err := strconv.Atoi(os.Getenv(landlockVariable)); err == nil {
		return min(int(version), older)
	}
	return int(version)
})

// restrictPaths puts the calling thread, and only it, under Landlock.
func restrictPaths(spec Spec, readOnly bool) error {
	abi := landlockVersion()
	if abi < 1 {
		return errors.New("this kernel does not offer it")
	}
	attributes := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER - 1}
	for since, access := range map[int]uint64{
		2: unix.LANDLOCK_ACCESS_FS_REFER, 3: unix.LANDLOCK_ACCESS_FS_TRUNCATE, 5: unix.LANDLOCK_ACCESS_FS_IOCTL_DEV,
		unixSocketABI: accessResolveUnix,
	} {
		if abi >= since {
			attributes.Handled_access_fs |= access
		}
	}
	if abi >= 6 {
		attributes.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes), 0)
	if errno != 0 {
		return errno
	}
	defer func() { _ = unix.Close(int(ruleset)) }()

	rules := map[string]uint64{"/proc": accessRead}
	paths, _ := spec.View.expand()
	for _, path := range paths {
		rules[path] = accessRead
	}
	for _, m := range spec.Mounts {
		rules[m.Source] = accessRead
	}
	for _, path := range slices.Concat(spec.writable(readOnly), devices, []string{"/dev/ptmx"}) {
		rules[path] = attributes.Handled_access_fs
	}
	for path, access := range rules {
		if err := allow(ruleset, path, access); err != nil {
			return fmt.Errorf("allow %s: %w", path, err)
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func allow(ruleset uintptr, path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // What cannot be reached stays denied.
	}
	defer func() { _ = unix.Close(fd) }()
	if !isFolder(path) {
		access &= accessFile
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
