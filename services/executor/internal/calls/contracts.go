package calls

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"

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

// What a probe found. The values are its exit codes.
type finding int

const (
	present finding = iota
	absent
	unsure
)

// recover settles a call whose executor was lost before it recorded a result.
func (x *external) recover(ctx context.Context, lost *checkpointv1.ClaimCallResponse) (*executorv1.CallResponse, error) {
	const wasLost = "its executor was lost while it ran"
	giveUp := func(ctx context.Context, why string) (*executorv1.CallResponse, error) {
		return replyWith(x.ledger.Finish(ctx, x.req.Caller, x.ledger.UnknownOutcome(x.req, wasLost+why)))
	}
	if x.contract == nil {
		return giveUp(ctx, "")
	}
	// This has to come before the probe. Otherwise the first attempt could finish after the probe has found nothing.
	dead := x.contract.Rollback != "" && x.holderIsDead(ctx, lost)
	start := x.contract.Preconditions.Observe(x.world())
	if len(lost.Context) > 0 {
		if err := json.Unmarshal(lost.Context, &start); err != nil {
			return giveUp(ctx, ", and the record of its start is damaged")
		}
	}
	if waiting, err := x.checkPreconditions(ctx, start, "after the call was interrupted"); waiting != nil || err != nil {
		return waiting, err
	}
	found := x.probe(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if found == present {
		output := fmt.Sprintf("This call was interrupted, and the probe of the contract %s shows that it took effect. "+
			"It was not repeated. Its output, and any change it made to the workspace, are lost.", x.contract.Name)
		return replyWith(x.ledger.Finish(ctx, x.req.Caller, x.attachment.newResult(x.req, tool.External, tool.Result{Output: output})))
	}
	// If the probe is unsure, the effect may be complete, so it is not rolled back.
	rollBack := dead && (found == absent || x.contract.Guarantee.Probe == "")
	if !rollBack && !x.contract.IsRepeatable(&x.checked.call) {
		return giveUp(ctx, fmt.Sprintf(", and the contract %s cannot show it done or make it safe to repeat", x.contract.Name))
	}
	answer, err := x.askLedger(ctx, &checkpointv1.ClaimCallRequest{
		CallId: x.req.CallId, Fingerprint: x.fingerprint(), TakeOverFrom: lost.Holder, Context: lost.Context,
	})
	if err != nil {
		return nil, err
	}
	if answer.State != ledger.Claimed && lost.Holder != x.ledger.Incarnation {
		return nil, nil // someone else got there first: look again
	}
	how := fmt.Sprintf("A first attempt was interrupted, and the contract %s allowed this second one.", x.contract.Name)
	if rollBack {
		x.ledger.MarkStarted(x.req.CallId)
		if code, output := x.script(ctx, x.req.CallId, x.contract.Rollback); errors.Is(context.Cause(ctx), replica.ErrExpired) {
			return nil, ctx.Err()
		} else if code != 0 {
			recording, done := x.replica.RecordingContext()
			defer done()
			return giveUp(recording, ", and its rollback failed: "+output)
		}
		crashpoint.Reach("executor.rolled_back")
		how = fmt.Sprintf("A first attempt was interrupted, and was rolled back by the contract %s before this second one.", x.contract.Name)
	}
	return x.run(ctx, how)
}

// holderIsDead looks for proof that the first attempt has stopped. An executor that is silent or cut off may still be
// running the call, and could finish it after a rollback. So a closed connection counts only once the holder's host
// says that nothing listens at its address, or an executor of the same name registers again.
func (x *external) holderIsDead(ctx context.Context, lost *checkpointv1.ClaimCallResponse) bool {
	// Long enough for a container to restart, or for an executor that was briefly cut off to start over.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for holder := lost.Holder; lost.GetHolder() == holder; {
		if lost.HolderKnownDead || lost.DroppedAddress == "" {
			return lost.HolderKnownDead
		}
		if refuses(ctx, lost.DroppedAddress) {
			return true
		}
		if ledger.Pause(ctx) != nil {
			break
		}
		lost, _ = x.ledger.Claim(ctx, x.req.Caller, &checkpointv1.ClaimCallRequest{CallId: x.req.CallId, LookOnly: true}) // no answer is no proof
	}
	return false
}

