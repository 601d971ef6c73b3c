package agent

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// These are faults that other coding agents have had.

func inShared(t *testing.T) site {
	t.Parallel()
	return site{t, shared}
}

func thenDone(replies ...scripted.Reply) scripted.Script {
	return scripted.Steps(append(replies, scripted.Text("Done."))...)
}

func (s site) work(script scripted.Script, acceptance ...string) journal {
	s.Helper()
	return s.succeeds(s.submit(&harnessv1.TaskSpec{Goal: tag(script), Acceptance: acceptance}))
}

func TestAFinishedCallsResultIsKeptWhileItsSiblingStalls(t *testing.T) {
	s := inShared(t)
	id := s.submit(&harnessv1.TaskSpec{Acceptance: []string{"test $(wc -l < once) = 1"}, Goal: tag(
		thenDone(scripted.Bash("echo x >> once; echo first").And("bash", scripted.Args{"command": "sleep 1000"})))})
	// Only what is committed can be watched.
	s.watch(id, func(event *harnessv1.Event) bool { return event.GetToolResult() != nil })
	_, err := s.Client.Tasks.SteerTask(t.Context(), &harnessv1.SteerTaskRequest{Id: id, Mode: harnessv1.SteeringMode_STEERING_MODE_INTERRUPT})
	require.NoError(t, err)

	results := s.succeeds(id).results()
	require.Len(t, results, 2)
	assert.Contains(t, results[0].GetOutput(), "first")
	assert.False(t, results[0].GetIsError())
	assert.True(t, results[1].GetIsError())
	assert.True(t, results[1].GetInterrupted())
}

func TestTwoEditsOfOneFileInOneReplyBothLand(t *testing.T) {
	edit := func(from, to string) scripted.Args {
		return scripted.Args{"path": "f", "edits": []scripted.Args{{"oldText": from, "newText": to}}}
	}
	events := inShared(t).work(thenDone(
		scripted.Call("write", scripted.Args{"path": "f", "content": "one two\n"}),
		scripted.Call("edit", edit("one", "1")).And("edit", edit("two", "2")).And("edit", edit("1 2", "1 2 3")),
	), "grep -qx '1 2 3' f")
	assert.Len(t, events.results(), 4)
}

func TestAKilledCommandIsNeverASuccess(t *testing.T) {
	results := inShared(t).work(thenDone(
		scripted.Bash("echo all passed; kill -KILL $$"),
		scripted.Call("bash", scripted.Args{"command": "trap 'exit 0' TERM; echo all passed; sleep 1000 & wait", "timeout": 1}),
	)).results()
	require.Len(t, results, 2)
	for _, result := range results {
		assert.True(t, result.GetIsError(), result.GetOutput())
		assert.Regexp(t, "killed|137", result.GetOutput())
	}
}

func TestABackgroundChildThatHoldsStdoutDoesNotHoldTheCall(t *testing.T) {
	results := inShared(t).work(thenDone(scripted.Bash("sleep 1000 & setsid sleep 1000 & echo started"))).results()
	require.Len(t, results, 1)
	assert.False(t, results[0].GetIsError())
	assert.Contains(t, results[0].GetOutput(), "started")
}

// compacting answers the summariser with summary, and the coder with first and, once that has its results, with then.
func compacting(summary, first scripted.Reply, then func(*scripted.Request) scripted.Reply) scripted.Script {
	return scripted.ByAgent(map[string]scripted.Script{"summariser": scripted.Steps(summary), "coder": func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 && !r.Mentions("<summary>") {
			return first
		}
		return then(r)
	}})
}

func TestASummaryCutOffByTheOutputLimitIsNotUsed(t *testing.T) {
	events := inShared(t).work(compacting(scripted.Text("Half a summ").AtLength(), scripted.Bash("echo the-first-call"), func(r *scripted.Request) scripted.Reply {
		if !r.Mentions("<summary>") {
			return scripted.Bash("seq 100000 106000")
		}
		assert.False(t, r.Mentions("Half a summ"))
		assert.Contains(t, r.Brief(), "the-first-call")
		return scripted.Text("Done.")
	}))
	assert.NotEmpty(t, events.of("context.compact"))
}

func TestStaleUsageDoesNotStartCompactionAgain(t *testing.T) {
	var asked atomic.Int32
	// The later replies report no usage, so the only count on record is the one from before the compaction.
	events := inShared(t).work(compacting(scripted.Text("Summary."), scripted.Bash("true").Using(window-1000, 10), func(*scripted.Request) scripted.Reply {
		if asked.Add(1) < 4 {
			return scripted.Bash("true").Using(0, 0)
		}
		return scripted.Text("Done.")
	}))
	assert.Len(t, events.of("context.compact"), 1)
}

func TestAHugeLastResultIsCutWhereNoMessageCanBe(t *testing.T) {
	var first scripted.Reply
	for range 4 {
		first = first.And("bash", scripted.Args{"command": "yes '" + strings.Repeat("word ", 20) + "' | head -n 480; echo the-end"})
	}
	events := inShared(t).work(compacting(scripted.Text("Summary."), first, func(r *scripted.Request) scripted.Reply {
		assert.Contains(t, r.LastResult(), "the-end")
		return scripted.Text("Done.")
	}))
	size := 0
	for _, result := range events.results() {
		size += len(result.GetOutput())
	}
	assert.Greater(t, size/4, window, "the journal keeps them whole")
	assert.Len(t, events.of("context.compact"), 1)
	assert.Empty(t, events.of("error.raised"))
}

func TestAStreamWithoutAFinishReasonIsAskedAgainAndItsCallNeverRuns(t *testing.T) {
	t.Parallel()
	for _, api := range []string{scripted.Chat, scripted.Responses, scripted.Messages} {
		t.Run(api, func(t *testing.T) {
			s := inShared(t)
			var asked atomic.Int32
			events := s.succeeds(s.submit(&harnessv1.TaskSpec{Model: api, Acceptance: []string{"test ! -e cut"}, Goal: tag(func(*scripted.Request) scripted.Reply {
				if asked.Add(1) == 1 {
					return scripted.Bash("touch cut").CutOff()
				}
				return scripted.Text("Done.")
			})}))
			assert.Len(t, events.of("error.raised"), 1)
			assert.Empty(t, events.of("tool.call"))
		})
	}
}

func TestAResultThatTheProviderRejectsDoesNotWedgeTheSession(t *testing.T) {
	events := inShared(t).work(func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Step() == 0:
			return scripted.Bash("touch made; echo poi''son")
		case r.Mentions("poison"):
			return scripted.HTTPError(400, "invalid content")
		}
		assert.Contains(t, r.LastResult(), "withheld")
		return scripted.Text("Done.")
	}, "test -e made")
	assert.Len(t, events.of("error.raised"), 1)
}
