//go:build k8s

package k8s

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	inFlight = 50
	// users is a few more, since each is between two tasks now and then.
	users = inFlight + 4
)

// workDone names a metric that rises on a replica that gets work.
var workDone = map[string]string{
	"orchestrator": "pi_harness_step_seconds_count",
	"executor":     "pi_harness_tool_duration_seconds_count",
	"checkpoint":   "pi_harness_commit_writes_count",
}

type job struct {
	id, name string
	steps    int
}

// A load keeps tasks in flight. Each clones the repository, counts its steps in a file and on the MCP server, and pushes.
type load struct {
	*installation
	t        *testing.T
	stopping atomic.Bool
	users    sync.WaitGroup
	mu       sync.Mutex
	jobs     []job
}

func (in *installation) startLoad(t *testing.T) *load {
	l := &load{installation: in, t: t}
	t.Cleanup(l.users.Wait)
	for user := range users {
		l.users.Go(func() {
			// Lengths differ, so that at any moment some tasks are starting, being verified or pushing.
			for !l.stopping.Load() && l.runJob(job{name: rand.Text(), steps: 4 + user%12}) {
			}
		})
	}
	return l
}

func (l *load) runJob(j job) bool {
	ctx, cancel := context.WithTimeout(l.t.Context(), 2*patience)
	defer cancel()
	task, err := l.Submit(ctx, &harnessv1.TaskSpec{
		Goal: fmt.Sprintf("[%s count %d]", j.name, j.steps), Source: pushedSource(),
		Acceptance: []string{fmt.Sprintf("seq %d | cmp - steps.txt", j.steps)},
	})
	if !assert.NoError(l.t, err, "submit") {
		return false
	}
	j.id = task.GetId()
	l.mu.Lock()
	l.jobs = append(l.jobs, j)
	l.mu.Unlock()
	l.approveAll(ctx, j.id)
	task, err = l.Wait(ctx, j.id)
	return assert.NoError(l.t, err, j.id) && assert.Equal(l.t, harnessv1.TaskState_TASK_STATE_SUCCEEDED, task.GetState(), "%v", task)
}

// approveAll follows a task to its end, and lets it go on with its next effects after one whose outcome is unknown.
func (l *load) approveAll(ctx context.Context, id string) {
	for item := range l.Watch(ctx, id, 0, false) {
		for _, wait := range item.GetEvent().GetTaskWaits().GetWaits() {
			request := &harnessv1.DecideRequest{Id: id, WaitId: wait.GetId()}
			for waiting := wait.GetKind() == harnessv1.WaitKind_WAIT_KIND_APPROVAL; waiting; time.Sleep(100 * time.Millisecond) {
				// Any other error leaves the task waiting, which its user reports.
				_, err := l.Tasks.ApproveTask(ctx, request)
				waiting = status.Code(err) == codes.Unavailable
			}
		}
	}
}

// inflict makes sure that the cluster is busy, does something to it, and waits for it to be whole again.
func (l *load) inflict(args ...string) {
	l.t.Helper()
	eventually(l.t, func(c *assert.CollectT) {
		running, err := l.Tasks.ListTasks(l.t.Context(), &harnessv1.ListTasksRequest{PageSize: 100, States: []harnessv1.TaskState{harnessv1.TaskState_TASK_STATE_RUNNING}})
		require.NoError(c, err)
		assert.GreaterOrEqual(c, len(running.GetTasks()), inFlight)
	})
	start := time.Now()
	kubectl(l.t, args...)
	settle(l.t)
	l.t.Logf("%3.0f s  kubectl %s", time.Since(start).Seconds(), strings.Join(args, " "))
}

// awaitWork waits until every replica of the service has done some more.
func (l *load) awaitWork(service string) {
	l.t.Helper()
	for _, pod := range pods(l.t, service) {
		before := metric(l.t, pod, workDone[service])
		eventually(l.t, func(c *assert.CollectT) { assert.Greater(c, metric(c, pod, workDone[service]), before, pod) })
	}
}

func countEffects(ctx context.Context, t require.TestingT) (times map[string]int) {
	require.NoError(t, json.Unmarshal(request(ctx, t, "GET", fixtureURL+"/effects", "", ""), &times))
	return times
}

