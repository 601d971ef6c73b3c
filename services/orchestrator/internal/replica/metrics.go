package replica

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/piharness/pi-harness/internal/platform/telemetry"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/lease"
)

// No label here takes a value that a user or a model chooses.
var (
	stepSeconds = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "pi_harness_step_seconds", Help: "Time from a model request to the last of its tool results.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 11),
	})
	modelSeconds = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "pi_harness_model_seconds", Help: "Time that a model took to reply.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 11),
	})
	tokens     = promauto.NewCounterVec(prometheus.CounterOpts{Name: "pi_harness_tokens_total", Help: "Tokens used, by kind."}, []string{"kind"})
	cost       = promauto.NewCounter(prometheus.CounterOpts{Name: "pi_harness_cost_usd_total", Help: "Cost of priced models."})
	estimated  = promauto.NewCounter(prometheus.CounterOpts{Name: "pi_harness_estimated_requests_total", Help: "Model requests whose tokens or price are estimates."})
	remedies   = promauto.NewCounterVec(prometheus.CounterOpts{Name: "pi_harness_retries_total", Help: "Failures, by what was done about them."}, []string{"action"})
	tasksEnded = promauto.NewCounterVec(prometheus.CounterOpts{Name: "pi_harness_tasks_ended_total", Help: "Tasks that came to rest, by state."}, []string{"state"})
	// Streams counts the leases that this process holds.
	Streams = promauto.NewGauge(prometheus.GaugeOpts{Name: "pi_harness_streams_owned", Help: "Pipelines and sessions that this orchestrator is driving."})

	inputTokens, outputTokens = tokens.WithLabelValues("input"), tokens.WithLabelValues("output")
	readTokens, writtenTokens = tokens.WithLabelValues("cache_read"), tokens.WithLabelValues("cache_write")
)

// ObserveStep records how long a step took.
func ObserveStep(took time.Duration) { stepSeconds.Observe(took.Seconds()) }

// Observe counts an event that is about to be written, and logs it if an operator would want to know.
func (r *Replica) Observe(held *lease.Lease, event *harnessv1.Event) {
	switch e := event.GetPayload().(type) {
	case *harnessv1.Event_ModelReply:
		modelSeconds.Observe(e.ModelReply.GetDuration().AsDuration().Seconds())
		countUsage(e.ModelReply.GetUsage())
	case *harnessv1.Event_ModelIncomplete:
		countUsage(e.ModelIncomplete.GetUsage())
	case *harnessv1.Event_ModelSide:
		countUsage(e.ModelSide.GetReply().GetUsage())
	case *harnessv1.Event_ContextCompact:
		countUsage(e.ContextCompact.GetUsage())
	case *harnessv1.Event_ErrorHandled:
		remedies.WithLabelValues(e.ErrorHandled.GetAction()).Inc()
	case *harnessv1.Event_ErrorRaised:
		cause := e.ErrorRaised.GetFailure()
		r.Log.Warn("step failed", append(About(held), "reason", cause.GetReason(), "error", cause.GetMessage())...)
	case *harnessv1.Event_CheckpointRestore:
		r.Log.Info("session taken over", About(held)...)
	case *harnessv1.Event_TaskEnd:
		tasksEnded.WithLabelValues(e.TaskEnd.GetState().String()).Inc()
		r.Log.Info("task ended", append(About(held), "state", e.TaskEnd.GetState().String(), "reason", e.TaskEnd.GetFailure().GetReason())...)
	}
}

// About returns the log attributes that name a stream.
func About(held *lease.Lease) []any {
	return []any{"task_id", held.Stream.GetTaskId(), "stream", held.Stream.GetName(), "trace_id", telemetry.TraceID(held.GetTraceparent())}
}

func countUsage(usage *harnessv1.Usage) {
	// A counter panics on a negative amount, and these come from a provider.
	inputTokens.Add(max(0, float64(usage.GetInputTokens())))
	outputTokens.Add(max(0, float64(usage.GetOutputTokens())))
	readTokens.Add(max(0, float64(usage.GetCacheReadTokens())))
	writtenTokens.Add(max(0, float64(usage.GetCacheWriteTokens())))
	cost.Add(max(0, usage.GetCostUsd()))
	estimated.Add(float64(usage.GetEstimatedRequests()))
}
