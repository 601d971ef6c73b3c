package chaos

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/chaos/check"
	"github.com/piharness/pi-harness/test/fleet"
)

// gate stops the first to come, so that a test can strike at exactly that moment.
type gate struct {
	// arrived gets the name of the orchestrator at a model's gate, and "" at the outside's.
	arrived chan string
	used    atomic.Bool
	opened  chan struct{}
	open    func()
}

func (w *world) newGate() *gate {
	g := &gate{arrived: make(chan string, 1), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	w.Cleanup(g.open)
	return g
}

// pass reports whether the caller was the one held.
func (g *gate) pass(who string) bool {
	if g.used.Swap(true) {
		return false
	}
	g.arrived <- who
	<-g.opened
	return true
}

// What becomes of a request that was held.
const (
	delivered = true
	dropped   = false
)

// holdRequest holds up the first POST to the outside whose path ends so.
func (w *world) holdRequest(suffix string, deliver bool) *gate {
	g := w.newGate()
	w.outside.onRequest(func(r *http.Request) bool {
		return r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, suffix) || !g.pass("") || deliver
	})
	return g
}

// watched is a workload whose model requests are seen first by a function.
func watched(load workload, see func(*scripted.Request)) workload {
	return func(w *world, job string) work {
		inner := load(w, job)
		return work{spec: inner.spec, script: func(r *scripted.Request) scripted.Reply {
			see(r)
			return inner.script(r)
		}}
	}
}

// holdStep holds up the first model request that follows so many replies.
func (w *world) holdStep(load workload, step int) (workload, *gate) {
	g := w.newGate()
	return watched(load, func(r *scripted.Request) {
		if r.Step() == step {
			g.pass(r.Header.Get(replicaHeader))
		}
	}), g
}

// executorOf returns the executor that holds a job's files, once the job has a result.
func (w *world) executorOf(j *job) *fleet.Process {
	w.Helper()
	w.until("a call has a result", func() bool { return j.executor() != "" })
	return w.process(j.executor())
}

// resultOf returns the result of a tool's first call whose arguments hold the text.
func (w *world) resultOf(j *job, text string) (result *harnessv1.ToolResult) {
	w.Helper()
	w.until("the call has a result", func() bool {
		var id string
		for _, event := range j.events() {
			if call := event.GetToolCall(); id == "" && strings.Contains(call.GetArguments(), text) {
				id = call.GetCallId()
			} else if id != "" && event.GetToolResult().GetCallId() == id {
				result = event.GetToolResult()
			}
		}
		return result != nil
	})
	return result
}

func (j *job) takeovers() (count int) {
	for _, event := range j.events("checkpoint.restore") {
		if event.GetCheckpointRestore().GetReason() == "takeover" {
			count++
		}
	}
	return count
}

func (w *world) violations(j *job, undisturbed string) []check.Violation {
	<-j.ended
	return w.judge(j, undisturbed, w.copies())
}

func (w *world) requireSound(j *job, undisturbed string) {
	w.Helper()
	require.Empty(w, w.violations(j, undisturbed))
}

// thaw wakes a frozen process, and returns once it has found out that it was given up for dead.
func (w *world) thaw(p *fleet.Process) {
	w.Helper()
	const verdict = "given up for dead"
	before := strings.Count(p.Log(), verdict)
	p.Signal(syscall.SIGCONT)
	w.until(p.Name+" learns of its death", func() bool { return strings.Count(p.Log(), verdict) > before })
}
