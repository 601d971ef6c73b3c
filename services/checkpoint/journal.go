package checkpoint

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/piharness/pi-harness/internal/platform/telemetry"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	"github.com/piharness/pi-harness/services/checkpoint/internal/liveness"
	"github.com/piharness/pi-harness/services/checkpoint/internal/stall"
	"github.com/piharness/pi-harness/services/checkpoint/internal/store"
)

// journalService adds liveness, stalls and tracing to the store's part of the journal's API.
type journalService struct {
	*store.Store
	monitor *liveness.Monitor
	watcher *stall.Watcher
	tracing *telemetry.Tracing
}

func (j *journalService) Attend(stream checkpointv1.JournalService_AttendServer) error {
	return j.monitor.Attend(stream)
}

func (j *journalService) ListStalls(context.Context, *checkpointv1.ListStallsRequest) (*checkpointv1.ListStallsResponse, error) {
	return &checkpointv1.ListStallsResponse{Stalls: j.watcher.Stalls()}, nil
}

func (j *journalService) Append(ctx context.Context, request *checkpointv1.AppendRequest) (*checkpointv1.AppendResponse, error) {
	end := j.traceAppends(ctx, request.Appends...)
	response, err := j.Store.Append(ctx, request)
	end(err, func(i int) bool { return response.Receipts[i].LeaseLost })
	return response, err
}

func (j *journalService) TryAppend(ctx context.Context, request *checkpointv1.TryAppendRequest) (*checkpointv1.TryAppendResponse, error) {
	end := j.traceAppends(ctx, request.Append)
	response, err := j.Store.TryAppend(ctx, request)
	// Otherwise the append is sent again, and gets its span then.
	if response.GetReceipt() != nil {
		end(nil, func(int) bool { return false })
	}
	return response, err
}

// traceAppends gives each traced append a leaf span. The function that it returns ends them.
func (j *journalService) traceAppends(ctx context.Context, appends ...*checkpointv1.Append) func(err error, leaseLost func(i int) bool) {
	spans := map[int]trace.Span{}
	for i, a := range appends {
		if j.tracing.Enabled() && a.GetTraceparent() != "" {
			_, spans[i] = j.tracing.Tracer("checkpoint").Start(telemetry.Under(ctx, a.Traceparent), "journal.append", trace.WithAttributes(
				attribute.String("pi_harness.stream", a.Stream.GetName()),
				attribute.Int64("pi_harness.epoch", a.Epoch),
				attribute.Int("pi_harness.events", len(a.Events)),
			))
		}
	}
	return func(err error, leaseLost func(i int) bool) {
		for i, span := range spans {
			if err != nil {
				span.SetStatus(codes.Error, err.Error())
			} else if leaseLost(i) {
				span.SetStatus(codes.Error, "the lease was lost")
			}
			span.End()
		}
	}
}
