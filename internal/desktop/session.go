package desktop

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/piharness/pi-harness/internal/desktop/jsonrpc"
	"github.com/piharness/pi-harness/internal/desktop/system"
	"github.com/piharness/pi-harness/internal/desktop/tools"
	"github.com/piharness/pi-harness/internal/platform/version"
)

const helloMethod = "session/hello"

type hello struct {
	Agent    string `json:"agent"`
	Priority int32  `json:"priority"`
	// Progress is asked for, since some stock clients take any message for their answer.
	Progress bool   `json:"progress"`
	Token    string `json:"token"`
}

// session is what one connection has said about itself.
type session struct {
	*daemon
	caller   caller
	progress bool
}

func (s *session) handle(method string, params json.RawMessage) jsonrpc.Work {
	switch method {
	case helloMethod:
		return answer(map[string]string{"version": version.String()}, s.greet(params))
	case "daemon/health":
		return answer(s.health(), nil)
	case "daemon/tools":
		return answer(s.describeTools(), nil)
	}
	from, wantsProgress := s.caller, s.progress
	return func(ctx context.Context, progress func(string)) (json.RawMessage, error) {
		if !wantsProgress {
			progress = func(string) {}
		}
		if string(params) == "[]" {
			params = nil
		}
		result, failure := s.call(ctx, from, method, string(params), progress)
		if failure != nil {
			return nil, failure
		}
		return json.RawMessage(result.Output), nil
	}
}

func answer(result any, err error) jsonrpc.Work {
	return func(context.Context, func(string)) (json.RawMessage, error) {
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	}
}

func (s *session) greet(params json.RawMessage) error {
	var greeting hello
	decoder := json.NewDecoder(bytes.NewReader(params))
	decoder.DisallowUnknownFields()
	if params != nil && decoder.Decode(&greeting) != nil || len(greeting.Agent) > 100 {
		return jsonrpc.Errorf(jsonrpc.InvalidParams, "%s takes agent (up to 100 bytes), priority (an integer), progress (true or false) and token", helloMethod)
	}
	s.caller.Agent, s.caller.Priority, s.progress = greeting.Agent, greeting.Priority, greeting.Progress
	return nil
}

func (d *daemon) describeTools() map[string]any {
	described := []map[string]any{}
	for _, spec := range d.offered() {
		method := tools.Method(spec.Name)
		described = append(described, map[string]any{
			"method": method, "description": spec.Description, "parameters": json.RawMessage(spec.Parameters), "grant": d.tools.ByMethod[method].Grant,
		})
	}
	return map[string]any{"tools": described}
}

// health is the answer of /healthz.
type health struct {
	Version       string    `json:"version"`
	UptimeSeconds float64   `json:"uptime_seconds"`
	Connections   int64     `json:"connections"`
	Queued        int       `json:"queued"`
	LastCall      *lastCall `json:"last_call"`
	DiskFreeBytes uint64    `json:"disk_free_bytes"`
	Fleet         *string   `json:"fleet"`
}

type lastCall struct {
	Method string    `json:"method"`
	Time   time.Time `json:"time"`
	OK     bool      `json:"ok"`
}

func (d *daemon) health() health {
	free, _ := system.DiskFree(d.Home) // a disk that cannot be asked shows as full
	return health{
		Version: version.String(), UptimeSeconds: time.Since(d.started).Seconds(), Connections: d.connections.Load(),
		Queued: d.slots.Waiting(), LastCall: d.lastCall.Load(), DiskFreeBytes: free, Fleet: d.fleetState.Load(),
	}
}
