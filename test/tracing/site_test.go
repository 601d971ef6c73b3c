// Package tracing tests what an installation shows of its work: traces, metrics, alerts and rebuilt requests.
package tracing

import (
	"context"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const (
	patience = 2 * time.Minute
	poll     = 20 * time.Millisecond

	succeeded = harnessv1.TaskState_TASK_STATE_SUCCEEDED
	failed    = harnessv1.TaskState_TASK_STATE_FAILED
)

var bin string

func TestMain(m *testing.M) {
	var err error
	bin, err = fleet.Build("test")
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

type site struct {
	*testing.T
	*fleet.Fleet
}

func startModel(t *testing.T, script scripted.Script, options ...scripted.Option) *scripted.Server {
	model, err := scripted.Start(script, options...)
	require.NoError(t, err)
	t.Cleanup(model.Close)
	return model
}

func start(t *testing.T, options fleet.Options) site {
	options.Bin, options.Dir = bin, t.TempDir()
	f, err := fleet.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() {
		f.Stop()
		if t.Failed() && testing.Verbose() {
			t.Log(f.Logs())
		}
	})
	return site{t, f}
}

func (s site) submit(spec *harnessv1.TaskSpec) string {
	task, err := s.Client.Submit(s.Context(), spec)
	require.NoError(s, err)
	return task.GetId()
}

func (s site) finish(id string, want harnessv1.TaskState) *harnessv1.Task {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	task, err := s.Client.Wait(ctx, id)
	require.NoError(s, err)
	require.Equal(s, want.String(), task.GetState().String(), task.GetFailure().GetMessage())
	return task
}

func (s site) cli(args ...string) string {
	s.Helper()
	cmd := exec.CommandContext(s.Context(), filepath.Join(bin, "pi-harness"), args...)
	cmd.Env, cmd.Stderr = s.CLIEnv(), s.Output()
	out, err := cmd.Output()
	require.NoError(s, err)
	return string(out)
}

// team has a planner hand everything to this coder, and a reviewer approve.
func team(coder scripted.Script) scripted.Script {
	return scripted.ByAgent(map[string]scripted.Script{
		"planner":  scripted.Steps(scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "Do it."})),
		"coder":    coder,
		"reviewer": scripted.Steps(scripted.Call("verdict", scripted.Args{"approve": true})),
	})
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value
}
