//go:build long

package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const roomyLimits = "limits: {steps: 100000, calls_per_tool: 100000, tokens: 100000000000}\n"

func ownFleet(t *testing.T, oneProcess bool, config string) *fleet.Fleet {
	f, err := fleet.Start(t.Context(), fleet.Options{Bin: site.Bin, Dir: t.TempDir(), OneProcess: oneProcess, Config: config})
	require.NoError(t, err)
	t.Cleanup(f.Stop)
	return f
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// within reports the median of some runs, and fails if that misses the target.
func within(t *testing.T, what string, target time.Duration, runs int, do func()) {
	t.Helper()
	times := make([]time.Duration, runs)
	for i := range times {
		began := time.Now()
		do()
		times[i] = time.Since(began)
	}
	report(t, what, target, times)
}

func report(t *testing.T, what string, target time.Duration, times []time.Duration) {
	t.Helper()
	const precision = 10 * time.Microsecond
	t.Logf("%s: median %v, from %v to %v in %d runs", what, median(times).Round(precision), slices.Min(times).Round(precision), slices.Max(times).Round(precision), len(times))
	assert.Less(t, median(times), target, what)
}

// readingStep writes a file of 2 kB in the first step, and reads it in the others.
func readingStep(number int64) scripted.Reply {
	if number == 1 {
		return scripted.Call("write", scripted.Args{"path": "file", "content": strings.Repeat("a line of the file, forty bytes long...\n", 50)})
	}
	return scripted.Call("read", scripted.Args{"path": "file", "limit": 100 + number}).Saying("I will read the file once more, to be sure of it.")
}

// reading runs a task of so many steps, and returns its median time for a step.
func reading(t *testing.T, f *fleet.Fleet, steps int64) time.Duration {
	asked := make(chan time.Time, steps)
	goal := scriptedGoal("Read", func(r *scripted.Request) scripted.Reply {
		if r.Agent() != "coder" {
			return scripted.Text("It has read the file many times.")
		}
		asked <- time.Now()
		if int64(len(asked)) == steps {
			return scripted.Text("Done.")
		}
		return readingStep(int64(len(asked)))
	})
	task, err := f.Client.Submit(t.Context(), &harnessv1.TaskSpec{Pipeline: "solo", Goal: goal})
	require.NoError(t, err)
	task, err = f.Client.Wait(t.Context(), task.GetId())
	require.NoError(t, err)
	require.Equal(t, steps, task.GetUsage().GetSteps(), task.GetFailure().GetMessage())
	var gaps []time.Duration
	for last := <-asked; len(asked) > 0; {
		next := <-asked
		gaps, last = append(gaps, next.Sub(last)), next
	}
	return median(gaps)
}

func readerConfig() string {
	return model.Config(scripted.Chat) + "    context_window: 32000\n" + roomyLimits
}

// fetch returns the body of a GET request to the gateway.
func fetch(t *testing.T, f *fleet.Fleet, path string) []byte {
	request, err := http.NewRequest(http.MethodGet, "http://"+f.Address()+path, nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+f.Token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	body, err := io.ReadAll(response.Body)
	require.NoError(t, errors.Join(err, response.Body.Close()))
	require.Equal(t, http.StatusOK, response.StatusCode, string(body))
	return body
}

// fromCold reports the median time from loading a page until it shows a text, on a gateway that has just started.
func fromCold(b *tab, f *fleet.Fleet, what, fragment string, shown ...[2]string) {
	var times []time.Duration
	for range 3 {
		b.visit("about:blank")
		gateway := f.Of("gateway")[0]
		gateway.Kill()
		require.NoError(b, gateway.Start())
		awaitPage(b.T, "http://"+f.Address()+"/readyz")
		began := time.Now()
		b.visit("http://" + f.Address() + "/#" + fragment)
		for _, part := range shown {
			b.see(part[0], part[1])
		}
		times = append(times, time.Since(began))
	}
	report(b.T, what, time.Second, times)
}

func TestSpeedOfALongTask(t *testing.T) {
	f := ownFleet(t, false, readerConfig())
	asked, answer := make(chan struct{}), make(chan struct{})
	var steps atomic.Int64
	task, err := f.Client.Submit(t.Context(), &harnessv1.TaskSpec{Pipeline: "solo", Goal: scriptedGoal("Read", func(r *scripted.Request) scripted.Reply {
		if r.Agent() != "coder" {
			return scripted.Text("It has read the file many times.")
		}
		asked <- struct{}{}
		return held(r, answer, readingStep(steps.Add(1)))
	})})
	require.NoError(t, err)
	<-asked
	takeStep := func() { answer <- struct{}{}; <-asked }

	// An update is what a page asks for when the event stream tells it of a step.
	var progress struct{ Seq int64 }
	update := func() (size int) {
		body := fetch(t, f, fmt.Sprintf("/console/api/tasks/%s/progress?after=%d", task.GetId(), progress.Seq))
		require.NoError(t, json.Unmarshal(body, &progress))
		return len(body)
	}
	const updates = 31
	var medians []time.Duration
	for _, length := range []int64{50, 5000} {
		for steps.Load() < length-updates {
			takeStep()
		}
		update()
		var times []time.Duration
		var sizes []int
		for range updates {
			takeStep()
			began := time.Now()
			sizes, times = append(sizes, update()), append(times, time.Since(began))
		}
		report(t, fmt.Sprintf("an update at %d steps, of at most %d bytes", length, slices.Max(sizes)), 50*time.Millisecond, times)
		medians = append(medians, median(times))
	}
	assert.Less(t, medians[1], medians[0]*3/2, "an update costs more on a long task")

	id := task.GetId()
	within(t, "trace, 5,000 steps", time.Second, 3, func() { require.Contains(t, output(t, command(f, "trace", id)), "step 5000") })
	b := signedIn(t, f, f.Token)
	for _, view := range [][3]string{{"steps", ".detail h2", "Step 500"}, {"timeline", ".lane", "read file"}, {"tree", ".leaf", "file"}, {"cost", ".bars", "coder-1 step"}} {
		fromCold(b, f, "opening 5,000 steps, "+view[0], "/tasks/"+id+"/"+view[0], [2]string{view[1], view[2]})
	}
}

func TestSpeedOfALargeChange(t *testing.T) {
	f := ownFleet(t, false, siteConfig())
	files := map[string]string{}
	for i := range 2000 {
		files[fmt.Sprintf("package%02d/file%04d.py", i/40, i)] = numbered(fmt.Sprintf("value_%d_%%d = 'old'\n", i), 100)
	}
	source, _ := remote(t, files)
	source.Git.Push = false
	const change = `sed -i '10,14s/old/new/' */*.py; mv package49 renamed`
	task, err := f.Client.Submit(t.Context(), &harnessv1.TaskSpec{
		Pipeline: "solo", Source: source, Suite: "none", Goal: scriptedGoal("Change every file", scripted.Steps(scripted.Bash(change), scripted.Text("Done."))),
	})
	require.NoError(t, err)
	_, err = f.Client.Wait(t.Context(), task.GetId())
	require.NoError(t, err)
	fromCold(signedIn(t, f, f.Token), f, "opening a change of 2,000 files", "/tasks/"+task.GetId(),
		[2]string{".totals", "2,000 files, +10,000 −10,000"}, [2]string{".code.added", "value_0_10 = 'new'"})
}

func TestSpeedOfTheListWithManyTasks(t *testing.T) {
	const tasks = 100_000
	f := ownFleet(t, false, model.Config(scripted.Chat)+"api: {requests_per_second: 1000000}\n")
	// The tasks stay queued: running them would take hours, and a list reads one row of each either way.
	f.Of("orchestrator")[0].Terminate()
	var group errgroup.Group
	group.SetLimit(64)
	for i := range tasks {
		group.Go(func() error {
			_, err := f.Client.Submit(t.Context(), &harnessv1.TaskSpec{Goal: fmt.Sprint("Task ", i), Labels: map[string]string{"batch": fmt.Sprint(i / 100)}})
			return err
		})
	}
	require.NoError(t, group.Wait())
	for query, want := range map[string]int{"": 50, "states=queued": 50, "states=waiting": 0, "labels=batch%3D0": 50} {
		within(t, "list?"+query, 50*time.Millisecond, 51, func() {
			require.Equal(t, want, strings.Count(string(fetch(t, f, "/v1/tasks?page_size=50&"+query)), "TASK_STATE_"))
		})
	}
	within(t, "a search that reads every task", 2*time.Second, 5, func() { require.Contains(t, string(fetch(t, f, "/v1/tasks?search=task+99999")), "Task 99999") })
}

func TestSpeedOfFullAgainstLite(t *testing.T) {
	full, lite := ownFleet(t, true, readerConfig()), ownFleet(t, true, readerConfig()+"observability: {level: lite}\n")
	var fulls, lites, added []time.Duration
	// Short runs in pairs, in alternating order, let both meet the same load.
	for round := range 11 {
		took := map[*fleet.Fleet]time.Duration{}
		for _, f := range [][]*fleet.Fleet{{full, lite}, {lite, full}}[round%2] {
			took[f] = reading(t, f, 200)
		}
		fulls, lites, added = append(fulls, took[full]), append(lites, took[lite]), append(added, took[full]-took[lite])
	}
	t.Logf("a step takes %v at full and %v at lite; full adds a median %v, from %v to %v in %d pairs",
		median(fulls), median(lites), median(added), slices.Min(added), slices.Max(added), len(added))
	assert.Less(t, median(added), 300*time.Microsecond)
}
