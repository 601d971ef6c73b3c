package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// network gives a Box a private loopback without a network namespace.
//
// The keeper makes each socket, hands it to the command, and keeps a copy. A command never gets to run bind, listen or
// connect: the keeper reads the address once, checks it, and makes the call on its copy. It closes the copy as soon as
// the socket listens or is connected, so that the command's close takes effect. (pidfd_getfd would make the copies
// unnecessary, but container runtimes forbid it.) Data on a stream goes through the kernel alone.
//
// TCP and UDP sockets are tied to the host's loopback, and reach only ports that the Box has reserved: see ports_linux.go.
type network struct {
	spec Spec
	// secret makes the Box's abstract Unix socket names its own.
	secret string
	// hostAddresses stand for the loopback, for programs that look up their own host name.
	hostAddresses func() []netip.Addr

	mu sync.Mutex
	// sockets are keyed by inode, which is all that /proc tells about a command's descriptor.
	sockets map[uint64]*socket
	ports   map[portKey]*reservation
	sweepAt int
	// unnamed counts the Unix sockets that were bound without a name.
	unnamed int
}

type socket struct {
	// fd is the keeper's copy, or released.
	fd           int
	family, kind int
	listening    bool
	port         *reservation
	// name and peer are the addresses that the command is told, where the kernel's differ.
	name, peer socketAddress
	// destination is where a connected UDP socket sends, as the command named it.
	destination netip.AddrPort
	// refused says that its last datagram found no socket, which its next send reports.
	refused bool
}

const (
	released = -1
	// sweepInterval is how many sockets may be made before the keeper looks for those that commands have closed.
	sweepInterval = 256
)

var networkCalls = map[uint32]func(*network, *trap) (int, error){
	unix.SYS_SOCKET:      (*network).create,
	unix.SYS_BIND:        (*network).bind,
	unix.SYS_LISTEN:      (*network).listen,
	unix.SYS_CONNECT:     (*network).connect,
	unix.SYS_GETSOCKNAME: (*network).answerAddress,
	unix.SYS_GETPEERNAME: (*network).answerAddress,
	unix.SYS_WRITE:       (*network).send,
	unix.SYS_WRITEV:      (*network).send,
	unix.SYS_SENDTO:      (*network).send,
	unix.SYS_SENDMSG:     (*network).send,
	unix.SYS_SENDMMSG:    (*network).send,
	unix.SYS_DUP:         (*network).duplicate,
	unix.SYS_FCNTL:       (*network).duplicate,
}

func newNetwork(spec Spec) *network {
	return &network{
		spec: spec, secret: rand.Text(), hostAddresses: sync.OnceValue(hostAddresses),
		sockets: map[uint64]*socket{}, ports: map[portKey]*reservation{}, sweepAt: sweepInterval,
	}
}

func hostAddresses() (all []netip.Addr) {
	addresses, _ := net.InterfaceAddrs() // Without them only the loopback's own addresses work.
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			all = append(all, prefix.Addr())
		}
	}
	return all
}

func (s *socket) isInternet() bool { return s.family == unix.AF_INET || s.family == unix.AF_INET6 }
func (s *socket) isUDP() bool      { return s.isInternet() && s.kind == unix.SOCK_DGRAM }

func (s *socket) release() {
	if s.fd != released {
		_ = unix.Close(s.fd)
		s.fd = released
	}
}

