package workspace

import (
	"encoding/binary"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// WatchFolder is Workspace.Watch for any folder.
func WatchFolder(dir string, paths []string) (opened func() []string, err error) {
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("inotify_init1", err)
	}
	watched := map[uint32]string{}
	for _, path := range paths {
		// One event for each file is enough, and keeps the kernel's queue from overflowing.
		id, err := unix.InotifyAddWatch(events, dir+"/"+path, unix.IN_OPEN|unix.IN_ONESHOT|unix.IN_DONT_FOLLOW)
		if err != nil {
			_ = unix.Close(events)
			return nil, fmt.Errorf("%s: %w", path, os.NewSyscallError("inotify_add_watch", err))
		}
		watched[uint32(id)] = path
	}
	return func() (found []string) {
		// Closing waits for the kernel for some milliseconds.
		defer func() { go func() { _ = unix.Close(events) }() }()
		// Each watch gives at most an event and the notice of its end. Events about a file itself carry no name.
		buffer := make([]byte, (2*len(paths)+1)*unix.SizeofInotifyEvent)
		n, _ := unix.Read(events, buffer) // With nothing to read, n is negative.
		for at := 0; at+unix.SizeofInotifyEvent <= n; at += unix.SizeofInotifyEvent {
			if binary.NativeEndian.Uint32(buffer[at+4:])&unix.IN_OPEN != 0 {
				found = append(found, watched[binary.NativeEndian.Uint32(buffer[at:])])
			}
		}
		return found
	}, nil
}
