package chat

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// A fork inherits its parent's labels, so these find the chats of a checkout and the branches of a conversation.
const (
	checkoutLabel     = "chat.checkout"
	conversationLabel = "chat.conversation"
)

const (
	// patience bounds the wait for a server that is away, after which the user gets the message back.
	patience = time.Minute
	listPage = 200
)

var errNotStarted = errors.New("there is no conversation yet: send a message first")

// conversation makes the calls. Its methods run one at a time, in the order in which the user asked.
type conversation struct {
	Options
	// task is the branch in use, as it was when last asked for. It is nil before the first message.
	task *harnessv1.Task
	// shellOutput is what the user's own commands have printed since the last message.
	shellOutput string
}

func checkoutKey(repository string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(repository)))
}

// Latest returns the branch that the caller last used in a checkout, or nil.
func Latest(ctx context.Context, client *piharness.Client, repository string) (*harnessv1.Task, error) {
	tasks, err := conversations(ctx, client, repository)
	if len(tasks) == 0 {
		return nil, err
	}
	return tasks[0], nil
}

// conversations returns the last used branch of each of the caller's conversations in a checkout, newest first.
func conversations(ctx context.Context, client *piharness.Client, repository string) ([]*harnessv1.Task, error) {
	about, err := client.Access.GetServer(ctx, &harnessv1.GetServerRequest{})
	if err != nil {
		return nil, err
	}
	tasks, err := labelled(ctx, client, checkoutLabel, checkoutKey(repository))
	slices.SortFunc(tasks, func(a, b *harnessv1.Task) int { return b.GetUpdateTime().AsTime().Compare(a.GetUpdateTime().AsTime()) })
	var latest []*harnessv1.Task
	seen := map[string]bool{}
	for _, task := range tasks {
		if id := task.GetSpec().GetLabels()[conversationLabel]; task.GetSubmittedBy() == about.GetToken().GetName() && !seen[id] {
			latest, seen[id] = append(latest, task), true
		}
	}
	return latest, err
}

func labelled(ctx context.Context, client *piharness.Client, key, value string) ([]*harnessv1.Task, error) {
	page, err := client.Tasks.ListTasks(ctx, &harnessv1.ListTasksRequest{Labels: []string{key + "=" + value}, PageSize: listPage})
	return page.GetTasks(), err
}

// retryCall repeats a call that is safe to repeat while the server is away.
func retryCall[Request, Reply any](ctx context.Context, call func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request) (Reply, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if reply, err := call(ctx, request); status.Code(err) != codes.Unavailable || time.Now().After(deadline) {
			return reply, err
		}
	}
}

func (c *conversation) refresh(ctx context.Context) error {
	if c.task == nil {
		return errNotStarted
	}
	task, err := retryCall(ctx, c.Client.Tasks.GetTask, &harnessv1.GetTaskRequest{Id: c.task.GetId()})
	if err == nil {
		c.task = task
	}
	return err
}

// await waits until a request that is already durable shows in the task.
func (c *conversation) await(ctx context.Context, done func(*harnessv1.Task) bool) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if err := c.refresh(ctx); err != nil || done(c.task) {
			return err
		}
	}
	return fmt.Errorf("no orchestrator has taken task %s up: see `pi-harness doctor`", c.task.GetId())
}

func (c *conversation) begin(ctx context.Context, goal string, out *terminal.Printer) error {
	spec := proto.CloneOf(c.Spec)
	spec.Goal, spec.Interactive = goal, true
	spec.Labels = map[string]string{checkoutLabel: checkoutKey(c.Repository), conversationLabel: rand.Text()}
	maps.Copy(spec.Labels, c.Spec.GetLabels())
	task, err := c.Submit(ctx, spec, out)
	if err != nil {
		return err
	}
	c.task, c.shellOutput = task, ""
	return c.saveRecord(&syncRecord{Follows: c.FromWorkingTree})
}

// steer resumes a task that is at rest, once it has the message.
func (c *conversation) steer(ctx context.Context, said *harnessv1.SteerTaskRequest) error {
	if err := c.refresh(ctx); err != nil {
		return err
	}
	said.Id, said.RequestId = c.task.GetId(), rand.Text()
	if _, err := retryCall(ctx, c.Client.Tasks.SteerTask, said); err != nil || !atRest(c.task) {
		return err
	}
	return c.resume(ctx)
}