// create answers socket(2). The filter has checked the family.
func (n *network) create(t *trap) (int, error) {
	const flags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC
	s := &socket{family: t.integer(0), kind: t.integer(1) &^ flags}
	protocol := t.integer(2)
	if s.isInternet() {
		usual, ok := map[int]int{unix.SOCK_STREAM: unix.IPPROTO_TCP, unix.SOCK_DGRAM: unix.IPPROTO_UDP}[s.kind]
		if !ok {
			return 0, unix.EPERM
		} else if protocol != 0 && protocol != usual {
			return 0, unix.EPROTONOSUPPORT
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sweepIfDue()
	var err error
	s.fd, err = unix.Socket(s.family, t.integer(1)|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return 0, err
	}
	var status unix.Stat_t
	err = unix.Fstat(s.fd, &status)
	if err == nil && s.isInternet() {
		err = unix.BindToDevice(s.fd, "lo") // Undoing this takes a capability.
	}
	number := anyNumber
	if err == nil && s.isUDP() {
		forbidSending(s.fd)
		number, err = freeUDPNumber(t)
	}
	if err == nil {
		number, err = t.give(s.fd, number, t.integer(1)&unix.SOCK_CLOEXEC != 0)
	}
	if err != nil {
		s.release()
		return 0, err
	}
	n.sockets[status.Ino] = s
	return number, nil
}

// socketInode identifies the socket in a call's first argument.
func socketInode(t *trap) (uint64, error) {
	var status unix.Stat_t
	if err := unix.Stat(t.descriptorPath(t.integer(0)), &status); errors.Is(err, unix.ENOENT) {
		return 0, unix.EBADF
	} else if err != nil {
		return 0, err
	}
	if status.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return 0, unix.ENOTSOCK
	}
	return status.Ino, nil
}

// find returns the socket in a call's first argument. One from accept or socketpair counts as released.
func (n *network) find(t *trap) (*socket, error) {
	inode, err := socketInode(t)
	if s := n.sockets[inode]; s != nil || err != nil {
		return s, err
	}
	return &socket{fd: released}, nil
}

func (n *network) bind(t *trap) (int, error) {
	address, err := readAddress(t, t.args[1], t.integer(2))
	if err != nil {
		return 0, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	s, err := n.find(t)
	switch {
	case err != nil:
		return 0, err
	case s.fd == released || s.port != nil:
		return 0, unix.EINVAL
	case s.family == unix.AF_UNIX:
		return 0, n.bindUnix(t, s, address)
	case s.family == unix.AF_NETLINK:
		defer s.release()
		return 0, address.call(unix.SYS_BIND, s.fd)
	}
	wanted, err := address.internet(s.family)
	if err != nil {
		return 0, err
	}
	return 0, n.bindPort(s, wanted)
}

func (n *network) listen(t *trap) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	s, err := n.find(t)
	switch {
	case err != nil || s.listening:
		return 0, err
	case s.fd == released:
		return 0, unix.EINVAL
	case s.kind == unix.SOCK_DGRAM:
		return 0, unix.EOPNOTSUPP
	}
	listen := func() error { return unix.Listen(s.fd, t.integer(1)) }
	if !s.isInternet() {
		err = listen()
	} else {
		err = n.bindIfUnbound(s)
		if err == nil {
			err = s.port.share(listen)
		}
	}
	if err == nil {
		s.listening = true
		s.release()
	}
	return 0, err
}

func (n *network) connect(t *trap) (int, error) {
	address, err := readAddress(t, t.args[1], t.integer(2))
	if err != nil {
		return 0, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	s, err := n.find(t)
	switch {
	case err != nil:
		return 0, err
	case s.fd == released:
		return 0, unix.EISCONN
	case s.family == unix.AF_UNIX:
		return 0, n.connectUnix(t, s, address)
	case s.family == unix.AF_NETLINK:
		return 0, address.call(unix.SYS_CONNECT, s.fd)
	case s.isUDP():
		return 0, n.connectUDP(s, address)
	}
	wanted, err := address.internet(s.family)
	if err != nil {
		return 0, err
	}
	actual, err := n.route(unix.SOCK_STREAM, wanted)
	if err != nil {
		return 0, err
	}
	return 0, n.connectTo(s, internetAddress(actual), internetAddress(netip.AddrPortFrom(actual.Addr(), wanted.Port())))
}

// connectTo connects s, and remembers the peer that the command is to be told. It unlocks n while it waits.
func (n *network) connectTo(s *socket, actual, told socketAddress) error {
	fd, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	n.mu.Unlock()
	err = actual.call(unix.SYS_CONNECT, fd)
	if errors.Is(err, unix.EINPROGRESS) {
		// A refusal on the loopback is known at once. Reporting it now leaves the socket fit for another try.
		state := []unix.PollFd{{Fd: int32(fd)}}
		if ready, _ := unix.Poll(state, 0); ready > 0 && state[0].Revents&unix.POLLERR != 0 {
			err = actual.call(unix.SYS_CONNECT, fd)
		}
	}
	n.mu.Lock()
	if err == nil || errors.Is(err, unix.EINPROGRESS) {
		s.release()
		if !slices.Equal(actual, told) {
			s.peer = told
		}
	}
	return err
}

// answerAddress answers getsockname and getpeername with the address that the command asked for.
func (n *network) answerAddress(t *trap) (int, error) {
	inode, err := socketInode(t)
	if err != nil {
		return 0, errProceed
	}
	n.mu.Lock()
	var address socketAddress
	switch s := n.sockets[inode]; {
	case s != nil && t.call == unix.SYS_GETSOCKNAME:
		address = s.name
	case s != nil:
		address = s.peer
	case t.call == unix.SYS_GETSOCKNAME:
		address = n.acceptedAt(inode)
	}
	n.mu.Unlock()
	if address == nil {
		return 0, errProceed
	}
	return 0, address.writeTo(t, t.args[1], t.args[2])
}

func (n *network) sweepIfDue() {
	if len(n.sockets)+len(n.ports) >= n.sweepAt {
		n.sweep()
	}
}

// sweep forgets the sockets that commands have closed, and frees the ports that nothing uses.
func (n *network) sweep() {
	open := map[string]bool{}
	commandDescriptors(func(_ int, _, target string) { open[target] = true })
	used := map[*reservation]bool{}
	for inode, s := range n.sockets {
		if open[fmt.Sprintf("socket:[%d]", inode)] {
			used[s.port] = true
			used[n.ports[portKey{s.kind, s.destination.Port()}]] = true
		} else {
			s.release()
			delete(n.sockets, inode)
		}
	}
	for key, port := range n.ports {
		if !used[port] && (key.kind == unix.SOCK_DGRAM || !port.hasListener()) {
			_ = unix.Close(port.fd)
			delete(n.ports, key)
		}
	}
	n.sweepAt = 2*(len(n.sockets)+len(n.ports)) + sweepInterval
}

// listenForOwner opens a listener that the Box's owner serves and its commands reach. It returns their port for it.
func (n *network) listenForOwner(port int) (*os.File, int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, 0, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sweepIfDue()
	s := &socket{fd: fd, family: unix.AF_INET, kind: unix.SOCK_STREAM}
	err = n.bindPort(s, netip.AddrPortFrom(loopback4, uint16(port)))
	if err == nil {
		err = s.port.share(func() error { return unix.Listen(fd, unix.SOMAXCONN) })
	}
	if err != nil {
		s.release()
		return nil, 0, err
	}
	return os.NewFile(uintptr(fd), "listener"), int(s.port.inside), nil
}

// onLoopback returns the loopback or wildcard address that stands for address, if there is one.
func (n *network) onLoopback(address netip.Addr) (netip.Addr, bool) {
	plain := address.Unmap()
	if plain.IsLoopback() || plain.IsUnspecified() {
		return address, true
	}
	return loopbackLike(address), slices.Contains(n.hostAddresses(), plain)
}
