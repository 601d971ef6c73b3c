//go:build long

package console

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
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
		times[i] = time.Since(began).Round(100 * time.Microsecond)
	}
	t.Logf("%s: median %v, from %v to %v in %d runs", what, median(times), slices.Min(times), slices.Max(times), runs)
	assert.Less(t, median(times), target, what)
}

// reading runs a task of so many steps, nearly all of which read a file of 2 kB, and returns it with its median time for a step.
func reading(t *testing.T, f *fleet.Fleet, steps int64) (id string, perStep time.Duration) {
	asked := make(chan time.Time, steps)
	goal := scriptedGoal("Read", func(r *scripted.Request) scripted.Reply {
		if r.Agent() != "coder" {
			return scripted.Text("It has read the file many times.")
		}
		asked <- time.Now()
		switch int64(len(asked)) {
		case 1:
			return scripted.Call("write", scripted.Args{"path": "file", "content": strings.Repeat("a line of the file, forty bytes long...\n", 50)})
		case steps:
			return scripted.Text("Done.")
		}
		return scripted.Call("read", scripted.Args{"path": "file", "limit": 100 + len(asked)}).Saying("I will read the file once more, to be sure of it.")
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
	return task.GetId(), median(gaps)
}

func readerConfig() string {
	return model.Config(scripted.Chat) + "    context_window: 32000\n" + roomyLimits
}

func TestSpeedOfOpeningALongTask(t *testing.T) {
	f := ownFleet(t, true, readerConfig())
	id, _ := reading(t, f, 5000)
	within(t, "trace, 5,000 steps", time.Second, 7, func() { require.Contains(t, output(t, command(f, "trace", id)), "step 5000") })
	other, _ := reading(t, f, 2)
	b := signedIn(t, f, f.Token)
	for _, view := range [][3]string{{"steps", ".detail h2", "Step 5000"}, {"timeline", ".lane", "read file"}, {"tree", ".leaf", "file"}, {"cost", ".bars", "coder-1 step"}} {
		loads := 0
		within(t, "console, "+view[0]+", from a page load", time.Second, 7, func() {
			loads++
			// The gateway keeps the last trace that it read, which must not be this one.
			request, err := http.NewRequest(http.MethodGet, "http://"+f.Address()+"/console/api/tasks/"+other+"/outline", nil)
			require.NoError(t, err)
			request.Header.Set("Authorization", "Bearer "+f.Token)
			response, err := http.DefaultClient.Do(request)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			require.Equal(t, http.StatusOK, response.StatusCode)
			b.visit(fmt.Sprintf("http://%s/?%s%d#/tasks/%s/%[2]s", f.Address(), view[0], loads, id))
			b.see(view[1], view[2])
		})
	}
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
			request, err := http.NewRequest(http.MethodGet, "http://"+f.Address()+"/v1/tasks?page_size=50&"+query, nil)
			require.NoError(t, err)
			request.Header.Set("Authorization", "Bearer "+f.Token)
			response, err := http.DefaultClient.Do(request)
			require.NoError(t, err)
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			require.Equal(t, []int{http.StatusOK, want}, []int{response.StatusCode, strings.Count(string(body), "TASK_STATE_")})
		})
	}
}

func TestSpeedOfFullAgainstLite(t *testing.T) {
	full, lite := ownFleet(t, true, readerConfig()), ownFleet(t, true, readerConfig()+"observability: {level: lite}\n")
	var fulls, lites, added []time.Duration
	// Short runs in pairs, in alternating order, let both meet the same load.
	for round := range 11 {
		took := map[*fleet.Fleet]time.Duration{}
		for _, f := range [][]*fleet.Fleet{{full, lite}, {lite, full}}[round%2] {
			_, took[f] = reading(t, f, 200)
		}
		fulls, lites, added = append(fulls, took[full]), append(lites, took[lite]), append(added, took[full]-took[lite])
	}
	t.Logf("a step takes %v at full and %v at lite; full adds a median %v, from %v to %v in %d pairs",
		median(fulls), median(lites), median(added), slices.Min(added), slices.Max(added), len(added))
	assert.Less(t, median(added), 300*time.Microsecond)
}
