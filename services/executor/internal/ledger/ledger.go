// Package ledger is an executor's client of the call ledger, which keeps a call with outside effects from running
// twice. Such a call is claimed before it starts, and its result is recorded when it ends.
package ledger

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	"github.com/piharness/pi-harness/internal/tools/tool"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
)

// The states of a call.
const (
	Unclaimed     = checkpointv1.CallState_CALL_STATE_UNSPECIFIED
	Claimed       = checkpointv1.CallState_CALL_STATE_CLAIMED
	Finished      = checkpointv1.CallState_CALL_STATE_FINISHED
	Running       = checkpointv1.CallState_CALL_STATE_RUNNING
	Interrupted   = checkpointv1.CallState_CALL_STATE_INTERRUPTED
	NeedsApproval = checkpointv1.CallState_CALL_STATE_NEEDS_APPROVAL
	fenced        = checkpointv1.CallState_CALL_STATE_FENCED
)

// How often the ledger is asked about a call that another executor is running.
const pollEvery = 100 * time.Millisecond

// Client speaks for one incarnation of an executor, which is one registration with the checkpoint service.
type Client struct {
	Incarnation string

	replica *replica.Replica
	// started holds the external calls that were claimed here and have no recorded result. The ledger would grant
	// such a claim again, since it cannot tell a repeated claim from a retried one.
	started   sync.Map
	finishing sync.WaitGroup
}

// New returns the client of an incarnation.
func New(r *replica.Replica, incarnation string) *Client {
	return &Client{Incarnation: incarnation, replica: r}
}

// MarkStarted notes that a claimed call may have had an effect from now on.
func (c *Client) MarkStarted(callID string) { c.started.Store(callID, nil) }

func streamOf(caller *executorv1.Caller) *checkpointv1.StreamId {
	return &checkpointv1.StreamId{TaskId: caller.TaskId, Name: caller.Stream}
}

// Fingerprint is the same for two calls of one tool with the same arguments.
func Fingerprint(name, arguments string) []byte {
	sum := sha256.Sum256([]byte(name + "\x00" + arguments))
	return sum[:]
}

// Claim asks the ledger about a call. Being fenced is an error, and a call that this incarnation started and
// failed to record counts as interrupted.
func (c *Client) Claim(ctx context.Context, caller *executorv1.Caller, claim *checkpointv1.ClaimCallRequest) (*checkpointv1.ClaimCallResponse, error) {
	claim.Stream, claim.Epoch, claim.Incarnation = streamOf(caller), caller.Epoch, c.Incarnation
	if !claim.LookOnly {
		crashpoint.Reach("executor.before_claim")
	}
	answer, err := c.replica.Journal.Ledger.ClaimCall(ctx, claim)
	if err != nil {
		return nil, c.replica.Status(ctx, err)
	}
	switch _, again := c.started.Load(claim.CallId); {
	case answer.State == fenced && c.isListed(ctx):
		return nil, status.Errorf(codes.Aborted, "epoch %d of %s is stale", caller.Epoch, caller.Stream)
	case answer.State == fenced:
		return nil, replica.Stopped(replica.ErrExpired)
	case answer.State == Claimed && again:
		answer.State, answer.Holder, answer.HolderKnownDead = Interrupted, c.Incarnation, true
	case answer.State == Claimed && !claim.LookOnly:
		crashpoint.Reach("executor.claimed")
	}
	return answer, nil
}

// isListed tells a stale caller from a dead executor, which the ledger fences alike.
func (c *Client) isListed(ctx context.Context) bool {
	list, _ := c.replica.Journal.Journal.ListExecutors(ctx, &checkpointv1.ListExecutorsRequest{}) // unlisted is the safe answer
	return slices.ContainsFunc(list.GetExecutors(), func(p *checkpointv1.Process) bool { return p.Incarnation == c.Incarnation })
}

// Finish records a result, and returns whichever result was stored first.
func (c *Client) Finish(ctx context.Context, caller *executorv1.Caller, result *harnessv1.ToolResult) (*harnessv1.ToolResult, error) {
	finish, err := finishOf(caller, result)
	if err != nil {
		return nil, c.replica.Status(ctx, err)
	}
	answer, err := c.replica.Journal.Ledger.FinishCall(ctx, finish)
	if err != nil {
		return nil, c.replica.Status(ctx, err)
	}
	c.finished(result.CallId)
	return DecodeResult(answer.Result)
}

