// Package postgres runs a PostgreSQL server in a data folder, for the one-process mode and for tests.
//
// The server listens only on a Unix socket in a private folder, asks for a password, and has fsync on. It is
// restarted if it dies. If its owner is killed it shuts down: at once on Linux, elsewhere at the next Start.
//
// The folder holds:
//
//	data/         the cluster
//	password      its password
//	url           the address that clients use
//	log           the server's output since Start
//	owner.lock    locked by the process that called Start
//	server.lock   locked by every process of the server
package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/piharness/pi-harness/internal/platform/disk"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	"github.com/piharness/pi-harness/internal/platform/tied"
)

// Server is a running managed Postgres.
type Server struct {
	// URL includes the password. It stays the same from one Start to the next.
	URL string

	dir      string
	socket   string
	binaries *binaries
	owner    *flock.Flock
	current  atomic.Pointer[tied.Process]
	stop     context.CancelFunc
	stopped  chan struct{}
	stopErr  error
}

// Start creates the cluster if dir has none, clears up after an owner that was killed, and returns once the
// server takes connections. ctx bounds only the start.
func Start(ctx context.Context, dir string) (*Server, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir, owner: flock.New(filepath.Join(dir, "owner.lock")), stopped: make(chan struct{})}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start Postgres in %s: %w", dir, err), s.release())
	}
	life, stop := context.WithCancel(context.Background())
	s.stop = stop
	go s.supervise(life)
	return s, nil
}

// Pid returns the id of the server's main process.
func (s *Server) Pid() int { return s.current.Load().Pid }

// Fault returns an error when the server's disk is full, which the server cannot say once that has stopped it.
func (s *Server) Fault() error {
	if disk.IsFull(s.dir) {
		return fmt.Errorf("%s: %w", s.dir, syscall.ENOSPC)
	}
	return nil
}

// Stop disconnects the clients and returns once the server has shut down. It is safe to repeat.
func (s *Server) Stop() error {
	s.stop()
	<-s.stopped
	return s.stopErr
}

func (s *Server) path(name ...string) string { return filepath.Join(s.dir, filepath.Join(name...)) }

func (s *Server) start(ctx context.Context) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	// An owner that was just killed takes a moment to let go.
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := s.owner.TryLockContext(brief, pollInterval); errors.Is(err, context.DeadlineExceeded) {
		return errors.New("another process is using the folder: stop it first")
	} else if err != nil {
		return err
	}
	version, err := s.clusterVersion()
	if err != nil {
		return err
	}
	s.binaries, err = findBinaries(ctx, version)
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.path("log"), nil, 0o600); err != nil {
		return err
	}
	if version == 0 {
		if err := s.createCluster(ctx); err != nil {
			return err
		}
	}
	if err := s.adoptCluster(); err != nil {
		return err
	}
	if err := s.chooseAddress(); err != nil {
		return err
	}
	return s.launch(ctx)
}

// launch starts the server and waits until it takes connections.
func (s *Server) launch(ctx context.Context) error {
	p, err := s.spawn(ctx, serverUser, "postgres", "-D", dataPath(s.dir, "data"),
		"-c", "listen_addresses=", "-c", "port=5432", "-c", "unix_socket_directories="+s.socket,
		"-c", "fsync=on", "-c", "synchronous_commit=on", "-c", "log_checkpoints=off",
		// Shared memory in files of the cluster leaves nothing behind in /dev/shm after a kill.
		"-c", "dynamic_shared_memory_type=mmap")
	if err != nil {
		return err
	}
	s.current.Store(p)
	for {
		conn, err := pgconn.Connect(ctx, s.URL)
		if err == nil {
			_ = conn.Close(ctx)
			return nil
		}
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code != cannotConnectNow {
			shutDown(p)
			return refusal
		}
		select {
		case <-p.Exited:
			return s.failure("postgres", p.Err)
		case <-ctx.Done():
			shutDown(p)
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

const cannotConnectNow = "57P03"

func (s *Server) supervise(ctx context.Context) {
	defer close(s.stopped)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-s.current.Load().Exited:
			if sleep.For(ctx, 500*time.Millisecond) {
				_ = s.launch(ctx) // The server's log says why, and the next round tries again.
			}
		}
	}
	shutDown(s.current.Load())
	s.stopErr = s.release()
}

func (s *Server) release() error {
	var errs []error
	if s.socket != "" {
		errs = append(errs, os.RemoveAll(s.socket))
	}
	if s.binaries != nil && s.binaries.release != nil {
		errs = append(errs, s.binaries.release())
	}
	return errors.Join(append(errs, s.owner.Unlock())...)
}
