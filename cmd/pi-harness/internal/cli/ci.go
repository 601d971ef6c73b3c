package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// ciDeadline matches the default limit on working time.
	ciDeadline   = 2 * time.Hour
	resultsLimit = 5 * time.Minute
)

// clearResults finds a folder that cannot be written before the task is paid for. It removes an earlier run's files,
// which would pass for this one's if it were refused or killed.
func clearResults(dir string) error {
	err := os.MkdirAll(dir, 0o755)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "task.json"), nil, 0o644)
	}
	for _, name := range []string{"result.patch", "unverified.patch", "summary.md", "task.json", "journal.jsonl"} {
		if err == nil {
			err = os.RemoveAll(filepath.Join(dir, name))
		}
	}
	if err != nil {
		return usagef("--output must be a folder that can be written: %v", err)
	}
	return nil
}

// writeResults leaves what a CI job keeps of a task, however it ended. Only verified work has
// a result.patch, so that no later step can apply unverified work by mistake.
func (a *app) writeResults(ctx context.Context, server *server, task *harnessv1.Task, dir string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resultsLimit)
	defer cancel()
	if dir == "" {
		home, err := local.FindHome()
		if err != nil {
			return err
		}
		dir = filepath.Join(home.Path("results"), filepath.Base(task.GetId()))
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	patch, other := "result.patch", "unverified.patch"
	if !task.GetResult().GetVerified() {
		patch, other = other, patch
	}
	files := map[string]func(io.Writer) error{
		"task.json":  func(out io.Writer) error { return writeJSON(out, task) },
		"summary.md": func(out io.Writer) error { return render.Markdown(out, task) },
		"journal.jsonl": func(out io.Writer) error {
			for event, err := range piharness.Events(ctx, server.Tasks.ListEvents, &harnessv1.ListEventsRequest{Id: task.GetId()}) {
				if err == nil {
					err = writeJSON(out, event)
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
	}
	if task.GetUsage().GetSteps() > 0 {
		files[patch] = func(out io.Writer) error {
			return repository.WritePatch(ctx, server.Client, &harnessv1.GetDiffRequest{Id: task.GetId()}, out)
		}
	}
	err := errors.Join(os.RemoveAll(filepath.Join(dir, patch)), os.RemoveAll(filepath.Join(dir, other)))
	for name, write := range files {
		err = errors.Join(err, writeFile(filepath.Join(dir, name), write))
	}
	render.Field(a.out, "Results", dir)
	return err
}

// writeFile leaves no file behind if write fails.
func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	if err := errors.Join(write(buffered), buffered.Flush(), file.Close()); err != nil {
		if info, statErr := os.Lstat(path); statErr == nil && info.Mode().IsRegular() {
			_ = os.Remove(path)
		}
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
