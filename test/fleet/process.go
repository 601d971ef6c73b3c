package fleet

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/piharness/pi-harness/internal/platform/tied"
)

// Process is one server process, which can be killed and started again under the same name and address.
type Process struct {
	// Service is one of Services, or "serve".
	Service, Name string
	Address       string
	// Metrics is where /metrics is served. A gateway serves it at Address too.
	Metrics string
	// DataDir is an executor's disk, or the data folder of the one-process server.
	DataDir string
	LogPath string
	// Args and Env may be changed between starts.
	Args, Env []string

	// life is nil before the first start.
	life atomic.Pointer[tied.Process]
}

// Start runs the process with more variables for this life only, and returns once it listens or has ended.
func (p *Process) Start(env ...string) error {
	log, err := os.OpenFile(p.LogPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(p.Args[0], p.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(append([]string{}, p.Env...), env...), log, log
	life, err := tied.Start(cmd, syscall.SIGKILL)
	if err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	p.life.Store(life)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if conn, err := net.Dial("tcp", p.Address); err == nil {
			return conn.Close()
		}
		if !p.Running() {
			return fmt.Errorf("%s ended as it started:\n%s", p.Name, p.Log())
		}
	}
	return fmt.Errorf("%s does not listen:\n%s", p.Name, p.Log())
}

// Exited is closed when the process's present life ends.
func (p *Process) Exited() <-chan struct{} {
	if life := p.life.Load(); life != nil {
		return life.Exited
	}
	return nil
}

// Running reports whether the process is alive, frozen or not.
func (p *Process) Running() bool {
	exited := p.Exited()
	select {
	case <-exited:
		return false
	default:
		return exited != nil
	}
}

// Pid returns the id of the process's present life.
func (p *Process) Pid() int { return p.life.Load().Pid }

// Signal sends a signal to the process alone, if it is running.
func (p *Process) Signal(signal syscall.Signal) {
	if life := p.life.Load(); life != nil {
		_ = life.Signal(signal) // It may have just ended.
	}
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() { p.end(syscall.SIGKILL) }

// Terminate asks the process to shut down, and returns once it has.
func (p *Process) Terminate() { p.end(syscall.SIGTERM) }

func (p *Process) end(signal syscall.Signal) {
	if exited := p.Exited(); exited != nil {
		p.Signal(signal)
		<-exited
	}
}

// Log returns what the process has written in all its lives.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.LogPath) // No file is no output.
	return string(text)
}
