package router

import (
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/piharness/pi-harness/internal/platform/telemetry"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
)

// span returns the id of the task's root span, or "" when nothing is traced.
func (d *driver) span() string {
	if !d.Tracing.Enabled() {
		return ""
	}
	return d.lease.GetTraceparent()
}

// exportSpans sends the spans that outlive processes, rebuilt from the journal: the task's and its agents'.
// Their children, sent as the work went on, already name them as parents.
func (d *driver) exportSpans() {
	ctx, p := d.lease.Context(), d.pipeline
	began, turns := p.Spans()
	for _, turn := range turns {
		span := d.Tracing.StartAs(telemetry.Under(ctx, d.span()), replica.Service, d.TurnSpan(d.lease, turn.Session, turn.Dispatch),
			telemetry.InvokeAgent+" "+turn.Agent, trace.WithTimestamp(turn.Begin), trace.WithAttributes(
				telemetry.OperationName.String(telemetry.InvokeAgent), telemetry.AgentName.String(turn.Agent),
				telemetry.ConversationID.String(p.TaskID+":"+turn.Session), telemetry.TaskID.String(p.TaskID)))
		end(span, turn.End, turn.Failure)
	}
	root := d.Tracing.StartAs(telemetry.Under(ctx, d.lease.GetCallerTraceparent()), replica.Service, d.span(),
		"task "+p.Summary().GetPipeline(), trace.WithTimestamp(began),
		trace.WithAttributes(telemetry.TaskID.String(p.TaskID), telemetry.Tenant.String(d.lease.GetTenant())))
	end(root, time.Time{}, p.Ended.GetFailure())
	if err := d.Tracing.Flush(ctx); err != nil {
		d.Log.Debug("spans not exported", append(replica.About(d.lease), "error", err)...)
	}
}

func end(span trace.Span, at time.Time, cause *harnessv1.Failure) {
	if cause != nil {
		span.SetAttributes(telemetry.ErrorType.String(cause.GetReason()))
		span.SetStatus(codes.Error, cause.GetReason())
	}
	span.End(trace.WithTimestamp(at))
}
