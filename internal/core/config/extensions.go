package config

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
)

// ExtensionFile makes a folder an extension.
const ExtensionFile = "extension.yaml"

// FindExtensions lists the folders under dir/extensions in order of name, and then those named.
func FindExtensions(dir string, named []string) (found []string) {
	if dir != "" {
		entries, _ := fs.Glob(os.DirFS(dir), "extensions/[^.]*") // It fails only on a bad pattern.
		for _, entry := range entries {
			if info, err := os.Stat(filepath.Join(dir, entry)); err != nil || info.IsDir() {
				found = append(found, filepath.Join(dir, entry))
			}
		}
	}
	for _, folder := range named {
		if !slices.Contains(found, folder) {
			found = append(found, folder)
		}
	}
	return found
}

// LoadExtension reads the tools, MCP servers and hooks of the extension in dir.
func LoadExtension(dir string) (*Config, error) {
	path := filepath.Join(dir, ExtensionFile)
	text, err := yamlfile.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, refusal("%s is not an extension: that is a folder with an %s, which may be empty", dir, ExtensionFile)
	} else if err != nil {
		return nil, refusal("cannot read an extension: %v", err)
	}
	e, d := &Config{Dir: dir}, operatorDecoder()
	err = d.Decode(text, e)
	for _, key := range names(d.Lines) {
		if !strings.ContainsAny(key, ".[") && !slices.Contains([]string{"tools", "mcp", "hooks"}, key) {
			err = wrong(key, "is for harness.yaml: an extension has only tools, mcp and hooks")
		}
	}
	if err == nil {
		e.variables = d.Variables
		e.fillExtensions()
		err = e.validateExtensions()
	}
	if err != nil {
		return nil, refusal("%v", d.Locate(path, err))
	}
	return e, nil
}

// extend adds the tools and MCP servers of extensions, and returns their hooks.
func (c *Config) extend(dirs []string) (hooks []Hook, err error) {
	for _, dir := range dirs {
		e, err := LoadExtension(dir)
		if err != nil {
			return nil, err
		}
		err = cmp.Or(
			adopt(&c.Tools, e.Tools, "tool", dir, func(t *Tool) { t.Extension = dir }),
			adopt(&c.MCP, e.MCP, "MCP server", dir, func(s *MCPServer) { s.Extension = dir }))
		if err != nil {
			return nil, err
		}
		for _, hook := range e.Hooks {
			hook.Extension = dir
			hooks = append(hooks, hook)
		}
		// Commands see the tools' programs, and not the rest, which may hold keys.
		if _, err := os.Stat(filepath.Join(dir, "bin")); err == nil && len(e.Tools) > 0 {
			c.Sandbox.Read = append(c.Sandbox.Read, filepath.Join(dir, "bin"))
		}
		c.variables = append(c.variables, e.variables...)
	}
	return hooks, nil
}

func adopt[T any](into *map[string]T, from map[string]T, kind, dir string, mark func(*T)) error {
	for _, name := range names(from) {
		if _, taken := (*into)[name]; taken {
			return refusal("the %s %q of the extension %s is defined elsewhere too: rename one", kind, name, dir)
		}
		if *into == nil {
			*into = map[string]T{}
		}
		item := from[name]
		mark(&item)
		(*into)[name] = item
	}
	return nil
}
