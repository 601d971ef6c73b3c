//go:build linux

package acp

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

var (
	tasksFlag = flag.Int("tasks", 2, "the least number of tasks that go through kills")
	killsFlag = flag.Int("kills", 6, "the least number of kills")
	seedFlag  = flag.Uint64("seed", 1, "chooses the victims and the moments")
)

// descendants lists the processes under one whose command lines hold some text.
func descendants(pid int, text string) (found []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for _, field := range strings.Fields(string(children)) {
			child, _ := strconv.Atoi(field)
			command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", child))
			if strings.Contains(string(command), text) {
				found = append(found, child)
			}
			found = append(found, descendants(child, text)...)
		}
	}
	return found
}

func (s site) awaitProcess(under int, text string) {
	require.Eventually(s, func() bool { return len(descendants(under, text)) > 0 }, patience, 20*time.Millisecond)
}

// killAgent kills one of the running agents' own processes, and reports whether there was any.
func (s site) killAgent(random *rand.Rand) bool {
	var pids []int
	for _, executor := range s.Of("executor") {
		pids = append(pids, descendants(executor.Pid(), tools)...)
	}
	return len(pids) > 0 && syscall.Kill(pids[random.IntN(len(pids))], syscall.SIGKILL) == nil
}

func (s site) killService(name string, random *rand.Rand) {
	victim := s.Of(name)[random.IntN(len(s.Of(name)))]
	victim.Kill()
	require.NoError(s, victim.Start())
}

func TestAJournaledReplyIsNotPaidForAgain(t *testing.T) {
	eachAgent(t, func(s site) {
		s = s.alone("", nil)
		invoice := "replayed-" + s.name
		// The command is cut short with its first line written, and only ends once nothing has killed it for a while.
		slow := s.shell("echo two >> log.txt; timeout 2 tail -f log.txt; echo three >> log.txt")
		script := steps(s.note("one"), s.invoice(invoice), slow)
		id := s.submit(script, &harnessv1.TaskSpec{})
		random := rand.New(rand.NewPCG(1, 1))
		for _, kill := range []func(){
			func() { s.killAgent(random) }, func() { s.killService("executor", random) }, func() { s.killService("orchestrator", random) },
		} {
			executor := s.Of("executor")[0].Pid()
			s.awaitProcess(executor, "tail\x00-f")
			running := descendants(executor, "tail\x00-f")
			kill()
			require.Eventually(s, func() bool { return !slices.Contains(descendants(executor, "tail\x00-f"), running[0]) }, patience, 20*time.Millisecond)
		}
		_, events := s.succeeds(id)
		require.Equal(s, []string{"one", "two", "three"}, s.added(id))
		require.Equal(s, 1, billing.count(invoice))
		require.Len(s, script.seen(), 4, events.String())
		require.True(s, script.seen()[3].Mentions("Every process that you had started has ended"))
	})
}

// Kills come at random moments after a model request, so that most find an agent at work and every task gets on.
func TestKillsChangeNoResult(t *testing.T) {
	eachAgent(t, func(s site) {
		s = s.alone("", map[string]int{"orchestrator": 2, "executor": 2})
		asked := make(chan struct{}, 1)
		start := func(name string) string {
			return s.submit(newScript(func(r *scripted.Request) scripted.Reply {
				select {
				case asked <- struct{}{}:
				default:
				}
				return step(r, s.note("a"), s.shell("echo b >> log.txt; sleep 0.2; echo c >> log.txt"), s.invoice(name), s.note("d"),
					s.shell("mv keep.txt moved.txt && echo e >> moved.txt")).After(100 * time.Millisecond)
			}), &harnessv1.TaskSpec{Acceptance: []string{"grep -q e moved.txt"}})
		}
		calm, _ := s.succeeds(start("calm-" + s.name))

		var mu sync.Mutex
		var ids []string
		kills := map[string]int{}
		total := func() int { return kills["agent"] + kills["executor"] + kills["orchestrator"] }
		var submitters sync.WaitGroup
		for range 2 {
			submitters.Go(func() {
				for {
					mu.Lock()
					if len(ids) >= *tasksFlag && total() >= *killsFlag || len(ids) > 10**tasksFlag {
						mu.Unlock()
						return
					}
					id := start(fmt.Sprintf("%s-%d", s.name, len(ids)))
					ids = append(ids, id)
					mu.Unlock()
					_, _ = s.Client.Wait(s.Context(), id)
				}
			})
		}
		finished := make(chan struct{})
		go func() { submitters.Wait(); close(finished) }()
		random := rand.New(rand.NewPCG(*seedFlag, 0))
		for working := true; working; {
			select {
			case <-finished:
				working = false
				continue
			case <-asked:
			}
			mu.Lock()
			ahead := total() >= *killsFlag*(len(ids)+1) / *tasksFlag
			mu.Unlock()
			if ahead {
				continue
			}
			time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
			victim := []string{"agent", "executor", "orchestrator"}[random.IntN(3)]
			if victim != "agent" {
				s.killService(victim, random)
			} else if !s.killAgent(random) {
				continue
			}
			mu.Lock()
			kills[victim]++
			mu.Unlock()
		}

		var recoveries, unknown int
		for i, id := range ids {
			task, events := s.succeeds(id)
			assert.Equal(s, calm.GetResult().GetVerification().GetGitTree(), task.GetResult().GetVerification().GetGitTree(), "%v\n%s", s.added(id), events)
			require.True(s, task.GetResult().GetVerified())
			require.Len(s, events.of("model.reply"), 6, events.String())
			sent := billing.count(fmt.Sprintf("%s-%d", s.name, i))
			require.True(s, sent == 1 || sent == 0 && len(task.GetUnconfirmedCalls()) > 0, "sent %d times\n%s", sent, events)
			recoveries += len(events.of("error.raised")) + len(events.of("checkpoint.restore"))
			unknown += len(task.GetUnconfirmedCalls())
		}
		require.GreaterOrEqual(s, total(), *killsFlag)
		require.Positive(s, recoveries)
		s.Logf("%d tasks through kills %v: %d recoveries, %d calls with an unknown outcome", len(ids), kills, recoveries, unknown)
	}, "claude", "codex", "opencode")
}
