package sandbox

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// unixName splits a Unix socket's address into a path or, for an abstract name, the address that the Box has for it.
func (n *network) unixName(address socketAddress) (path string, abstract socketAddress, err error) {
	name := string(address[2:])
	if address.family() != unix.AF_UNIX {
		return "", nil, unix.EINVAL
	}
	if name == "" || name[0] == 0 {
		return "", unixAddress(fmt.Sprintf("\x00%x", sha256.Sum256([]byte(n.secret+name)))), nil
	}
	path, _, _ = strings.Cut(name, "\x00")
	return path, nil, nil
}

// bindUnix makes a socket only in a folder that the command may write.
func (n *network) bindUnix(t *trap, s *socket, address socketAddress) error {
	if len(address) == 2 {
		// The caller leaves the name to the kernel, whose choice would not be one of the Box's.
		n.unnamed++
		address = unixAddress(fmt.Sprintf("\x00%05x", n.unnamed))
	}
	path, abstract, err := n.unixName(address)
	switch {
	case err != nil:
	case abstract != nil:
		err = abstract.call(unix.SYS_BIND, s.fd)
	default:
		address = unixAddress(path + "\x00")
		folder, name := t.locate(unix.AT_FDCWD, path).split()
		err = withFileIn(n.spec.writable(t.readOnly), folder, unix.O_DIRECTORY, func(folder string) error {
			return unixAddress(folder+"/"+name).call(unix.SYS_BIND, s.fd)
		})
	}
	if err == nil {
		s.name = address
	}
	return err
}

// connectUnix reaches only a socket in a folder that the command may write.
func (n *network) connectUnix(t *trap, s *socket, address socketAddress) error {
	path, abstract, err := n.unixName(address)
	if err != nil {
		return err
	} else if abstract != nil {
		return n.connectTo(s, abstract, address)
	}
	return withFileIn(n.spec.writable(t.readOnly), t.locate(unix.AT_FDCWD, path), 0, func(file string) error {
		return n.connectTo(s, unixAddress(file), unixAddress(path+"\x00"))
	})
}
