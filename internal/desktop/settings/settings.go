// Package settings reads the desktop daemon's folder: desktop.yaml, and the grants that its user has given.
package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
)

// The variables that move the daemon's folder and its socket.
const (
	HomeVariable   = "PI_HARNESS_DESKTOP_HOME"
	SocketVariable = "PI_HARNESS_DESKTOP_SOCKET"
)

// FileName is the settings file, in the daemon's folder.
const FileName = "desktop.yaml"

// Settings are desktop.yaml with its defaults filled in.
type Settings struct {
	Socket string `yaml:"socket"`
	// Users may connect besides the owner: user ids, or SIDs on Windows.
	Users []string `yaml:"users"`
	TCP   TCP      `yaml:"tcp"`
	Fleet Fleet    `yaml:"fleet"`

	Tools   []string `yaml:"tools"`
	Deny    []Rule   `yaml:"deny"`
	Folders []string `yaml:"folders"`
	// Documents are the endings of the files that app/open takes.
	Documents []string            `yaml:"documents"`
	Apps      map[string][]string `yaml:"apps"`
	Commands  []string            `yaml:"commands"`
	// Browser is a Chromium's program and flags. The default is the one that is installed.
	Browser []string `yaml:"browser"`
	// Slots bounds the calls that run at once. The rest wait, by priority.
	Slots int `yaml:"slots"`

	// Dir is the daemon's folder, and Home its user's.
	Dir  string `yaml:"-"`
	Home string `yaml:"-"`
}

// TCP is the optional listener.
type TCP struct {
	Listen    string `yaml:"listen"`
	CertFile  string `yaml:"cert_file"`
	KeyFile   string `yaml:"key_file"`
	TokenFile string `yaml:"token_file"`
}

// Fleet is the installation to join, if any.
type Fleet struct {
	Server    string `yaml:"server"`
	TokenFile string `yaml:"token_file"`
	// Unattended lists the tools that a task may call without a person's approval.
	Unattended []string `yaml:"unattended"`
}

// Rule refuses the calls of which a CEL expression is true.
type Rule struct {
	When   string `yaml:"when"`
	Reason string `yaml:"reason"`
}

// Load reads the settings in dir, or in the usual folder if that is empty. Neither need exist.
func Load(dir string) (*Settings, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	dir, err = filepath.Abs(cmp.Or(dir, os.Getenv(HomeVariable), filepath.Join(home, ".pi-harness-desktop")))
	if err != nil {
		return nil, err
	}
	s := &Settings{Dir: dir, Home: home}
	text, err := yamlfile.ReadFile(s.Path(FileName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := yamlfile.Unmarshal(s.Path(FileName), text, s); err != nil {
		return nil, err
	}
	s.fillIn()
	if err := s.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", s.Path(FileName), err)
	}
	return s, nil
}

func (s *Settings) fillIn() {
	for list, usual := range map[*[]string][]string{
		&s.Tools:    {"*"},
		&s.Folders:  {"~/Desktop", "~/Documents", "~/Downloads"},
		&s.Commands: {"date", "echo *", "uname *", "wc *"},
		// Formats that carry scripts or macros, such as html, svg and xlsm, are left out.
		&s.Documents: {"csv", "docx", "gif", "jpeg", "jpg", "md", "pdf", "png", "pptx", "txt", "webp", "xlsx"},
	} {
		if *list == nil {
			*list = usual
		}
	}
	s.Socket = cmp.Or(os.Getenv(SocketVariable), s.Expand(s.Socket))
	s.Slots = cmp.Or(s.Slots, 4)
}

func (s *Settings) check() error {
	for _, folder := range s.Folders {
		if !filepath.IsAbs(s.Expand(folder)) {
			return fmt.Errorf("folders: %q must start with ~/ or be absolute", folder)
		}
	}
	for name, command := range s.Apps {
		if len(command) == 0 {
			return fmt.Errorf("apps.%s: give the program and its arguments, such as [gedit]", name)
		}
	}
	switch {
	case s.TCP.Listen != "" && (s.TCP.CertFile == "" || s.TCP.KeyFile == "" || s.TCP.TokenFile == ""):
		return errors.New("tcp.listen needs tcp.cert_file, tcp.key_file and tcp.token_file")
	case s.Fleet.Server != "" && s.Fleet.TokenFile == "":
		return errors.New("fleet.server needs fleet.token_file")
	}
	return nil
}

// Expand replaces a leading ~ with the user's home folder, and changes nothing else.
func (s *Settings) Expand(path string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
		return s.Home + rest
	}
	return path
}

// Path expands a file's name, and takes a relative one to be in the daemon's folder.
func (s *Settings) Path(name string) string {
	name = s.Expand(name)
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.Dir, name)
}

// Token reads a token's file.
func (s *Settings) Token(file string) (string, error) {
	const shortest = 16
	text, err := os.ReadFile(s.Path(file))
	if err != nil {
		return "", fmt.Errorf("read the token: %w", err)
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	if len(text) < shortest {
		return "", fmt.Errorf("%s must hold a token of at least %d characters", s.Path(file), shortest)
	}
	return string(text), nil
}
