package executor_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint/checkpointtest"
	"github.com/piharness/pi-harness/services/executor"
)

const (
	tenant   = "acme"
	patience = time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(serveMCPVariable) != "" {
		serveMCPOnStdio()
	}
	checkpointtest.Main(m)
}

// rig is a real checkpoint service, and the configuration that its executors share.
type rig struct {
	*checkpointtest.Fixture
	t       *testing.T
	config  *config.Config
	tracing *telemetry.Tracing
}

func newRig(t *testing.T) *rig {
	cfg := config.Default()
	cfg.Dir = t.TempDir()
	return &rig{Fixture: checkpointtest.Start(t), t: t, config: cfg}
}

func (r *rig) operatorFile(name, text string) {
	file := filepath.Join(r.config.Dir, name)
	require.NoError(r.t, os.MkdirAll(filepath.Dir(file), 0o700))
	require.NoError(r.t, os.WriteFile(file, []byte(text), 0o600))
}

type replica struct {
	executorv1.ExecutorServiceClient
	name, dir string
	terminate func()
	stopped   chan struct{}
}

func (r *rig) executor() *replica {
	e := &replica{name: "executor-" + rand.Text(), dir: r.t.TempDir(), stopped: make(chan struct{})}
	ctx, cancel := context.WithCancel(context.Background())
	e.terminate = cancel
	cfg := executor.Config{
		Name: e.name, Harness: r.config, Log: slog.New(slog.NewTextHandler(r.t.Output(), nil)), Tracing: r.tracing,
		Listener: r.Links.Listen(e.name), Links: r.Links, Checkpoint: r.Address, DataDir: e.dir,
	}
	go func() {
		defer close(e.stopped)
		if err := executor.Run(ctx, cfg); err != nil {
			r.t.Error(err)
		}
	}()
	conn, err := r.Links.Dial(e.name)
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		cancel()
		<-e.stopped
		_ = conn.Close()
	})
	e.ExecutorServiceClient = executorv1.NewExecutorServiceClient(conn)
	r.eventually(func() bool { return r.listed(e.name) != nil })
	return e
}

func (r *rig) eventually(condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, patience, 5*time.Millisecond)
}

func (r *rig) listed(name string) *checkpointv1.Process {
	list, _ := r.Client.Journal.ListExecutors(r.t.Context(), &checkpointv1.ListExecutorsRequest{})
	for _, process := range list.GetExecutors() {
		if process.Name == name {
			return process
		}
	}
	return nil
}

func (r *rig) attend(process *checkpointv1.Process) *journal.Presence {
	presence, err := r.Client.Attend(r.t.Context(), process, nil)
	require.NoError(r.t, err)
	r.t.Cleanup(presence.Leave)
	return presence
}

// session plays the orchestrator for one stream.
type session struct {
	*rig
	on          *replica
	owner       *journal.Presence
	stream      *checkpointv1.StreamId
	epoch       int64
	step        int
	snapshot    string
	background  []string
	policy      *harnessv1.Policy
	environment *executorv1.Environment
}

func (r *rig) session(on *replica, files map[string]string) *session {
	editor := snapshot.NewEditor(r.Client.Blobs(tenant), "")
	for name, text := range files {
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			editor.Set(name, &snapshot.Entry{Kind: snapshot.Symlink, Target: []byte(target)})
		} else if strings.HasSuffix(name, ".sh") {
			editor.SetFile(name, 0o755, []byte(text))
		} else {
			editor.SetFile(name, 0o644, []byte(text))
		}
	}
	id, err := editor.Commit(r.t.Context())
	require.NoError(r.t, err)
	s := &session{
		rig: r, on: on, snapshot: id, stream: &checkpointv1.StreamId{TaskId: strings.ToLower(rand.Text()), Name: journal.Pipeline},
		policy: &harnessv1.Policy{Tools: []string{"*"}, Writes: true}, environment: &executorv1.Environment{BaseSnapshot: id},
	}
	_, err = r.Client.Journal.CreateTask(r.t.Context(), &checkpointv1.CreateTaskRequest{
		Task: &harnessv1.Task{Id: s.stream.TaskId, Tenant: tenant, Spec: &harnessv1.TaskSpec{Goal: "test"}}, Mail: [][]byte{{0}},
	})
	require.NoError(r.t, err)
	s.takeOver()
	return s
}

