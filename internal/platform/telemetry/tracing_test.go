package telemetry

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"
)

const caller = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func setup(t *testing.T, endpoint string) *Tracing {
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "")
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
	tracing, err := Setup(t.Context())
	require.NoError(t, err)
	return tracing
}

func TestTracingIsOffWithoutAnEndpoint(t *testing.T) {
	off := setup(t, "")
	assert.False(t, off.Enabled())
	assert.False(t, off.StartAs(t.Context(), "gateway", off.NewRoot(""), "x").IsRecording())
	assert.NoError(t, off.Shutdown(t.Context()))
}

func TestEachServiceHasItsOwnNameAtTheCollector(t *testing.T) {
	var names sync.Map
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var export collector.ExportTraceServiceRequest
		assert.NoError(t, proto.Unmarshal(body, &export))
		for _, spans := range export.GetResourceSpans() {
			for _, attribute := range spans.GetResource().GetAttributes() {
				if attribute.GetKey() == "service.name" {
					names.Store(spans.GetScopeSpans()[0].GetSpans()[0].GetName(), attribute.GetValue().GetStringValue())
				}
			}
		}
	}))
	defer receiver.Close()
	tracing := setup(t, receiver.URL)
	for _, service := range []string{"gateway", "executor"} {
		_, span := tracing.Tracer(service).Start(t.Context(), service)
		span.End()
	}
	require.NoError(t, tracing.Shutdown(t.Context()))
	for _, service := range []string{"gateway", "executor"} {
		name, _ := names.Load(service)
		assert.Equal(t, "pi-harness-"+service, name)
	}
}

func TestASilentCollectorHoldsNothingUp(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = silent.Close() }()
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "8")
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "60000")
	tracing, began := setup(t, "http://"+silent.Addr().String()), time.Now()
	for range 2000 {
		_, span := tracing.Tracer("gateway").Start(t.Context(), "x")
		span.End()
	}
	assert.Error(t, tracing.Shutdown(t.Context()))
	assert.Less(t, time.Since(began), 25*time.Second)
}

func TestSpansKeepTheIDsThatTheyWerePromised(t *testing.T) {
	recorded := tracetest.NewSpanRecorder()
	tracing := New(recorded)
	root := tracing.NewRoot(caller)
	agent := Derive(root, "coder-1")
	assert.Equal(t, agent, Derive(root, "coder-1"))
	assert.NotEqual(t, agent, Derive(root, "coder-2"))

	_, leaf := tracing.Tracer("executor").Start(Under(t.Context(), agent), "leaf")
	leaf.End()
	tracing.StartAs(Under(t.Context(), root), "orchestrator", agent, "agent").End()
	tracing.StartAs(Under(t.Context(), caller), "orchestrator", root, "root").End()
	spans := recorded.Ended()
	for i, parent := range []string{format(spans[1].SpanContext()), format(spans[2].SpanContext()), caller} {
		assert.Equal(t, parent, format(spans[i].Parent()))
	}

	alone := tracing.NewRoot("not a traceparent")
	tracing.StartAs(t.Context(), "orchestrator", alone, "root").End()
	assert.Equal(t, alone, format(recorded.Ended()[3].SpanContext()))
}

func TestATaskIsSampledWholeOrNotAtAll(t *testing.T) {
	t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
	t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
	tracing, seen := New(tracetest.NewSpanRecorder()), map[bool]bool{}
	for range 64 {
		root := tracing.NewRoot("")
		_, leaf := tracing.Tracer("executor").Start(Under(t.Context(), root), "leaf")
		assert.Equal(t, leaf.IsRecording(), tracing.StartAs(t.Context(), "orchestrator", root, "root").IsRecording())
		seen[leaf.IsRecording()] = true
	}
	assert.Len(t, seen, 2)
}
