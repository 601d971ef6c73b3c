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
	onlyKinds  = flag.String("kinds", "", "the only kinds of fault to draw, such as \"fill git\"; both installations must have them")
)

const (
	tasksAtOnce  = 16
	faultsAtOnce = 4
	// fullSize is the number of faults from which every crash point has to strike.
	fullSize = 2000
)

// TestNoFaultBreaksAnInvariant runs two campaigns side by side, until together they have had enough tasks and faults.
func TestNoFaultBreaksAnInvariant(t *testing.T) {
	all := &totals{failed: t.Failed}
	t.Cleanup(func() {
		t.Logf("seed %d: %d tasks through %d faults in all", *seed, all.tasks.Load(), all.faults.Load())
	})
	var both sync.WaitGroup
	both.Go(func() { t.Run("one process", func(t *testing.T) { runCampaign(newWorld(t, oneProcess), all) }) })
	t.Run("services", func(t *testing.T) {
		runCampaign(newWorld(t, replicas("executor", 3), replicas("orchestrator", 3)), all)
	})
	both.Wait()
}

// totals counts what both campaigns have done.
type totals struct {
	tasks, faults atomic.Int64
	// failed is true once either has failed. The other then stops too, instead of making up the numbers alone.
	failed func() bool
}

func (all *totals) enough() bool {
	return all.tasks.Load() >= int64(*taskCount) && all.faults.Load() >= int64(*faultCount)
}

func runCampaign(w *world, all *totals) {
	c := &campaign{saboteur: newSaboteur(w, all), tasksAtOnce: tasksAtOnce, faultsAtOnce: faultsAtOnce, kinds: map[*job]string{}}
	if w.OneProcess {
		// Nearly every fault has the same victim, and stops all its tasks.
		c.tasksAtOnce, c.faultsAtOnce = tasksAtOnce/4, 1
	}
	names, want := slices.Sorted(maps.Keys(workloads)), map[string]string{}
	references := map[string]*job{}
	for _, name := range names {
		references[name] = w.submit(workloads[name])
	}
	for name, j := range references {
		want[name] = w.referencePatch(j)
	}

	ctx, calm := context.WithCancel(w.Context())
	var harming sync.WaitGroup
	harming.Go(func() { c.sabotage(ctx) })
	harming.Go(func() { c.tend(ctx) })
	c.work(names)
	calm()
	harming.Wait()
	for _, p := range w.Processes {
		c.revive(p)
	}

	var violations []check.Violation
	copies := w.copies()
	for j, kind := range c.kinds {
		violations = append(violations, w.judge(j, want[kind], copies)...)
	}
	violations = append(violations, check.Processes(w.commandLines(), w.stray)...)
	c.killWorkers()
	w.Stop()
	if !w.OneProcess {
		w.nats.Kill()
	}
	for _, violation := range append(violations, w.leftovers()...) {
		w.Error(violation)
	}
	c.report()
}

// campaign keeps tasks and faults in step, so that every fault meets running tasks and every task meets faults.
type campaign struct {
	*saboteur
	tasksAtOnce, faultsAtOnce int
	submitted, finished       atomic.Int64

	// listing guards kinds, which names each job's workload.
	listing sync.Mutex
	kinds   map[*job]string
}

func (c *campaign) list(j *job, kind string) *job {
	c.listing.Lock()
	defer c.listing.Unlock()
	c.kinds[j] = kind
	c.all.tasks.Add(1)
	return j
}

// work submits tasks until both campaigns together have had enough tasks and faults.
func (c *campaign) work(names []string) {
	dice := rand.New(rand.NewPCG(*seed, 1))
	slots := make(chan struct{}, c.tasksAtOnce)
	var running sync.WaitGroup
	for i := 0; ; i++ {
		struck, _ := c.tally()
		for ; struck < (i-c.tasksAtOnce/2)**faultCount / *taskCount && c.finished.Load() < int64(i-c.tasksAtOnce/4); struck, _ = c.tally() {
			time.Sleep(20 * time.Millisecond)
		}
		if i >= c.tasksAtOnce && c.all.enough() || c.all.failed() {
			break
		}
		if i%len(names) == 0 {
			dice.Shuffle(len(names), func(a, b int) { names[a], names[b] = names[b], names[a] })
		}
		slots <- struct{}{}
		kind := names[i%len(names)]
		j := c.list(c.submit(workloads[kind]), kind)
		c.submitted.Add(1)
		running.Go(func() {
			<-j.ended
			if j.forkAt > 0 {
				<-c.list(c.fork(j), kind).ended
			}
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
	slots := make(chan struct{}, c.faultsAtOnce)
	var running sync.WaitGroup
	defer running.Wait()
	ahead := func() bool {
		struck, _ := c.tally()
		return struck >= (int(c.submitted.Load())+c.tasksAtOnce/4)**faultCount / *taskCount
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
		found = check.Processes(w.commandLines(), w.stray, w.Dir)
		if len(found) == 0 {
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
	if *faultCount >= fullSize && !c.OneProcess {
		for _, point := range slices.Concat(slices.Collect(maps.Values(c.points))...) {
			assert.Positive(c, counts["crash at "+point], "the crash point %s never struck", point)
		}
	}
	if c.s3 != nil {
		counts["~ objects in the bucket"] = c.s3.Objects(c.T)
		assert.Positive(c, counts["~ objects in the bucket"])
	}
	for j, kind := range c.kinds {
		counts["~ tasks: "+kind]++
		for _, event := range j.events() {
			result := event.GetToolResult()
			for recovery, happened := range map[string]bool{
				"sessions taken over":          event.GetCheckpointRestore().GetReason() == "takeover",
				"outcomes unknown":             result.GetOutcomeUnknown(),
				"requests counted by estimate": event.GetModelIncomplete() != nil,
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
	c.Logf("%d tasks through %d faults%s", len(c.kinds), total, text.String())
}
