package cli

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local/allinone"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/platform/service"
)

type serveOptions struct {
	listen, config string
	extensions     []string
	background     bool
	level          slog.Level
}

func serveCommand(a *app) *cobra.Command {
	o := &serveOptions{}
	command := onHome(&cobra.Command{
		Use:   "serve",
		Short: "Run the whole server in one process, in the foreground",
		Long: `Run the four services in one process, with NATS embedded and a Postgres managed in the data folder,
or the database of PI_HARNESS_DATABASE_URL. gRPC, REST and the web console share the one port. The admin token is PI_HARNESS_TOKEN, or else the one kept in the data folder.`,
	}, func(ctx context.Context, home local.Home) error { return a.serve(ctx, home, o) })
	flags := command.Flags()
	flags.StringVar(&o.listen, "listen", "127.0.0.1:7420", "the `ADDRESS` to listen on")
	addConfigFlag(flags, &o.config)
	addExtensionFlag(flags, &o.extensions)
	flags.TextVar(&o.level, "log-level", slog.LevelInfo, "the lowest `LEVEL` to log: debug, info, warn or error")
	flags.BoolVar(&o.background, "background", false, "run as a server that another command started")
	_ = flags.MarkHidden("background")
	return command
}

func (a *app) serve(ctx context.Context, home local.Home, o *serveOptions) error {
	server := allinone.Server{Home: home, Background: o.background, Token: strings.TrimSpace(os.Getenv(local.TokenVariable))}
	configPath, err := home.ResolveConfig(o.config)
	if err == nil {
		o.extensions, err = extensionsFor(home, "", o.extensions)
	}
	if err == nil {
		server.Harness, server.Settings, err = home.LoadConfig(configPath, o.extensions...)
	}
	if err == nil {
		err = home.Create()
	}
	if err == nil {
		server.Listener, err = service.Listen(o.listen, "--listen")
	}
	if err != nil {
		return exitWith(exitUsage, err)
	}

	// A background server's standard error is the log already.
	logTo := func(w io.Writer) slog.Handler {
		return slog.NewJSONHandler(terminal.JSONWriter{Writer: w}, &slog.HandlerOptions{Level: o.level})
	}
	logs := logTo(os.Stderr)
	if !o.background {
		file, err := home.OpenLog()
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		// Each has its own handler, so that the terminal is still told when the file's disk is full.
		logs = slog.NewMultiHandler(logTo(file), logs)
	}
	server.Log = slog.New(logs)
	slog.SetDefault(server.Log)
	server.Ready = func(record local.Record) {
		if !o.background {
			a.greet(ctx, home, server, record)
		}
	}
	if err := server.Run(ctx); err != nil {
		return exitWith(exitFailed, err)
	}
	return nil
}

func (a *app) greet(ctx context.Context, home local.Home, server allinone.Server, record local.Record) {
	_ = a.answer(statusOf(home, &record), func() {
		a.out.Printf("Pi-Harness is listening on %s\n", terminal.Bold.Of("http://"+record.Address))
		if link, err := consoleLink(ctx, "http://"+record.Address, record.Token); err == nil {
			render.Field(a.out, "Console", link)
		} else {
			render.Field(a.out, "Console", err.Error())
		}
		render.Field(a.out, "Data", string(home))
		render.Field(a.out, "Config", record.Settings.ConfigPath)
		if server.Token == "" {
			render.Field(a.out, "Token", "in "+home.Path("token"))
		}
	})
	if _, _, err := server.Harness.ModelNamed(""); err != nil && len(server.Harness.Models) == 0 {
		a.notes.Printf("%s\n", terminal.Yellow.Of("Tasks cannot run: "+err.Error()))
	}
	if !server.Listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		a.notes.Printf("%s\n", terminal.Yellow.Of("This port has no TLS, so tokens cross the network in the clear. Put a TLS proxy in front of it."))
	}
}
