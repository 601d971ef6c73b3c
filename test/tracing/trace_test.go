package tracing

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collectorv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const (
	callerTrace, callerSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	// private is in the goal, the model's words, a command and its output.
	private = "private-words"
)

// span is what the tests need of one, from whichever backend.
type span struct{ trace, id, parent, service, name, attributes string }

// receiver takes OTLP over HTTP.
type receiver struct {
	mu    sync.Mutex
	spans []span
}

func startReceiver(t *testing.T) (*receiver, string) {
	r := &receiver{}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	return r, server.URL
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var export collectorv1.ExportTraceServiceRequest
	if body, err := io.ReadAll(request.Body); err != nil || proto.Unmarshal(body, &export) != nil {
		http.Error(w, "not OTLP", http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range export.GetResourceSpans() {
		var service string
		for _, attribute := range resource.GetResource().GetAttributes() {
			if attribute.GetKey() == "service.name" {
				service = attribute.GetValue().GetStringValue()
			}
		}
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				r.spans = append(r.spans, span{hex.EncodeToString(s.GetTraceId()), hex.EncodeToString(s.GetSpanId()), hex.EncodeToString(s.GetParentSpanId()),
					service, s.GetName(), fmt.Sprint(s.GetAttributes(), s.GetEvents(), s.GetStatus())})
			}
		}
	}
}

func (r *receiver) all() []span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.spans)
}

func named(spans []span, name string) []span {
	return slices.DeleteFunc(slices.Clone(spans), func(s span) bool { return s.name != name })
}

func TestAKilledOrchestratorLeavesOneConnectedTrace(t *testing.T) {
	t.Parallel()
	collector, endpoint := startReceiver(t)
	traceThroughACrash(t, endpoint, collector.all)
}

// traceThroughACrash runs planner, coder and reviewer on the four binaries. The orchestrator is killed in the
// middle of the coder's work, after some of its spans have gone out, and another finishes the task.
func traceThroughACrash(t *testing.T, endpoint string, received func() []span) {
	var asked atomic.Bool
	midway := make(chan struct{})
	model := startModel(t, team(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 1 && !asked.Swap(true) {
			close(midway)
			<-r.Context.Done()
		}
		return scripted.Steps(scripted.Bash("echo "+private+" | tee made").Saying(private), scripted.Bash("cat made"), scripted.Text(private))(r)
	}))
	s := start(t, fleet.Options{
		Config:   model.Config(scripted.Chat) + "observability: {trace_url: 'http://jaeger.example.com/trace/{trace_id}'}\n",
		Env:      []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint},
		Replicas: map[string]int{"orchestrator": 2},
	})
	first, second := s.Of("orchestrator")[0], s.Of("orchestrator")[1]
	second.Terminate()
	ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", "00-"+callerTrace+"-"+callerSpan+"-01")
	task, err := s.Client.Submit(ctx, &harnessv1.TaskSpec{Goal: private, Acceptance: []string{"grep " + private + " made"}})
	require.NoError(t, err)
	receive(t, midway)
	require.Eventually(t, func() bool { return len(named(received(), "chat scripted")) == 2 }, patience, poll)
	require.NoError(t, second.Start())
	first.Kill()
	s.finish(task.GetId(), succeeded)

	require.Eventually(t, func() bool { return len(named(received(), "task plan-code-review")) > 0 }, patience, poll)
	require.Contains(t, s.cli("show", task.GetId()), "http://jaeger.example.com/trace/"+callerTrace)
	require.Regexp(t, `"task ended".*`+task.GetId()+".*"+callerTrace, second.Log())
	// Stopping sends what is left, so no span can come after the check.
	for _, p := range slices.Backward(s.Processes) {
		p.Terminate()
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) { checkConnected(t, received()) }, patience/4, poll)
	t.Logf("%d spans", len(received()))
}

func checkConnected(t *assert.CollectT, spans []span) {
	byID, services := map[string]span{}, map[string]bool{}
	for _, s := range spans {
		assert.NotContains(t, byID, s.id, "%s was sent twice", s.name)
		byID[s.id], services[s.service] = s, true
		assert.Equal(t, callerTrace, s.trace, s.name)
		assert.NotContains(t, s.name+s.attributes, private)
	}
	for _, s := range spans {
		top := s
		for depth := 0; depth < 10 && byID[top.parent].id != ""; depth++ {
			top = byID[top.parent]
		}
		assert.Equal(t, callerSpan, top.parent, "%s of %s is an orphan", s.name, s.service)
	}
	for _, service := range fleet.Services {
		assert.Contains(t, services, "pi-harness-"+service)
	}
	under := map[string][]string{}
	for _, s := range spans {
		if parent := byID[s.parent].name; s.service != "pi-harness-checkpoint" {
			under[parent] = append(under[parent], s.name)
		}
	}
	assert.Subset(t, under["task plan-code-review"], []string{"invoke_agent planner", "invoke_agent coder", "invoke_agent reviewer"})
	assert.ElementsMatch(t, []string{"chat scripted", "execute_tool bash", "takeover", "chat scripted", "execute_tool bash", "chat scripted"}, under["invoke_agent coder"])
	for _, s := range named(spans, "chat scripted") {
		for _, name := range []string{"gen_ai.usage.input_tokens", "gen_ai.provider.name", "gen_ai.response.id", "gen_ai.response.model", "gen_ai.request.stream", "server.address"} {
			assert.Contains(t, s.attributes, name)
		}
	}
}

func TestContentIsExportedWhenAskedFor(t *testing.T) {
	t.Parallel()
	collector, endpoint := startReceiver(t)
	model := startModel(t, scripted.Steps(scripted.Bash("echo "+private), scripted.Text("Done.")))
	s := start(t, fleet.Options{OneProcess: true, Config: model.Config(scripted.Chat),
		Env: []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true"}})
	s.finish(s.submit(&harnessv1.TaskSpec{Goal: "Say it.", Pipeline: "solo"}), succeeded)
	require.Eventually(t, func() bool { return len(named(collector.all(), "task solo")) > 0 }, patience, poll)
	for _, name := range []string{"chat scripted", "execute_tool bash"} {
		require.Contains(t, named(collector.all(), name)[0].attributes, private)
	}
}

// A collector that takes requests and never answers is the worst kind. Were anything to wait for it, these tasks
// could not end: the exporter's own time limit is longer than the test's.
func TestADeadCollectorHoldsNoTaskUp(t *testing.T) {
	t.Parallel()
	called := make(chan struct{}, 100)
	dead := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		called <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(dead.Close)
	model := startModel(t, func(r *scripted.Request) scripted.Reply {
		if r.Step() < 40 {
			return scripted.Call("write", scripted.Args{"path": "file", "content": rand.Text()})
		}
		return scripted.Text("Done.")
	})
	s := start(t, fleet.Options{OneProcess: true, Config: model.Config(scripted.Chat), Env: []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + dead.URL,
		"OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000", "OTEL_BSP_MAX_QUEUE_SIZE=16", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=4"}})
	for range 3 {
		s.finish(s.submit(&harnessv1.TaskSpec{Goal: "Fill the queue.", Pipeline: "solo"}), succeeded)
	}
	receive(t, called)
	require.Eventually(t, func() bool { return strings.Contains(s.metrics(), "\npi_harness_streams_owned 0\n") }, patience, poll)
}
