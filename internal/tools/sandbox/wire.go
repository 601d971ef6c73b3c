package sandbox

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

// A request goes from a Box to its keeper. Each but opKill has one reply.
type request struct {
	Op       op
	Spec     *Spec   `json:",omitempty"`
	Mounts   []Mount `json:",omitempty"`
	Nested   bool
	Args     []string
	Env      []string
	ReadOnly bool
	Service  bool
	Port     int
}

type op int

const (
	opStart  op = iota // the reply carries Spec.Dir
	opRun              // carries stdout, stderr and perhaps stdin
	opKill             // ends the running command
	opNest             // carries the control socket of another keeper to start in the same namespaces, and perhaps its cgroup
	opClose            // ends all of the Box but the keeper, or fails
	opOpen             // starts the next Box, whose Spec differs only in Mounts; the reply carries Spec.Dir
	opListen           // the reply carries a socket listening on the sandbox's loopback
)

type reply struct {
	Op         op
	Error      string
	ExitCode   int
	Signal     syscall.Signal
	NotStarted syscall.Errno
	Limit      Limit
	MadeLinks  bool
	Port       int

	files []*os.File
}

// wire carries JSON messages, with open files, over a Unix socket.
type wire struct {
	conn    *net.UnixConn
	sending sync.Mutex
}

// newWirePair returns a wire and the file of its other end.
func newWirePair() (*wire, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	theirs := os.NewFile(uintptr(fds[1]), "control")
	w, err := newWire(os.NewFile(uintptr(fds[0]), "control"))
	if err != nil {
		closeAll(theirs)
		return nil, nil, err
	}
	return w, theirs, nil
}

func newWire(file *os.File) (*wire, error) {
	defer closeAll(file)
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return &wire{conn: conn.(*net.UnixConn)}, nil
}

func (w *wire) send(message any, files ...*os.File) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, file := range files {
			fds[i] = int(file.Fd())
		}
		rights = syscall.UnixRights(fds...)
	}
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	w.sending.Lock()
	defer w.sending.Unlock()
	n, _, err := w.conn.WriteMsgUnix(frame, rights, nil)
	if err == nil && n < len(frame) {
		_, err = w.conn.Write(frame[n:])
	}
	return err
}

func (w *wire) receive(message any) (files []*os.File, err error) {
	var header [4]byte
	rights := make([]byte, syscall.CmsgSpace(3*4))
	n, rightsLen, _, _, err := w.conn.ReadMsgUnix(header[:], rights)
	if err != nil {
		return nil, err
	}
	controls, _ := syscall.ParseSocketControlMessage(rights[:rightsLen])
	for _, control := range controls {
		fds, _ := syscall.ParseUnixRights(&control)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "passed"))
		}
	}
	_, err = io.ReadFull(w.conn, header[n:])
	if err == nil {
		body := make([]byte, binary.BigEndian.Uint32(header[:]))
		_, err = io.ReadFull(w.conn, body)
		if err == nil {
			err = json.Unmarshal(body, message)
		}
	}
	if err != nil {
		closeAll(files...)
		return nil, err
	}
	return files, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
