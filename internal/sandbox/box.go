package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"
)

var (
	errNoInit = errors.New("this program did not call sandbox.Init first")
	errGone   = errors.New("the sandbox's keeper process ended")
)

// Box is a running sandbox. Its commands share files and a network, and may run at the same time.
type Box struct {
	spec    Spec
	process *exec.Cmd
	dir     *os.File
	first   *link
	close   sync.Once

	mu  sync.Mutex
	all []*link
}

// link is a Box's end of one keeper.
type link struct {
	*wire
	asking  sync.Mutex
	answers chan reply
	ends    chan reply
	gone    chan struct{}
	// busy is guarded by the Box's mutex.
	busy bool
}

func newLink(w *wire) *link {
	l := &link{wire: w, answers: make(chan reply, 1), ends: make(chan reply, 1), gone: make(chan struct{})}
	go func() {
		defer close(l.gone)
		for {
			var r reply
			var err error
			if r.files, err = w.receive(&r); err != nil {
				_ = w.conn.Close()
				return
			}
			if r.Op == opRun {
				l.ends <- r
			} else {
				l.answers <- r
			}
		}
	}()
	return l
}

func (l *link) ask(req request, files ...*os.File) (reply, error) {
	l.asking.Lock()
	defer l.asking.Unlock()
	if err := l.send(req, files...); err != nil {
		return reply{}, errGone
	}
	var r reply
	select {
	case r = <-l.answers:
	case <-l.gone:
		select {
		case r = <-l.answers:
		default:
			return reply{}, errGone
		}
	}
	if r.Error != "" {
		return r, errors.New(r.Error)
	}
	return r, nil
}

func (l *link) alive() bool {
	select {
	case <-l.gone:
		return false
	default:
		return true
	}
}

// Start sets a sandbox up. The context bounds only that.
func Start(ctx context.Context, spec Spec) (*Box, error) {
	if !initialized {
		return nil, errNoInit
	}
	w, theirs, err := newWirePair()
	if err != nil {
		return nil, err
	}
	process := &exec.Cmd{Args: []string{keeperName}, Env: keeperEnv, Dir: "/", ExtraFiles: []*os.File{theirs}}
	if process.Path, err = executable(); err == nil {
		process.SysProcAttr = keeperAttributes(spec.Tier, false)
		err = process.Start()
	}
	closeAll(theirs)
	if err != nil {
		_ = w.conn.Close()
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	first := newLink(w)
	b := &Box{spec: spec, process: process, first: first, all: []*link{first}}
	stop := context.AfterFunc(ctx, func() { _ = process.Process.Kill() })
	r, err := first.ask(request{Op: opStart, Spec: &spec})
	if err == nil {
		b.dir = r.files[0]
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		b.Close()
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	return b, nil
}

// Files returns a path by which this process reaches Spec.Dir as commands see it, until Close.
func (b *Box) Files() string {
	if b.spec.Tier != Namespaces {
		return b.spec.Dir
	}
	return fmt.Sprintf("/proc/self/fd/%d/.", b.dir.Fd())
}

// Alive reports whether the Box can still run commands.
func (b *Box) Alive() bool { return b.first.alive() }

// Listen opens a port on the loopback that commands have.
func (b *Box) Listen() (net.Listener, error) {
	r, err := b.first.ask(request{Op: opListen})
	if err != nil {
		return nil, fmt.Errorf("listen in the sandbox: %w", err)
	}
	defer closeAll(r.files...)
	return net.FileListener(r.files[0])
}

// Close returns once every process of the Box is gone.
func (b *Box) Close() {
	b.close.Do(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, l := range b.all {
			_ = l.conn.CloseWrite()
		}
		// A keeper that is stuck is killed, and its sandbox with it.
		defer time.AfterFunc(2*killPatience, func() { _ = b.process.Process.Kill() }).Stop()
		for _, l := range b.all {
			<-l.gone
		}
		_ = b.process.Wait()
		closeAll(b.dir)
	})
}

// take returns a keeper that is running nothing. Calls prefer the first, from which the processes of all the others
// can be seen, and services leave it free.
func (b *Box) take(service bool) (*link, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, l := range b.all {
		if !l.busy && l.alive() && (!service || l != b.first) {
			l.busy = true
			return l, nil
		}
	}
	w, theirs, err := newWirePair()
	if err != nil {
		return nil, err
	}
	_, err = b.first.ask(request{Op: opNest}, theirs)
	closeAll(theirs)
	l := newLink(w)
	if err == nil {
		var r reply
		r, err = l.ask(request{Op: opStart, Spec: &b.spec, Nested: true})
		closeAll(r.files...)
	}
	if err != nil {
		_ = w.conn.Close()
		return nil, err
	}
	l.busy, b.all = true, append(b.all, l)
	return l, nil
}

func (b *Box) put(l *link) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l.busy = false
}
