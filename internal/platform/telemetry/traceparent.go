package telemetry

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// NewTraceparent makes the id of a task's root span, in the caller's trace if caller is a valid traceparent.
func NewTraceparent(caller string) string {
	span := parse(caller)
	if !span.IsValid() {
		span = span.WithTraceID(randomTraceID()).WithTraceFlags(trace.FlagsSampled)
	}
	return format(span.WithSpanID(randomSpanID()))
}

// NewRoot is NewTraceparent with the sampled flag set by OTEL_TRACES_SAMPLER, so that a task is traced
// whole or not at all.
func (t *Tracing) NewRoot(caller string) string {
	root := NewTraceparent(caller)
	if t == nil {
		return root
	}
	return format(startAs(Under(context.Background(), caller), t.sampler, parse(root), "").SpanContext())
}

// Derive returns the id of a span in the same trace. It depends only on its arguments.
func Derive(traceparent, key string) string {
	span := parse(traceparent)
	sum := sha256.Sum256([]byte(span.SpanID().String() + key))
	return format(span.WithSpanID(trace.SpanID(sum[:8])))
}

// Under returns a context whose new spans are children of traceparent. An invalid one makes them roots.
func Under(ctx context.Context, traceparent string) context.Context {
	return trace.ContextWithRemoteSpanContext(ctx, parse(traceparent))
}

// Traceparent returns the id of ctx's span, or "" if it has none.
func Traceparent(ctx context.Context) string { return format(trace.SpanContextFromContext(ctx)) }

// TraceID returns the trace's id in hex, or "" if traceparent is not valid.
func TraceID(traceparent string) string {
	if span := parse(traceparent); span.IsValid() {
		return span.TraceID().String()
	}
	return ""
}

// StartAs starts the span whose id is traceparent. Its parent is ctx's span, if that is in the same trace.
func (t *Tracing) StartAs(ctx context.Context, service, traceparent, name string, opts ...trace.SpanStartOption) trace.Span {
	if t == nil {
		return noop.Span{}
	}
	return startAs(ctx, t.Tracer(service), parse(traceparent), name, opts...)
}

func startAs(ctx context.Context, tracer trace.Tracer, id trace.SpanContext, name string, opts ...trace.SpanStartOption) trace.Span {
	if !id.IsValid() {
		return noop.Span{}
	}
	if trace.SpanContextFromContext(ctx).TraceID() != id.TraceID() {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	_, span := tracer.Start(context.WithValue(ctx, chosenIDs{}, id), name, opts...)
	return span
}

func parse(traceparent string) trace.SpanContext {
	carrier := propagation.MapCarrier{"traceparent": traceparent}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

func format(span trace.SpanContext) string {
	if !span.IsValid() {
		return ""
	}
	return "00-" + span.TraceID().String() + "-" + span.SpanID().String() + "-" + span.TraceFlags().String()
}

// chosenIDs gives a span the ids that its context holds under this key, and otherwise random ones.
type chosenIDs struct{}

func (chosenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	if id, ok := ctx.Value(chosenIDs{}).(trace.SpanContext); ok {
		return id.TraceID(), id.SpanID()
	}
	return randomTraceID(), randomSpanID()
}

func (c chosenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, id := c.NewIDs(ctx)
	return id
}

func randomTraceID() (id trace.TraceID) {
	binary.BigEndian.PutUint64(id[:8], rand.Uint64()|1)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return id
}

func randomSpanID() (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], rand.Uint64()|1)
	return id
}
