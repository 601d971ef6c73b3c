// Package tools holds the tools that work on a workspace: the seven built-in ones and the operator's commands.
//
// Each keeps its memory and its output bounded, reaches files only through the workspace, and changes no byte
// that it was not asked to.
package tools

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/tools/contract"
	"github.com/piharness/pi-harness/internal/tools/tool"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// IdempotencyKey is the variable in which a command finds its call's id.
const IdempotencyKey = "PI_HARNESS_IDEMPOTENCY_KEY"

// Env is what one call runs in.
type Env struct {
	Workspace *workspace.Workspace
	Masker    tool.Masker
	// MaskShown says that the model has seen tool.Mask in a result.
	MaskShown bool
	CallID    string
	// Background lists the commands that the session knows to be running in the background.
	Background []string
	// ShowLive, when set, is given a way to read a command's newest output until done is called.
	ShowLive func(read func() string) (done func())
	// Outcome, when set, receives what a contract's guarantee is judged on.
	Outcome *contract.Outcome
	// Killed is set when the call was cut short and so may have done any part of its work.
	Killed bool
	// NewPackages lists the packages that its command was refused because no one has approved them.
	NewPackages []string
}

// Tool is a tool that runs in an Env.
type Tool = tool.Tool[*Env]

// Registry is a set of them.
type Registry = tool.Registry[*Env]

// aliases are what other agents' tools call the same arguments, and so what models send from habit.
var aliases = map[string][]string{
	"path": {"filepath", "file", "filename", "absolutepath", "targetfile", "dirpath", "directory"}, "content": {"contents", "text", "filetext"},
	"oldText": {"oldstring", "oldstr"}, "newText": {"newstring", "newstr"}, "command": {"cmd"}, "background": {"runinbackground", "isbackground"}, "cwd": {"workdir", "workingdirectory"},
	"pattern": {"query", "regex"}, "glob": {"include"}, "ignoreCase": {"i", "caseinsensitive"}, "context": {"contextlines"},
	"limit": {"headlimit", "maxresults"}, "offset": {"startline"},
}

// New returns the built-in tools and the operator's. With unconfined set, any command can reach the world.
func New(cfg *config.Config, skills string, unconfined bool) (*Registry, error) {
	all := []Tool{readTool(skills), bashTool(cfg.Sandbox, unconfined), editTool, writeTool, grepTool, findTool, lsTool}
	for i := range all {
		all[i].Aliases = aliases
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Tools)) {
		command, err := commandTool(name, cfg.Tools[name], unconfined)
		if err != nil {
			return nil, err
		}
		all = append(all, command)
	}
	registry := &Registry{}
	for _, t := range all {
		if err := registry.Add(t); err != nil {
			return nil, err
		}
	}
	return registry, nil
}

// NamesPath reports whether a tool's `path` argument is a path in the workspace.
func NamesPath(name string) bool {
	return slices.Contains([]string{"read", "edit", "write", "grep", "find", "ls"}, name)
}

// RealPath returns a call's path relative to the workspace, with symlinks followed as far as they stay inside it.
func RealPath(w *workspace.Workspace, args tool.Args) string {
	name, err := w.Rel(cmp.Or(args.String("path"), "."))
	if err != nil {
		return path.Clean(args.String("path"))
	}
	name = actualSpelling(w.FS(), name)
	const maxLinks = 40
	resolved, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		target, err := fs.ReadLink(w.FS(), next)
		rest = rest[1:]
		if err != nil || path.IsAbs(target) || links == maxLinks {
			resolved = next
		} else {
			rest, links = append(strings.Split(target, "/"), rest...), links+1
		}
	}
	return resolved
}

// locate returns a call's path as the workspace's file system names it, and what is there.
func (e *Env) locate(args tool.Args) (string, fs.FileInfo, error) {
	name, err := e.Workspace.Rel(cmp.Or(args.String("path"), "."))
	if err != nil {
		return "", nil, err
	}
	name = actualSpelling(e.Workspace.FS(), name)
	info, err := fs.Stat(e.Workspace.FS(), name)
	return name, info, err
}

// failed reports a file's error under the name that the model used, and never under the executor's own.
// Trouble with the executor's machine is no result.
func failed(verb string, args tool.Args, err error) (tool.Result, error) {
	if workspace.IsHostError(err) {
		return tool.Result{}, fmt.Errorf("%s %s: %w", verb, args.String("path"), err)
	}
	if errors.Is(err, workspace.ErrOutside) {
		return tool.Errorf("Cannot %s %s: it is outside the workspace, where only commands reach.", verb, args.String("path")), nil
	}
	var pathErr *fs.PathError
	for errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	return tool.Errorf("Cannot %s %s: %v.", verb, args.String("path"), err), nil
}

func regular(info fs.FileInfo) error {
	if info.IsDir() {
		return errors.New("it is a folder")
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	return nil
}

// listing collects lines up to the output limit.
type listing struct {
	text []byte
	full bool
}

func (l *listing) add(line string) bool {
	line = tool.Clean(line)
	l.full = l.full || len(l.text)+len(line) > tool.MaxBytes
	if !l.full {
		l.text = append(append(l.text, line...), '\n')
	}
	return !l.full
}

// result ends the listing. limit is the count that stopped it, or zero.
func (l *listing) result(whenEmpty, things string, limit int) (tool.Result, error) {
	if len(l.text) == 0 {
		return tool.Result{Output: whenEmpty}, nil
	}
	text := string(l.text[:len(l.text)-1])
	if l.full {
		text += fmt.Sprintf("\n\n[Stopped at %d KB. Narrow the request.]", tool.MaxBytes>>10)
	} else if limit > 0 {
		text += fmt.Sprintf("\n\n[Stopped at %d %s. Use limit=%d for more, or narrow the request.]", limit, things, 2*limit)
	}
	return tool.Result{Output: text}, nil
}
