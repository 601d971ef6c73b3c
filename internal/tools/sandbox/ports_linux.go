package sandbox

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// firstEphemeralPort is where Linux starts by default. A Box never takes a host port below it, since those are the
	// ones that the host's own servers want and that their clients trust.
	firstEphemeralPort = 32768
	// maxPorts keeps one Box from using up the host's ports.
	maxPorts = 4096
)

type portKey struct {
	kind   int
	inside uint16
}

// reservation holds a host port for one of the Box's ports. While it lasts only the Box's sockets can listen there,
// so whatever is sent to it stays in the Box. The two numbers are the same unless the command chose a low or taken one.
type reservation struct {
	// fd is bound to the port on every address, and never listens.
	fd, family   int
	inside, host uint16
	// bound is false while only clients have named the port.
	bound bool
}

// reserve returns the reservation of a port, or of any free port for zero.
func (n *network) reserve(kind int, inside uint16) (*reservation, error) {
	if r := n.ports[portKey{kind, inside}]; r != nil {
		return r, nil
	}
	if len(n.ports) >= maxPorts {
		n.sweep()
		if len(n.ports) >= maxPorts {
			return nil, unix.EADDRINUSE
		}
	}
	r, err := openReservation(kind, inside)
	if err != nil {
		return nil, err
	}
	if n.ports[portKey{kind, r.inside}] != nil {
		// The kernel chose a number that already has a meaning in the Box. Holding it gets another.
		defer func() { _ = unix.Close(r.fd) }()
		return n.reserve(kind, 0)
	}
	n.ports[portKey{kind, r.inside}] = r
	return r, nil
}

func openReservation(kind int, inside uint16) (*reservation, error) {
	r := &reservation{family: unix.AF_INET6, inside: inside}
	var err error
	r.fd, err = socketForAllAddresses(r.family, kind)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		r.family = unix.AF_INET
		r.fd, err = socketForAllAddresses(r.family, kind)
	}
	if err != nil {
		return nil, err
	}
	if inside < firstEphemeralPort || r.bindEverywhere(r.fd, inside) != nil {
		err = r.bindEverywhere(r.fd, 0)
	}
	var bound unix.Sockaddr
	if err == nil {
		bound, err = unix.Getsockname(r.fd)
	}
	switch bound := bound.(type) {
	case *unix.SockaddrInet4:
		r.host = uint16(bound.Port)
	case *unix.SockaddrInet6:
		r.host = uint16(bound.Port)
	default:
		_ = unix.Close(r.fd)
		return nil, err
	}
	if inside == 0 {
		r.inside = r.host
	}
	return r, nil
}

func socketForAllAddresses(family, kind int) (int, error) {
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err == nil && family == unix.AF_INET6 {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0) // It cannot fail on a new socket.
	}
	return fd, err
}

func (r *reservation) bindEverywhere(fd int, port uint16) error {
	return internetAddress(netip.AddrPortFrom(wildcard(r.family), port)).call(unix.SYS_BIND, fd)
}

func setReuse(fd, value int) {
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, value) // Every socket has this option.
}

// share lets a socket with SO_REUSEADDR bind to the port or listen on it, for as long as use runs.
func (r *reservation) share(use func() error) error {
	setReuse(r.fd, 1)
	defer setReuse(r.fd, 0)
	return use()
}

// hasListener finds a TCP listener even if no command holds it, as with those of the Box's owner.
func (r *reservation) hasListener() bool {
	probe, err := socketForAllAddresses(r.family, unix.SOCK_STREAM)
	if err != nil {
		return true
	}
	defer func() { _ = unix.Close(probe) }()
	setReuse(probe, 1)
	return r.share(func() error { return r.bindEverywhere(probe, r.host) }) != nil
}

