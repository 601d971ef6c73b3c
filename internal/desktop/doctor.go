package desktop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/desktop/system"
	"github.com/piharness/pi-harness/internal/desktop/tools"
)

// Report is what a desktop has and lacks.
type Report struct {
	Needs  []system.Need   `json:"needs"`
	Grants map[string]bool `json:"grants"`
	// Daemon is the running daemon's health, or nil.
	Daemon json.RawMessage `json:"daemon"`
}

// Examine looks at the settings and at all that the tools need.
func Examine(ctx context.Context, s *settings.Settings) Report {
	report := Report{Needs: system.Needs(ctx), Grants: map[string]bool{}, Daemon: askHealth(ctx, Socket(s))}
	add := func(name, purpose string, err error) {
		need := system.Need{Name: name, For: purpose}
		if err != nil {
			need.Problem = err.Error()
		}
		report.Needs = append(report.Needs, need)
	}
	_, err := browserCommand(s)
	add("Chromium", "browser/*", err)
	_, err = tools.Sandbox()
	add("sandbox", "shell/exec", err)
	for _, folder := range s.Folders {
		add(folder, "file/*", checkFolder(s.Expand(folder)))
	}
	for name, command := range s.Apps {
		_, err = tools.Program(s, command[0])
		add(name, "app/open", err)
	}
	add(settings.FileName, "the daemon", Check(s))
	for _, name := range settings.Grants {
		report.Grants[name] = s.Granted(name)
	}
	return report
}

// Check says what in the settings would keep a daemon from starting.
func Check(s *settings.Settings) error {
	_, err := newDaemon(s, nil)
	for _, file := range []string{s.Fleet.TokenFile, s.TCP.TokenFile} {
		if err == nil && file != "" {
			_, err = s.Token(file)
		}
	}
	return err
}

func checkFolder(path string) error {
	folder, err := os.Open(path)
	if err == nil {
		defer func() { _ = folder.Close() }()
		_, err = folder.ReadDir(1)
	}
	if err == nil || errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("%w: make it, let this program use it, or change `folders` in %s", err, settings.FileName)
}

func askHealth(ctx context.Context, socket string) json.RawMessage {
	conn, err := system.Dial(ctx, socket)
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	var reply struct{ Result json.RawMessage }
	_, _ = io.WriteString(conn, `{"jsonrpc": "2.0", "id": 1, "method": "daemon/health"}`+"\n")
	_ = json.NewDecoder(conn).Decode(&reply) // no answer is no daemon
	return reply.Result
}
