//go:build long

package tracing

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/test/fleet"
)

const jaegerConfig = `
service:
  telemetry: {metrics: {level: none}}
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}
extensions:
  jaeger_storage: {backends: {memory: {memory: {max_traces: 100}}}}
  jaeger_query: {storage: {traces: memory}, http: {endpoint: %q}, grpc: {endpoint: %q}}
receivers:
  otlp: {protocols: {http: {endpoint: %q}}}
exporters:
  jaeger_storage_exporter: {trace_storage: memory}
`

func TestARealJaegerShowsOneConnectedTrace(t *testing.T) {
	root, err := fleet.Root()
	require.NoError(t, err)
	program, err := exec.Command(filepath.Join(root, "scripts", "jaeger")).Output()
	require.NoError(t, err)
	dir, query, otlp := t.TempDir(), fleet.FreeAddress(), fleet.FreeAddress()
	config := filepath.Join(dir, "jaeger.yaml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, jaegerConfig, query, fleet.FreeAddress(), otlp), 0o600))
	jaeger := &fleet.Process{Name: "jaeger", Address: otlp, LogPath: filepath.Join(dir, "jaeger.log"), Env: fleet.CleanEnv(),
		Args: []string{strings.TrimSpace(string(program)), "--config", config}}
	t.Cleanup(jaeger.Kill)
	require.NoError(t, jaeger.Start())
	traceThroughACrash(t, "http://"+otlp, func() []span { return fromJaeger(query) })
}

// fromJaeger returns nothing until Jaeger has the trace.
func fromJaeger(query string) (spans []span) {
	response, err := http.Get("http://" + query + "/api/traces/" + callerTrace)
	if err != nil {
		return nil
	}
	defer func() { _ = response.Body.Close() }()
	var reply struct {
		Data []struct {
			Processes map[string]struct{ ServiceName string }
			Spans     []struct {
				TraceID, SpanID, OperationName, ProcessID string
				References                                []struct{ SpanID string }
				Tags                                      json.RawMessage
			}
		}
	}
	if json.NewDecoder(response.Body).Decode(&reply) != nil {
		return nil
	}
	for _, trace := range reply.Data {
		for _, s := range trace.Spans {
			found := span{trace: s.TraceID, id: s.SpanID, service: trace.Processes[s.ProcessID].ServiceName, name: s.OperationName, attributes: string(s.Tags)}
			if len(s.References) > 0 {
				found.parent = s.References[0].SpanID
			}
			spans = append(spans, found)
		}
	}
	return spans
}
