package treecopy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

const (
	changeEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB
	// mostWatches is a quarter of the 128 inotify instances that a user gets by default.
	mostWatches = 32
)

// mostFolders is this process's share of the user's inotify watches. The rest are for commands and other processes.
var mostFolders = sync.OnceValue(func() int64 {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches") // With no limit to read, nothing is watched.
	limit, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return limit / 4
})

var budget = sync.OnceValue(func() *semaphore.Weighted { return semaphore.NewWeighted(mostFolders()) })

// A watch gathers the kernel's events for some folders. A new folder needs none: it counts as changed, with all under it.
type watch struct {
	fd      int
	cost    int64
	folders map[uint32]string
}

// startWatch returns nil if it cannot watch them all.
func startWatch(dir string, folders []string) *watch {
	w := &watch{cost: max(int64(len(folders)), mostFolders()/mostWatches), folders: make(map[uint32]string, len(folders))}
	if !budget().TryAcquire(w.cost) {
		return nil
	}
	var err error
	w.fd, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		budget().Release(w.cost)
		return nil
	}
	for _, folder := range folders {
		id, err := unix.InotifyAddWatch(w.fd, filepath.Join(dir, folder), changeEvents|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
		if err != nil {
			w.stop()
			return nil
		}
		w.folders[uint32(id)] = folder
	}
	return w
}

// read returns the paths of the events since the last call, and whether the kernel has kept them all.
func (w *watch) read() (paths []string, complete bool) {
	buffer := make([]byte, 16<<10)
	for {
		n, err := unix.Read(w.fd, buffer)
		if err != nil {
			return paths, errors.Is(err, unix.EAGAIN)
		}
		for events := buffer[:n]; len(events) > 0; {
			id, mask := binary.NativeEndian.Uint32(events), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
			name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
			events = events[end:]
			if mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0 {
				return nil, false
			}
			// An event with no name is about the folder itself, and its parent has one too.
			if len(name) > 0 {
				paths = append(paths, path.Join(w.folders[id], string(name)))
			}
		}
	}
}

// stop returns at once. Closing waits for the kernel for some milliseconds.
func (w *watch) stop() {
	go func() {
		_ = unix.Close(w.fd)
		budget().Release(w.cost)
	}()
}
