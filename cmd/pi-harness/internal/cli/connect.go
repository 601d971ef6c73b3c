package cli

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
)

// server is the server that a command talks to.
type server struct {
	*piharness.Client
	// address is empty for the local server.
	address string
	// outages gets the errors that the client is waiting out, as far as there is room.
	outages chan error
}

func remoteAddress() string { return strings.TrimSpace(os.Getenv(local.ServerVariable)) }

// onServer finishes a command that needs a server and sets no agent to work.
func (a *app) onServer(command *cobra.Command, action func(ctx context.Context, server *server, args []string) error) *cobra.Command {
	command.RunE = func(command *cobra.Command, args []string) error {
		server, err := a.connect(command.Context())
		if err != nil {
			return err
		}
		return action(command.Context(), server, args)
	}
	return command
}

// connect returns the server, starting the local one if there is none. It never restarts one.
func (a *app) connect(ctx context.Context) (*server, error) {
	if remoteAddress() == "" {
		home, err := local.FindHome()
		if err != nil {
			return nil, err
		}
		configPath, err := home.LastConfig()
		if err != nil {
			return nil, err
		}
		if missing := home.MissingVariables(); len(missing) > 0 {
			a.notes.Printf("Starting the local server without %s, which it last had. If a task fails for that, resume it from a shell that has it.\n", render.Some(missing))
		}
		if _, err := home.Ensure(ctx, configPath); err != nil {
			return nil, err
		}
	}
	return a.dial(true)
}

// connectToWork is connect for a command that sets agents to work, and so needs its configuration and keys
// in force. They stay so until release is called.
func (a *app) connectToWork(ctx context.Context, wanted local.ConfigRequest) (_ *server, release func(), err error) {
	release = func() {}
	if remoteAddress() == "" {
		home, err := local.FindHome()
		if err != nil {
			return nil, nil, err
		}
		wanted.Restarting = func(change string) { a.notes.Printf("Restarting the local server, because %s changed.\n", change) }
		release, err = home.Apply(ctx, wanted)
		if err != nil {
			return nil, nil, err
		}
	} else if len(wanted.Extensions) > 0 {
		return nil, nil, usagef("--extension is for the local server: ask the operator of %s to add it there, or unset %s", remoteAddress(), local.ServerVariable)
	} else if wanted.ConfigFlag != "" {
		return nil, nil, usagef("--config is for the local server, and the server at %s has its own file: leave the flag out, or unset %s", remoteAddress(), local.ServerVariable)
	}
	server, err := a.dial(true)
	if err != nil {
		release()
		return nil, nil, err
	}
	return server, release, nil
}

// dial makes the client. With restartLast, it starts the local server again should that die.
func (a *app) dial(restartLast bool) (*server, error) {
	if a.server != nil {
		return a.server, nil
	}
	s := &server{address: remoteAddress(), outages: make(chan error, 1)}
	onRetry := piharness.OnRetry(func(err error) {
		select {
		case s.outages <- err:
		default:
		}
	})
	var err error
	if token := os.Getenv(local.TokenVariable); s.address == "" {
		var home local.Home
		home, err = local.FindHome()
		if err == nil {
			s.Client, err = home.Dial(restartLast, onRetry)
		}
	} else if token == "" {
		err = fmt.Errorf("%s is set but %s is not: ask the server's admin for a token from `pi-harness token create`", local.ServerVariable, local.TokenVariable)
	} else {
		s.Client, err = piharness.Dial(s.address, token, onRetry)
	}
	if err != nil {
		return nil, exitWith(exitUsage, err)
	}
	a.server = s
	return s, nil
}

// onThisMachine reports whether the server could see this machine's files.
func (s *server) onThisMachine() bool {
	_, hostAndPort, hasScheme := strings.Cut(s.address, "://")
	if !hasScheme {
		hostAndPort = s.address
	}
	host := (&url.URL{Host: strings.TrimSuffix(hostAndPort, "/")}).Hostname()
	return s.address == "" || host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (s *server) unreachable(cause string) string {
	if s.address == "" {
		return "cannot reach the local server: " + cause + "\nSee `pi-harness server logs`."
	}
	return fmt.Sprintf("cannot reach the server at %s: %s\nCheck that it is running and that %s is right, or unset that to use the local server.", s.address, cause, local.ServerVariable)
}
