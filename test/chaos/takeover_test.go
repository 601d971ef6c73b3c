package chaos

import (
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	"github.com/piharness/pi-harness/test/chaos/check"
)

func TestSIGTERMHandsOverWithoutALostStep(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := w.undisturbed(external)
	var asked atomic.Int64
	load, reply := w.holdStep(watched(external, func(*scripted.Request) { asked.Add(1) }), 1)
	call := w.holdRequest("effect-mail", delivered)
	j := w.submit(load)

	orchestrator := w.process(receive(w, reply.arrived))
	orchestrator.Signal(syscall.SIGTERM)
	time.Sleep(300 * time.Millisecond)
	require.True(t, orchestrator.Running(), "it did not wait for the reply")
	reply.open()
	receive(w, orchestrator.Exited())

	receive(w, call.arrived)
	executor := w.executorOf(j)
	executor.Signal(syscall.SIGTERM)
	time.Sleep(300 * time.Millisecond)
	require.True(t, executor.Running(), "it did not wait for the external call")
	call.open()
	receive(w, executor.Exited())

	w.requireSound(j, want)
	require.False(t, w.resultOf(j, "effect-mail").GetIsError())
	require.Len(t, j.events("model.reply"), int(asked.Load()), "a reply was paid for twice")
	require.Zero(t, j.takeovers())
}

func TestANewOrchestratorJoinsARunningCall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := w.undisturbed(external)
	var owner atomic.Value
	call := w.holdRequest("effect-mail", delivered)
	j := w.submit(watched(external, func(r *scripted.Request) { owner.Store(r.Header.Get(replicaHeader)) }))
	receive(w, call.arrived)
	w.process(owner.Load().(string)).Kill()
	w.until("the session is taken over", func() bool { return j.takeovers() > 0 })
	call.open()

	w.requireSound(j, want)
	result := w.resultOf(j, "effect-mail")
	require.False(t, result.GetIsError(), result.GetOutput())
	require.Contains(t, result.GetOutput(), "ran-through")
}

// wakeZombie freezes an orchestrator as the model answers it with an external call, and wakes it when another has
// finished the task.
func wakeZombie(w *world, want string) []check.Violation {
	load, reply := w.holdStep(external, 1)
	j := w.submit(load)
	zombie := w.process(receive(w, reply.arrived))
	zombie.Signal(syscall.SIGSTOP)
	reply.open()
	<-j.ended
	// News travels slowly, so that it acts on the reply before it hears of its death.
	setWeather(w.stores[zombie], weather{delay: 300 * time.Millisecond})
	w.thaw(zombie)
	time.Sleep(time.Second)
	setWeather(w.stores[zombie], weather{})
	return w.violations(j, want)
}

func TestAThawedOrchestratorWritesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	require.Empty(t, wakeZombie(w, w.undisturbed(external)))
}

func TestTheCheckerCatchesBrokenFencing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.breakFencing()
	want := w.undisturbed(external)
	// The zombie may still lose the race against the news of its death.
	for range 5 {
		if breaks(wakeZombie(w, want), check.OneWriter) {
			return
		}
	}
	t.Fatal("the checker found nothing")
}

func breaks(violations []check.Violation, invariant string) bool {
	return slices.ContainsFunc(violations, func(v check.Violation) bool { return v.Invariant == invariant })
}

func TestAThawedExecutorClaimsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := w.undisturbed(external)
	load, reply := w.holdStep(external, 1)
	j := w.submit(load)
	receive(w, reply.arrived)
	zombie := w.executorOf(j)
	zombie.Signal(syscall.SIGSTOP)
	reply.open() // The call now waits in the frozen executor's socket.
	<-j.ended
	w.awaitExecutors(1)
	w.thaw(zombie)
	w.awaitExecutors(2)

	w.requireSound(j, want)
	require.False(t, w.resultOf(j, "effect-mail").GetIsError())
}

func TestARetryTimerSurvivesARestartOfEverything(t *testing.T) {
	t.Parallel()
	const wait = 6 * time.Second
	w := newWorld(t)
	want := w.undisturbed(appends)
	var refusedAt atomic.Pointer[time.Time]
	askedAgain := make(chan time.Time, 100)
	j := w.submit(func(w *world, job string) work {
		inner := appends(w, job)
		return work{spec: inner.spec, script: func(r *scripted.Request) scripted.Reply {
			if r.Step() == 1 && refusedAt.CompareAndSwap(nil, new(time.Now())) {
				return scripted.HTTPError(429, "slow down", "Retry-After", "6")
			} else if r.Step() == 1 {
				askedAgain <- time.Now()
			}
			return inner.script(r)
		}}
	})
	w.until("the timer is committed", func() bool { return len(j.events("error.handled")) > 0 })
	everything := append(slices.Clone(w.Processes), w.nats)
	for _, p := range everything {
		p.Kill()
	}
	require.NoError(t, wipe(w.nats.DataDir))
	require.NoError(t, w.nats.Start())
	for _, p := range w.Processes {
		require.NoError(t, p.Start())
	}

	require.GreaterOrEqual(t, receive(w, askedAgain).Sub(*refusedAt.Load()), wait)
	w.requireSound(j, want)
}
