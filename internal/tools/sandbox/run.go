package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/piharness/pi-harness/internal/platform/sleep"
)

const (
	killedStatus = 128 + int(syscall.SIGKILL)
	// cannotExecuteStatus is what a shell would give.
	cannotExecuteStatus = 126
	// diskInterval is the least time between two measurements, each of which walks a tree.
	diskInterval = 500 * time.Millisecond
	// drainTime bounds the wait for the end of output, which only a pipe handed to a service can hold up.
	drainTime = 5 * time.Second
)

// Run returns once the command and every process that it started are gone. A command that fails or meets a limit is
// a Result. The error is the context's, or says that the sandbox itself failed.
func (b *Box) Run(ctx context.Context, cmd Command) (Result, error) {
	killed := Result{ExitCode: killedStatus}
	if err := ctx.Err(); err != nil {
		return killed, err
	}
	keeper, err := b.take(cmd.Service)
	if err != nil {
		return killed, fmt.Errorf("run a command: %w", err)
	}
	defer b.put(keeper)

	limits := b.spec.Limits
	if cmd.Service {
		limits.Output = 0
	}
	watch, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	pipes := &pipes{limit: limits.Output, overflow: func() { stop(exceeded(LimitOutput)) }}
	err = pipes.open(cmd)
	if err == nil {
		err = keeper.send(request{Op: opRun, Args: cmd.Args, Env: cmd.Env, ReadOnly: cmd.ReadOnly, Service: cmd.Service}, pipes.theirs...)
	}
	closeAll(pipes.theirs...)
	if err != nil {
		pipes.drain()
		return killed, fmt.Errorf("run a command: %w", err)
	}
	if cmd.Timeout > 0 {
		defer time.AfterFunc(cmd.Timeout, func() { stop(exceeded(LimitTime)) }).Stop()
	}
	if cmd.DiskUsed != nil && limits.Disk > 0 {
		full := func() bool { return cmd.DiskUsed() > limits.Disk }
		defer time.AfterFunc(diskInterval, func() { watchDisk(watch, full, stop) }).Stop()
	}

	end, interrupted := b.await(watch, keeper)
	if keeper.cgroup.ranOutOfMemory() {
		// The kernel kills the largest process, which is the keeper if no process maps the memory.
		end = reply{Limit: LimitMemory, MadeLinks: end.MadeLinks}
	}
	pipes.drain()
	if interrupted && ctx.Err() != nil {
		return killed, ctx.Err()
	}
	if end.Error != "" {
		return killed, fmt.Errorf("run a command: %s", end.Error)
	}
	var cause exceeded
	if errors.As(context.Cause(watch), &cause) && (interrupted || Limit(cause) == LimitOutput) {
		end.Limit = cmp.Or(end.Limit, Limit(cause))
	}
	result := Result{ExitCode: end.ExitCode, Limit: end.Limit, MadeLinks: end.MadeLinks}
	switch {
	case end.Limit != "":
		result.ExitCode, result.Note = killedStatus, limits.explain(end.Limit, cmd.Timeout)
	case end.NotStarted == syscall.E2BIG:
		result.Note = "The command is too long to run. Write it to a file, and run that."
	case end.NotStarted != 0:
		result.Note = fmt.Sprintf("The command could not start: %v.", end.NotStarted)
	case end.Signal != 0:
		result.Note = fmt.Sprintf("The command was killed by %s.", unix.SignalName(end.Signal))
	}
	return result, nil
}

// await waits for the running command's end, which it brings about if ctx ends first.
func (b *Box) await(ctx context.Context, l *link) (end reply, interrupted bool) {
	var overdue <-chan time.Time
	for done := ctx.Done(); ; {
		select {
		case end = <-l.ends:
			return end, interrupted
		case <-l.gone:
			return reply{Error: errGone.Error()}, interrupted
		case <-done:
			done, overdue, interrupted = nil, time.After(2*killPatience), true
			_ = l.send(request{Op: opKill})
		case <-overdue:
			// The keeper is stopped or stuck. The whole Box has to go.
			_ = b.first.conn.CloseWrite()
			return reply{Error: "its processes could not be killed"}, false
		}
	}
}

// exceeded is the cause of a command's interruption.
type exceeded Limit

func (e exceeded) Error() string { return string(e) + " limit exceeded" }

func watchDisk(ctx context.Context, full func() bool, stop context.CancelCauseFunc) {
	for {
		started := time.Now()
		if full() {
			stop(exceeded(LimitDisk))
		}
		// A large tree is measured less often, so that measuring takes a twentieth of a core at most.
		if !sleep.For(ctx, max(diskInterval, 20*time.Since(started))) {
			return
		}
	}
}

// pipes connects a command's standard streams to the caller's.
type pipes struct {
	limit    int64
	overflow func()

	theirs, ours []*os.File
	printed      atomic.Int64
	copying      sync.WaitGroup
}

func (p *pipes) open(cmd Command) error {
	if err := p.collect(cmd.Output); err != nil {
		return err
	}
	if cmd.Stderr == nil {
		p.theirs = append(p.theirs, p.theirs[0])
	} else if err := p.collect(cmd.Stderr); err != nil {
		return err
	}
	if cmd.Stdin == nil {
		return nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	p.theirs, p.ours = append(p.theirs, r), append(p.ours, w)
	go func() {
		_, _ = io.Copy(w, cmd.Stdin) // A command need not read its input.
		closeAll(w)
	}()
	return nil
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (p *pipes) collect(out io.Writer) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	p.theirs, p.ours = append(p.theirs, w), append(p.ours, r)
	p.copying.Go(func() {
		buffer := buffers.Get().(*[32 << 10]byte)
		defer buffers.Put(buffer)
		for {
			n, err := r.Read(buffer[:])
			if err != nil {
				return
			}
			excess := p.printed.Add(int64(n)) - p.limit
			if p.limit > 0 && excess > 0 {
				p.overflow()
				n = max(0, n-int(excess))
			}
			if out != nil && n > 0 {
				_, _ = out.Write(buffer[:n]) // The command goes on whatever becomes of its output.
			}
		}
	})
	return nil
}

func (p *pipes) drain() {
	for _, file := range p.ours {
		_ = file.SetReadDeadline(time.Now().Add(drainTime))
	}
	p.copying.Wait()
	closeAll(p.ours...)
}
