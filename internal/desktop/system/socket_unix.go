//go:build unix

package system

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// Owner returns this process's user id.
func Owner() (string, error) { return strconv.Itoa(os.Geteuid()), nil }

// DefaultSocket returns the socket of a daemon whose folder is dir.
func DefaultSocket(dir string) string { return filepath.Join(dir, "desktop.sock") }

// Listen opens the socket, in place of one that a dead daemon left. The caller checks each connection's Peer.
func Listen(path string, others []string) (net.Listener, error) {
	const longest = 103 // on macOS
	if len(path) > longest {
		return nil, fmt.Errorf("the socket's path %s is over %d bytes: choose a shorter one with --socket", path, longest)
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", path); err == nil {
			_ = conn.Close()
			return nil, fmt.Errorf("something already listens on %s: stop it, or choose another --socket", path)
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // listening reports it if this failed
		}
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	mode := fs.FileMode(0o600)
	if len(others) > 0 {
		mode = 0o666
	}
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Dial connects to a daemon's socket.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", path)
}

// Peer returns the user id that the kernel gives for the other end of a connection.
func Peer(conn net.Conn) (string, error) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return "", err
	}
	var uid uint32
	if failure := raw.Control(func(fd uintptr) { uid, err = peerUID(int(fd)) }); failure != nil {
		return "", failure
	}
	return fmt.Sprint(uid), err
}
