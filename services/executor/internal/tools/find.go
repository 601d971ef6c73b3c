package tools

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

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
			return env.missed(ctx, "search", args, err)
		}
		matches, err := env.compileGlob(args.String("pattern"))
		if err != nil {
			return tool.Errorf("%v.", err), nil
		}
		var list listing
		limit, found, stoppedAt := max(1, args.Int("limit", 1000)), 0, 0
		files := env.newWalker(ctx)
		for name, entry := range files.walk(dir) {
			if !matches(name) {
				continue
			}
			found++
			if found > limit {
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
		var why []string
		if found == 0 {
			why = append(env.explainNoFiles(ctx, dir, args.String("pattern")), files.passedOver(matches)...)
		}
		return list.result(tool.WithNotes("No files found.", why...), "results", stoppedAt)
	},
}

// explainNoFiles names what the last part of a pattern finds, in either case and anywhere in a name.
func (e *Env) explainNoFiles(ctx context.Context, dir, pattern string) (notes []string) {
	last := strings.ToLower(path.Base(pattern))
	looser, err := e.compileGlob(strings.ReplaceAll("*"+last+"*", "**", "*"))
	if err != nil || strings.Trim(last, "*") == "" {
		return nil
	}
	var near []string
	for name := range e.newWalker(ctx).walk(dir) {
		if looser(strings.ToLower(name)) {
			near = append(near, name)
		}
	}
	if len(near) > 0 {
		notes = append(notes, "With a like name: "+shallowest(near)+".")
	}
	return notes
}
