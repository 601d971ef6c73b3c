package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/piharness/pi-harness/test/chaos/check"
)

var (
	seed       = flag.Uint64("seed", 1, "decides the campaign's workloads and faults")
	taskCount  = flag.Int("tasks", 14, "how many tasks the campaign runs")
	faultCount = flag.Int("faults", 28, "how many faults it injects at least")
)

const (
	tasksAtOnce  = 16
	faultsAtOnce = 4
	// fullSize is the number of faults from which every crash point has to strike.
	fullSize = 2000
)

func TestNoFaultBreaksAnInvariant(t *testing.T) {
	w := newWorld(t, replicas("executor", 3), replicas("orchestrator", 3))
	c := &campaign{saboteur: newSaboteur(w), kinds: map[*job]string{}}
	names, want := slices.Sorted(maps.Keys(workloads)), map[string]string{}
	for _, name := range names {
		want[name] = w.undisturbed(workloads[name])
	}

	ctx, calm := context.WithCancel(t.Context())
	var faults sync.WaitGroup
	faults.Go(func() { c.sabotage(ctx) })
	faults.Go(func() { c.tend(ctx) })
	c.work(names)
	calm()
	faults.Wait()
	for _, p := range w.Processes {
		c.revive(p)
	}

	var violations []check.Violation
	copies := w.copies()
	for j, kind := range c.kinds {
		violations = append(violations, w.judge(j, want[kind], copies)...)
	}
	violations = append(violations, check.Processes(w.commandLines(), w.stray)...)
	w.Stop()
	w.nats.Kill()
	for _, violation := range append(violations, w.leftovers()...) {
		t.Error(violation)
	}
	c.report()
}

// campaign keeps tasks and faults in step, so that every fault meets running tasks and every task meets faults.
type campaign struct {
	*saboteur
	kinds               map[*job]string
	submitted, finished atomic.Int64
}

// work submits at least the tasks asked for, and goes on until the faults have all struck.
func (c *campaign) work(names []string) {
	dice := rand.New(rand.NewPCG(*seed, 1))
	slots := make(chan struct{}, tasksAtOnce)
	var running sync.WaitGroup
	for i := 0; ; i++ {
		struck, _ := c.tally()
		for ; struck < (i-tasksAtOnce/2)**faultCount / *taskCount && c.finished.Load() < int64(i-tasksAtOnce/4); struck, _ = c.tally() {
			time.Sleep(20 * time.Millisecond)
		}
		if i >= *taskCount && struck >= *faultCount || c.Failed() {
			break
		}
		if i%len(names) == 0 {
			dice.Shuffle(len(names), func(a, b int) { names[a], names[b] = names[b], names[a] })
		}
		slots <- struct{}{}
		kind := names[i%len(names)]
		j := c.submit(workloads[kind])
		c.kinds[j] = kind
		c.submitted.Add(1)
		running.Go(func() {
			<-j.ended
			<-slots
			if finished := c.finished.Add(1); finished%50 == 0 {
				struck, _ := c.tally()
				c.Logf("%d tasks ended, %d faults", finished, struck)
			}
		})
	}
	running.Wait()
}

// sabotage injects faults at random moments until ctx ends. It holds back when it is ahead of the tasks.
func (c *campaign) sabotage(ctx context.Context) {
	dice := rand.New(rand.NewPCG(*seed, 2))
	slots := make(chan struct{}, faultsAtOnce)
	var running sync.WaitGroup
	defer running.Wait()
	ahead := func() bool {
		struck, _ := c.tally()
		return struck >= int(c.submitted.Load()+tasksAtOnce/4)**faultCount / *taskCount
	}
	for pause(ctx, time.Duration(dice.Int64N(int64(300*time.Millisecond)))) {
		f := c.draw(dice)
		for ahead() {
			if !pause(ctx, 20*time.Millisecond) {
				return
			}
		}
		slots <- struct{}{}
		if !c.reserve(f.victim) {
			<-slots
			continue
		}
		running.Go(func() {
			defer func() { <-slots }()
			c.inject(ctx, f)
		})
	}
}

// leftovers gives the processes of a stopped world a moment to go.
func (w *world) leftovers() (found []check.Violation) {
	for range 50 {
		if found = check.Processes(w.commandLines(), w.stray, w.Dir); len(found) == 0 {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return found
}

// report shows that the faults hit something: what struck, and which recoveries they forced.
func (c *campaign) report() {
	total, counts := c.tally()
	for p, links := range c.links {
		for i, link := range links {
			// A short run may end before an executor is called.
			mayBeIdle := p.Service == "executor" && i == len(links)-1 && *faultCount < fullSize
			assert.True(c, link.used.Load() || mayBeIdle, "%s went round its proxy %d", p.Name, i)
		}
	}
	if *faultCount >= fullSize {
		for _, point := range slices.Concat(slices.Collect(maps.Values(c.points))...) {
			assert.Positive(c, counts["crash at "+point], "the crash point %s never struck", point)
		}
	}
	for j, kind := range c.kinds {
		counts["~ tasks: "+kind]++
		for _, event := range j.events() {
			result := event.GetToolResult()
			for recovery, happened := range map[string]bool{
				"sessions taken over":          event.GetCheckpointRestore().GetReason() == "takeover",
				"outcomes unknown":             result.GetOutcomeUnknown(),
				"repeats refused by a person":  result.GetDenied(),
				"calls proved done by a probe": strings.Contains(result.GetOutput(), "shows that it took effect"),
				"calls rolled back and redone": strings.Contains(result.GetOutput(), "was rolled back"),
			} {
				if happened {
					counts["~ "+recovery]++
				}
			}
		}
	}
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&text, "\n%6d  %s", counts[what], strings.TrimPrefix(what, "~ "))
	}
	c.Logf("seed %d: %d tasks through %d faults%s", *seed, len(c.kinds), total, text.String())
}
