// Package tools holds what an agent can do on a desktop. A new tool is a file here and a line in all.
//
// A tool's result is JSON. It reports its own failure as a *jsonrpc.Error: any other error is a fault of the
// machinery, and counts towards the tool's circuit breaker.
package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image/png"
	"strings"

	"github.com/piharness/pi-harness/internal/desktop/browser"
	"github.com/piharness/pi-harness/internal/desktop/jsonrpc"
	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/tools/tool"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

var all = []func(*settings.Settings) Tool{
	clipboardRead, clipboardWrite,
	fileList, fileStat, fileRead, fileWrite,
	appOpen, appWaitForWindow,
	screenshotCapture,
	shellExec,
	browserTabs, browserNavigate, browserText, browserScreenshot,
	notificationSend,
}

// Env is what one call runs in.
type Env struct {
	Browser *browser.Browser
	// Place is the call's `path` argument, checked and resolved.
	Place    Place
	Progress func(message string)
}

// Tool is one method of the daemon.
type Tool struct {
	Method      string
	Description string
	// Properties is the members of the JSON Schema of its parameters. One named path becomes Env.Place.
	Properties string
	Required   []string
	// Acts says that it changes something, and Waits that it takes no slot because it mostly sleeps.
	Acts, Waits bool
	// Grant is what the user must have granted, if anything.
	Grant string
	Run   func(ctx context.Context, env *Env, args tool.Args) (any, error)
}

// Set is the tools, each with its entry in a registry.
type Set struct {
	tool.Registry[*Env]
	ByMethod map[string]Tool
}

// Name returns a method's name for models, which take no slash.
func Name(method string) string { return strings.Replace(method, "/", "_", 1) }

// Method is the inverse of Name.
func Method(name string) string { return strings.Replace(name, "_", "/", 1) }

// New returns every tool, described in terms of these settings.
func New(s *settings.Settings) (*Set, error) {
	set := &Set{ByMethod: map[string]Tool{}}
	for _, build := range all {
		t := build(s)
		set.ByMethod[t.Method] = t
		required, _ := json.Marshal(append([]string{}, t.Required...)) // strings always encode
		entry := tool.Tool[*Env]{
			Name: Name(t.Method), Description: t.Description, Effect: tool.Read, Run: t.run,
			Parameters: fmt.Sprintf(`{"type": "object", "properties": {%s}, "required": %s, "additionalProperties": false}`, t.Properties, required),
		}
		if t.Acts {
			entry.Effect = tool.External
		}
		if err := set.Add(entry); err != nil {
			return nil, err
		}
	}
	return set, nil
}

func (t Tool) run(ctx context.Context, env *Env, args tool.Args) (result tool.Result, err error) {
	value, err := t.Run(ctx, env, args)
	if err != nil {
		return result, err
	}
	if shot, ok := value.(picture); ok {
		result.Images = []*harnessv1.Image{{MediaType: "image/png", Data: shot}}
		size, err := png.DecodeConfig(bytes.NewReader(shot))
		if err != nil {
			return result, fmt.Errorf("the picture is damaged: %w", err)
		}
		value = object{"media_type": "image/png", "width": size.Width, "height": size.Height, "data": []byte(shot)}
	}
	result.Output = tool.Args(value.(object)).JSON()
	return result, nil
}

// A tool returns an object, or a picture in PNG.
type (
	object  = map[string]any
	picture []byte
)

func failed(format string, a ...any) error { return jsonrpc.Errorf(jsonrpc.Failed, format, a...) }
func notAllowed(format string, a ...any) error {
	return jsonrpc.Errorf(jsonrpc.NotAllowed, format, a...)
}
func tooLarge(format string, a ...any) error { return jsonrpc.Errorf(jsonrpc.TooLarge, format, a...) }
func badParams(format string, a ...any) error {
	return jsonrpc.Errorf(jsonrpc.InvalidParams, format, a...)
}
