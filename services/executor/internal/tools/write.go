package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/tool"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// A change holds the file in memory several times over.
const maxEdited = 8 << 20

var errTooLargeToEdit = fmt.Errorf("it is over %d MB; change it with bash", maxEdited>>20)

var writeTool = Tool{
	Name:        "write",
	Description: "Create a file, or replace all of one. Missing folders are made. To change part of a file, use edit.",
	Parameters: `{"type":"object","properties":{` +
		`"path":{"type":"string","description":"The file, relative to the workspace or absolute"},` +
		`"content":{"type":"string","description":"Its whole text"}},"required":["path","content"]}`,
	Unlisted: `{"append":{"type":"boolean"}}`,
	Effect:   tool.Workspace,
	Run: func(ctx context.Context, env *Env, args tool.Args) (tool.Result, error) {
		said, err := writeFile(ctx, env, args)
		if err != nil {
			return failed("write", args, err)
		}
		return tool.Result{Output: said}, nil
	},
}

func writeFile(ctx context.Context, env *Env, args tool.Args) (string, error) {
	appending := args.Bool("append")
	name, file, err := env.openText(args)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && (appending || !errors.Is(err, errTooLargeToEdit)) {
		return "", err
	}
	// A binary file has no conventions to keep.
	if !appending && isBinary([]byte(file.text[:min(len(file.text), sniffLength)])) {
		file = textFile{}
	}
	given, err := file.restore(args.String("content"))
	if err != nil {
		return "", err
	}
	text, verb := file.withLineEnds(given), "Wrote"
	var notes []string
	if text != given {
		notes = append(notes, "The file keeps its line ends. To convert them, use bash.")
	}
	const manyLines = 20
	if had, has := strings.Count(file.text, "\n"), strings.Count(text, "\n"); !appending && had >= manyLines && has < had/2 {
		notes = append(notes, fmt.Sprintf("The file had %d lines, and now has %d.", had, has))
	}
	size := len(text)
	if appending {
		text, verb = file.text+text, "Appended"
	} else if strings.HasPrefix(file.text, byteOrderMark) && !strings.HasPrefix(text, byteOrderMark) {
		text = byteOrderMark + text
	}
	return tool.WithNotes(fmt.Sprintf("%s %d bytes to %s.", verb, size, name), notes...), env.save(ctx, name, file, text)
}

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
	Unlisted: `{"oldText":{"type":"string"},"newText":{"type":"string"},"replaceAll":{"type":"boolean"},` +
		`"edits":{"items":{"properties":{"replaceAll":{"type":"boolean"}}}}}`,
	Effect: tool.Workspace,
	Repair: func(args tool.Args) {
		single := map[string]any{}
		for _, name := range []string{"oldText", "newText"} {
			if value, given := args[name]; given {
				single[name] = value
				delete(args, name)
			}
		}
		if edits, _ := args["edits"].([]any); len(single) > 0 {
			args["edits"] = append(edits, single)
		}
	},
	Run: func(ctx context.Context, env *Env, args tool.Args) (tool.Result, error) {
		name, made, err := editFile(ctx, env, args)
		if err != nil {
			return env.missed(ctx, "edit", args, err)
		}
		return tool.Result{Output: fmt.Sprintf("Made %d edit(s) to %s.", made, name)}, nil
	},
}

func editFile(ctx context.Context, env *Env, args tool.Args) (name string, made int, err error) {
	name, file, err := env.openText(args)
	if err != nil {
		return "", 0, err
	}
	var edits []edit
	everywhere := map[int]bool{}
	for i, item := range args["edits"].([]any) {
		fields := tool.Args(item.(map[string]any))
		old, oldErr := file.restore(fields.String("oldText"))
		replacement, newErr := file.restore(fields.String("newText"))
		if oldErr != nil || newErr != nil {
			return "", 0, errors.Join(oldErr, newErr)
		}
		edits, everywhere[i] = append(edits, edit{old, replacement}), args.Bool("replaceAll") || fields.Bool("replaceAll")
	}
	after, made, err := applyEdits(file.text, edits, everywhere)
	if miss, ok := errors.AsType[*missingText](err); ok {
		// The explanation quotes the file, and a secret has to be masked before a quotation cuts it.
		err = fmt.Errorf("%w; %s", err, explainMiss(env.Masker.Mask(file.text), edit{env.Masker.Mask(miss.old), env.Masker.Mask(miss.new)}))
	}
	if err != nil {
		return "", 0, err
	}
	return name, made, env.save(ctx, name, file, after)
}

// openText reads the file that a call is to change. It returns the name even if there is no such file yet.
func (e *Env) openText(args tool.Args) (string, textFile, error) {
	name, info, err := e.locate(args)
	if strings.HasPrefix(name, tempVariable) {
		err = workspace.ErrOutside
	}
	if err == nil {
		err = regular(info)
	}
	if err == nil && info.Size() > maxEdited {
		err = errTooLargeToEdit
	}
	if err != nil {
		return name, textFile{}, err
	}
	content, err := fs.ReadFile(e.Workspace.FS(), name)
	return name, decodeFile(content), err
}

// save may leave the file half written if it fails. The server undoes every failed call of a file tool.
func (e *Env) save(ctx context.Context, name string, before textFile, text string) error {
	if err := errors.Join(e.checkMasksKept(before.text, text), before.checkEncoding(text), checkNothingElided(before.text, text)); err != nil {
		return err
	}
	content, err := before.encode(text)
	if err != nil {
		return err
	}
	return e.Workspace.WriteFile(ctx, name, content)
}
