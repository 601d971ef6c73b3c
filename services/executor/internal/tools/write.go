package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/piharness/pi-harness/internal/tools/tool"
)

var writeTool = Tool{
	Name:        "write",
	Description: "Create a file, or replace all of one. Missing folders are made. To change part of a file, use edit.",
	Parameters: `{"type":"object","properties":{` +
		`"path":{"type":"string","description":"The file, relative to the workspace or absolute"},` +
		`"content":{"type":"string","description":"Its whole text"}},"required":["path","content"]}`,
	Effect: tool.Workspace,
	Run: func(ctx context.Context, env *Env, args tool.Args) (tool.Result, error) {
		name, info, err := env.locate(args)
		if err == nil {
			err = regular(info)
		}
		content := args.String("content")
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			err = env.Workspace.WriteFile(ctx, name, []byte(content))
		}
		if err != nil {
			return failed("write", args, err)
		}
		return tool.Result{Output: fmt.Sprintf("Wrote %d bytes to %s.", len(content), name)}, nil
	},
}

// An edit holds the file in memory several times over.
const maxEdited = 8 << 20

var editTool = Tool{
	Name: "edit",
	Description: "Replace pieces of a file. Each oldText must occur exactly once in the file as it is now, and no two may " +
		"overlap. Either every edit is made or none is. Line endings and all other bytes are kept.",
	Parameters: `{"type":"object","properties":{` +
		`"path":{"type":"string","description":"The file, relative to the workspace or absolute"},` +
		`"edits":{"type":"array","description":"The replacements, each matched against the original file","items":{"type":"object","properties":{` +
		`"oldText":{"type":"string","description":"The exact text to replace, with just enough around it to be unique"},` +
		`"newText":{"type":"string","description":"What to put in its place"}},"required":["oldText","newText"]}}},` +
		`"required":["path","edits"]}`,
	Effect: tool.Workspace,
	Repair: func(args tool.Args) {
		if _, single := args["oldText"]; !single {
			return
		}
		edits, ok := args["edits"].([]any)
		if !ok && args["edits"] != nil {
			edits = []any{args["edits"]}
		}
		args["edits"] = append(edits, map[string]any{"oldText": args["oldText"], "newText": args["newText"]})
		delete(args, "oldText")
		delete(args, "newText")
	},
	Run: func(ctx context.Context, env *Env, args tool.Args) (tool.Result, error) {
		var edits []edit
		for _, item := range args["edits"].([]any) {
			fields := tool.Args(item.(map[string]any))
			edits = append(edits, edit{old: fields.String("oldText"), new: fields.String("newText")})
		}
		name, err := editFile(ctx, env, args, edits)
		if err != nil {
			return failed("edit", args, err)
		}
		return tool.Result{Output: fmt.Sprintf("Made %d edit(s) to %s.", len(edits), name)}, nil
	},
}

func editFile(ctx context.Context, env *Env, args tool.Args, edits []edit) (string, error) {
	name, info, err := env.locate(args)
	if err != nil {
		return "", err
	}
	if err := regular(info); err != nil {
		return "", err
	}
	if info.Size() > maxEdited {
		return "", fmt.Errorf("it is over %d MB; change it with bash", maxEdited>>20)
	}
	before, err := fs.ReadFile(env.Workspace.FS(), name)
	if err != nil {
		return "", err
	}
	after, err := applyEdits(string(before), edits)
	if err != nil {
		return "", err
	}
	return name, env.Workspace.WriteFile(ctx, name, []byte(after))
}
