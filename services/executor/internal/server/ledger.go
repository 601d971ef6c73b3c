package server

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	"github.com/piharness/pi-harness/internal/tools/tool"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	unclaimed     = checkpointv1.CallState_CALL_STATE_UNSPECIFIED
	claimed       = checkpointv1.CallState_CALL_STATE_CLAIMED
	finished      = checkpointv1.CallState_CALL_STATE_FINISHED
	running       = checkpointv1.CallState_CALL_STATE_RUNNING
	interrupted   = checkpointv1.CallState_CALL_STATE_INTERRUPTED
	needsApproval = checkpointv1.CallState_CALL_STATE_NEEDS_APPROVAL
	fenced        = checkpointv1.CallState_CALL_STATE_FENCED

	// How often the ledger is asked about a call that another executor is running.
	pollEvery = 100 * time.Millisecond
)

func streamOf(caller *executorv1.Caller) *checkpointv1.StreamId {
	return &checkpointv1.StreamId{TaskId: caller.TaskId, Name: caller.Stream}
}

func fingerprint(name, arguments string) []byte {
	sum := sha256.Sum256([]byte(name + "\x00" + arguments))
	return sum[:]
}

// claim asks the ledger about a call. Being fenced is an error, and a call that this incarnation started and
// failed to record counts as interrupted.
func (life *incarnation) claim(ctx context.Context, caller *executorv1.Caller, claim *checkpointv1.ClaimCallRequest) (*checkpointv1.ClaimCallResponse, error) {
	claim.Stream, claim.Epoch, claim.Incarnation = streamOf(caller), caller.Epoch, life.id
	if !claim.LookOnly {
		crashpoint.Reach("executor.before_claim")
	}
	answer, err := life.Journal.Ledger.ClaimCall(ctx, claim)
	if err != nil {
		return nil, life.toStatus(ctx, err)
	}
	switch _, again := life.started.Load(claim.CallId); {
	case answer.State == fenced && life.isListed(ctx):
		return nil, status.Errorf(codes.Aborted, "epoch %d of %s is stale", caller.Epoch, caller.Stream)
	case answer.State == fenced:
		return nil, stopped(errExpired)
	case answer.State == claimed && again:
		answer.State, answer.Holder, answer.HolderKnownDead = interrupted, life.id, true
	case answer.State == claimed && !claim.LookOnly:
		crashpoint.Reach("executor.claimed")
	}
	return answer, nil
}

// isListed tells a stale caller from a dead executor, which the ledger fences alike.
func (life *incarnation) isListed(ctx context.Context) bool {
	list, _ := life.Journal.Journal.ListExecutors(ctx, &checkpointv1.ListExecutorsRequest{}) // unlisted is the safe answer
	for _, process := range list.GetExecutors() {
		if process.Incarnation == life.id {
			return true
		}
	}
	return false
}

// finish records a result, and returns the one that stands.
func (life *incarnation) finish(ctx context.Context, caller *executorv1.Caller, result *harnessv1.ToolResult) (*harnessv1.ToolResult, error) {
	encoded, err := proto.Marshal(result)
	if err != nil {
		return nil, life.toStatus(ctx, err)
	}
	crashpoint.Reach("executor.before_finish")
	answer, err := life.Journal.Ledger.FinishCall(ctx, &checkpointv1.FinishCallRequest{
		CallId: result.CallId, Stream: streamOf(caller), Result: encoded, OutcomeUnknown: result.OutcomeUnknown, Snapshot: result.GetSnapshot(),
	})
	if err != nil {
		return nil, life.toStatus(ctx, err)
	}
	life.started.Delete(result.CallId)
	crashpoint.Reach("executor.finished")
	return decodeResult(answer.Result)
}

func decodeResult(encoded []byte) (*harnessv1.ToolResult, error) {
	result := &harnessv1.ToolResult{}
	if err := proto.Unmarshal(encoded, result); err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "a result in the ledger is damaged: %v", err)
	}
	return result, nil
}

func replyWith(result *harnessv1.ToolResult, err error) (*executorv1.CallResponse, error) {
	if err != nil {
		return nil, err
	}
	return reply(result), nil
}

const unknownAdvice = "It may or may not have taken effect. Find out before you go on: another call to the same host or of the same outside tool needs a person's approval."

func (s *Server) unknownOutcome(req *executorv1.CallRequest, why string) *harnessv1.ToolResult {
	return &harnessv1.ToolResult{
		CallId: req.CallId, Tool: req.Tool, Effect: tool.External, IsError: true, OutcomeUnknown: true,
		Output: s.clean(fmt.Sprintf("The outcome of this call is unknown: %s. %s", why, unknownAdvice)),
	}
}

// settle returns what the ledger has for a call, and starts nothing. The reply is empty if it has nothing.
func (life *incarnation) settle(ctx context.Context, req *executorv1.CallRequest) (*executorv1.CallResponse, error) {
	// Another executor gets this long to finish, so that one cut off from its orchestrator cannot hold up a cancel.
	const patience = 5 * time.Second
	for deadline := time.Now().Add(patience); ; {
		answer, err := life.claim(ctx, req.Caller, &checkpointv1.ClaimCallRequest{CallId: req.CallId, LookOnly: true})
		switch {
		case err != nil:
			return nil, err
		case answer.State == unclaimed || answer.State == needsApproval:
			return &executorv1.CallResponse{}, nil
		case answer.State == finished:
			return replyWith(decodeResult(answer.Result))
		case answer.State == interrupted:
			return replyWith(life.finish(ctx, req.Caller, life.unknownOutcome(req, "it was interrupted")))
		case time.Now().After(deadline):
			why := fmt.Sprintf("it had not ended %s after its session stopped", patience)
			return replyWith(life.finish(ctx, req.Caller, life.unknownOutcome(req, why)))
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(pollEvery):
		return nil
	case <-ctx.Done():
		return stopped(context.Cause(ctx))
	}
}
