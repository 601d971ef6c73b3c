package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"

	"github.com/piharness/pi-harness/internal/platform/telemetry"
	"github.com/piharness/pi-harness/internal/platform/version"
)

// Env is what Main makes ready for a service.
type Env struct {
	// Name is the replica's, stable across restarts.
	Name       string
	Log        *slog.Logger
	Tracing    *telemetry.Tracing
	Listener   net.Listener
	Links      *Links
	Checkpoint string

	natsFlags natsFlags
	nats      *nats.Conn
}

// usageError makes the process exit with status 2.
type usageError struct{ error }

// Main is the whole of a service's main function. Every flag, those that addFlags defines included, can be
// given as a variable too: --database-url is PI_HARNESS_DATABASE_URL. The first SIGTERM or SIGINT ends run's
// context, and a second ends the process. load reads what the service needs of the --config file, whose path may be "".
func Main[C any](name string, load func(path string) (C, error), addFlags func(*pflag.FlagSet), run func(context.Context, *Env, C) error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop)
	err := start(ctx, name, os.Args[1:], load, addFlags, run)
	if err == nil || errors.Is(err, pflag.ErrHelp) || ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return
	}
	fmt.Fprintf(os.Stderr, "pi-harness-%s: %v\n", name, err)
	if errors.As(err, new(usageError)) {
		os.Exit(2)
	}
	os.Exit(1)
}

func start[C any](ctx context.Context, service string, args []string, load func(string) (C, error), addFlags func(*pflag.FlagSet), run func(context.Context, *Env, C) error) error {
	flags, err := parseFlags(service, args, addFlags)
	if errors.Is(err, pflag.ErrHelp) {
		return err
	} else if err != nil {
		return usageError{err}
	}
	if flags.version {
		fmt.Println(version.String())
		return nil
	}
	PaceCollector()
	env := &Env{Name: flags.name, Checkpoint: flags.checkpoint, natsFlags: flags.nats}
	env.Links, err = OverNetwork(service, os.Getenv(CredentialVariable))
	if err != nil {
		return usageError{err}
	}
	settings, err := load(flags.config)
	if err != nil {
		return usageError{err}
	}
	env.Listener, err = Listen(flags.listen, "--listen")
	if err != nil {
		return err
	}
	port := &servedListener{Listener: env.Listener}
	env.Listener = port
	defer func() { _ = port.Close() }()
	if env.Name == "" {
		host, _ := os.Hostname()
		env.Name = fmt.Sprintf("%s-%s-%d", service, host, env.Listener.Addr().(*net.TCPAddr).Port)
	}
	env.Log = slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: flags.level})).With("service", service, "name", env.Name)
	slog.SetDefault(env.Log)
	env.Tracing, err = telemetry.Setup(ctx)
	if err != nil {
		return usageError{err}
	}
	defer func() { _ = env.Tracing.Shutdown(ctx) }()
	if flags.metricsListen != "" {
		listener, err := Listen(flags.metricsListen, "--metrics-listen")
		if err != nil {
			return err
		}
		server := &http.Server{Handler: monitoring(ctx, port), ReadHeaderTimeout: 10 * time.Second}
		go func() { _ = server.Serve(listener) }()
		defer func() { _ = server.Close() }()
	}
	defer func() { env.nats.Close() }() // A nil connection can be closed too.

	env.Log.Info("starting", "address", env.Listener.Addr().String(), "version", version.String())
	return run(ctx, env, settings)
}

// Listen opens a TCP port. If it is taken, the error names the flag that chooses another.
func Listen(address, flag string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	// A child that a killed predecessor was just forking holds its port for a moment longer.
	for deadline := time.Now().Add(time.Second); errors.Is(err, syscall.EADDRINUSE) && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
		listener, err = net.Listen("tcp", address)
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use: stop what listens there, or choose another address with %s", address, flag)
	}
	return listener, err
}

// servedListener notes when its service begins to take connections.
type servedListener struct {
	net.Listener
	served atomic.Bool
}

func (l *servedListener) Accept() (net.Conn, error) {
	l.served.Store(true)
	return l.Listener.Accept()
}

// monitoring is ready from when port is served until ctx ends, and healthy throughout.
func monitoring(ctx context.Context, port *servedListener) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if ctx.Err() != nil {
			http.Error(w, "draining", http.StatusServiceUnavailable)
		} else if !port.served.Load() {
			http.Error(w, "starting", http.StatusServiceUnavailable)
		}
	})
	return mux
}
