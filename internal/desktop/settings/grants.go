package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// What needs the user's grant.
const (
	Screen    = "screen"
	Clipboard = "clipboard"
	Browser   = "browser"
)

// Grants lists them.
var Grants = []string{Screen, Clipboard, Browser}

// A grant is a file that is looked for at every call, so a change needs no restart.
func (s *Settings) grantFile(name string) string { return filepath.Join(s.Dir, "grants", name) }

// Granted reports whether the user has given a grant.
func (s *Settings) Granted(name string) bool {
	_, err := os.Stat(s.grantFile(name))
	return err == nil
}

// SetGrant gives a grant or takes it back.
func (s *Settings) SetGrant(name string, granted bool) error {
	if !slices.Contains(Grants, name) {
		return fmt.Errorf("there is no grant named %q: use %s", name, strings.Join(Grants, ", "))
	}
	if !granted {
		if err := os.Remove(s.grantFile(name)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(s.grantFile(name)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(s.grantFile(name), nil, 0o600)
}
