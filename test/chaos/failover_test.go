//go:build long

package chaos

import (
	"flag"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	"github.com/piharness/pi-harness/test/fleet"
)

var kills = flag.Int("kills", 20, "how many times the failover tests kill each service")

// treadmill is a task that takes short steps until it is told to stop.
type treadmill struct {
	*world
	job   *job
	stop  atomic.Bool
	asker atomic.Value
}

func (w *world) startTreadmill() *treadmill {
	m := &treadmill{world: w}
	m.job = w.submit(func(*world, string) work {
		return solo(func(r *scripted.Request) scripted.Reply {
			m.asker.Store(r.Header.Get(replicaHeader))
			if m.stop.Load() && r.Step() > 0 {
				return done
			}
			return scripted.Bash("echo x >> log; sleep 0.02")
		})
	})
	return m
}

// failover strikes the replica that a fresh task runs on, and returns the time until a watcher has the result of a
// call that came after: one that another executor ran, or one that another orchestrator got.
func (w *world) failover(service string, strike func(*fleet.Process)) (time.Duration, *fleet.Process) {
	m := w.startTreadmill()
	defer func() {
		m.stop.Store(true)
		<-m.job.ended
	}()
	victim := w.executorOf(m.job)
	if service == "orchestrator" {
		victim = w.process(m.asker.Load().(string))
	}
	began := time.Now()
	strike(victim)
	for !m.movedOn(victim) {
		require.Less(w, time.Since(began), patience)
		time.Sleep(2 * time.Millisecond)
	}
	return time.Since(began), victim
}

func (m *treadmill) movedOn(victim *fleet.Process) bool {
	if victim.Service == "executor" {
		return m.job.executor() != victim.Name
	}
	events := m.job.events("checkpoint.restore", "tool.result")
	return m.job.takeovers() > 0 && events[len(events)-1].GetToolResult() != nil
}

func TestFailoverFromAKill(t *testing.T) {
	w := newWorld(t)
	for _, service := range []string{"orchestrator", "executor"} {
		var times []time.Duration
		for range *kills {
			took, victim := w.failover(service, func(p *fleet.Process) { p.Signal(syscall.SIGKILL) })
			times = append(times, took.Round(time.Millisecond))
			<-victim.Exited()
			require.NoError(t, victim.Start())
			w.awaitExecutors(2)
		}
		slices.Sort(times)
		median, p99 := times[len(times)/2], times[(len(times)*99+99)/100-1]
		t.Logf("kill -9 of an %s, %d times: median %v, p99 %v", service, len(times), median, p99)
		assert.LessOrEqual(t, median, 500*time.Millisecond, service)
		assert.LessOrEqual(t, p99, 1500*time.Millisecond, service)
	}
}

func TestFailoverFromSilence(t *testing.T) {
	const rounds = 3
	for _, service := range []string{"orchestrator", "executor"} {
		for name, silence := range map[string]func(w *world, p *fleet.Process, silent bool){
			"freeze": func(_ *world, p *fleet.Process, silent bool) {
				p.Signal(map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[silent])
			},
			"partition from the checkpoint service alone": func(w *world, p *fleet.Process, silent bool) {
				setWeather(w.stores[p], weather{silent: silent})
			},
			"partition": func(w *world, p *fleet.Process, silent bool) { setWeather(w.links[p], weather{silent: silent}) },
		} {
			t.Run(service+" "+name, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				var times []time.Duration
				for range rounds {
					took, victim := w.failover(service, func(p *fleet.Process) { silence(w, p, true) })
					times = append(times, took.Round(time.Millisecond))
					victim.Kill()
					silence(w, victim, false)
					require.NoError(t, victim.Start())
					w.awaitExecutors(2)
				}
				t.Logf("%s, %s: %v", service, name, times)
				assert.LessOrEqual(t, slices.Max(times), 6*time.Second)
			})
		}
	}
}
