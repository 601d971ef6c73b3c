package sandbox

import (
	"errors"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A UDP socket can name any destination in memory that the filter cannot see. So a command's socket can only receive,
// and the keeper sends for it from the reservation of its port. To spare all other writes a trip to the keeper, UDP
// sockets get descriptors in a range of their own, which is all that the filter traps. The range ends where select does.
const (
	firstUDPNumber = 768
	udpNumbers     = 256

	maxDatagram = 1 << 16
	maxVectors  = 1024
	dnsPort     = 53
)

// forbidSending cannot be undone. It takes effect on an unconnected socket too, though it reports ENOTCONN.
func forbidSending(fd int) { _ = unix.Shutdown(fd, unix.SHUT_WR) }

// freeUDPNumber searches from the top, because the kernel gives out numbers from the bottom.
func freeUDPNumber(t *trap) (int, error) {
	for number := firstUDPNumber + udpNumbers - 1; number >= firstUDPNumber; number-- {
		if unix.Lstat(t.descriptorPath(number), new(unix.Stat_t)) == unix.ENOENT {
			return number, nil
		}
	}
	return 0, unix.EMFILE
}

// duplicate answers dup and F_DUPFD, so that the copy of a UDP socket can send too.
func (n *network) duplicate(t *trap) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	s, err := n.find(t)
	if err != nil || !s.isUDP() {
		return 0, errProceed
	}
	number, err := freeUDPNumber(t)
	if err != nil {
		return 0, err
	}
	return t.give(s.fd, number, t.call == unix.SYS_FCNTL && t.integer(1) == unix.F_DUPFD_CLOEXEC)
}

func (n *network) connectUDP(s *socket, address socketAddress) error {
	if address.family() == unix.AF_UNSPEC {
		s.destination, s.peer = netip.AddrPort{}, nil
		return address.call(unix.SYS_CONNECT, s.fd)
	}
	wanted, err := udpDestination(s, address)
	if err != nil {
		return err
	}
	actual, err := n.route(unix.SOCK_DGRAM, wanted)
	// A resolver would wait many seconds for the host's name server.
	if errors.Is(err, unix.ENETUNREACH) || err != nil && wanted.Port() == dnsPort {
		return err
	}
	// The server may come later. Its replies get through only if its port is known now.
	if err != nil && wanted.Port() != 0 {
		port, err := n.reserve(unix.SOCK_DGRAM, wanted.Port())
		if err != nil {
			return err
		}
		actual = netip.AddrPortFrom(actual.Addr(), port.host)
	}
	if err := n.bindIfUnbound(s); err != nil {
		return err
	}
	if err := internetAddress(actual).call(unix.SYS_CONNECT, s.fd); err != nil {
		return err
	}
	s.destination = netip.AddrPortFrom(actual.Addr(), wanted.Port())
	s.peer = internetAddress(s.destination)
	return nil
}

// udpDestination decodes an address for s. Unlike TCP, an IPv6 socket takes IPv4 addresses.
func udpDestination(s *socket, address socketAddress) (netip.AddrPort, error) {
	if s.family == unix.AF_INET6 && address.family() == unix.AF_INET {
		plain, err := address.internet(unix.AF_INET)
		return netip.AddrPortFrom(netip.AddrFrom16(plain.Addr().As16()), plain.Port()), err
	}
	return address.internet(s.family)
}

// vector and messageHeader are struct iovec and struct mmsghdr, which starts with a struct msghdr.
type vector struct{ base, length uint64 }

type messageHeader struct {
	name                   uint64
	nameLength, _          uint32
	vectors, vectorCount   uint64
	control, controlLength uint64
	_                      uint64
	sent, _                uint32
}

