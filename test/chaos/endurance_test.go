//go:build long

package chaos

import (
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/postgres"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestEnduranceATenMinuteToolIsNeverTakenForDead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// It is silent, it spins on a core, and it is external, so that a wrong verdict could not be made good by a rerun.
	j := w.submit(func(w *world, job string) work {
		busy := solo(scripted.Steps(w.online("timeout 600 sh -c 'while :; do :; done'; echo spun >> log; "+w.outside.curl("POST", job, "effect-end")), done))
		busy.quiet = 10 * time.Minute
		return busy
	})
	w.requireSound(j, w.patchAtEnd(j))
	result := w.resultOf(j, "effect-end")
	require.False(t, result.GetIsError(), result.GetOutput())
	require.GreaterOrEqual(t, result.GetDuration().AsDuration(), 10*time.Minute)
	require.Zero(t, j.takeovers())
	w.requireNobodyGivenUp()
}

func (w *world) requireNobodyGivenUp() {
	for _, p := range w.Processes {
		require.NotContains(w, p.Log(), "given up for dead", p.Name)
	}
}

func TestEnduranceAPostgresOutageFailsNoTask(t *testing.T) {
	t.Parallel()
	const outage = 30 * time.Second
	for name, suffer := range map[string]func(*world){
		"down": func(w *world) {
			require.NoError(w, w.Postgres.Stop())
			time.Sleep(outage)
			server, err := postgres.Start(w.Context(), filepath.Join(w.Dir, "postgres"))
			require.NoError(w, err)
			w.Postgres = server
		},
		"silent": func(w *world) {
			for _, p := range w.Of("checkpoint") {
				setWeather(w.stores[p], weather{silent: true})
			}
			time.Sleep(outage)
			for _, p := range w.Of("checkpoint") {
				setWeather(w.stores[p], weather{})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			defer w.startWorkers()()
			patches, want := map[string]string{}, map[*job]string{}
			for name, load := range workloads {
				patches[name] = w.undisturbed(load)
			}
			call := w.holdRequest("effect-mail", delivered)
			var going atomic.Int64
			for name, load := range workloads {
				// Each is at work when the outage starts.
				want[w.submit(watched(load, func(r *scripted.Request) {
					if r.Step() == 1 && name != "external" {
						going.Add(1)
						<-call.opened
					}
				}))] = patches[name]
			}
			receive(w, call.arrived)
			w.until("the tasks are under way", func() bool { return going.Load() >= int64(len(workloads)) })
			time.AfterFunc(time.Second, call.open)
			suffer(w)

			for j, patch := range want {
				w.requireSound(j, patch)
				for _, event := range j.events("tool.result") {
					require.False(t, event.GetToolResult().GetOutcomeUnknown(), event)
				}
			}
			w.requireNobodyGivenUp()
		})
	}
}

func TestEnduranceATaskThatKeepsCrashingItsWorkerIsSetAsideAlone(t *testing.T) {
	t.Parallel()
	for _, service := range []string{"orchestrator", "executor"} {
		t.Run(service, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, replicas(service, 1))
			worker, want := w.Of(service)[0], w.undisturbed(appends)
			var asked atomic.Bool
			poison := w.submit(func(w *world, _ string) work {
				return solo(func(r *scripted.Request) scripted.Reply {
					switch {
					case r.Step() == 0:
						return scripted.Bash("echo x >> log")
					case r.Mentions("leave that"):
						return done
					case service == "orchestrator":
						asked.Store(true)
						<-r.Context.Done()
					}
					return scripted.Bash(w.poison() + "; true")
				})
			})

			// Neighbours keep coming for as long as the worker keeps dying, and it is slow to come back.
			var neighbours []*job
			w.until("the task is set aside", func() bool {
				if asked.Swap(false) || service == "executor" && w.running(w.poison()) > 0 {
					worker.Kill()
					neighbours = append(neighbours, w.submit(appends))
					time.Sleep(4 * time.Second)
					require.NoError(t, worker.Start())
				}
				return len(poison.events("task.end")) > 0
			})
			require.Equal(t, "crash_loop", w.task(poison).GetFailure().GetReason())
			for _, j := range neighbours {
				w.requireSound(j, want)
			}

			_, err := w.Client.Tasks.ResumeTask(t.Context(), &harnessv1.ResumeTaskRequest{Id: poison.id})
			require.NoError(t, err)
			_, err = w.Client.Tasks.SteerTask(t.Context(), &harnessv1.SteerTaskRequest{
				Id: poison.id, Text: "leave that", Mode: harnessv1.SteeringMode_STEERING_MODE_INTERRUPT,
			})
			require.NoError(t, err)
			w.until("the resumed task succeeds", func() bool { return w.task(poison).GetState() == harnessv1.TaskState_TASK_STATE_SUCCEEDED })
			require.Equal(t, 1, strings.Count(w.patch(poison), "\n+x"))
		})
	}
}

// poison is a sleep that the test takes as its cue to kill the executor.
func (w *world) poison() string { return strings.Replace(w.stray, "3000", "2000", 1) }

func TestEnduranceACheckThatKeepsCrashingItsExecutorIsSetAside(t *testing.T) {
	t.Parallel()
	w := newWorld(t, replicas("executor", 1))
	j := w.submit(func(w *world, _ string) work {
		checked := solo(scripted.Steps(scripted.Bash("echo x >> log"), done))
		checked.spec.Acceptance = []string{"test -f log && " + w.poison() + " && true"}
		return checked
	})
	executor := w.Of("executor")[0]
	w.until("the task is set aside", func() bool {
		if w.running(w.poison()) > 0 {
			executor.Kill()
			require.NoError(t, executor.Start())
		}
		return len(j.events("task.end")) > 0
	})
	require.Equal(t, "crash_loop", w.task(j).GetFailure().GetReason())
}
