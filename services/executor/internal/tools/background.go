package tools

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/tools/tool"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

const (
	maxJobs = 8
	// jobStartWait is long enough to see a typing mistake or a port that is taken.
	jobStartWait = time.Second
)

// runBash runs one call of bash, and keeps the workspace's background commands in step with the session's record of
// them. That record is in the journal, so it outlives a crash that they do not. A lost command is reported and not
// started again, since it may have done part of its work.
func (e *Env) runBash(ctx context.Context, command workspace.Command, background string) (result tool.Result, err error) {
	for script := range e.Workspace.Jobs() {
		if !slices.Contains(e.Background, script) {
			e.Workspace.StopJob(script) // the result of the call that started it was never stored
		}
	}
	expected := slices.DeleteFunc(slices.Clone(e.Background), func(script string) bool { return background != "" && script == command.Script })
	switch background {
	case "":
		result, err = e.command(ctx, command)
	case "stop":
		result = e.stopJob(command.Script)
	default:
		result, err = e.startJob(ctx, command, len(expected))
		if e.Workspace.Jobs()[command.Script] != nil {
			expected = append(expected, command.Script)
		}
	}
	if err != nil {
		return result, err
	}
	var notes []string
	jobs := e.Workspace.Jobs()
	running := slices.DeleteFunc(expected, func(script string) bool {
		switch job := jobs[script]; {
		case job == nil:
			notes = append(notes, fmt.Sprintf("The background command %.200q was lost in an interruption. Start it again if you need it.", script))
		case !job.Running():
			// It stays in the workspace's list until the next call, in case this one has to run again.
			notes = append(notes, strings.TrimSpace(fmt.Sprintf("The background command %.200q exited with code %d. Its output is in %s. %s",
				script, job.Result.ExitCode, job.Log, job.Result.Note)))
		default:
			return false
		}
		return true
	})
	result.Output = tool.WithNotes(result.Output, notes...)
	if !slices.Equal(running, e.Background) {
		result.Background = &harnessv1.Background{Commands: running}
	}
	return result, nil
}

func (e *Env) startJob(ctx context.Context, command workspace.Command, others int) (tool.Result, error) {
	const longestScript = 4 << 10
	switch {
	case len(command.Network) > 0:
		return tool.Errorf("Not run: a background command cannot have network."), nil
	case others >= maxJobs:
		return tool.Errorf("Not run: %d background commands are running. Stop one first.", maxJobs), nil
	case len(command.Script) > longestScript:
		return tool.Errorf("Not run: a background command must be under %d KB. Put it in a file.", longestScript>>10), nil
	}
	job, err := e.Workspace.StartJob(ctx, command)
	if err != nil {
		return tool.Result{}, err
	}
	select {
	case <-job.Ended:
		e.Workspace.StopJob(command.Script)
		note := fmt.Sprintf("It has already exited, with code %d. A server has to stay in the foreground, with no &. %s", job.Result.ExitCode, job.Result.Note)
		return tool.Result{Output: tool.WithNotes(e.recent(job), strings.TrimSpace(note)), IsError: !job.Result.OK()}, nil
	case <-ctx.Done():
		e.Workspace.StopJob(command.Script)
		return tool.Result{}, ctx.Err()
	case <-time.After(jobStartWait):
		note := "It runs in the background until you stop it or your turn ends. Its output goes to " + job.Log
		return tool.Result{Output: tool.WithNotes(e.recent(job), note)}, nil
	}
}

func (e *Env) stopJob(script string) tool.Result {
	job := e.Workspace.StopJob(script)
	if job == nil {
		return tool.Errorf("No background command has that exact text. Started: %q", e.Background)
	}
	return tool.Result{Output: tool.WithNotes(e.recent(job), "Stopped. Its output is in "+job.Log)}
}

func (e *Env) recent(job *workspace.Job) string {
	const lines = 50
	text, _ := job.Recent.Text(e.Masker)
	text, _ = tool.End(text, tool.MaxBytes/5, lines)
	return text
}
