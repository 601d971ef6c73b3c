// Package gateway is the public face of Pi-Harness: gRPC, REST, event streams and metrics, on one port.
//
// It keeps no state, so any replica can answer any call, and a client whose replica goes away loses nothing.
package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/test/bufconn"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/api"
	"github.com/piharness/pi-harness/services/gateway/internal/forges"
)

const (
	// stopLimit is how long calls in progress get once the gateway stops. Those that wait are ended at once.
	stopLimit     = 5 * time.Second
	snapshotCache = 64 << 20
	// A gRPC client has one connection, and may wait on it for each of its tasks.
	maxCallsOnConnection = 100_000
	// uploadWindow keeps a distant client sending while it waits for acknowledgements.
	uploadWindow = 3 << 20
)

// Config is what a gateway needs.
type Config struct {
	Harness    *config.Config
	Log        *slog.Logger
	Tracing    *telemetry.Tracing
	Listener   net.Listener
	Links      *service.Links
	Checkpoint string
	NATS       *nats.Conn

	// AdminToken is an admin of the tenant "default" that also manages every other tenant's tokens.
	// Without one, only stored tokens work.
	AdminToken string
	// LocalSources says that the executors run on the machine of the default tenant's admins.
	LocalSources bool
	// TLS, when set, is required of every connection.
	TLS *tls.Config
}

// Run serves until ctx ends, and returns once the calls in progress have.
func Run(ctx context.Context, cfg Config) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer func() { _ = cfg.Listener.Close() }()
	checkpoint, err := cfg.Links.Dial(cfg.Checkpoint)
	if err != nil {
		return fmt.Errorf("reach the checkpoint service: %w", err)
	}
	defer func() { _ = checkpoint.Close() }()
	store := journal.New(checkpoint)
	stalls := new(api.Stalls)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { stalls.Follow(ctx, store.Journal) })
	backend := &api.Backend{
		Harness: cfg.Harness, Log: cmp.Or(cfg.Log, slog.Default()), Tracing: cfg.Tracing, Store: store, NATS: cfg.NATS,
		Guard:     access.NewGuard(store.Tokens, cfg.AdminToken, cfg.Harness.API.RequestsPerSecond, stalls.Outage),
		Stalls:    stalls,
		Snapshots: snapshot.NewCache(snapshotCache), LocalSources: cfg.LocalSources, Draining: ctx,
	}
	backend.Forges = forges.New(cfg.Harness.Forges, backend.Tasks(), store.Forges, cfg.NATS, backend.Log)
	stalls.OfForges = backend.Forges.Stalls
	background.Go(func() { backend.Forges.Run(ctx) })

	status := health.NewServer()
	calls := newGRPCServer(backend, status)
	defer calls.Stop()
	// REST and the console reach the API through memory.
	memory := bufconn.Listen(256 << 10)
	go func() { _ = calls.Serve(memory) }()
	self, err := dialSelf(memory)
	if err != nil {
		return err
	}
	defer func() { _ = self.Close() }()
	handler, err := routes(ctx, backend, self)
	if err != nil {
		return err
	}
	web := newHTTPServer(withGRPC(calls, handler), cfg.TLS, backend.Log)

	failed := make(chan error, 1)
	go func() {
		if cfg.TLS != nil {
			failed <- web.ServeTLS(cfg.Listener, "", "")
		} else {
			failed <- web.Serve(cfg.Listener)
		}
	}()
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	stop()
	status.Shutdown()
	defer time.AfterFunc(stopLimit, func() { _ = web.Close() }).Stop()
	_ = web.Shutdown(context.Background())
	return err
}

func newGRPCServer(backend *api.Backend, status *health.Server) *grpc.Server {
	server := grpc.NewServer(append(backend.Interceptors(), grpc.MaxRecvMsgSize(api.MaxRequest))...)
	backend.Register(server)
	grpc_health_v1.RegisterHealthServer(server, status)
	reflection.Register(server)
	return server
}

func dialSelf(memory *bufconn.Listener) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///gateway",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return memory.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2*service.MaxMessage)),
		grpc.WithStaticStreamWindowSize(1<<20),
		grpc.WithStaticConnWindowSize(16<<20),
	)
}

func newHTTPServer(handler http.Handler, secure *tls.Config, log *slog.Logger) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler: handler, Protocols: &protocols, TLSConfig: secure,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxCallsOnConnection, SendPingTimeout: time.Minute,
			MaxReceiveBufferPerConnection: uploadWindow, MaxReceiveBufferPerStream: uploadWindow,
		},
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(withoutHandshakes{log.Handler()}, slog.LevelWarn),
	}
}

// withoutHandshakes keeps a load balancer's TCP checks out of the log.
type withoutHandshakes struct{ slog.Handler }

func (h withoutHandshakes) Handle(ctx context.Context, record slog.Record) error {
	if strings.Contains(record.Message, "TLS handshake error") {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}
