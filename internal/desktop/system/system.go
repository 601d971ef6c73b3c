// Package system is all that differs between Linux, macOS and Windows: the desktop, the socket and start at login.
//
// It works the desktop through each system's usual helper programs. A caller's text reaches them as an argument, a
// variable or input, and never as part of a script.
package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/shorten"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

// Need is something that a tool needs of the system.
type Need struct {
	Name string `json:"name"`
	For  string `json:"for"`
	// Problem is empty if it is there, and otherwise says what to do.
	Problem string `json:"problem,omitempty"`
}

func program(name, purpose, advice string) Need {
	need := Need{Name: name, For: purpose}
	if _, err := exec.LookPath(name); err != nil {
		need.Problem = "not found: " + advice
	}
	return need
}

// FindBrowser returns the installed Chromium or Chrome.
func FindBrowser() (string, error) {
	for _, name := range browsers() {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("no Chromium or Chrome was found: install one, or name it under `browser` in desktop.yaml")
}

// MaxOutput bounds what a helper may print.
const MaxOutput = 10 << 20

// ErrTooLarge says that a helper printed more than MaxOutput.
var ErrTooLarge = errors.New("over 10 MB")

// output runs a helper to its end.
func output(cmd *exec.Cmd) (string, error) {
	stdout := shorten.Buffer{Limit: MaxOutput, Refusal: ErrTooLarge}
	var stderr tool.Tail
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 5*time.Second
	if err := cmd.Run(); stdout.Over {
		return "", ErrTooLarge
	} else if err != nil {
		said, _ := stderr.Text(tool.Masker{})
		return "", helperError(cmd, err, said)
	}
	return string(stdout.Kept), nil
}

func helperError(cmd *exec.Cmd, err error, said string) error {
	said = strings.TrimSpace(tool.Head(said, 500))
	if said != "" {
		said = ": " + said
	}
	return fmt.Errorf("%s failed (%w)%s; `pi-harness desktop doctor` may say why", filepath.Base(cmd.Args[0]), err, said)
}

// Launch starts a program that outlives the call, and reports a failure that comes at once.
func Launch(args ...string) error {
	const settle = 300 * time.Millisecond
	cmd := exec.Command(args[0], args[1:]...)
	cmd.SysProcAttr = detached()
	if err := cmd.Start(); err != nil {
		return helperError(cmd, err, "")
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		if err != nil {
			return helperError(cmd, err, "")
		}
	case <-time.After(settle):
	}
	return nil
}

// Screenshot returns the screen as a PNG.
func Screenshot(ctx context.Context) ([]byte, error) {
	dir, err := os.MkdirTemp("", "pi-harness-screen")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "screen.png")
	if _, err := output(captureTo(ctx, path)); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}

// Login is what makes the system start a command when its user logs in.
type Login struct {
	Path string `json:"path"`
	Text string `json:"text"`
	// encode, if set, gives the bytes that the system wants for Text.
	encode          func(string) []byte
	enable, disable [][]string
}

// Install writes the file and starts the command.
func (l Login) Install(ctx context.Context) error {
	data := []byte(l.Text)
	if l.encode != nil {
		data = l.encode(l.Text)
	}
	if err := os.MkdirAll(filepath.Dir(l.Path), 0o700); err != nil {
		return err
	}
	if _, err := os.Stat(l.Path); err == nil {
		_ = runAll(ctx, l.disable) // an earlier installation need not be running
	}
	if err := os.WriteFile(l.Path, data, 0o600); err != nil {
		return err
	}
	return runAll(ctx, l.enable)
}

// Uninstall stops the command and removes the file.
func (l Login) Uninstall(ctx context.Context) error {
	if _, err := os.Stat(l.Path); err != nil {
		return fmt.Errorf("start at login is not set up: %w", err)
	}
	return errors.Join(runAll(ctx, l.disable), os.Remove(l.Path))
}

func runAll(ctx context.Context, commands [][]string) (err error) {
	for _, args := range commands {
		_, failure := output(exec.CommandContext(ctx, args[0], args[1:]...))
		err = errors.Join(err, failure)
	}
	return err
}
