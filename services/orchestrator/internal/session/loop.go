package session

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"time"

	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

const (
	// So many steps in a row that bring nothing new earn a hint. After mostLoopHints, they end the turn.
	staleBeforeHint = 6
	mostLoopHints   = 2
	// rememberedCalls is the longest cycle of calls that is noticed.
	rememberedCalls = 64
	// leastWait tells a command that slept from one that only mentions it.
	leastWait = 50 * time.Millisecond
)

var (
	waiting = regexp.MustCompile(`(?i)(\b|_|\\n)(sleep|wait|watch)`)
	// waitingCommand matches sleep, --wait, time.sleep( or ./wait-for-db.sh in JSON, but not a path such as test_watch.py.
	waitingCommand = regexp.MustCompile(`(?i)([\s"'(;&|]|\\[nt]|\\u0026|bin/)(--)?(u?sleep|wait|watch)([\s"');=\\]|$)|sleep\(|\bwait[-_](for|until)[\w-]*(\.sh)?[\s"(]`)
	// timing matches what differs between two runs of the same tests, such as "0.03s".
	timing = regexp.MustCompile(`\d+(\.\d+)? ?(ms|s|secs?|seconds)\b|duration_ms:? [\d.]+`)
)

// loop notices an agent that goes round in circles. A call is stale if a recent one had the same arguments, the
// same result and the same files, so tests that are run again after an edit are never stale.
type loop struct {
	recent []pastCall
	// stale counts the steps in a row with only stale calls, since the last hint.
	stale int
	hints int
}

type pastCall struct {
	tool, arguments, snapshot, output string
	images                            uint32
}

func (c pastCall) sameRequest(other pastCall) bool {
	return c.snapshot == other.snapshot && c.tool == other.tool && c.arguments == other.arguments
}

func (c pastCall) sameResult(other pastCall) bool {
	return c.images == other.images && (c.output == other.output || timing.ReplaceAllString(c.output, "") == timing.ReplaceAllString(other.output, ""))
}

// waited reports whether the call passed time on purpose, as honest polling does.
func (c *Call) waited() bool {
	pattern := waiting
	if c.Use.GetName() == "bash" {
		pattern = waitingCommand
	}
	return c.result.GetDuration().AsDuration() >= leastWait && pattern.MatchString(c.Use.GetName()+" "+c.Use.GetArguments())
}

// add takes a finished step's calls and the files that it left.
func (l *loop) add(calls []*Call, snapshot string) {
	if len(calls) == 0 {
		return
	}
	stale := true
	for _, call := range calls {
		past := pastCall{tool: call.Use.GetName(), arguments: call.Use.GetArguments(), snapshot: snapshot, output: call.result.GetOutput()}
		for _, image := range call.result.GetImages() {
			past.images = crc32.Update(past.images, crc32.IEEETable, image.GetData())
		}
		if !l.remember(past) || call.waited() {
			stale = false
		}
	}
	if stale {
		l.stale++
	} else {
		l.stale, l.hints = 0, 0
	}
}

// remember keeps the newest result of each call, and reports whether the call had that result before.
func (l *loop) remember(call pastCall) (seen bool) {
	i := slices.IndexFunc(l.recent, call.sameRequest)
	switch {
	case i >= 0:
		seen = call.sameResult(l.recent[i])
		l.recent = slices.Delete(l.recent, i, i+1)
	case len(l.recent) == rememberedCalls:
		l.recent = slices.Delete(l.recent, 0, 1)
	}
	l.recent = append(l.recent, call)
	return seen
}

func (l *loop) due() bool { return l.stale >= staleBeforeHint }

// told notes a message from the harness, which is the hint if one was due.
func (l *loop) told() {
	if l.due() {
		l.stale = 0
		l.hints++
	}
}

func (s *Session) breakLoop(call *Call) Effect {
	if s.loop.hints >= mostLoopHints {
		return s.fail(machine.Logic("stuck", fmt.Sprintf("%s kept repeating calls that gave the same results, even after %d hints: %s",
			s.Agent.GetName(), s.loop.hints, machine.Title(call.Use.GetName()+" "+call.Use.GetArguments()))))
	}
	return s.tell(fromHarness, fmt.Sprintf("Your last %d steps repeated earlier calls and got the same results. Use what you already have, "+
		"try something else, or finish. If you are waiting for something to change, sleep between tries. Otherwise you will be stopped.", s.loop.stale))
}
