package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/repeats"
	"github.com/piharness/pi-harness/internal/tools/tool"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// Bash is the tool that runs the model's own shell text.
const Bash = "bash"

func bashTool(grants config.Sandbox, unconfined bool) Tool {
	network := ""
	if len(grants.Network) > 0 {
		description, _ := json.Marshal("The hosts that the command has to reach; leave it out unless it needs any. Allowed: " +
			strings.Join(grants.Network, ", "))
		network = `,"network":{"type":"array","items":{"type":"string"},"description":` + string(description) + `}`
	}
	t := Tool{
		Name: Bash,
		Description: "Run a bash command in the workspace, with no input. Returns its output and errors, up to 2000 lines " +
			"or 50 KB. Each call is a new shell, and whatever it starts ends with it.",
		Parameters: `{"type":"object","properties":{` +
			`"command":{"type":"string","description":"The command"},` +
			`"timeout":{"type":"number","description":"Seconds after which it is killed"},` +
			`"background":{"type":"string","enum":["start","stop"],"description":"Start or stop this command as one that outlasts the call, such as a server"}` +
			network + `},"required":["command"]}`,
		Unlisted: `{"cwd":{"type":"string"},"description":{"type":"string"},"network":{"type":"array","items":{"type":"string"}}}`,
		Effect:   tool.Workspace,
		Repair:   repairCommand,
		Run: func(ctx context.Context, env *Env, args tool.Args) (tool.Result, error) {
			script := args.String("command")
			if len(script) > policy.MaxScript || strings.ContainsRune(script, 0) {
				return tool.Errorf("A command must be under %d KB and hold no NUL. Put long text in a file with write.", policy.MaxScript>>10), nil
			}
			const year = 365 * 24 * 3600
			return env.runBash(ctx, workspace.Command{
				Script:  script,
				Env:     map[string]string{IdempotencyKey: env.CallID},
				Network: args.Strings("network"),
				Timeout: time.Duration(min(max(args.Number("timeout", 0), 0), year) * float64(time.Second)),
			}, args.String("background"))
		},
	}
	if unconfined {
		t.Effect = tool.External
	} else if network != "" {
		t.EffectOf = func(args tool.Args) harnessv1.Effect {
			if len(args.Strings("network")) > 0 {
				return tool.External
			}
			return tool.Workspace
		}
	}
	return t
}

// repairCommand folds the other ways of giving a command into its text, which is all that policy and people look at.
func repairCommand(args tool.Args) {
	if list, _ := args["command"].([]any); len(list) > 0 && len(list) == len(args.Strings("command")) {
		words := args.Strings("command")
		args["command"] = words[0]
		if len(words) > 1 {
			args["command"] = shellescape.QuoteCommand(words)
		}
	}
	switch args["background"] {
	case "true":
		args["background"] = "start"
	case "false", "":
		delete(args, "background")
	}
	script, isText := args["command"].(string)
	if folder, given := args["cwd"].(string); given && isText {
		delete(args, "cwd")
		if folder != "" && folder != "." {
			args["command"] = "cd -- " + shellescape.Quote(folder) + " || exit\n" + script
		}
	}
}

func commandTool(name string, declared config.Tool, unconfined bool) (Tool, error) {
	effect, ok := tool.ParseEffect(cmp.Or(declared.Effect, "external"))
	if !ok {
		return Tool{}, fmt.Errorf("tool %q: the effect must be read, workspace or external", name)
	}
	if effect != tool.External && len(declared.Network) > 0 {
		return Tool{}, fmt.Errorf("tool %q: only an external tool can have network", name)
	}
	parameters := []byte(`{"type":"object","properties":{}}`)
	if declared.Parameters != nil {
		var err error
		parameters, err = json.Marshal(declared.Parameters)
		if err != nil {
			return Tool{}, fmt.Errorf("tool %q: %w", name, err)
		}
	}
	readOnly := effect == tool.Read
	if unconfined {
		effect = tool.External
	}
	return Tool{
		Name: name, Description: declared.Description, Parameters: string(parameters), Effect: effect,
		Run: func(ctx context.Context, env *Env, args tool.Args) (tool.Result, error) {
			return env.command(ctx, workspace.Command{
				Script: declared.Command, Env: Variables(declared, env.CallID), Stdin: strings.NewReader(args.JSON()),
				ReadOnly: readOnly, Network: declared.Network, Timeout: declared.Timeout,
			})
		},
	}, nil
}

// Variables returns what a tool's command, and its contract's scripts, find in their environment.
func Variables(declared config.Tool, callID string) map[string]string {
	variables := map[string]string{IdempotencyKey: callID}
	if declared.Extension != "" {
		variables["PI_HARNESS_EXTENSION"] = declared.Extension
	}
	for _, name := range declared.Env {
		if value, ok := os.LookupEnv(name); ok {
			variables[name] = value
		}
	}
	return variables
}

func (e *Env) command(ctx context.Context, command workspace.Command) (tool.Result, error) {
	var printed output
	var stdout, stderr tool.Tail
	merged := tool.NewFolder(&printed)
	command.Output = merged
	if e.Outcome != nil {
		command.Output, command.Stderr = io.MultiWriter(merged, &stdout), io.MultiWriter(merged, &stderr)
	}
	if e.ShowLive != nil {
		defer e.ShowLive(func() string { return e.newest(merged, &printed) })()
	}
	ended, err := e.Workspace.Run(ctx, command)
	if err != nil {
		return tool.Result{}, err
	}
	if e.Outcome != nil {
		e.Outcome.ExitCode = ended.ExitCode
		e.Outcome.Stdout, _ = stdout.Text(tool.Masker{})
		e.Outcome.Stderr, _ = stderr.Text(tool.Masker{})
	}
	merged.Flush()
	text := e.fit(printed.String(), command.Script)
	e.Killed, e.NewPackages = ended.Limit != "" || gaveUpOnReply(command, ended, text), ended.NewPackages
	var notes []string
	if ended.Note != "" {
		notes = append(notes, ended.Note)
	}
	if ended.ExitCode != 0 {
		// What a command prints when it succeeds may be a file, which has to stay exact.
		text = repeats.Strip(text)
		notes = append(notes, fmt.Sprintf("The command exited with code %d.", ended.ExitCode))
	}
	return tool.Result{Output: tool.WithNotes(cmp.Or(text, "(no output)"), notes...), IsError: !ended.OK()}, nil
}
