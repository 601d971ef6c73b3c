// Package local looks after a user's data folder and the one server that runs on it.
//
// The kernel, not a file's contents, says whether that server is alive: it holds locks that end with its
// process. So nothing here signals a process, or sends a token to a port, on the word of a stale record.
//
// The locks are POSIX record locks, which tell who holds them. A process drops such a lock when it closes
// any descriptor of the file, so the server itself must never look at them.
package local

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// The variables that say which server a command talks to.
const (
	HomeVariable   = "PI_HARNESS_HOME"
	ServerVariable = "PI_HARNESS_SERVER"
	TokenVariable  = "PI_HARNESS_TOKEN"
)

// Home is the absolute path of a data folder.
type Home string

// FindHome returns the folder that the environment names, without making it.
func FindHome() (Home, error) {
	dir := os.Getenv(HomeVariable)
	if dir == "" {
		data := os.Getenv("XDG_DATA_HOME")
		if data == "" {
			user, err := os.UserHomeDir()
			if err != nil {
				return "", fmt.Errorf("find the data folder: %w; set %s", err, HomeVariable)
			}
			data = filepath.Join(user, ".local", "share")
		}
		dir = filepath.Join(data, "pi-harness")
	}
	dir, err := filepath.Abs(dir)
	return Home(dir), err
}

// Create makes the folder if need be, and closes it to other users.
func (h Home) Create() error {
	err := os.MkdirAll(string(h), 0o700)
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(string(h))
	}
	switch {
	case err != nil:
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		err = errors.New("it belongs to another user")
	case info.Mode()&fs.ModeSticky != 0:
		err = errors.New("it is shared with other users")
	case info.Mode().Perm() != 0o700:
		err = os.Chmod(string(h), 0o700)
	}
	// A data folder inside a checkout must not be uploaded with it, token and all.
	if entries, _ := os.ReadDir(string(h)); err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != "harness.yaml" }) {
		err = os.WriteFile(h.Path(".gitignore"), []byte("*\n"), 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot use %s as the data folder: %w; set %s to a folder of your own", h, err, HomeVariable)
	}
	return nil
}

// Path names something in the folder.
func (h Home) Path(name string) string { return filepath.Join(string(h), name) }

// LogPath is where the server logs.
func (h Home) LogPath() string { return h.Path("server.log") }

// ConfigPath is where the operator's file is, unless --config names another.
func (h Home) ConfigPath() string { return h.Path("harness.yaml") }

// ResolveConfig returns the absolute path of the operator's file, or "" if there is none.
func (h Home) ResolveConfig(flag string) (string, error) {
	if flag != "" {
		return filepath.Abs(flag)
	}
	if _, err := os.Lstat(h.ConfigPath()); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return h.ConfigPath(), nil
}

// AdminToken returns the folder's own token, making it the first time. Only the server calls it.
func (h Home) AdminToken() (string, error) {
	path := h.Path("token")
	text, err := os.ReadFile(path)
	if token := strings.TrimSpace(string(text)); token != "" {
		return token, nil
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	token := rand.Text() + rand.Text()
	return token, os.WriteFile(path, []byte(token+"\n"), 0o600)
}

// OpenLog opens the server's log for appending. A large log is first set aside, replacing the one before.
func (h Home) OpenLog() (*os.File, error) {
	const large = 16 << 20
	if info, err := os.Stat(h.LogPath()); err == nil && info.Size() > large {
		if err := os.Rename(h.LogPath(), h.LogPath()+".1"); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(h.LogPath(), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
}
