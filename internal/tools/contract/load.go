package contract

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
	"github.com/piharness/pi-harness/internal/tools/policy"
)

// Suffix ends the name of every contract's file.
const Suffix = ".contract.yaml"

//go:embed git-push.contract.yaml
var gitPush []byte

//go:embed skeleton.yaml
var skeleton string

// Set is contracts in the order they are tried.
type Set []*Contract

// Load reads a folder's contracts by name, and puts the built-in ones after them. The folder need not exist.
func Load(dir string) (Set, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read contracts: %w", err)
	}
	var set Set
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), Suffix) {
			continue
		}
		c, err := read(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		set = append(set, c)
	}
	builtin, err := Parse("git-push"+Suffix, gitPush)
	return append(set, builtin), err
}

// Find returns the first contract that covers a call, or nil.
func (s Set) Find(call *policy.Call) *Contract {
	for _, c := range s {
		if c.covers(call) {
			return c
		}
	}
	return nil
}

// Check says what is wrong with a contract's file.
func Check(path string) error {
	if _, err := read(path); err != nil {
		return err
	}
	if !strings.HasSuffix(path, Suffix) {
		return fmt.Errorf("%s: only files whose names end in %s are loaded", path, Suffix)
	}
	return nil
}

func read(path string) (*Contract, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the contract: %w", err)
	}
	return Parse(path, text)
}

// Parse reads the text of the file at path.
func Parse(path string, text []byte) (*Contract, error) {
	c := &Contract{}
	if err := yamlfile.Unmarshal(path, text, c); err != nil {
		return nil, err
	}
	c.Name = strings.TrimSuffix(filepath.Base(path), Suffix)
	if err := c.compile(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Skeleton returns a valid contract for a tool, which promises little and explains each key.
func Skeleton(tool string) string { return fmt.Sprintf(skeleton, tool) }
