// Package api implements the public gRPC services.
//
// It keeps no state: a request that changes a task becomes mail in the journal, and is durable when the call
// returns. NATS only shortens waits, each of which also polls.
package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/forges"
)

const (
	// pollInterval is the longest delay that a lost NATS message causes.
	pollInterval = 2 * time.Second
	// longestWait is under the idle limit of common proxies.
	longestWait = 20 * time.Second
)

// Backend is what the services stand on.
type Backend struct {
	Harness      *config.Config
	Log          *slog.Logger
	Tracing      *telemetry.Tracing
	Store        *journal.Client
	NATS         *nats.Conn
	Guard        *access.Guard
	Stalls       *Stalls
	Snapshots    *snapshot.Cache
	Forges       *forges.Service
	LocalSources bool
	// Draining ends the calls that wait, whose callers then go to another replica.
	Draining context.Context
}

// Register adds the services to a server that was made with b.Interceptors.
func (b *Backend) Register(server grpc.ServiceRegistrar) {
	harnessv1.RegisterTaskServiceServer(server, &tasks{Backend: b})
	harnessv1.RegisterBlobServiceServer(server, &blobs{Backend: b})
	harnessv1.RegisterAccessServiceServer(server, &tokens{Backend: b})
	harnessv1.RegisterWorkerServiceServer(server, &workers{Backend: b})
	harnessv1.RegisterStorageServiceServer(server, &storage{tasks: &tasks{Backend: b}})
	harnessv1.RegisterDesktopServiceServer(server, &desktops{Backend: b})
	harnessv1.RegisterForgeServiceServer(server, forges.API{Service: b.Forges})
}

// Tasks returns the task API for calls from inside the gateway, which name their caller with access.As.
func (b *Backend) Tasks() harnessv1.TaskServiceServer { return &tasks{Backend: b} }

func tenant(ctx context.Context) string { return access.Caller(ctx).GetTenant() }

func (b *Backend) files(ctx context.Context) snapshot.Store {
	return b.Snapshots.Store(tenant(ctx), b.Store.Blobs(tenant(ctx)))
}

// letter is mail on its way to a stream.
type letter struct {
	task, stream string
	// key makes a repeat harmless. The default is a new one.
	key   string
	fence int64
	// superseded, if set, is the error for when different mail has used the key.
	superseded error
	mail       *mailv1.Mail
}

// send returns a seq that comes before everything the mail causes.
func (b *Backend) send(ctx context.Context, l letter) (int64, error) {
	mail, err := proto.Marshal(l.mail)
	if err != nil {
		return 0, fmt.Errorf("encode mail: %w", err)
	}
	sent, err := b.Store.Journal.Send(ctx, &checkpointv1.SendRequest{
		Tenant: tenant(ctx), Stream: &checkpointv1.StreamId{TaskId: l.task, Name: l.stream},
		Mail: mail, Key: cmp.Or(l.key, rand.Text()), OfferFence: l.fence, OfferHolder: access.Caller(ctx).GetId(),
	})
	if sent.GetSuperseded() && l.superseded != nil {
		return 0, l.superseded
	}
	return sent.GetSeq(), err
}
