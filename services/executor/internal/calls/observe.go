package calls

import (
	"context"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/piharness/pi-harness/internal/platform/telemetry"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

var (
	toolSeconds = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "pi_harness_tool_duration_seconds", Help: "Time from a tool call's arrival to its result.",
		Buckets: prometheus.ExponentialBuckets(0.0001, 4, 13),
	}, []string{"tool", "outcome"})
	denials = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "pi_harness_tool_denials_total", Help: "Tool calls refused or undone, by what refused them.",
	}, []string{"by"})
	attachmentsHeld = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "pi_harness_executor_attachments", Help: "Streams that the executor holds state for.",
	})
)

// observe records a call that has its result. A reply that only asks for a commit or an approval leaves no span.
func (a *attachment) observe(req *executorv1.CallRequest, result *harnessv1.ToolResult, began time.Time) {
	outcome := "ok"
	switch {
	case result.OutcomeUnknown:
		outcome = "outcome_unknown"
	case result.Denied:
		outcome = "denied"
	case result.IsError:
		outcome = "tool_error"
	}
	// A model can make up any name, and each label value is kept for ever.
	label := req.Tool
	if a.toolset.Builtin.Lookup(label) == nil {
		label = "unknown"
		if strings.HasPrefix(req.Tool, "mcp__") {
			label = "mcp"
		}
	}
	toolSeconds.WithLabelValues(label, outcome).Observe(time.Since(began).Seconds())
	if !a.replica.Tracing.Enabled() {
		return
	}
	caller := req.Caller
	_, span := a.replica.Tracing.Tracer("executor").Start(telemetry.Under(context.Background(), caller.Traceparent),
		telemetry.ExecuteTool+" "+req.Tool, trace.WithTimestamp(began), trace.WithAttributes(
			telemetry.OperationName.String(telemetry.ExecuteTool), telemetry.ToolName.String(req.Tool),
			telemetry.ToolCallID.String(req.CallId), telemetry.AgentName.String(caller.Agent),
			telemetry.TaskID.String(caller.TaskId), telemetry.Tenant.String(caller.Tenant), telemetry.Session.String(caller.Stream)))
	defer span.End()
	if outcome != "ok" {
		span.SetAttributes(telemetry.ErrorType.String(outcome))
		span.SetStatus(codes.Error, outcome)
	}
	if a.replica.Tracing.CaptureContent() {
		span.SetAttributes(telemetry.ToolCallArguments.String(a.clean(req.Arguments)), telemetry.ToolCallResult.String(result.Output))
	}
}
