package calls

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	"github.com/piharness/pi-harness/internal/tools/contract"
	"github.com/piharness/pi-harness/internal/tools/tool"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/ledger"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// external is one attempt at a call that reaches beyond the workspace. It starts only under a claim in the
// ledger, and once claimed it gets a result there unless this incarnation ends first.
type external struct {
	replica    *replica.Replica
	ledger     *ledger.Client
	attachment *attachment
	checked    *checkedCall
	attempt    *call
	req        *executorv1.CallRequest
	contract   *contract.Contract
	freeSlot   func()
}

func (x *external) execute(ctx context.Context) (*executorv1.CallResponse, error) {
	// Whatever can fail or wait comes before the claim, since a crash after it costs an unknown outcome.
	if err := x.attachment.lockFiles(ctx, x.req, exclusive); err != nil {
		return nil, err
	}
	defer x.attachment.filesLock.Release(exclusive)
	for {
		response, err := x.advance(ctx)
		if response != nil || err != nil {
			return response, err
		}
		if err := ledger.Pause(ctx); err != nil {
			return nil, err
		}
	}
}

// advance acts on the call's state in the ledger. It returns nothing while another executor is running the call.
func (x *external) advance(ctx context.Context) (_ *executorv1.CallResponse, err error) {
	x.freeSlot = func() {}
	if x.attachment.toolset.Builtin.Lookup(x.req.Tool) != nil || x.contract != nil {
		x.freeSlot, err = x.replica.Slots.Acquire(ctx, x.req.Caller.Priority)
		if err != nil {
			return nil, err
		}
		defer x.freeSlot()
	}
	claim := x.newClaim()
	claim.LookOnly = x.contract != nil
	for {
		claim.SealedAppend = x.uncommitted()
		answer, err := x.askLedger(ctx, claim)
		if err != nil {
			return nil, err
		}
		x.attempt.appended = x.attempt.appended || answer.Appended
		if x.uncommitted() != nil {
			return needsCommit(), nil
		}
		switch answer.State {
		case ledger.Finished:
			return replyWith(ledger.DecodeResult(answer.Result))
		case ledger.Running:
			return nil, nil
		case ledger.Interrupted:
			return x.recover(ctx, answer)
		case ledger.NeedsApproval:
			if response, err := x.guardRepeat(ctx, answer.Earlier); response != nil || err != nil {
				return response, err
			}
			if claim.Approved {
				return nil, x.replica.Fatal("the ledger refuses an approved call")
			}
			claim.Approved = true
		default:
			if !claim.LookOnly {
				return x.run(ctx)
			}
			start := x.contract.Preconditions.Observe(x.world())
			if waiting, err := x.checkPreconditions(ctx, start, "before the call"); waiting != nil || err != nil {
				return waiting, err
			}
			claim.LookOnly = false
			claim.Context, _ = json.Marshal(start) // strings always encode
		}
	}
}

// uncommitted returns the append that has the call, until the ledger has committed it.
func (x *external) uncommitted() []byte {
	if x.attempt.appended {
		return nil
	}
	return x.req.SealedAppend
}

// fingerprint leaves out what does not change a command's effect, so that a new timeout does not make a new call.
func (x *external) fingerprint() []byte {
	if x.req.Tool == tools.Bash {
		return ledger.Fingerprint(x.req.Tool, strings.TrimSpace(x.checked.call.Command))
	}
	return ledger.Fingerprint(x.req.Tool, x.checked.args.JSON())
}

// askLedger waits for the answer to a claim even if the call is stopped meanwhile. Otherwise this executor could hold a
// claim without knowing it.
func (x *external) askLedger(ctx context.Context, claim *checkpointv1.ClaimCallRequest) (*checkpointv1.ClaimCallResponse, error) {
	if claim.LookOnly {
		return x.ledger.Claim(ctx, x.req.Caller, claim)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if !x.attempt.ignoreDrain() {
		return nil, replica.ErrUnavailable
	}
	recording, done := x.replica.RecordingContext()
	defer done()
	answer, err := x.ledger.Claim(recording, x.req.Caller, claim)
	if answer.GetState() != ledger.Claimed {
		x.attempt.ignoreDrain = context.AfterFunc(x.replica.Draining, func() { x.attempt.stop(replica.ErrDraining) })
	}
	return answer, err
}

// run makes the claimed call and records its result.
func (x *external) run(ctx context.Context, notes ...string) (*executorv1.CallResponse, error) {
	if ctx.Err() != nil && len(notes) == 0 {
		recording, done := x.replica.RecordingContext()
		defer done()
		unstarted := tool.Errorf("The call was stopped before it started: %v.", context.Cause(ctx))
		return replyWith(x.ledger.Finish(recording, x.req.Caller, x.attachment.newResult(x.req, tool.External, unstarted)))
	}

	x.ledger.MarkStarted(x.req.CallId)
	x.attachment.dirty = true
	env := x.attachment.newEnv(x.req)
	if x.contract != nil {
		env.Outcome = &contract.Outcome{}
	}
	began := time.Now()
	produced, failure := x.checked.tool.Run(ctx, env, x.checked.args)
	crashpoint.Reach("executor.ran_external")
	if failure != nil && errors.Is(context.Cause(ctx), replica.ErrExpired) {
		return nil, failure // the next executor recovers it by its contract
	}
	if x.contract == nil {
		x.freeSlot()
	}

	recording, done := x.replica.RecordingContext()
	defer done()
	var result *harnessv1.ToolResult
	if failure != nil {
		result = x.failed(ctx, failure)
	} else {
		x.attachment.recordHealth(x.req, nil)
		result = x.attachment.newResult(x.req, tool.External, produced)
		x.conclude(ctx, recording, env, result)
	}
	x.freeSlot()
	x.attachment.note(result, notes...)
	result.Duration = durationpb.New(time.Since(began))
	if err := x.attachment.afterTool(recording, x.req, x.checked, result); err != nil {
		return nil, err
	}
	if result.OutcomeUnknown {
		return replyWith(x.ledger.Finish(recording, x.req.Caller, result))
	}
	return replyWith(result, x.ledger.FinishSoon(x.req.Caller, result))
}

// failed returns the result of a call that did not run to its end.
func (x *external) failed(ctx context.Context, failure error) *harnessv1.ToolResult {
	if ctx.Err() != nil {
		return x.ledger.UnknownOutcome(x.req, fmt.Sprintf("it was stopped while running, as %v", context.Cause(ctx)))
	}
	x.attachment.recordHealth(x.req, failure)
	var service *workspace.ServiceError
	if replica.EndsTask(failure) || errors.As(failure, &service) {
		return x.attachment.newResult(x.req, tool.External, tool.Errorf("%s could not start: %v", x.req.Tool, failure))
	}
	return x.ledger.UnknownOutcome(x.req, failure.Error())
}

// conclude adds the changed files and the contract's verdict. The effect has happened, so nothing here can fail the call.
func (x *external) conclude(ctx, recording context.Context, env *tools.Env, result *harnessv1.ToolResult) {
	if err := x.attachment.capture(recording, x.req, x.checked, result); err != nil {
		x.attachment.note(result, "The call ran, but the executor lost whatever it changed in the workspace.")
	}
	result.OutcomeUnknown = env.Killed
	if x.contract != nil {
		x.checkGuarantee(ctx, env, result)
	}
	if result.OutcomeUnknown {
		x.attachment.note(result, "The call was cut short. "+ledger.UnknownAdvice)
	}
}
