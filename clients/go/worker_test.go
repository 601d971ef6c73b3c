package piharness_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint/checkpointtest"
	"github.com/piharness/pi-harness/services/executor"
	"github.com/piharness/pi-harness/services/gateway"
	"github.com/piharness/pi-harness/services/orchestrator"
)

const harnessYAML = `
models:
  default: {api: openai-chat, base_url: %q, model: scripted}
agents:
  stamper: {runtime: go, description: Writes the stamp., prompt: Write the stamp., tools: [read, write, bash], writes: true}
pipelines:
  stamp:
    stages: [{agent: stamper}]
`

// fleet is the four services with a scripted model, and one task for an outside worker.
type fleet struct {
	*piharness.Client
	t    *testing.T
	ctx  context.Context
	task string
}

func startFleet(t *testing.T) *fleet {
	t.Parallel()
	model := httptest.NewServer(scripted.Handler(func(*scripted.Request) scripted.Reply {
		return scripted.Reply{Text: "scripted answer"}
	}, scripted.ContextWindow(5000)))
	t.Cleanup(model.Close)
	harness, err := config.Parse("harness.yaml", fmt.Appendf(nil, harnessYAML, model.URL+"/v1"))
	require.NoError(t, err)
	store, data := checkpointtest.Start(t), t.TempDir()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))

	ctx, cancel := context.WithTimeout(context.Background(), 90*time.Second)
	var running sync.WaitGroup
	t.Cleanup(func() { cancel(); running.Wait() })
	running.Go(func() {
		assert.NoError(t, gateway.Run(ctx, gateway.Config{
			Harness: harness, Log: log, Listener: listener, Links: store.Links, Checkpoint: store.Address, NATS: store.NATS, AdminToken: "admin",
		}))
	})
	running.Go(func() {
		assert.NoError(t, orchestrator.Run(ctx, orchestrator.Config{
			Name: "orchestrator", Harness: harness, Log: log, Links: store.Links, Checkpoint: store.Address, NATS: store.NATS,
		}))
	})
	running.Go(func() {
		assert.NoError(t, executor.Run(ctx, executor.Config{
			Name: "executor", Harness: harness, Log: log, Listener: store.Links.Listen("executor"), Links: store.Links, Checkpoint: store.Address, DataDir: data,
		}))
	})
	client, err := piharness.Dial(listener.Addr().String(), "admin")
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	task, err := client.Submit(ctx, &harnessv1.TaskSpec{Goal: "Stamp it.", Pipeline: "stamp", Acceptance: []string{"grep -q checked STAMP"}})
	require.NoError(t, err)
	return &fleet{client, t, ctx, task.GetId()}
}

// serve returns the task once it has ended.
func (f *fleet) serve(handle func(context.Context, *piharness.Job) error) *harnessv1.Task {
	ctx, stop := context.WithCancel(f.ctx)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer stop()
	serving.Go(func() {
		assert.NoError(f.t, f.Serve(ctx, piharness.Worker{Agents: []string{"stamper"}, Handle: handle}))
	})
	task, err := f.Wait(f.ctx, f.task)
	require.NoError(f.t, err)
	return task
}

func (f *fleet) claim() *harnessv1.Claim {
	for {
		claimed, err := f.Workers.ClaimHandoff(f.ctx, &harnessv1.ClaimHandoffRequest{Agents: []string{"stamper"}})
		require.NoError(f.t, err)
		if claimed.GetClaim() != nil {
			return claimed.GetClaim()
		}
	}
}

func (f *fleet) delivered(task *harnessv1.Task, path string) string {
	require.Equal(f.t, harnessv1.TaskState_TASK_STATE_SUCCEEDED, task.GetState(), task.GetFailure())
	require.True(f.t, task.GetResult().GetVerified())
	content, err := snapshot.ReadFile(f.ctx, f.BlobStore(), task.GetResult().GetVerification().GetSnapshot(), path, 100)
	require.NoError(f.t, err)
	return string(content)
}

func question(text string) *harnessv1.ModelQuestion {
	return &harnessv1.ModelQuestion{Messages: []*harnessv1.Message{{Role: harnessv1.Role_ROLE_USER, Text: text}}}
}

