package tools

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/tool"
)

var lsTool = Tool{
	Name:        "ls",
	Description: "List a folder alphabetically, dotfiles included, with / after each folder. Stops at 500 entries or 50 KB.",
	Parameters: `{"type":"object","properties":{` +
		`"path":{"type":"string","description":"The folder; the default is the workspace"},` +
		`"limit":{"type":"number","description":"The most entries to list; the default is 500"}}}`,
	Effect: tool.Read,
	Run: func(ctx context.Context, env *Env, args tool.Args) (tool.Result, error) {
		dir, info, err := env.locate(args)
		if err == nil && !info.IsDir() {
			err = errors.New("it is not a folder")
		}
		var entries []fs.DirEntry
		if err == nil {
			entries, err = fs.ReadDir(env.Workspace.FS(), dir)
		}
		if err != nil {
			return env.missed(ctx, "list", args, err)
		}
		slices.SortStableFunc(entries, func(a, b fs.DirEntry) int {
			return cmp.Compare(strings.ToLower(a.Name()), strings.ToLower(b.Name()))
		})
		var list listing
		stoppedAt := 0
		if limit := max(1, args.Int("limit", 500)); len(entries) > limit {
			entries, stoppedAt = entries[:limit], limit
		}
		for _, entry := range entries {
			name, isDir := entry.Name(), entry.IsDir()
			if entry.Type() == fs.ModeSymlink {
				target, err := fs.Stat(env.Workspace.FS(), path.Join(dir, name))
				isDir = err == nil && target.IsDir()
			}
			if isDir {
				name += "/"
			}
			if !list.add(name) {
				break
			}
		}
		return list.result("(empty folder)", "entries", stoppedAt)
	},
}