type audit struct{ tasks, effects, unknown, moved int }

// end lets the tasks finish, and compares their journals with what the outside world saw.
func (l *load) end() audit {
	l.stopping.Store(true)
	l.users.Wait()
	t, a := l.t, audit{tasks: len(l.jobs)}
	effects, pushes := countEffects(t.Context(), t), string(fromFixture(t, "/pushes"))
	for _, j := range l.jobs {
		l.finish(t, j.id)
		assert.Equal(t, 1, strings.Count(pushes, "refs/heads/pi-harness/"+j.id+"\n"), "pushes of %s", j.id)
		step, owners := 0, map[string]bool{}
		for i, event := range l.events(t, j.id) {
			require.EqualValues(t, i+1, event.GetSeq(), j.id)
			result := event.GetToolResult()
			if result.GetTool() != "mcp__world__record" {
				continue
			}
			step++
			// A call's id is TASK:SESSION:STEP:EPOCH:POSITION, and each owner of a session has its own epoch.
			owners[strings.Split(result.GetCallId(), ":")[3]] = true
			times := effects[fmt.Sprintf("%s/%d", j.name, step)]
			a.effects += times
			if result.GetOutcomeUnknown() {
				a.unknown++
				assert.LessOrEqual(t, times, 1, "%v", event)
			} else {
				assert.Equal(t, 1, times, "%v", event)
				assert.False(t, result.GetIsError(), "%v", event)
			}
		}
		if len(owners) > 1 {
			a.moved++
		}
		assert.Equal(t, j.steps, step, "external calls of %s", j.id)
	}
	t.Logf("%d tasks, %d external effects, %d calls of unknown outcome, %d coders that changed orchestrator", a.tasks, a.effects, a.unknown, a.moved)
	return a
}

func (in *installation) testDraining(t *testing.T) {
	l := in.startLoad(t)
	l.awaitWork("executor")
	l.inflict("scale", "deployment/executor", "--replicas", "3")
	require.Len(t, pods(t, "executor"), 3)
	l.awaitWork("executor")
	l.inflict("scale", "deployment/executor", "--replicas", "1")
	l.inflict(append([]string{"rollout", "restart", "deployment"}, services...)...)
	for service := range workDone {
		l.awaitWork(service)
	}
	a := l.end()
	assert.Zero(t, a.unknown, "a pod that is asked to stop should finish its external calls")
	assert.Positive(t, a.moved, "the restart should have met sessions at work")
}

func (in *installation) testKilling(t *testing.T) {
	l := in.startLoad(t)
	for _, service := range services {
		l.awaitWork("executor")
		l.inflict("delete", "pod", pods(t, service)[0], "--force", "--grace-period", "0")
	}
	// A pod that is deleted by force still gets SIGTERM and two seconds. SIGABRT ends a Go program on the spot.
	for _, service := range services {
		l.awaitWork("executor")
		pod := pods(t, service)[0]
		l.inflict("exec", pod, "--", "sh", "-c", "(sleep 1; kill -ABRT 1) > /dev/null 2>&1 &")
		kubectl(t, "wait", "pod", pod, "--for", "jsonpath={.status.containerStatuses[0].restartCount}=1", "--timeout", patience.String())
		settle(t)
	}
	a := l.end()
	assert.Positive(t, a.unknown, "the executor's crash should have met external calls")
	assert.Positive(t, a.moved, "the orchestrator's crash should have met sessions at work")
}

func (in *installation) testLosingStores(t *testing.T) {
	l := in.startLoad(t)
	for _, pod := range pods(t, "nats") {
		eventually(t, func(c *assert.CollectT) {
			var state struct {
				Streams int
				Cluster struct {
					Size int `json:"cluster_size"`
				} `json:"meta_cluster"`
			}
			require.NoError(c, json.Unmarshal([]byte(fromPod(c, pod, "8222", "/jsz")), &state))
			assert.Equal(c, 3, state.Cluster.Size)
			assert.Equal(c, 1, state.Streams, "each server should hold the work queue")
		})
		l.inflict("delete", "pod", pod)
	}
	l.inflict("--namespace", "outside", "delete", "pod", "postgres-0")
	l.awaitWork("checkpoint")
	l.end()
}
