package tools

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

// job is a command that has been allowed.
type job struct {
	args           []string
	stdin          string
	timeout        time.Duration
	stdout, stderr tool.Tail
	exitCode       int
	note           string
}

func shellExec(s *settings.Settings) Tool {
	allowed := strings.Join(s.Commands, ", ")
	return Tool{
		Method: "shell/exec", Acts: true,
		Description: "Run a program on the user's computer with no shell, no network and none of the user's files, " +
			"in an empty folder that is removed afterwards. Only these may run: " + allowed,
		Properties: `"args": {"type": "array", "items": {"type": "string"}, "minItems": 1, "description": "The program and its arguments"},
			"stdin": {"type": "string"},
			"timeout": {"type": "number", "exclusiveMinimum": 0, "maximum": 100, "description": "In seconds. The default is 30."}`,
		Required: []string{"args"},
		Run: func(ctx context.Context, env *Env, args tool.Args) (_ any, err error) {
			j := &job{args: args.Strings("args"), stdin: args.String("stdin"), timeout: time.Duration(args.Number("timeout", 30) * float64(time.Second))}
			if line := strings.Join(j.args, " "); len(line) > policy.MaxScript {
				return nil, tooLarge("the arguments are over %d KB: pass long text as stdin", policy.MaxScript>>10)
			} else if strings.ContainsRune(line, 0) {
				return nil, badParams("an argument cannot hold a NUL")
			}
			var command policy.Command
			for _, word := range j.args {
				command = append(command, policy.Word{Text: word})
			}
			if !slices.ContainsFunc(s.Commands, command.Matches) {
				return nil, notAllowed("%.200q fits none of the commands that desktop.yaml lists: %s", command, allowed)
			}
			j.args[0], err = Program(s, j.args[0])
			if err != nil {
				return nil, err
			}
			env.Progress("running")
			if err := j.run(ctx, s); err != nil {
				return nil, err
			}
			stdout, cut := j.stdout.Text(tool.Masker{})
			stderr, alsoCut := j.stderr.Text(tool.Masker{})
			return object{"exit_code": j.exitCode, "stdout": stdout, "stderr": stderr, "truncated": cut || alsoCut, "note": j.note}, nil
		},
	}
}
