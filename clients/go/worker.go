package piharness

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// ErrClaimLost is the cause of a job's context when the session has stopped or another worker has taken it.
var ErrClaimLost = errors.New("the claim is over")

// Worker serves handoffs to agents whose runtime is not the built-in one.
type Worker struct {
	// Name is shown in the journal. The default is the token's.
	Name string
	// Agents and Runtime choose the handoffs. Give either, or both.
	Agents  []string
	Runtime string
	// Slots is how many handoffs it handles at once. The default is one.
	Slots int
	// Handle works on one handoff, and ends it with Job.Done, Job.Decline or Job.End. If it returns without
	// having done so, an error declines the handoff with the error's text, and nil completes it.
	Handle func(ctx context.Context, job *Job) error
}

// Job is one claimed handoff. Its calls wait out a server that is away, and each takes effect once.
type Job struct {
	Claim      *harnessv1.Claim
	Assignment *harnessv1.Assignment
	// Session has the agent's system prompt and tools.
	Session *harnessv1.SessionStart

	client *Client
	calls  atomic.Int64
	ended  atomic.Bool

	mu       sync.Mutex
	steering []*harnessv1.Steering
}

// Serve claims and handles handoffs until ctx ends or the server refuses the worker, and returns once every Handle has.
// A handoff that is cut short goes to another worker when its lease is up.
func (c *Client) Serve(ctx context.Context, worker Worker) error {
	jobs, serving := errgroup.WithContext(ctx)
	slots := semaphore.NewWeighted(int64(max(worker.Slots, 1)))
	request := &harnessv1.ClaimHandoffRequest{Agents: worker.Agents, Runtime: worker.Runtime, Worker: worker.Name}
	jobs.Go(func() error {
		for slots.Acquire(serving, 1) == nil {
			claimed, err := retryCall(serving, c, c.Workers.ClaimHandoff, request)
			if err != nil {
				return err
			}
			jobs.Go(func() error {
				defer slots.Release(1)
				if claimed.GetClaim() == nil {
					return nil
				}
				return c.work(serving, worker, claimed)
			})
		}
		return nil
	})
	if err := jobs.Wait(); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serve handoffs: %w", err)
	}
	return nil
}

func (c *Client) work(ctx context.Context, worker Worker, claimed *harnessv1.ClaimHandoffResponse) error {
	job := &Job{Claim: claimed.GetClaim(), Assignment: claimed.GetAssignment(), Session: claimed.GetSession(), client: c, steering: claimed.GetSteering()}
	held, release := context.WithCancelCause(ctx)
	var beating sync.WaitGroup
	defer beating.Wait()
	defer release(nil)
	beating.Go(func() { release(job.keepClaim(held, claimed)) })

	err := worker.Handle(held, job)
	if err == nil && !job.ended.Load() {
		err = job.Done(held, "")
	}
	if err == nil || job.ended.Load() || held.Err() != nil || claimLost(err) {
		return nil
	}
	err = job.Decline(held, err.Error())
	if held.Err() != nil || claimLost(err) {
		return nil
	}
	return err
}

func claimLost(err error) bool { return Reason(err) == "claim_lost" }

func (j *Job) keepClaim(ctx context.Context, claimed *harnessv1.ClaimHandoffResponse) error {
	interval := time.Duration(claimed.GetLeaseSeconds()) * time.Second / 5
	for seq := claimed.GetSeq(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
		beat, err := retryCall(ctx, j.client, j.client.Workers.Heartbeat, &harnessv1.HeartbeatRequest{Claim: j.Claim, AfterSeq: seq})
		if claimLost(err) {
			return ErrClaimLost
		} else if err != nil {
			return err
		}
		seq = beat.GetSeq()
		j.mu.Lock()
		j.steering = append(j.steering, beat.GetSteering()...)
		j.mu.Unlock()
	}
}

// Steering returns what people have said to the session since it was last called.
func (j *Job) Steering() []*harnessv1.Steering {
	j.mu.Lock()
	defer j.mu.Unlock()
	said := j.steering
	j.steering = nil
	return said
}

func (j *Job) nextKey() string { return fmt.Sprintf("%d.%d", j.Claim.GetFence(), j.calls.Add(1)) }

// AskModel asks the session's model, within the task's limits.
func (j *Job) AskModel(ctx context.Context, question *harnessv1.ModelQuestion) (*harnessv1.ModelReply, error) {
	return j.AskModelOnce(ctx, j.nextKey(), question)
}

// AskModelOnce is AskModel under a key that outlives the claim: any worker that repeats it gets the first answer.
func (j *Job) AskModelOnce(ctx context.Context, key string, question *harnessv1.ModelQuestion) (*harnessv1.ModelReply, error) {
	return retryCall(ctx, j.client, j.client.Workers.AskModel, &harnessv1.AskModelRequest{Claim: j.Claim, Key: key, Question: question})
}

// CallTool runs a tool in the session's workspace. A tool that fails or is denied gives a result, not an error.
func (j *Job) CallTool(ctx context.Context, name, argumentsJSON string) (*harnessv1.ToolResult, error) {
	return j.CallToolOnce(ctx, j.nextKey(), &harnessv1.ToolUse{Name: name, Arguments: argumentsJSON})
}

// CallToolOnce is CallTool under a key that outlives the claim: any worker that repeats it gets the first result.
func (j *Job) CallToolOnce(ctx context.Context, key string, call *harnessv1.ToolUse) (*harnessv1.ToolResult, error) {
	return retryCall(ctx, j.client, j.client.Workers.CallTool, &harnessv1.CallToolRequest{Claim: j.Claim, Key: key, Call: call})
}

// End ends the handoff. If the error's Reason is "end_refused", the job goes on and may be ended again.
func (j *Job) End(ctx context.Context, end *harnessv1.WorkerEnd) error {
	_, err := retryCall(ctx, j.client, j.client.Workers.EndHandoff, &harnessv1.EndHandoffRequest{Claim: j.Claim, Key: j.nextKey(), End: end})
	if err == nil {
		j.ended.Store(true)
	}
	return err
}

// Done hands the workspace's files over to be checked.
func (j *Job) Done(ctx context.Context, summary string) error {
	return j.End(ctx, &harnessv1.WorkerEnd{Outcome: harnessv1.Outcome_OUTCOME_DONE, Summary: summary})
}

// Decline gives the handoff back to its sender.
func (j *Job) Decline(ctx context.Context, reason string) error {
	return j.End(ctx, &harnessv1.WorkerEnd{Outcome: harnessv1.Outcome_OUTCOME_DECLINED, Summary: reason})
}
