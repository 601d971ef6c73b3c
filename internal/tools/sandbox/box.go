package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

var errGone = errors.New("the sandbox's keeper process ended")

// Box is a running sandbox. Its commands share files and a network, and may run at the same time.
type Box struct {
	*keeperProcess
	spec Spec
	dir  *os.File
	// recycle, if set, takes the keeper once it has vacated the Box.
	recycle func()

	mu     sync.Mutex
	all    []*link
	closed bool
}

// keeperProcess is the keeper that a Box starts with.
type keeperProcess struct {
	process *exec.Cmd
	first   *link
}

// link is a Box's end of one keeper.
type link struct {
	*wire
	asking  sync.Mutex
	answers chan reply
	ends    chan reply
	gone    chan struct{}
	cgroup  *cgroup
	// busy is guarded by the Box's mutex.
	busy bool
}

func newLink(w *wire, group *cgroup) *link {
	l := &link{wire: w, cgroup: group, answers: make(chan reply, 1), ends: make(chan reply, 1), gone: make(chan struct{})}
	go func() {
		defer group.remove()
		defer close(l.gone)
		for {
			var r reply
			var err error
			r.files, err = w.receive(&r)
			if err != nil {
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
func Start(ctx context.Context, spec Spec) (_ *Box, err error) {
	if spec.Tier == Seatbelt && runtime.GOOS == "darwin" {
		spec, err = prepareSeatbelt(ctx, spec)
		if err != nil {
			return nil, err
		}
	}
	process := &exec.Cmd{Args: []string{keeperName}, Env: keeperEnvironment(spec.Tier), Dir: "/"}
	l, err := startKeeper(spec, func(control *os.File, group *cgroup) (err error) {
		process.ExtraFiles, process.SysProcAttr = []*os.File{control}, startIn(keeperAttributes(spec.Tier, false), group.files())
		process.Path, err = executable()
		if err != nil {
			return err
		}
		return process.Start()
	})
	if err != nil {
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	return (&keeperProcess{process, l}).open(ctx, spec, request{Op: opStart, Spec: &spec})
}

// startKeeper makes a keeper's control socket and cgroup, and has start make its process.
func startKeeper(spec Spec, start func(control *os.File, group *cgroup) error) (*link, error) {
	w, theirs, err := newWirePair()
	if err != nil {
		return nil, err
	}
	defer closeAll(theirs)
	group, err := newCgroup(spec.Limits)
	if err == nil {
		err = start(theirs, group)
	}
	if err != nil {
		_ = w.conn.Close()
		group.remove()
		return nil, err
	}
	return newLink(w, group), nil
}

// open has the keeper set a Box up. If that fails, the keeper is ended.
func (k *keeperProcess) open(ctx context.Context, spec Spec, req request) (*Box, error) {
	stop := context.AfterFunc(ctx, k.kill)
	r, err := k.first.ask(req)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		closeAll(r.files...)
		k.stop()
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	return &Box{keeperProcess: k, spec: spec, dir: r.files[0], all: []*link{k.first}}, nil
}

// kill takes the keeper's group too: a child that has not yet executed is in it, and holds the control socket open.
func (k *keeperProcess) kill() {
	if k.process.Process.Kill() == nil {
		_ = syscall.Kill(-k.process.Process.Pid, syscall.SIGKILL)
	}
}

// killIfStuck kills the keeper, and its sandbox with it, unless the function that it returns is called in time.
func (k *keeperProcess) killIfStuck() func() bool { return time.AfterFunc(2*killPatience, k.kill).Stop }

func (k *keeperProcess) stop() {
	defer k.killIfStuck()()
	disconnect(k.first)
	_ = k.process.Wait()
}

// disconnect returns once the keepers have killed their commands and ended.
func disconnect(links ...*link) {
	for _, l := range links {
		_ = l.conn.CloseWrite()
	}
	for _, l := range links {
		<-l.gone
	}
}

// Files returns a path by which this process reaches Spec.Dir as commands see it, until Close.
func (b *Box) Files() string {
	if b.spec.Tier != Namespaces {
		return b.spec.Dir
	}
	return fmt.Sprintf("/proc/self/fd/%d/.", b.dir.Fd())
}

// Alive reports whether the Box can still run commands.
func (b *Box) Alive() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.closed && b.first.alive()
}

// Listen opens a free port on the loopback that commands have. The listener's Addr is the one that they connect to.
// Outside the Namespaces tier, the host's other processes can connect too, though no other Box of the Landlock tier can.
func (b *Box) Listen() (net.Listener, error) { return b.ListenAt(0) }

// ListenAt is like Listen, and takes the given port if the Box has a private loopback.
func (b *Box) ListenAt(port int) (net.Listener, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errGone
	}
	r, err := b.first.ask(request{Op: opListen, Port: port})
	if err != nil {
		return nil, fmt.Errorf("listen in the sandbox: %w", err)
	}
	defer closeAll(r.files...)
	listener, err := net.FileListener(r.files[0])
	if err != nil {
		return nil, err
	}
	return boxListener{listener, r.Port}, nil
}

type boxListener struct {
	net.Listener
	port int
}

func (l boxListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: l.port} }

// Close returns once every command of the Box is gone, and its folders are unmounted.
func (b *Box) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	b.closed = true
	closeAll(b.dir)
	inTime := b.killIfStuck()
	vacant := b.recycle != nil && !b.first.busy
	if vacant {
		disconnect(b.all[1:]...)
		_, err := b.first.ask(request{Op: opClose})
		vacant = err == nil
	} else {
		disconnect(b.all...)
	}
	if inTime() && vacant {
		b.recycle()
	} else {
		b.stop()
	}
}

// take returns a keeper that is running nothing. Calls prefer the first, from which the processes of all the others
// can be seen, and services leave it free.
func (b *Box) take(service bool) (*link, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errGone
	}
	for _, l := range b.all {
		if !l.busy && l.alive() && (!service || l != b.first) {
			l.busy = true
			return l, nil
		}
	}
	l, err := startKeeper(b.spec, func(control *os.File, group *cgroup) error {
		_, err := b.first.ask(request{Op: opNest}, append([]*os.File{control}, group.files()...)...)
		return err
	})
	if err != nil {
		return nil, err
	}
	r, err := l.ask(request{Op: opStart, Spec: &b.spec, Nested: true})
	closeAll(r.files...)
	if err != nil {
		_ = l.conn.Close()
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