// send answers the calls that write to a descriptor in the UDP range.
func (n *network) send(t *trap) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	s, err := n.find(t)
	if err != nil || !s.isUDP() {
		return 0, errProceed
	}
	switch t.call {
	case unix.SYS_WRITE:
		return n.sendDatagram(t, s, messageHeader{}, []vector{{t.args[1], t.args[2]}})
	case unix.SYS_SENDTO:
		return n.sendDatagram(t, s, messageHeader{name: t.args[4], nameLength: uint32(t.args[5])}, []vector{{t.args[1], t.args[2]}})
	case unix.SYS_WRITEV:
		return n.sendDatagram(t, s, messageHeader{vectors: t.args[1], vectorCount: t.args[2]}, nil)
	case unix.SYS_SENDMSG:
		return n.sendMessage(t, s, t.args[1])
	}
	count := min(t.integer(2), maxVectors)
	for i := range count {
		header := t.args[1] + uint64(i)*uint64(unsafe.Sizeof(messageHeader{}))
		length, err := n.sendMessage(t, s, header)
		if err == nil {
			sent := uint32(length)
			err = t.write(header+uint64(unsafe.Offsetof(messageHeader{}.sent)), bytesOf(&sent))
		}
		if err != nil && i == 0 {
			return 0, err
		} else if err != nil {
			return i, nil
		}
	}
	return count, nil
}

func (n *network) sendMessage(t *trap, s *socket, pointer uint64) (int, error) {
	var header messageHeader
	if err := t.read(pointer, bytesOf(&header)[:unix.SizeofMsghdr]); err != nil {
		return 0, err
	}
	return n.sendDatagram(t, s, header, nil)
}

// sendDatagram sends parts, followed by the header's vectors.
func (n *network) sendDatagram(t *trap, s *socket, header messageHeader, parts []vector) (int, error) {
	data, err := readDatagram(t, header, parts)
	if err != nil {
		return 0, err
	}
	wanted := s.destination
	if header.name != 0 && header.nameLength != 0 {
		address, err := readAddress(t, header.name, int(header.nameLength))
		if err == nil {
			wanted, err = udpDestination(s, address)
		}
		if err != nil {
			return 0, err
		}
	} else if !wanted.IsValid() {
		return 0, unix.EDESTADDRREQ
	}
	if err := n.bindIfUnbound(s); err != nil {
		return 0, err
	}
	actual, err := n.route(unix.SOCK_DGRAM, wanted)
	switch {
	case s.refused:
		s.refused = false
		return 0, unix.ECONNREFUSED
	case errors.Is(err, unix.ENETUNREACH):
		return 0, err
	case err != nil || !n.ports[portKey{s.kind, wanted.Port()}].bound:
		s.refused = wanted == s.destination
		return len(data), nil
	}
	var to unix.Sockaddr = &unix.SockaddrInet6{Addr: actual.Addr().As16(), Port: int(actual.Port())}
	if s.port.family == unix.AF_INET {
		to = &unix.SockaddrInet4{Addr: actual.Addr().As4(), Port: int(actual.Port())}
	}
	return unix.SendmsgN(s.port.fd, data, readSegmentSize(t, header), to, 0)
}

func readDatagram(t *trap, header messageHeader, parts []vector) ([]byte, error) {
	if header.vectorCount > maxVectors {
		return nil, unix.EMSGSIZE
	}
	for i := range header.vectorCount {
		var part vector
		if err := t.read(header.vectors+i*unix.SizeofIovec, bytesOf(&part)); err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	var data []byte
	for _, part := range parts {
		if part.length > uint64(maxDatagram-len(data)) {
			return nil, unix.EMSGSIZE
		}
		start := len(data)
		data = append(data, make([]byte, part.length)...)
		if err := t.read(part.base, data[start:]); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// readSegmentSize returns the one control message that changes what arrives: QUIC uses it to send many datagrams at once.
func readSegmentSize(t *trap, header messageHeader) []byte {
	control := make([]byte, min(header.controlLength, 1024))
	if t.read(header.control, control) != nil {
		return nil
	}
	for len(control) >= unix.SizeofCmsghdr {
		message, _, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			return nil
		} else if message.Level == unix.IPPROTO_UDP && message.Type == unix.UDP_SEGMENT {
			return control[:message.Len]
		}
		control = rest
	}
	return nil
}
