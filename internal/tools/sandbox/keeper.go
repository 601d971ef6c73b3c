package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// watchInterval is how often a command's processes are measured, and so how long it can stay past a limit.
const watchInterval = 100 * time.Millisecond

// keeperEnv is all that a keeper inherits: it holds no keys.
var keeperEnv = []string{"GORACE=atexit_sleep_ms=0"}

func keeperEnvironment(tier Tier) []string {
	// With one processor, passing work between goroutines wakes no idle thread. The supervisor needs a processor while a
	// fork holds one and the tail of a garbage collection holds another, however few cores there are.
	if tier == Landlock {
		return append([]string{"GOMAXPROCS=4"}, keeperEnv...)
	}
	return append([]string{"GOMAXPROCS=1"}, keeperEnv...)
}

// keeper is the state of a keeper process. One goroutine owns it, apart from the atomic fields.
type keeper struct {
	wire *wire
	spec Spec
	null *os.File
	isolation
	// inside is a thread in the Box's namespaces that is not confined. It is nil if the whole keeper is in them.
	inside *thread
	// threads holds a confined thread for each mode, made when first needed.
	threads map[mode]*thread
	// nested holds the keepers that this one started. Their processes are their own business.
	nested map[int]bool
	call   *call
	// jobs brings work from other goroutines to the one that owns the keeper.
	jobs    chan func()
	garbage *collector

	killing atomic.Bool
	// madeLinks is set once the running command has tried to make a hard link.
	madeLinks atomic.Bool
}

// mode is what differs in the confinement of a Box's commands.
type mode struct {
	readOnly bool
	// asNobody hides from the command that it runs as root.
	asNobody bool
}

// call is the running command.
type call struct {
	pid     int
	service bool
	status  *syscall.WaitStatus
	// reapedCPU is the time used by processes that the keeper has reaped.
	reapedCPU time.Duration
}

type incoming struct {
	request
	files []*os.File
}

// keep serves boxes until the other end of the control socket closes, as it does when its process dies.
func keep() error {
	w, err := newWire(os.NewFile(3, "control"))
	if err != nil {
		return err
	}
	var start request
	if _, err := w.receive(&start); err != nil {
		return err
	}
	k := &keeper{wire: w, spec: *start.Spec, threads: map[mode]*thread{}, nested: map[int]bool{}, jobs: make(chan func())}
	if k.spec.Tier == Landlock {
		k.garbage = newCollector()
	}
	var dir []*os.File
	err = k.prepare(start.Nested)
	if err == nil {
		dir, err = k.open()
	}
	if err != nil {
		return errors.Join(err, w.send(reply{Error: err.Error()}))
	}
	// Every signal is caught and none obeyed: whoever stops the executor stops this by closing the socket.
	signal.Notify(make(chan os.Signal, 1))
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	if err := w.send(reply{}, dir...); err != nil {
		return err
	}
	closeAll(dir...)

	requests := make(chan incoming)
	go func() {
		defer close(requests)
		for {
			var in incoming
			var err error
			in.files, err = w.receive(&in.request)
			if err != nil {
				return
			}
			requests <- in
		}
	}()
	var watch <-chan time.Time
	for {
		k.garbage.collect()
		// Nested keepers' commands make garbage here too, in the broker.
		if k.call == nil && (k.garbage == nil || len(k.nested) == 0) {
			watch = nil
		} else if watch == nil {
			watch = time.After(watchInterval)
		}
		select {
		case in, ok := <-requests:
			if !ok {
				clear(k.nested)
				k.killAll()
				k.cleanUp()
				return nil
			}
			k.serve(in)
		case job := <-k.jobs:
			job()
		case <-exits:
			k.reap()
			if k.call != nil && k.call.status != nil {
				k.finish("")
			}
		case <-watch:
			watch = nil
			if k.call == nil {
				continue
			}
			if limit := k.exceeded(); limit != "" {
				k.finish(limit)
			}
		}
	}
}

func (k *keeper) prepare(nested bool) error {
	// Whoever started the executor may have left it open files, which commands must not inherit.
	inherited, err := os.ReadDir(descriptorFolder)
	if err != nil {
		return err
	}
	for _, entry := range inherited {
		if fd, err := strconv.Atoi(entry.Name()); err == nil {
			syscall.CloseOnExec(fd)
		}
	}
	if err := k.isolate(nested); err != nil {
		return err
	}
	if disk := uint64(k.spec.Limits.Disk); disk > 0 {
		// Commands inherit this limit. Setting it fails only if a lower one is in force already.
		_ = unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: disk, Max: disk})
	}
	return unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
}

