package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/piharness/pi-harness/internal/tools/tool"
)

var findTool = Tool{
	Name: "find",
	Description: "Find files and folders by glob, leaving out what .gitignore does. Returns paths relative to the workspace, " +
		"and stops at 1000 or at 50 KB.",
	Parameters: `{"type":"object","properties":{` +
		`"pattern":{"type":"string","description":"A glob such as *.go or src/**/*.test.ts; with no slash it matches names at any depth"},` +
		`"path":{"type":"string","description":"The folder to search; the default is the workspace"},` +
		`"limit":{"type":"number","description":"The most results; the default is 1000"}},"required":["pattern"]}`,
	Effect: tool.Read,
	Run: func(ctx context.Context, env *Env, args tool.Args) (tool.Result, error) {
		dir, info, err := env.locate(args)
		if err == nil && !info.IsDir() {
			err = errors.New("it is not a folder")
		}
		if err != nil {
			return failed("search", args, err)
		}
		matches, err := compileGlob(strings.TrimPrefix(args.String("pattern"), env.Workspace.Path()+"/"))
		if err != nil {
			return tool.Errorf("%v.", err), nil
		}
		var list listing
		limit, found, stoppedAt := max(1, args.Int("limit", 1000)), 0, 0
		for name, entry := range walk(ctx, env.Workspace.FS(), dir, env.Workspace.Layers()) {
			if !matches(name) {
				continue
			}
			if found++; found > limit {
				stoppedAt = limit
				break
			}
			if entry.Type() == fs.ModeDir {
				name += "/"
			}
			if !list.add(name) {
				break
			}
		}
		return list.result("No files found.", "results", stoppedAt)
	},
}

// compileGlob matches the end of a path, so that a pattern means the same whichever folder is searched.
// A leading ! turns it round.
func compileGlob(glob string) (func(name string) bool, error) {
	pattern, negated := strings.CutPrefix(glob, "!")
	if pattern = strings.TrimSuffix(strings.TrimPrefix(pattern, "./"), "/"); pattern == "" {
		pattern = "*"
	}
	if !doublestar.ValidatePattern(pattern) {
		return nil, fmt.Errorf("the glob %q is not valid", glob)
	}
	// Each pair of braces multiplies the work.
	if len(pattern) > 500 || strings.Count(pattern, "{") > 4 {
		return nil, errors.New("a glob can have 500 characters and 4 pairs of braces")
	}
	if !strings.Contains(pattern, "/") {
		return func(name string) bool { return doublestar.MatchUnvalidated(pattern, path.Base(name)) != negated }, nil
	}
	pattern = "**/" + strings.TrimPrefix(pattern, "/")
	return func(name string) bool { return doublestar.MatchUnvalidated(pattern, name) != negated }, nil
}
