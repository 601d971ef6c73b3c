package sandbox

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socketAddress is a struct sockaddr of any family.
type socketAddress []byte

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// loopbackLike returns the loopback address of the same form: IPv4, IPv6, or IPv4 mapped into IPv6.
func loopbackLike(address netip.Addr) netip.Addr {
	switch {
	case address.Is4():
		return loopback4
	case address.Is4In6():
		return netip.AddrFrom16(loopback4.As16())
	}
	return netip.IPv6Loopback()
}

func wildcard(family int) netip.Addr {
	if family == unix.AF_INET {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

func readAddress(t *trap, pointer uint64, length int) (socketAddress, error) {
	const sizeofSockaddrStorage = 128
	if length < 2 || length > sizeofSockaddrStorage {
		return nil, unix.EINVAL
	}
	address := make(socketAddress, length)
	return address, t.read(pointer, address)
}

// writeTo fills a caller's buffer and length as getsockname does.
func (a socketAddress) writeTo(t *trap, pointer, lengthPointer uint64) error {
	var room uint32
	if err := t.read(lengthPointer, bytesOf(&room)); err != nil {
		return err
	}
	length := uint32(len(a))
	if err := t.write(pointer, a[:min(room, length)]); err != nil {
		return err
	}
	return t.write(lengthPointer, bytesOf(&length))
}

func (a socketAddress) family() int { return int(binary.NativeEndian.Uint16(a)) }

// internet decodes an address that is given to a socket of the family.
func (a socketAddress) internet(family int) (netip.AddrPort, error) {
	const sizeofIPv6WithoutScope = 24
	var address netip.Addr
	switch {
	case a.family() != family:
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	case family == unix.AF_INET && len(a) >= unix.SizeofSockaddrInet4:
		address = netip.AddrFrom4([4]byte(a[4:]))
	case family == unix.AF_INET6 && len(a) >= sizeofIPv6WithoutScope:
		address = netip.AddrFrom16([16]byte(a[8:]))
	default:
		return netip.AddrPort{}, unix.EINVAL
	}
	return netip.AddrPortFrom(address, binary.BigEndian.Uint16(a[2:])), nil
}

func internetAddress(address netip.AddrPort) socketAddress {
	family, size, offset := unix.AF_INET6, unix.SizeofSockaddrInet6, 8
	if address.Addr().Is4() {
		family, size, offset = unix.AF_INET, unix.SizeofSockaddrInet4, 4
	}
	a := make(socketAddress, size)
	binary.NativeEndian.PutUint16(a, uint16(family))
	binary.BigEndian.PutUint16(a[2:], address.Port())
	copy(a[offset:], address.Addr().AsSlice())
	return a
}

func unixAddress(name string) socketAddress {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), name...)
}

// call runs bind or connect with the address.
func (a socketAddress) call(number uintptr, fd int) error {
	if _, _, errno := unix.Syscall(number, uintptr(fd), uintptr(unsafe.Pointer(&a[0])), uintptr(len(a))); errno != 0 {
		return errno
	}
	return nil
}
