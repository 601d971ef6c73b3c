// Package journal is the client of the checkpoint service.
//
// Every call is retried through an outage of the service or its database, until it is answered or its context ends. The
// service makes each call safe to repeat.
package journal

import (
	"context"
	"iter"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Pipeline names the stream that holds a task's own events. Every other stream is a session.
const Pipeline = "pipeline"

// Client is safe for concurrent use.
type Client struct {
	Journal   checkpointv1.JournalServiceClient
	Ledger    *Ledger
	BlobStore checkpointv1.BlobStoreServiceClient
	Tokens    checkpointv1.TokenStoreServiceClient
	Forges    checkpointv1.ForgeStoreServiceClient
	// Relay never retries, since that could repeat an effect.
	Relay checkpointv1.RelayServiceClient

	appends *appender
	conn    grpc.ClientConnInterface
}

// New returns a client that needs no closing.
func New(conn grpc.ClientConnInterface) *Client {
	patient := retrying{conn}
	return &Client{
		Journal:   checkpointv1.NewJournalServiceClient(patient),
		Ledger:    newLedger(checkpointv1.NewLedgerServiceClient(conn)),
		BlobStore: checkpointv1.NewBlobStoreServiceClient(patient),
		Tokens:    checkpointv1.NewTokenStoreServiceClient(patient),
		Forges:    checkpointv1.NewForgeStoreServiceClient(patient),
		Relay:     checkpointv1.NewRelayServiceClient(conn),
		conn:      conn,
		appends:   newAppender(checkpointv1.NewJournalServiceClient(conn)),
	}
}

// Measure adds up a tenant's storage. It is tried once and has no time limit, since its time grows with the tenant.
func (c *Client) Measure(ctx context.Context, tenant string) (*harnessv1.Storage, error) {
	return checkpointv1.NewBlobStoreServiceClient(c.conn).Measure(ctx, &checkpointv1.MeasureRequest{Tenant: tenant})
}

// Events yields the committed events after afterSeq: one stream's, or the whole task's when stream is empty.
// It ends at the newest event, or after yielding an error.
func (c *Client) Events(ctx context.Context, tenant, taskID, stream string, afterSeq int64) iter.Seq2[*harnessv1.Event, error] {
	return func(yield func(*harnessv1.Event, error) bool) {
		for after, more := afterSeq, true; more; {
			page, err := c.Journal.ReadEvents(ctx, &checkpointv1.ReadEventsRequest{
				Tenant: tenant, TaskId: taskID, Stream: stream, AfterSeq: after,
			})
			if err != nil {
				yield(nil, err)
				return
			}
			for _, stored := range page.Events {
				event, err := Decode(taskID, stored)
				if !yield(event, err) || err != nil {
					return
				}
				after = stored.Seq
			}
			more = page.More
		}
	}
}

// retrying repeats unary calls.
type retrying struct{ grpc.ClientConnInterface }

func (r retrying) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	for tries := newAttempts(); ; {
		again, err := tries.try(ctx, func(ctx context.Context) error {
			return r.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
		})
		if !again {
			return err
		}
	}
}

// closedLocally reports whether a call failed because its connection has been closed for good.
func closedLocally(err error) bool {
	return status.Code(err) == codes.Canceled && strings.Contains(err.Error(), "client connection is closing")
}

// attempts paces the tries of one call.
type attempts struct{ timeout, pause time.Duration }

// newAttempts gives the first try five seconds, after which a frozen replica is likelier than a slow one.
func newAttempts() *attempts { return &attempts{timeout: 5 * time.Second, pause: 5 * time.Millisecond} }

// try makes the call once. If it should be retried, try waits out the backoff and then reports that.
func (a *attempts) try(ctx context.Context, call func(context.Context) error) (again bool, err error) {
	attempt, cancel := context.WithTimeout(ctx, a.timeout)
	err = call(attempt)
	cancel()
	switch status.Code(err) {
	case codes.Unavailable:
	case codes.Canceled:
		// Unless it was cancelled here, a replica that was stopping did it.
		if closedLocally(err) {
			return false, err
		}
	case codes.DeadlineExceeded:
		a.timeout = min(2*a.timeout, 2*time.Minute)
	default:
		return false, err
	}
	if !sleep.For(ctx, a.pause/2+rand.N(a.pause/2)) {
		code := status.FromContextError(ctx.Err()).Code()
		return false, status.Errorf(code, "the checkpoint service did not answer: %s", status.Convert(err).Message())
	}
	a.pause = min(2*a.pause, 500*time.Millisecond)
	return true, err
}
