// Package git runs the git binary, either in a user's repository under the user's configuration, or in a private
// repository that reads no configuration at all. Hooks never run.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/files/tempdir"
)

// Repo is where and how git runs.
type Repo struct {
	Dir     string
	env     []string
	options []string
}

// Error is a git command that ran and failed.
type Error struct {
	Command string
	Code    int
	Stderr  string
}

func (e *Error) Error() string {
	return fmt.Sprintf("git %s failed with status %d: %s", e.Command, e.Code, e.Stderr)
}

// ExitCode returns the status of the git command behind err, or -1 if there is none.
func ExitCode(err error) int {
	if failed, ok := errors.AsType[*Error](err); ok {
		return failed.Code
	}
	return -1
}

// locating lists the variables by which a surrounding git, as in a hook, would point ours at its own repository.
var locating = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX", "GIT_NAMESPACE",
	"GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_GLOB_PATHSPECS", "GIT_ICASE_PATHSPECS", "GIT_NOGLOB_PATHSPECS",
}

// New returns the repository at dir, for a git that has exactly these variables.
func New(dir string, env []string) Repo {
	return Repo{Dir: dir, env: env}.
		WithEnv("LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0", "GIT_LITERAL_PATHSPECS=1").
		WithConfig("core.hooksPath="+os.DevNull, "gc.auto=0", "maintenance.auto=false")
}

// User returns the user's repository at dir. Commands that only read it leave its index alone.
func User(dir string) Repo {
	return New(dir, slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(locating, name)
	}))
}

// Private makes an empty repository in a temporary folder, which remove deletes.
func Private() (repo Repo, remove func(), err error) {
	home, remove, err := tempdir.Make("git")
	if err != nil {
		return Repo{}, nil, err
	}
	dir := filepath.Join(home, "repo")
	for _, folder := range []string{"objects", "refs"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(dir, ".git", folder), 0o700))
	}
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, ".git", "HEAD"), []byte("ref: refs/heads/main\n"), 0o600)); err != nil {
		remove()
		return Repo{}, nil, err
	}
	return New(dir, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "GIT_CEILING_DIRECTORIES=" + home,
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1",
	}), remove, nil
}

// In returns r with another working folder.
func (r Repo) In(dir string) Repo {
	r.Dir = dir
	return r
}

// WithEnv returns r with more NAME=value variables.
func (r Repo) WithEnv(variables ...string) Repo {
	r.env = slices.Concat(r.env, variables)
	return r
}

// WithConfig returns r with more key=value settings. They show in the process list.
func (r Repo) WithConfig(settings ...string) Repo {
	for _, setting := range settings {
		r.options = slices.Concat(r.options, []string{"-c", setting})
	}
	return r
}

// Pipe runs a command. Either of stdin and stdout may be nil.
func (r Repo) Pipe(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", slices.Concat(r.options, args)...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = r.Dir, r.env, stdin, stdout, &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // Git then removes its lock files.
	cmd.WaitDelay = 5 * time.Second
	err := cmd.Run()
	exit, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case ran:
		tail := stderr.Bytes()[max(0, stderr.Len()-2000):]
		return &Error{Command: args[0], Code: exit.ExitCode(), Stderr: strings.ToValidUTF8(strings.TrimSpace(string(tail)), "?")}
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("git is needed: install version 2.38 or later and put it on PATH: %w", err)
	}
	return fmt.Errorf("run git %s: %w", args[0], err)
}

// Feed runs a command on input, and returns its output even if it fails.
func (r Repo) Feed(ctx context.Context, input string, args ...string) (string, error) {
	var stdin io.Reader
	if input != "" {
		stdin = strings.NewReader(input)
	}
	var stdout strings.Builder
	err := r.Pipe(ctx, stdin, &stdout, args...)
	return stdout.String(), err
}

// Run runs a command, and returns its output less the last newline.
func (r Repo) Run(ctx context.Context, args ...string) (string, error) {
	output, err := r.Feed(ctx, "", args...)
	return strings.TrimSuffix(output, "\n"), err
}

// Records runs a command whose output is records that each end in NUL.
func (r Repo) Records(ctx context.Context, args ...string) ([]string, error) {
	output, err := r.Feed(ctx, "", args...)
	return Split(output), err
}

// Split cuts records that each end in NUL.
func Split(output string) []string {
	records := strings.Split(output, "\x00")
	return records[:len(records)-1]
}

// Join is the inverse of Split.
func Join(records []string) string {
	if len(records) == 0 {
		return ""
	}
	return strings.Join(records, "\x00") + "\x00"
}

// Getenv returns a variable as git sees it.
func (r Repo) Getenv(name string) string {
	for _, variable := range slices.Backward(r.env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