func paused(task *harnessv1.Task) bool {
	return task.GetState() == harnessv1.TaskState_TASK_STATE_PAUSED
}

func atRest(task *harnessv1.Task) bool { return paused(task) || task.GetState().Ended() }

func (c *conversation) resume(ctx context.Context) error {
	before := c.task
	_, err := retryCall(ctx, c.Client.Tasks.ResumeTask, &harnessv1.ResumeTaskRequest{Id: before.GetId(), Limits: c.Spec.GetLimits()})
	if resumedAlready := status.Code(err) == codes.FailedPrecondition; err != nil && !resumedAlready {
		return err
	}
	return c.await(ctx, func(now *harnessv1.Task) bool {
		return now.GetState() != before.GetState() || now.GetLastSeq() > before.GetLastSeq()
	})
}

func (c *conversation) interrupt(ctx context.Context) error {
	if c.task == nil {
		return nil
	}
	_, err := retryCall(ctx, c.Client.Tasks.SteerTask, &harnessv1.SteerTaskRequest{
		Id: c.task.GetId(), Mode: harnessv1.SteeringMode_STEERING_MODE_INTERRUPT, RequestId: rand.Text(),
	})
	return err
}

func (c *conversation) decide(ctx context.Context, wait string, approve bool, comment string) error {
	call := c.Client.Tasks.RejectTask
	if approve {
		call = c.Client.Tasks.ApproveTask
	}
	_, err := retryCall(ctx, call, &harnessv1.DecideRequest{Id: c.task.GetId(), WaitId: wait, Comment: comment})
	return err
}

// switchModel starts afresh if the task ended before its first step, since it may never have had a model to switch from.
func (c *conversation) switchModel(ctx context.Context, name string, lastStep int32) error {
	err := c.refresh(ctx)
	switch {
	case c.task == nil || err == nil && c.task.GetState().Ended() && lastStep == 0:
		c.task, err = nil, nil
	case err != nil:
	case c.task.GetResult() != nil:
		err = c.fork(ctx, &harnessv1.ForkTaskRequest{Step: lastStep, Model: name})
	default:
		// Until the session exists, there is nothing to switch.
		err = c.await(ctx, hasSessionOrEnded)
		if err == nil {
			err = c.steer(ctx, &harnessv1.SteerTaskRequest{Model: name})
		}
	}
	if err == nil {
		c.Spec.Model = name
	}
	return err
}

func hasSessionOrEnded(task *harnessv1.Task) bool {
	return len(task.GetHandoffs()) > 0 && task.GetHandoffs()[0].GetSession() != "" || task.GetState().Ended()
}

func (c *conversation) fork(ctx context.Context, request *harnessv1.ForkTaskRequest) error {
	request.Id, request.RequestId = c.task.GetId(), rand.Text()
	fork, err := retryCall(ctx, c.Client.Tasks.ForkTask, request)
	if err != nil {
		return err
	}
	return c.moveTo(ctx, fork)
}

// moveTo leaves the branch in use for another, or with nil for none.
func (c *conversation) moveTo(ctx context.Context, task *harnessv1.Task) error {
	left := c.rest(ctx)
	c.task = task
	if task == nil {
		return left
	}
	if err := c.refresh(ctx); err != nil || !atRest(c.task) {
		return errors.Join(left, err)
	}
	return errors.Join(left, c.resume(ctx))
}

// rest pauses a branch that only waits for its user, so that it does not count as work in progress.
// One that is working goes on.
func (c *conversation) rest(ctx context.Context) error {
	if c.task == nil {
		return nil
	}
	if err := c.refresh(ctx); err != nil {
		return err
	}
	if waits := c.task.GetWaits(); len(waits) != 1 || waits[0].GetKind() != harnessv1.WaitKind_WAIT_KIND_INPUT || paused(c.task) {
		return nil
	}
	if _, err := retryCall(ctx, c.Client.Tasks.PauseTask, &harnessv1.PauseTaskRequest{Id: c.task.GetId()}); err != nil {
		return err
	}
	return c.await(ctx, atRest)
}
