package verify

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	tailSize = 8 << 10
	// startTime is shared among the commands. A missing program shows within milliseconds, a missing module within a second.
	startTime    = 3 * time.Second
	minStartTime = 250 * time.Millisecond
)

// checker runs commands one after another in one copy, so that a later one can use what an earlier one built.
type checker struct {
	open Opener
	// root is where commands see the copy, if that is known.
	root string
}

func (c checker) run(ctx context.Context, id string, commands []string) ([]*harnessv1.CheckResult, error) {
	return c.each(ctx, id, commands, c.check)
}

// start passes every command that can start.
func (c checker) start(ctx context.Context, id string, commands []string) ([]*harnessv1.CheckResult, error) {
	return c.each(ctx, id, commands, func(ctx context.Context, files Copy, command string) (*harnessv1.CheckResult, error) {
		brief, cancel := context.WithTimeout(ctx, max(minStartTime, startTime/time.Duration(len(commands))))
		defer cancel()
		result, err := c.check(brief, files, command)
		if brief.Err() != nil {
			return &harnessv1.CheckResult{Command: command, Passed: true}, ctx.Err()
		}
		if err == nil {
			result.Passed = !result.Unrunnable
		}
		return result, err
	})
}

func (c checker) each(ctx context.Context, id string, commands []string,
	do func(context.Context, Copy, string) (*harnessv1.CheckResult, error),
) ([]*harnessv1.CheckResult, error) {
	if len(commands) == 0 {
		return nil, nil
	}
	files, err := c.open(ctx, id)
	if err != nil {
		return nil, err
	}
	defer func() { _ = files.Close() }()
	results := make([]*harnessv1.CheckResult, len(commands))
	for i, command := range commands {
		if results[i], err = do(ctx, files, command); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (c checker) check(ctx context.Context, files Copy, command string) (*harnessv1.CheckResult, error) {
	var output tail
	started := time.Now()
	code, err := files.Run(ctx, command, &output)
	if ctx.Err() != nil {
		return nil, ctx.Err() // A command that was killed has not failed.
	}
	if err != nil {
		return nil, fmt.Errorf("run the check %q: %w", command, err)
	}
	result := &harnessv1.CheckResult{
		Command: command, Passed: code == 0, ExitCode: int32(code), Output: output.String(), Duration: durationpb.New(time.Since(started)),
	}
	result.Unrunnable = c.lacksProgram(code, result.Output) || code != 0 && unparsable.MatchString(result.Output)
	return result, nil
}

var (
	notFound = regexp.MustCompile(`(?m)(\S+): (?:command )?not found$|^(?:\S*/)?(?:env|make(?:\[\d+\])?): ['‘]?([^\s'’]+)['’]?: No such file or directory$`)
	notFile  = regexp.MustCompile(`(?m)(\S*/\S+): (?:No such file or directory|Permission denied|cannot execute.*|bad interpreter.*)$`)
	// Any other module may be one that the task is to write.
	noTestTool = regexp.MustCompile(`(?m)python[\d.]*: No module named (pytest|tox|nox|mypy|ruff|flake8|pylint|black|coverage|pyright)$`)
	// The shell's complaint is all the output, so it is about the check's own text.
	unparsable = regexp.MustCompile(`\A\S*bash: -c: line \d+: (?:syntax error|unexpected EOF).*\n(?:\S*bash: -c: line .*\n)*\z`)
)

// lacksProgram reports whether a command failed for want of a program that no edit of the workspace can supply.
func (c checker) lacksProgram(code int, output string) bool {
	const cannotExecute, notFoundCode = 126, 127
	switch {
	case code == 0:
		return false
	case code != notFoundCode && code != cannotExecute && !strings.Contains(output, "] Error 127"):
		return noTestTool.MatchString(output)
	}
	for _, pattern := range []*regexp.Regexp{notFound, notFile} {
		for _, match := range pattern.FindAllStringSubmatch(output, -1) {
			if !c.couldBeWritten(strings.Join(match[1:], "")) {
				return true
			}
		}
	}
	return false
}

func (c checker) couldBeWritten(program string) bool {
	switch {
	case !strings.Contains(program, "/"), strings.Contains(program, "node_modules/"), strings.Contains(program, "venv/"):
		return false
	case path.IsAbs(program):
		return c.root != "" && snapshot.Within(program, c.root)
	}
	return true
}

// tail keeps the end of what is written to it.
type tail struct {
	data []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	if t.data = append(t.data, p...); len(t.data) > 2*tailSize {
		t.data, t.cut = append([]byte(nil), t.data[len(t.data)-tailSize:]...), true
	}
	return len(p), nil
}

// String is valid UTF-8 with no NUL.
func (t *tail) String() string {
	data, prefix := t.data, ""
	if t.cut || len(data) > tailSize {
		data, prefix = data[len(data)-tailSize:], "[earlier output is cut]\n"
		// Half of a secret would get past redaction, so the word that was cut goes too.
		if end := bytes.IndexAny(data[:tailSize/2], " \n"); end >= 0 {
			data = data[end+1:]
		}
	}
	return prefix + printable(string(data))
}

func printable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\ufffd"), "\x00", "\ufffd")
}