func refuses(ctx context.Context, address string) bool {
	conn, err := (&net.Dialer{Timeout: 500 * time.Millisecond}).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func (x *external) world() contract.World {
	return contract.World{CallID: x.req.CallId, Snapshot: x.req.Snapshot, Getenv: os.Getenv, Exists: func(name string) bool {
		_, err := fs.Stat(x.attachment.files.FS(), path.Clean(name))
		return err == nil
	}}
}

// checkPreconditions returns a request for approval if any does not hold and no person has said to go on.
func (x *external) checkPreconditions(ctx context.Context, start contract.Start, when string) (*executorv1.CallResponse, error) {
	wanted := x.contract.Preconditions
	broken := wanted.Broken(x.world(), start)
	if wanted.Command != "" {
		// Its output is left out, since an approval has to match the same text when the call comes back.
		if code, _ := x.script(ctx, x.req.CallId, wanted.Command); code != 0 {
			broken = append(broken, fmt.Sprintf("the command %q fails", strings.TrimSpace(wanted.Command)))
		}
	}
	if ctx.Err() != nil || len(broken) == 0 {
		return nil, ctx.Err()
	}
	why := fmt.Sprintf("%s, the preconditions of the contract %s do not hold: %s", when, x.contract.Name, strings.Join(broken, "; "))
	return x.attachment.needApproval(x.req, x.checked, why), nil
}

// checkGuarantee marks a result that falls short of its contract, and settles one that was cut short if it can.
func (x *external) checkGuarantee(ctx context.Context, env *tools.Env, result *harnessv1.ToolResult) {
	env.Outcome.FilesChanged = result.FilesChanged
	unmet := x.contract.Verify(&x.checked.call, *env.Outcome)
	if x.contract.Guarantee.Probe != "" && (unmet == nil || result.OutcomeUnknown) {
		switch found := x.probe(ctx); {
		case found == present && result.OutcomeUnknown:
			result.OutcomeUnknown = false
			x.attachment.note(result, fmt.Sprintf("The call was cut short, but the probe of the contract %s shows that it took effect.", x.contract.Name))
			return
		case unmet == nil && found == absent:
			unmet = errors.New("its probe does not find the effect")
		case unmet == nil && found == unsure:
			x.attachment.note(result, fmt.Sprintf("The probe of the contract %s could not confirm the effect.", x.contract.Name))
		}
	}
	if x.contract.IsRepeatable(&x.checked.call) {
		result.OutcomeUnknown = false
	}
	if unmet != nil {
		result.IsError = true
		x.attachment.note(result, fmt.Sprintf("The guarantee of the contract %s does not hold: %v.", x.contract.Name, unmet))
	}
}

func (x *external) probe(ctx context.Context) finding { return x.probeFor(ctx, x.req.CallId) }

// probeFor looks for the effect of the call whose id, and so whose idempotency key, is given.
func (x *external) probeFor(ctx context.Context, callID string) finding {
	if x.contract.Guarantee.Probe == "" {
		return unsure
	}
	code, _ := x.script(ctx, callID, x.contract.Guarantee.Probe)
	return min(finding(code), unsure)
}

// script runs one of the contract's scripts with the call's network, and with no way to change the workspace.
func (x *external) script(ctx context.Context, callID, script string) (exitCode int, output string) {
	const couldNotRun = 126
	if x.attachment.files == nil {
		return couldNotRun, "the workspace is lost"
	}
	arguments := "set -- " + shellescape.QuoteCommand(contract.Words(&x.checked.call))
	var tail tool.Tail
	ended, err := x.attachment.files.Run(ctx, workspace.Command{
		Script: arguments + "\n" + script, Env: tools.Variables(x.replica.Harness.Tools[x.req.Tool], callID),
		Stdin: strings.NewReader(x.checked.args.JSON()), Output: &tail, ReadOnly: true, Network: x.checked.call.Network,
		Timeout: x.replica.Harness.Tools[x.req.Tool].Timeout,
	})
	if err != nil {
		return couldNotRun, err.Error()
	}
	output, _ = tail.Text(x.attachment.masker)
	return ended.ExitCode, strings.TrimSpace(output)
}
