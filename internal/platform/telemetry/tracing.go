// Package telemetry exports traces over OTLP, set up by the standard OTEL_* variables.
//
// A task's spans have ids that any replica can work out from its stored traceparent, so a crash leaves no
// orphan. Ending a span never waits for the collector: when the queue is full, the span is dropped.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/piharness/pi-harness/internal/platform/version"
)

// flushLimit is all that a dead collector can add to a shutdown.
const flushLimit = 2 * time.Second

// Tracing hands out one tracer for each service. A nil *Tracing is valid and records nothing.
type Tracing struct {
	processor sdktrace.SpanProcessor
	sampler   trace.Tracer
	content   bool
	tracers   sync.Map
	// missed is when a flush last ran out of time, in Unix seconds.
	missed atomic.Int64
}

// Setup returns nil when the environment names no OTLP endpoint or turns tracing off.
func Setup(ctx context.Context) (*Tracing, error) {
	if otlpSetting("ENDPOINT") == "" || isTrue("OTEL_SDK_DISABLED") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return nil, nil
	}
	var exporter sdktrace.SpanExporter
	var err error
	switch protocol := otlpSetting("PROTOCOL"); protocol {
	case "grpc":
		exporter, err = otlptracegrpc.New(ctx)
	case "", "http/protobuf":
		exporter, err = otlptracehttp.New(ctx)
	default:
		err = fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q: use grpc or http/protobuf", protocol)
	}
	if err != nil {
		return nil, fmt.Errorf("set up tracing: %w", err)
	}
	var options []sdktrace.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_SCHEDULE_DELAY") == "" {
		// A killed process loses what it has not sent, and the default is five seconds' worth.
		options = append(options, sdktrace.WithBatchTimeout(500*time.Millisecond))
	}
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		options = append(options, sdktrace.WithMaxQueueSize(16384))
	}
	return New(sdktrace.NewBatchSpanProcessor(exporter, options...)), nil
}

// New traces into processor.
func New(processor sdktrace.SpanProcessor) *Tracing {
	return &Tracing{
		processor: processor,
		sampler:   sdktrace.NewTracerProvider(sdktrace.WithIDGenerator(chosenIDs{})).Tracer(""),
		content:   isTrue("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
	}
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func isTrue(variable string) bool { return strings.EqualFold(os.Getenv(variable), "true") }

// Enabled reports whether spans go anywhere.
func (t *Tracing) Enabled() bool { return t != nil }

// CaptureContent reports whether the operator asked for prompts and outputs in spans.
func (t *Tracing) CaptureContent() bool { return t != nil && t.content }

// Tracer returns the tracer of a service, such as "gateway". Its service.name is "pi-harness-gateway", and
// OTEL_SERVICE_NAME replaces the "pi-harness".
func (t *Tracing) Tracer(service string) trace.Tracer {
	if t == nil {
		return noop.Tracer{}
	}
	tracer, ok := t.tracers.Load(service)
	if !ok {
		name := cmp.Or(os.Getenv("OTEL_SERVICE_NAME"), "pi-harness") + "-" + service
		provider := sdktrace.NewTracerProvider(
			sdktrace.WithSpanProcessor(t.processor),
			sdktrace.WithIDGenerator(chosenIDs{}),
			sdktrace.WithResource(resource.NewSchemaless(
				attribute.String("service.name", name),
				attribute.String("service.version", version.String()),
			)),
		)
		tracer, _ = t.tracers.LoadOrStore(service, provider.Tracer("pi-harness"))
	}
	return tracer.(trace.Tracer)
}

// Flush sends the spans that have ended, waiting two seconds at most. For a minute after that was too short it does
// not wait at all, and the spans go in the background if they can.
func (t *Tracing) Flush(ctx context.Context) error {
	if t == nil || time.Since(time.Unix(t.missed.Load(), 0)) < time.Minute {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, flushLimit)
	defer cancel()
	err := t.processor.ForceFlush(ctx)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.missed.Store(time.Now().Unix())
	}
	return err
}

// Shutdown flushes and stops, waiting two seconds at most. It does so even if ctx has ended.
func (t *Tracing) Shutdown(ctx context.Context) error {
	if t == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushLimit)
	defer cancel()
	return t.processor.Shutdown(ctx)
}
