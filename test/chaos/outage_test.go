package chaos

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
)

func TestAFailingGitHostIsLeftAloneAndDisturbsNoOtherTask(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var over atomic.Bool
	neighbour := w.submit(func(*world, string) work {
		return solo(func(r *scripted.Request) scripted.Reply {
			if over.Load() && r.Step() > 0 {
				return done
			}
			return appendTwice("more")
		})
	})
	w.executorOf(neighbour)

	w.outside.gitDown.Store(true)
	began := time.Now()
	j := w.submit(pushed)
	w.until("the task waits", func() bool { return len(w.task(j).GetWaits()) > 0 })
	require.Contains(t, w.task(j).GetWaits()[0].GetMessage(), "503")
	require.NotContains(t, w.task(j).GetWaits()[0].GetMessage(), "executor")
	w.until("it has tried four times", func() bool { return w.outside.gitRefusals.Load() >= 4 })
	require.Greater(t, time.Since(began), 4*time.Second, "the delays are 1, 1 and 2 s at least")
	w.outside.gitDown.Store(false)
	over.Store(true)

	w.requireSound(j, w.patchAtEnd(j))
	<-neighbour.ended
	for _, event := range neighbour.events("tool.result")[1:] {
		require.Empty(t, event.GetToolResult().GetExecutor(), "the neighbour was moved")
	}
}