func TestAnOutsideWorkerDeliversAVerifiedResult(t *testing.T) {
	f := startFleet(t)
	task := f.serve(func(ctx context.Context, job *piharness.Job) error {
		if job.Assignment.GetTurn() == 1 {
			assert.Contains(t, job.Assignment.GetBrief(), "Stamp it.")
			assert.Contains(t, job.Session.GetSystemPrompt(), "Write the stamp.")
			assert.Equal(t, "end_refused", piharness.Reason(job.End(ctx, &harnessv1.WorkerEnd{Outcome: harnessv1.Outcome_OUTCOME_APPROVED})))
			return job.Done(ctx, "Claiming success with nothing done.")
		}
		assert.Contains(t, job.Assignment.GetBrief(), "grep -q checked STAMP")
		_, err := job.AskModel(ctx, question(fmt.Sprintf("%0100000d", 0)))
		assert.Equal(t, "context_overflow", piharness.Reason(err), err)
		reply, err := job.AskModel(ctx, question("Hello."))
		assert.Equal(t, "scripted answer", reply.GetMessage().GetText(), err)
		unlisted, err := job.CallTool(ctx, "ls", `{}`)
		assert.True(t, unlisted.GetIsError(), err)
		return stamp(ctx, job)
	})
	assert.Equal(t, "checked\n", f.delivered(task, "STAMP"))
}

// A call's id holds the epoch, which rises each time that the session is claimed and replayed.
func TestASessionIsNotReplayedBetweenAWorkersCalls(t *testing.T) {
	f := startFleet(t)
	epochs := map[string]bool{}
	f.delivered(f.serve(func(ctx context.Context, job *piharness.Job) error {
		for range 20 {
			result, err := job.CallTool(ctx, "bash", `{"command": "true"}`)
			if err != nil {
				return err
			}
			epochs[strings.Split(result.GetCallId(), ":")[3]] = true
		}
		return stamp(ctx, job)
	}), "STAMP")
	assert.Len(t, epochs, 1)
}

func TestAKeyTakesEffectOnceAndALapsedClaimNotAtAll(t *testing.T) {
	f := startFleet(t)
	first := f.claim()
	call := func(claim *harnessv1.Claim, key, command string) (*harnessv1.ToolResult, error) {
		return f.Workers.CallTool(f.ctx, &harnessv1.CallToolRequest{Claim: claim, Key: key, Call: &harnessv1.ToolUse{Name: "bash", Arguments: fmt.Sprintf(`{"command": %q}`, command)}})
	}
	var together sync.WaitGroup
	for _, key := range []string{"a", "a", "b", "c"} {
		together.Go(func() {
			result, err := call(first, key, "echo x >> log; echo key-"+key)
			assert.Contains(t, result.GetOutput(), "key-"+key, err)
		})
	}
	together.Wait()
	_, err := call(first, "a", "echo other")
	assert.Equal(t, "id_reused", piharness.Reason(err))

	second := f.claim()
	_, err = call(first, "d", "echo stale >> log")
	assert.Equal(t, "claim_lost", piharness.Reason(err))
	_, err = call(second, "a", "echo x >> log; echo key-a")
	require.NoError(t, err)
	_, err = call(second, "e", "echo checked > STAMP")
	require.NoError(t, err)
	for range 2 {
		_, err = f.Workers.EndHandoff(f.ctx, &harnessv1.EndHandoffRequest{Claim: second, End: &harnessv1.WorkerEnd{Outcome: harnessv1.Outcome_OUTCOME_DONE}})
		require.NoError(t, err)
	}
	task, err := f.Wait(f.ctx, f.task)
	require.NoError(t, err)
	assert.Equal(t, "x\nx\nx\n", f.delivered(task, "log"))
}

func TestAWorkerHearsSteeringAndCancellation(t *testing.T) {
	f := startFleet(t)
	task := f.serve(func(ctx context.Context, job *piharness.Job) error {
		_, err := f.Tasks.SteerTask(ctx, &harnessv1.SteerTaskRequest{Id: f.task, Text: "Use blue ink."})
		assert.NoError(t, err)
		assert.Eventually(t, func() bool {
			said := job.Steering()
			return len(said) == 1 && said[0].GetText() == "Use blue ink."
		}, time.Minute, 10*time.Millisecond)
		time.AfterFunc(200*time.Millisecond, func() { _, _ = f.Tasks.CancelTask(f.ctx, &harnessv1.CancelTaskRequest{Id: f.task}) })
		result, err := job.CallTool(f.ctx, "bash", `{"command": "sleep 600"}`)
		assert.Equal(t, "claim_lost", piharness.Reason(err), result)
		return err
	})
	assert.Equal(t, harnessv1.TaskState_TASK_STATE_CANCELLED, task.GetState())
}

func TestAHandlersErrorDeclinesTheHandoff(t *testing.T) {
	task := startFleet(t).serve(func(context.Context, *piharness.Job) error { return errors.New("out of ink") })
	assert.Equal(t, harnessv1.TaskState_TASK_STATE_FAILED, task.GetState())
	assert.Contains(t, task.GetFailure().GetMessage(), "out of ink")
}
