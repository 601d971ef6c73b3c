package postgres

import (
	"crypto/rand"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

const (
	// socketPrefix is not in the data folder or TMPDIR, because a socket's path is limited to about 100 bytes.
	socketPrefix = "/tmp/pi-harness-postgres-"
	socketName   = ".s.PGSQL.5432"
)

// chooseAddress keeps the socket folder of the last start if it can, and records the URL.
func (s *Server) chooseAddress() error {
	password, err := os.ReadFile(s.path("password"))
	if err != nil {
		return err
	}
	socket := s.lastSocket()
	if socket == "" || claimSocketFolder(socket) != nil {
		socket = socketPrefix + rand.Text()
		if err := claimSocketFolder(socket); err != nil {
			return err
		}
	}
	s.socket = socket
	address := url.URL{
		Scheme: "postgres", User: url.UserPassword(role, string(password)), Path: "/postgres",
		RawQuery: url.Values{"host": {socket}, "port": {"5432"}, "sslmode": {"disable"}}.Encode(),
	}
	s.URL = address.String()
	if err := os.WriteFile(s.path("url"), []byte(s.URL+"\n"), 0o600); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(socket, "folder"), []byte(s.dir), 0o600)
}

// lastSocket is empty when the socket folder serves another data folder, of which this one is a copy.
func (s *Server) lastSocket() string {
	text, _ := os.ReadFile(s.path("url"))
	last, err := url.Parse(strings.TrimSpace(string(text)))
	if err != nil {
		return ""
	}
	socket := filepath.Clean(last.Query().Get("host"))
	if !strings.HasPrefix(socket, socketPrefix) {
		return ""
	}
	if serves, err := os.ReadFile(filepath.Join(socket, "folder")); err == nil && string(serves) != s.dir {
		return ""
	}
	return socket
}

// claimSocketFolder makes the folder, or checks that it is the server's and closed to others.
func claimSocketFolder(path string) error {
	err := os.Mkdir(path, 0o700)
	if err == nil {
		return os.Chown(path, serverOwner(), -1)
	}
	info, statErr := os.Lstat(path)
	if statErr == nil && info.IsDir() && info.Mode().Perm() == 0o700 && ownerOf(info) == serverOwner() {
		return nil
	}
	return errors.Join(err, statErr)
}

func (s *Server) socketAnswers() bool {
	conn, err := net.Dial("unix", filepath.Join(s.socket, socketName))
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
