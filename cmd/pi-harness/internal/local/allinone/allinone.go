// Package allinone runs the four services in one process, on a data folder, with NATS embedded and a
// managed Postgres, unless the environment names a database. The gateway's port is the only one that it opens.
package allinone

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/postgres"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	"github.com/piharness/pi-harness/internal/platform/version"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint"
)

// Server is what Run needs.
type Server struct {
	Home     local.Home
	Harness  *config.Config
	Settings local.Settings
	// Listener is the gateway's. Run closes it.
	Listener net.Listener
	// Token is the admin's. If it is empty, the data folder's own is used.
	Token string
	// Background says that a command started the server and holds the turn for it.
	Background bool
	Log        *slog.Logger
	// Ready is called once a task can run.
	Ready func(local.Record)
}

// Run serves until ctx ends or a service fails, and returns once everything has stopped.
func (s Server) Run(ctx context.Context) (err error) {
	defer func() { _ = s.Listener.Close() }()
	claim, err := s.Home.Claim(ctx, s.Background)
	if err != nil {
		return err
	}
	defer claim.Release()
	s.Listener = unpublishingListener{s.Listener, claim}
	if s.Token == "" {
		s.Token, err = s.Home.AdminToken()
		if err != nil {
			return fmt.Errorf("keep the admin token: %w", err)
		}
	}
	tracing, err := telemetry.Setup(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = tracing.Shutdown(ctx) }()
	stores, err := startStores(ctx, s.Home)
	defer func() { err = errors.Join(err, stores.stop()) }()
	if err != nil {
		return err
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stopServices := s.startServices(stores, tracing, fail)
	if err := s.announce(ctx, claim); err != nil {
		fail(err)
	}
	if err := s.servePi(ctx, stores.nats); err != nil {
		s.Log.Error("the Pi worker stopped", "cause", err.Error())
	}
	<-ctx.Done()
	s.Log.Info("stopping", "cause", context.Cause(ctx).Error())
	claim.Unpublish()
	return errors.Join(stopServices(), failureOf(ctx))
}

// errAnnouncing marks a failure to become ready, as against a signal to stop.
var errAnnouncing = errors.New("announce the server")

func failureOf(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, errAnnouncing) {
		return cause
	}
	return nil
}

// address is where this machine reaches the gateway.
func (s Server) address() string {
	address := *s.Listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return address.String()
}

// announce waits until the gateway reports an executor, which takes three of the services and the database.
func (s Server) announce(ctx context.Context, claim *local.Claim) error {
	record := local.Record{PID: os.Getpid(), Address: s.address(), Token: s.Token, Started: time.Now(),
		Version: version.String(), Background: s.Background, Settings: s.Settings}
	client, err := piharness.Dial("http://"+record.Address, s.Token)
	if err != nil {
		return errors.Join(errAnnouncing, err)
	}
	defer func() { _ = client.Close() }()
	for ctx.Err() == nil {
		if about, _ := client.Access.GetServer(ctx, &harnessv1.GetServerRequest{}); len(about.GetExecutors()) == 0 {
			time.Sleep(5 * time.Millisecond)
			continue
		}
		if err := claim.Publish(record); err != nil {
			return errors.Join(errAnnouncing, err)
		}
		s.Log.Info("ready", "address", record.Address, "version", record.Version, "config", s.Settings.ConfigPath)
		s.Ready(record)
		break
	}
	return nil
}

// unpublishingListener never lets go of its port while commands are still told to dial it.
type unpublishingListener struct {
	net.Listener
	claim *local.Claim
}

func (l unpublishingListener) Close() error {
	l.claim.Unpublish()
	return l.Listener.Close()
}

type stores struct {
	databaseURL string
	// database is nil when the user runs it.
	database *postgres.Server
	queue    *bus.Embedded
	nats     *nats.Conn
}

// startStores starts both at once. Even after an error, what it returns must be stopped.
func startStores(ctx context.Context, home local.Home) (*stores, error) {
	s := &stores{}
	var group errgroup.Group
	group.Go(func() error {
		return s.startDatabase(ctx, home)
	})
	group.Go(func() (err error) {
		s.queue, err = bus.Embed(home.Path("nats"))
		if err == nil {
			s.nats, err = s.queue.Connect()
		}
		return err
	})
	return s, group.Wait()
}

func (s *stores) startDatabase(ctx context.Context, home local.Home) (err error) {
	s.databaseURL = local.OwnDatabase()
	if s.databaseURL != "" {
		// Another server would have its own queue and executors that this one cannot reach, and the two would spoil each other's work.
		if err := checkpoint.CheckUnused(ctx, s.databaseURL); err != nil {
			return fmt.Errorf("%s: %w", local.DatabaseVariable, err)
		}
		return nil
	}
	s.database, err = postgres.Start(ctx, home.Path("postgres"))
	if err == nil {
		s.databaseURL = s.database.URL
	}
	return err
}

func (s *stores) databaseFault() error {
	if s.database == nil {
		return nil
	}
	return s.database.Fault()
}

func (s *stores) stop() error {
	if s.nats != nil {
		s.nats.Close()
	}
	if s.queue != nil {
		s.queue.Close()
	}
	if s.database != nil {
		return s.database.Stop()
	}
	return nil
}
