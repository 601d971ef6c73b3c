// Package command is `pi-harness desktop`. It stands apart from the rest of the command line so that it builds for Windows.
package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/internal/desktop"
	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/desktop/system"
)

type action func(command *cobra.Command, s *settings.Settings, args []string) error

// New returns the command. It takes a --json flag from its parent.
func New() *cobra.Command {
	var dir, socket string
	with := func(command *cobra.Command, act action) *cobra.Command {
		if command.Args == nil {
			command.Args = cobra.NoArgs
		}
		command.RunE = func(command *cobra.Command, args []string) error {
			s, err := settings.Load(dir)
			if err == nil && socket != "" {
				s.Socket, err = filepath.Abs(s.Expand(socket))
			}
			if err != nil {
				return err
			}
			return act(command, s, args)
		}
		return command
	}
	root := with(&cobra.Command{Use: "desktop", Short: "Let agents work this computer's files, clipboard, screen and browser"}, serve)
	root.PersistentFlags().StringVar(&socket, "socket", "", "the socket to listen on (default: desktop.sock in the daemon's folder)")
	root.PersistentFlags().StringVar(&dir, "dir", "", "the daemon's folder, with desktop.yaml and the audit log (default: ~/.pi-harness-desktop)")
	grants := strings.Join(settings.Grants, "|") + "..."
	names := cobra.MatchAll(cobra.MinimumNArgs(1), cobra.OnlyValidArgs)
	installer := with(&cobra.Command{Use: "install", Short: "Start the daemon now and at every login"}, install)
	installer.Flags().Bool("print", false, "print the file that would be written, and change nothing")
	root.AddCommand(
		with(&cobra.Command{Use: "doctor", Short: "Say which permissions and helper programs are missing"}, doctor),
		with(&cobra.Command{Use: "grant " + grants, Short: "Let agents use the screen, the clipboard or the browser", Args: names, ValidArgs: settings.Grants}, grant(true)),
		with(&cobra.Command{Use: "revoke " + grants, Short: "Take a grant back", Args: names, ValidArgs: settings.Grants}, grant(false)),
		installer,
		with(&cobra.Command{Use: "uninstall", Short: "Stop the daemon, and no longer start it at login"}, uninstall),
	)
	return root
}

func answer(command *cobra.Command, value any, text string) (err error) {
	if asJSON, _ := command.Flags().GetBool("json"); asJSON {
		return json.NewEncoder(command.OutOrStdout()).Encode(value)
	}
	_, err = fmt.Fprint(command.OutOrStdout(), text)
	return err
}

func serve(command *cobra.Command, s *settings.Settings, _ []string) error {
	return desktop.Run(command.Context(), s, slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil)))
}

func grant(granted bool) action {
	return func(command *cobra.Command, s *settings.Settings, names []string) error {
		for _, name := range names {
			if err := s.SetGrant(name, granted); err != nil {
				return err
			}
		}
		now := slices.DeleteFunc(slices.Clone(settings.Grants), func(name string) bool { return !s.Granted(name) })
		text := "Nothing is granted.\n"
		if len(now) > 0 {
			text = "Granted: " + strings.Join(now, ", ") + ".\n"
		}
		return answer(command, map[string]any{"granted": now}, text)
	}
}

func doctor(command *cobra.Command, s *settings.Settings, _ []string) error {
	report := desktop.Examine(command.Context(), s)
	var text strings.Builder
	var missing []string
	for _, need := range report.Needs {
		if need.Problem == "" {
			fmt.Fprintf(&text, "ok       %s\n", need.Name)
		} else {
			fmt.Fprintf(&text, "missing  %s, for %s: %s\n", need.Name, need.For, need.Problem)
			missing = append(missing, need.Name)
		}
	}
	for _, name := range settings.Grants {
		if report.Grants[name] {
			fmt.Fprintf(&text, "granted  %s\n", name)
		} else {
			fmt.Fprintf(&text, "off      %s: to allow it, run `pi-harness desktop grant %[1]s`\n", name)
		}
	}
	if report.Daemon == nil {
		fmt.Fprintf(&text, "stopped  no daemon answers on %s\n", desktop.Socket(s))
	} else {
		fmt.Fprintf(&text, "running  %s\n", report.Daemon)
	}
	err := answer(command, report, text.String())
	if len(missing) > 0 {
		err = errors.Join(err, fmt.Errorf("some tools will not work without: %s", strings.Join(missing, ", ")))
	}
	return err
}

func atLogin(command *cobra.Command, s *settings.Settings) (system.Login, error) {
	program, err := os.Executable()
	if err != nil {
		return system.Login{}, err
	}
	line := slices.Concat([]string{program}, strings.Fields(command.Parent().CommandPath())[1:], []string{"--dir", s.Dir})
	if s.Socket != "" {
		line = append(line, "--socket", s.Socket)
	}
	return system.AtLogin(line, s.Dir)
}

func install(command *cobra.Command, s *settings.Settings, _ []string) error {
	login, err := atLogin(command, s)
	if err != nil {
		return err
	}
	if printOnly, _ := command.Flags().GetBool("print"); printOnly {
		return answer(command, login, login.Text)
	}
	if err := errors.Join(desktop.Check(s), os.MkdirAll(s.Dir, 0o700)); err != nil {
		return err
	}
	if err := login.Install(command.Context()); err != nil {
		return err
	}
	return answer(command, login, "Wrote "+login.Path+". The daemon starts now and at every login.\n")
}

func uninstall(command *cobra.Command, s *settings.Settings, _ []string) error {
	login, err := atLogin(command, s)
	if err == nil {
		err = login.Uninstall(command.Context())
	}
	if err != nil {
		return err
	}
	return answer(command, login, "Removed "+login.Path+".\n")
}