// FinishSoon records a result while the session goes on. An unknown outcome needs Finish, since the next claim must see it.
func (c *Client) FinishSoon(caller *executorv1.Caller, result *harnessv1.ToolResult) error {
	finish, err := finishOf(caller, result)
	if err != nil {
		return c.replica.Status(context.Background(), err)
	}
	recording, done := c.replica.RecordingContext()
	wait := c.replica.Journal.Ledger.FinishCallSoon(recording, finish)
	c.finishing.Go(func() {
		defer done()
		if err := wait(); err != nil {
			c.replica.Log.Warn("the ledger lacks a call's result", "call", finish.CallId, "error", err)
			return
		}
		c.finished(finish.CallId)
	})
	return nil
}

// Wait returns once FinishSoon's results are recorded or given up.
func (c *Client) Wait() { c.finishing.Wait() }

func finishOf(caller *executorv1.Caller, result *harnessv1.ToolResult) (*checkpointv1.FinishCallRequest, error) {
	encoded, err := proto.Marshal(result)
	crashpoint.Reach("executor.before_finish")
	return &checkpointv1.FinishCallRequest{
		CallId: result.CallId, Stream: streamOf(caller), Result: encoded, OutcomeUnknown: result.OutcomeUnknown, Snapshot: result.GetSnapshot(),
	}, err
}

func (c *Client) finished(callID string) {
	c.started.Delete(callID)
	crashpoint.Reach("executor.finished")
}

// DecodeResult reads a result that the ledger holds.
func DecodeResult(encoded []byte) (*harnessv1.ToolResult, error) {
	result := &harnessv1.ToolResult{}
	if err := proto.Unmarshal(encoded, result); err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "a result in the ledger is damaged: %v", err)
	}
	return result, nil
}

// UnknownAdvice tells the model what to do about a call whose outcome is unknown.
const UnknownAdvice = "It may or may not have taken effect. Find out before you go on: another call to the same host or of the same outside tool needs a person's approval."

// UnknownOutcome returns the result of a call that may or may not have taken effect.
func (c *Client) UnknownOutcome(req *executorv1.CallRequest, why string) *harnessv1.ToolResult {
	return &harnessv1.ToolResult{
		CallId: req.CallId, Tool: req.Tool, Effect: tool.External, IsError: true, OutcomeUnknown: true,
		Output: c.replica.Clean(fmt.Sprintf("The outcome of this call is unknown: %s. %s", why, UnknownAdvice)),
	}
}

// Settle returns what the ledger has for a call, and starts nothing. The result is nil if it has nothing.
func (c *Client) Settle(ctx context.Context, req *executorv1.CallRequest) (*harnessv1.ToolResult, error) {
	// Another executor gets this long to finish, so that one cut off from its orchestrator cannot hold up a cancel.
	const longestWait = 5 * time.Second
	for deadline := time.Now().Add(longestWait); ; {
		answer, err := c.Claim(ctx, req.Caller, &checkpointv1.ClaimCallRequest{CallId: req.CallId, LookOnly: true})
		switch {
		case err != nil:
			return nil, err
		case answer.State == Unclaimed || answer.State == NeedsApproval:
			return nil, nil
		case answer.State == Finished:
			return DecodeResult(answer.Result)
		case answer.State == Interrupted:
			return c.Finish(ctx, req.Caller, c.UnknownOutcome(req, "it was interrupted"))
		case time.Now().After(deadline):
			why := fmt.Sprintf("it had not ended %s after its session stopped", longestWait)
			return c.Finish(ctx, req.Caller, c.UnknownOutcome(req, why))
		}
		if err := Pause(ctx); err != nil {
			return nil, err
		}
	}
}

// Pause waits before the next look at a call that another executor is running.
func Pause(ctx context.Context) error {
	if !sleep.For(ctx, pollEvery) {
		return replica.Stopped(context.Cause(ctx))
	}
	return nil
}
