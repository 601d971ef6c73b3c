package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/piharness/pi-harness/internal/platform/tied"
)

const pollInterval = 10 * time.Millisecond

// shutDown asks for a clean shutdown, and for an immediate one if that drags on.
func shutDown(p *tied.Process) {
	_ = p.Signal(syscall.SIGINT)
	_ = p.Signal(syscall.SIGCONT)
	defer time.AfterFunc(30*time.Second, func() { _ = p.Signal(syscall.SIGQUIT) }).Stop()
	<-p.Exited
}

// spawn starts a program once nothing of an earlier one is left. Root's programs run as the given user.
func (s *Server) spawn(ctx context.Context, user int, program string, args ...string) (*tied.Process, error) {
	lock, err := s.evictOrphans(ctx)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(lock)
	log, err := os.OpenFile(s.path("log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(log)
	dir, err := os.Open(s.dir)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(dir)

	cmd := exec.Command(filepath.Join(s.binaries.dir, program), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", log, log
	cmd.Env = []string{"PATH=/usr/bin:/bin", "LC_ALL=C", "TZ=UTC"}
	cmd.ExtraFiles = []*os.File{dir, lock}
	cmd.SysProcAttr = runAs(user)
	return tied.Start(cmd, syscall.SIGINT)
}

// runAs gives a program its own process group, so that a terminal's Ctrl-C does not stop the database under a
// server that is still draining.
func runAs(user int) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	if isRoot() {
		attr.Credential = &syscall.Credential{Uid: uint32(user), Gid: uint32(user)}
	}
	return attr
}

// evictOrphans returns server.lock, locked. Every process of a server inherits the lock, so getting it proves
// that none is left, which a process id could not.
func (s *Server) evictOrphans(ctx context.Context) (*os.File, error) {
	lock, err := os.OpenFile(s.path("server.lock"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			break
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			closeQuietly(lock)
			return nil, fmt.Errorf("wait for an earlier server's processes to end: %w", errors.Join(ctx.Err(), err))
		}
		s.interruptOrphan()
		time.Sleep(pollInterval)
	}
	// Postgres would take a reused process id in these for a live server.
	_ = os.Remove(s.path("data", "postmaster.pid"))
	if s.socket != "" {
		_ = os.Remove(filepath.Join(s.socket, socketName+".lock"))
	}
	return lock, nil
}

// interruptOrphan shuts down a server that still answers on the socket, which shows that its id is still its own.
func (s *Server) interruptOrphan() {
	text, _ := os.ReadFile(s.path("data", "postmaster.pid"))
	line, _, _ := bytes.Cut(text, []byte("\n"))
	if pid, err := strconv.Atoi(string(line)); err == nil && pid > 1 && s.socketAnswers() {
		_ = syscall.Kill(pid, syscall.SIGINT)
	}
}

// failure explains a program's exit with the end of its output.
func (s *Server) failure(program string, err error) error {
	log, _ := os.ReadFile(s.path("log"))
	return errors.Join(fmt.Errorf("%s stopped: %s", program, bytes.TrimSpace(log[max(0, len(log)-1000):])), err)
}

func closeQuietly(f *os.File) { _ = f.Close() }
