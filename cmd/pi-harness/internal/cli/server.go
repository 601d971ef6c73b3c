package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func serverCommand(a *app) *cobra.Command {
	return parent("server", "Look at or stop the local server", serverStatusCommand(a), serverStopCommand(a), serverLogsCommand(a))
}

// onHome finishes a command that works on the data folder and starts no server.
func onHome(command *cobra.Command, action func(context.Context, local.Home) error) *cobra.Command {
	command.Args = cobra.NoArgs
	command.RunE = func(command *cobra.Command, _ []string) error {
		home, err := local.FindHome()
		if err != nil {
			return exitWith(exitUsage, err)
		}
		return action(command.Context(), home)
	}
	return command
}

type serverStatus struct {
	Running    bool      `json:"running"`
	URL        string    `json:"url,omitempty"`
	Version    string    `json:"version,omitempty"`
	Home       string    `json:"home,omitempty"`
	PID        int       `json:"pid,omitempty"`
	Background bool      `json:"background,omitempty"`
	Started    time.Time `json:"started,omitzero"`
	Config     string    `json:"config,omitempty"`
}

func serverStatusCommand(a *app) *cobra.Command {
	return onHome(&cobra.Command{Use: "status", Short: "Say whether the server is running, and where; exit 1 if it is not"}, func(ctx context.Context, home local.Home) error {
		status, err := a.serverStatus(ctx, home)
		if err == nil {
			err = a.answer(status, func() { a.showStatus(status) })
		}
		if err == nil && !status.Running {
			return exitWith(exitFailed, nil)
		}
		return err
	})
}

func (a *app) serverStatus(ctx context.Context, home local.Home) (serverStatus, error) {
	if remoteAddress() != "" {
		server, err := a.dial(false)
		if err != nil {
			return serverStatus{}, err
		}
		about, err := server.Access.GetServer(ctx, &harnessv1.GetServerRequest{})
		return serverStatus{Running: true, URL: server.address, Version: about.GetVersion()}, err
	}
	record, err := home.Running()
	if errors.Is(err, local.ErrNotRunning) {
		return serverStatus{Home: string(home)}, nil
	} else if err != nil {
		return serverStatus{}, err
	}
	return statusOf(home, record), nil
}

func statusOf(home local.Home, record *local.Record) serverStatus {
	return serverStatus{Running: true, URL: "http://" + record.Address, Version: record.Version, Home: string(home),
		PID: record.PID, Background: record.Background, Started: record.Started, Config: record.Settings.ConfigPath}
}

func (a *app) showStatus(status serverStatus) {
	if !status.Running {
		a.out.Printf("The local server of %s is stopped. Any command that needs it starts it.\n", status.Home)
		return
	}
	a.out.Printf("The server is %s at %s\n", terminal.Green.Of("running"), status.URL)
	if status.PID != 0 {
		how := map[bool]string{true: "in the background", false: "under `pi-harness serve`"}[status.Background]
		render.Field(a.out, "Process", fmt.Sprintf("%d, %s, up %s", status.PID, how, render.Duration(time.Since(status.Started))))
	}
	render.Field(a.out, "Version", status.Version)
	render.Field(a.out, "Data", status.Home)
	render.Field(a.out, "Config", status.Config)
}

func serverStopCommand(a *app) *cobra.Command {
	return onHome(&cobra.Command{Use: "stop", Short: "Stop the local server; its tasks go on when it next starts"}, func(ctx context.Context, home local.Home) error {
		stopped, err := home.KeepStopped(ctx)
		if err != nil {
			return err
		}
		return a.answer(map[string]bool{"stopped": stopped}, func() {
			a.out.Printf("The local server %s.\n", map[bool]string{true: "has stopped", false: "was not running"}[stopped])
		})
	})
}

func serverLogsCommand(a *app) *cobra.Command {
	var (
		lines  uint
		follow bool
	)
	command := onHome(&cobra.Command{Use: "logs", Short: "Print the end of the local server's log"}, func(ctx context.Context, home local.Home) error {
		file, err := os.Open(home.LogPath())
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("no server has run on %s yet", home)
		} else if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		out := terminal.NewPrinter(a.stdout)
		for unfinished := ""; ; lines = 0 {
			text, err := io.ReadAll(file)
			if err != nil {
				return err
			}
			all := strings.Split(unfinished+string(text), "\n")
			all, unfinished = all[:len(all)-1], all[len(all)-1]
			if lines > 0 {
				all = all[max(0, len(all)-int(lines)):]
			}
			out.Block("", terminal.Plain.Of(strings.Join(all, "\n")))
			if !follow || out.Err() != nil {
				return out.Err()
			}
			if !sleep.For(ctx, 200*time.Millisecond) {
				return ctx.Err()
			}
		}
	})
	command.Flags().UintVarP(&lines, "lines", "n", 100, "the last `N` lines; 0 for all")
	command.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing as it grows")
	return command
}