// bindPort binds a TCP or UDP socket. The kernel decides whether it conflicts with the Box's other sockets.
func (n *network) bindPort(s *socket, wanted netip.AddrPort) error {
	address, ok := n.onLoopback(wanted.Addr())
	if !ok {
		return unix.EADDRNOTAVAIL
	}
	if s.isUDP() {
		if n.ports[portKey{s.kind, wanted.Port()}] != nil {
			n.sweep() // The keeper's copy of a closed socket would be in the way.
		}
		// On TCP the option has to stay, for listen. On UDP it would let a second socket take the port.
		reuse, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_REUSEADDR)
		defer setReuse(s.fd, reuse)
	}
	port, err := n.reserve(s.kind, wanted.Port())
	if err != nil {
		return err
	}
	setReuse(s.fd, 1)
	actual := netip.AddrPortFrom(address, port.host)
	if err := port.share(func() error { return internetAddress(actual).call(unix.SYS_BIND, s.fd) }); err != nil {
		return err
	}
	s.port, port.bound = port, true
	if told := netip.AddrPortFrom(wanted.Addr(), port.inside); told != actual {
		s.name = internetAddress(told)
	}
	return nil
}

func (n *network) bindIfUnbound(s *socket) error {
	if s.port != nil {
		return nil
	}
	return n.bindPort(s, netip.AddrPortFrom(wildcard(s.family), 0))
}

// route returns the host's address for a destination in the Box. With ECONNREFUSED it returns the address without a port.
func (n *network) route(kind int, wanted netip.AddrPort) (netip.AddrPort, error) {
	address, ok := n.onLoopback(wanted.Addr())
	if !ok {
		return netip.AddrPort{}, unix.ENETUNREACH
	}
	if address.Unmap().IsUnspecified() {
		address = loopbackLike(address)
	}
	port := n.ports[portKey{kind, wanted.Port()}]
	if port == nil {
		return netip.AddrPortFrom(address, 0), unix.ECONNREFUSED
	}
	return netip.AddrPortFrom(address, port.host), nil
}

// acceptedAt returns the local address of a connection that was accepted on a renumbered port, and nil for any other.
func (n *network) acceptedAt(inode uint64) socketAddress {
	for _, s := range n.sockets {
		if s.listening && s.port != nil && s.port.inside != s.port.host {
			if address, ok := findConnection(s.family, s.port.host, inode); ok {
				return internetAddress(netip.AddrPortFrom(address, s.port.inside))
			}
		}
	}
	return nil
}

// diagID, diagRequest and diagReply are inet_diag_sockid, inet_diag_req_v2 after its header, and inet_diag_msg.
type diagID struct {
	localPort, _ [2]byte
	local, _     [16]byte
	_            [3]uint32
}

type diagRequest struct {
	unix.NlMsghdr
	family, protocol, _, _ uint8
	states                 uint32
	id                     diagID
}

type diagReply struct {
	_     uint32
	id    diagID
	_     [4]uint32
	inode uint32
}

// findConnection asks the kernel for the local address of a TCP connection on a port, as ss(8) does.
func findConnection(family int, port uint16, inode uint64) (netip.Addr, bool) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return netip.Addr{}, false
	}
	defer func() { _ = unix.Close(fd) }()
	request := diagRequest{family: uint8(family), protocol: unix.IPPROTO_TCP, states: ^uint32(1<<unix.BPF_TCP_TIME_WAIT | 1<<unix.BPF_TCP_LISTEN)}
	request.NlMsghdr = unix.NlMsghdr{Len: uint32(len(bytesOf(&request))), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}
	binary.BigEndian.PutUint16(request.id.localPort[:], port)
	if _, err := unix.Write(fd, bytesOf(&request)); err != nil {
		return netip.Addr{}, false
	}
	for buffer := make([]byte, 32<<10); ; {
		length, _ := unix.Read(fd, buffer)
		messages, _ := syscall.ParseNetlinkMessage(buffer[:max(length, 0)])
		for _, message := range messages {
			var reply diagReply
			copy(bytesOf(&reply), message.Data)
			if message.Header.Type != unix.SOCK_DIAG_BY_FAMILY || uint64(reply.inode) != inode {
				continue
			}
			return netip.AddrFromSlice(reply.id.local[:wildcard(family).BitLen()/8])
		}
		if len(messages) == 0 || slices.ContainsFunc(messages, func(m syscall.NetlinkMessage) bool { return m.Header.Type != unix.SOCK_DIAG_BY_FAMILY }) {
			return netip.Addr{}, false
		}
	}
}
