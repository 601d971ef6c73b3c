package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// pollEvery is short because every start and restart waits on it.
const pollEvery = 5 * time.Millisecond

// hold locks a file for as long as this process keeps it open.
func hold(file *os.File) error {
	return unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

// holder reports whether another process holds a file, and its id. The id is 0 for one in another PID namespace.
func holder(file *os.File) (pid int, held bool, err error) {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock); err != nil {
		return 0, false, fmt.Errorf("test the lock on %s: %w", file.Name(), err)
	}
	return int(lock.Pid), lock.Type != unix.F_UNLCK, nil
}

// owner finds the server that has the folder, whether it is starting, serving or stopping.
func (h Home) owner() (pid int, held bool, err error) {
	file, err := os.Open(h.Path("server.lock"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, err
	}
	defer func() { _ = file.Close() }()
	return holder(file)
}

// lockStarting makes commands take turns at starting and stopping the server.
func (h Home) lockStarting(ctx context.Context) (release func(), err error) {
	return h.lock(ctx, "start.lock", (*flock.Flock).TryLockContext)
}

func (h Home) lock(ctx context.Context, name string, take func(*flock.Flock, context.Context, time.Duration) (bool, error)) (func(), error) {
	if err := h.Create(); err != nil {
		return nil, err
	}
	lock := flock.New(h.Path(name))
	if _, err := take(lock, ctx, pollEvery); err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	return func() { _ = lock.Close() }, nil
}