// open sets a Box up, and returns Spec.Dir.
func (k *keeper) open() (files []*os.File, err error) {
	if err := k.createNamespaces(); err != nil {
		return nil, err
	}
	err = k.inside.do(func() (err error) {
		k.null, err = os.Open(os.DevNull)
		if err != nil {
			return err
		}
		dir, err := os.Open(k.spec.Dir)
		if err == nil {
			files = append(files, dir)
		}
		return err
	})
	return files, err
}

func (k *keeper) serve(in incoming) {
	answer := reply{Op: in.Op}
	var err error
	switch in.Op {
	case opKill:
		if k.call != nil {
			k.finish("")
		}
		return
	case opRun:
		answer.ExitCode = cannotExecuteStatus
		answer.NotStarted, err = k.start(in)
	case opNest:
		err = k.inside.do(func() error { return k.nest(in.files[0], in.files[1:]) })
	case opListen:
		err = k.inside.do(func() (err error) {
			var listener *os.File
			listener, answer.Port, err = k.listen(in.Port)
			if err == nil {
				answer.files = []*os.File{listener}
			}
			return err
		})
	case opClose:
		clear(k.nested)
		k.killAll()
		closeAll(k.null)
		err = k.removeNamespaces()
	case opOpen:
		k.spec.Mounts = in.Mounts
		answer.files, err = k.open()
	}
	closeAll(in.files...)
	if err != nil {
		answer.Error = err.Error()
	}
	if in.Op != opRun || k.call == nil {
		_ = k.wire.send(answer, answer.files...) // A closed socket is noticed by its reader.
	}
	closeAll(answer.files...)
}

// start forks the command. The Errno says why its program could not be executed; the error is the sandbox's.
func (k *keeper) start(in incoming) (syscall.Errno, error) {
	m := mode{readOnly: in.ReadOnly, asNobody: in.Service && os.Geteuid() == 0}
	thread, err := k.thread(m)
	if err != nil {
		return 0, fmt.Errorf("confine commands: %w", err)
	}
	stdin := k.null
	if len(in.files) > 2 {
		stdin = in.files[2]
	}
	args := k.wrap(in.Args, in.ReadOnly)
	var pid int
	err = thread.do(func() (err error) {
		pid, err = syscall.ForkExec(args[0], args, &syscall.ProcAttr{
			Dir:   k.spec.Dir,
			Env:   in.Env,
			Files: []uintptr{stdin.Fd(), in.files[0].Fd(), in.files[1].Fd()},
			Sys:   commandAttributes(),
		})
		return err
	})
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno, nil
	} else if err != nil {
		return 0, err
	}
	k.call = &call{pid: pid, service: in.Service}
	return 0, nil
}

// thread returns a thread that is confined as commands must be.
func (k *keeper) thread(m mode) (*thread, error) {
	if k.threads[m] == nil {
		t, err := newThread(func() error { return k.confine(m) })
		if err != nil {
			return nil, err
		}
		k.threads[m] = t
	}
	return k.threads[m], nil
}

func (k *keeper) nest(control *os.File, cgroup []*os.File) error {
	program, err := executable()
	if err != nil {
		return err
	}
	pid, err := syscall.ForkExec(program, []string{keeperName}, &syscall.ProcAttr{
		Env:   keeperEnvironment(k.spec.Tier),
		Files: append([]uintptr{k.null.Fd(), k.null.Fd(), k.null.Fd(), control.Fd()}, k.inheritedFiles()...),
		Sys:   startIn(keeperAttributes(k.spec.Tier, true), cgroup),
	})
	if err == nil {
		k.nested[pid] = true
	}
	return err
}

func listenOnLoopback(port int) (*os.File, int, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = listener.Close() }()
	file, err := listener.File()
	return file, listener.Addr().(*net.TCPAddr).Port, err
}

// finish kills what is left of the command, and reports how it ended.
func (k *keeper) finish(limit Limit) {
	k.killAll()
	end := reply{Op: opRun, Limit: limit, ExitCode: killedStatus, Signal: syscall.SIGKILL, MadeLinks: k.madeLinks.Swap(false)}
	if status := k.call.status; status != nil && status.Signaled() {
		end.ExitCode, end.Signal = 128+int(status.Signal()), status.Signal()
	} else if status != nil {
		end.ExitCode, end.Signal = status.ExitStatus(), 0
	}
	if end.ExitCode == 128+int(syscall.SIGXFSZ) && k.spec.Limits.Disk > 0 {
		end.Limit = LimitDisk
	}
	k.call = nil
	_ = k.wire.send(end)
}
