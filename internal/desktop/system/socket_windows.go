package system

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"
)

// Owner returns the SID of this process's user.
func Owner() (string, error) { return userOf(windows.GetCurrentProcessToken()) }

func userOf(token windows.Token) (string, error) {
	user, err := token.GetTokenUser()
	if err != nil {
		return "", err
	}
	return user.User.Sid.String(), nil
}

// DefaultSocket returns the user's named pipe.
func DefaultSocket(string) string { return `\\.\pipe\pi-harness-desktop-` + os.Getenv("USERNAME") }

// Listen opens a named pipe to its owner and to others. The caller checks each connection's Peer.
func Listen(path string, others []string) (net.Listener, error) {
	owner, err := Owner()
	if err != nil {
		return nil, err
	}
	access := "D:P(A;;GA;;;" + owner + ")"
	for _, other := range others {
		if _, err := windows.StringToSid(other); err != nil {
			return nil, fmt.Errorf("users: %q is not a SID: %w", other, err)
		}
		access += "(A;;GRGW;;;" + other + ")"
	}
	return winio.ListenPipe(path, &winio.PipeConfig{SecurityDescriptor: access, InputBufferSize: 64 << 10, OutputBufferSize: 64 << 10})
}

// Dial connects to a daemon's pipe.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return winio.DialPipeContext(ctx, path)
}

// Peer returns the SID of the user whose process is at the other end of a connection.
func Peer(conn net.Conn) (string, error) {
	pipe, ok := conn.(interface{ Fd() uintptr })
	if !ok {
		return "", errors.New("the connection is not a named pipe")
	}
	var pid uint32
	if err := windows.GetNamedPipeClientProcessId(windows.Handle(pipe.Fd()), &pid); err != nil {
		return "", err
	}
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return "", err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	var token windows.Token
	if err := windows.OpenProcessToken(process, windows.TOKEN_QUERY, &token); err != nil {
		return "", err
	}
	defer func() { _ = token.Close() }()
	return userOf(token)
}