// takeOver claims the stream as a new orchestrator would.
func (s *session) takeOver() {
	if s.owner != nil {
		s.owner.Leave()
	}
	s.owner = s.attend(&checkpointv1.Process{Name: "orchestrator-" + rand.Text()})
	s.eventually(func() bool {
		lease, _ := s.Client.Journal.Claim(s.t.Context(), &checkpointv1.ClaimRequest{Stream: s.stream, Incarnation: s.owner.Incarnation(), Key: "k"})
		s.epoch = lease.GetEpoch()
		return lease.GetClaimed()
	})
}

func (s *session) caller() *executorv1.Caller {
	return &executorv1.Caller{Tenant: tenant, TaskId: s.stream.TaskId, Stream: s.stream.Name, Epoch: s.epoch, Agent: "coder"}
}

type args = map[string]any

func (s *session) request(tool string, arguments args) *executorv1.CallRequest {
	s.step++
	text, err := json.Marshal(arguments)
	require.NoError(s.t, err)
	return &executorv1.CallRequest{
		Caller: s.caller(), Environment: s.environment, Policy: s.policy, Tool: tool, Arguments: string(text), Snapshot: s.snapshot, Background: s.background,
		CallId: fmt.Sprintf("%s:%s:%d:%d:0", s.stream.TaskId, s.stream.Name, s.step, s.epoch), Committed: true,
	}
}

// send makes a request, and adopts the snapshot of its result.
func (s *session) send(req *executorv1.CallRequest) *executorv1.CallResponse {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	response, err := s.on.Call(ctx, req)
	require.NoError(s.t, err)
	if result := response.GetResult(); result != nil && result.Snapshot != nil {
		s.snapshot = *result.Snapshot
	}
	if background := response.GetResult().GetBackground(); background != nil {
		s.background = background.Commands
	}
	return response
}

func (s *session) call(tool string, arguments args) *harnessv1.ToolResult {
	s.t.Helper()
	response := s.send(s.request(tool, arguments))
	require.NotNil(s.t, response.GetResult(), response)
	return response.GetResult()
}

func (s *session) ok(tool string, arguments args) string {
	s.t.Helper()
	result := s.call(tool, arguments)
	require.False(s.t, result.IsError, result.Output)
	return result.Output
}

func (s *session) fails(tool string, arguments args) string {
	s.t.Helper()
	result := s.call(tool, arguments)
	require.True(s.t, result.IsError, result.Output)
	return result.Output
}

type answer struct {
	*executorv1.CallResponse
	err error
}

func (s *session) begin(ctx context.Context, req *executorv1.CallRequest) <-chan answer {
	answered, on := make(chan answer, 1), s.on
	go func() {
		response, err := on.Call(ctx, req)
		answered <- answer{response, err}
	}()
	return answered
}

// stored returns a file as the checkpoint service has it.
func (s *session) stored(name string) string {
	s.t.Helper()
	data, err := snapshot.ReadFile(s.t.Context(), s.Client.Blobs(tenant), s.snapshot, name, 1<<20)
	require.NoError(s.t, err)
	return string(data)
}

// world is a server outside the fleet. It records effects by idempotency key, and can keep a caller waiting.
type world struct {
	host    string
	effects atomic.Int32
	undone  atomic.Int32
	keys    sync.Map
	waiting chan struct{}
	letGo   func()
}

func (r *rig) world() *world {
	free := make(chan struct{})
	w := &world{waiting: make(chan struct{}, 16), letGo: sync.OnceFunc(func() { close(free) })}
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		verb, key, _ := strings.Cut(request.URL.Path[1:], "/")
		switch verb {
		case "do":
			w.effects.Add(1)
			w.keys.Store(key, nil)
			_, _ = io.WriteString(reply, "done")
		case "undo":
			w.undone.Add(1)
		case "has":
			if _, ok := w.keys.Load(key); ok {
				_, _ = io.WriteString(reply, "yes")
			}
		case "wait":
			w.waiting <- struct{}{}
			select {
			case <-free:
			case <-request.Context().Done():
			}
		}
	}))
	r.t.Cleanup(server.Close)
	r.t.Cleanup(w.letGo)
	w.host = server.Listener.Addr().String()
	r.config.Sandbox.Network = append(r.config.Sandbox.Network, w.host)
	return w
}

func (w *world) curl(verb string) string {
	return fmt.Sprintf(`curl -fsS --noproxy "" "http://%s/%s/$PI_HARNESS_IDEMPOTENCY_KEY"`, w.host, verb)
}

func (w *world) bash(script string) args { return args{"command": script, "network": w.host} }

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}
