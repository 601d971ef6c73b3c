package api

import (
	"cmp"
	"context"
	"strconv"
	"time"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

const leaseSeconds = 10

type workers struct {
	harnessv1.UnimplementedWorkerServiceServer
	*Backend
}

func (w *workers) ClaimHandoff(ctx context.Context, request *harnessv1.ClaimHandoffRequest) (*harnessv1.ClaimHandoffResponse, error) {
	if len(request.GetAgents()) == 0 && request.GetRuntime() == "" {
		return nil, refuse.Invalid.Errorf("agents is empty: name the agents that this worker serves, or their runtime")
	}
	if err := cmp.Or(checkEach("agents", request.GetAgents(), checkName), checkName("worker", request.GetWorker()), checkName("runtime", request.GetRuntime())); err != nil {
		return nil, err
	}
	caller := access.Caller(ctx)
	wanted, err := access.Claimable(caller, request.GetAgents(), request.GetRuntime())
	if err != nil {
		return nil, err
	}
	wanted.LeaseSeconds = leaseSeconds
	offered := sleep.NewNotifier()
	stop, err := bus.OnOffer(w.NATS, offered.Notify)
	if err != nil {
		return nil, err
	}
	defer stop()
	for until := time.Now().Add(longestWait); time.Now().Before(until); {
		taken, err := w.Store.Journal.TakeOffer(ctx, wanted)
		if err != nil {
			return nil, err
		}
		if taken.GetOfferedToOthers() {
			return nil, access.ErrNotAWorker
		}
		if stream := taken.GetStream(); stream != nil {
			claim := &harnessv1.Claim{TaskId: stream.GetTaskId(), Session: stream.GetName(), Fence: taken.GetFence()}
			claimed, err := w.takeUp(ctx, claim, cmp.Or(request.GetWorker(), caller.GetName()))
			if piharness.Reason(err) != refuse.ClaimLost.Reason {
				return claimed, err
			}
		} else if err := offered.Wait(ctx, pollInterval); err != nil {
			return nil, err
		}
	}
	return &harnessv1.ClaimHandoffResponse{}, nil
}

// takeUp tells the session who has claimed it, and reads what the worker has to know.
func (w *workers) takeUp(ctx context.Context, claim *harnessv1.Claim, worker string) (*harnessv1.ClaimHandoffResponse, error) {
	key := "claim:" + strconv.FormatInt(claim.GetFence(), 10)
	if _, err := w.sendAs(ctx, claim, key, &mailv1.Mail{Body: &mailv1.Mail_WorkerClaim{WorkerClaim: worker}}); err != nil {
		return nil, err
	}
	claimed := &harnessv1.ClaimHandoffResponse{Claim: claim, LeaseSeconds: leaseSeconds}
	for event, err := range w.Store.Events(ctx, tenant(ctx), claim.GetTaskId(), claim.GetSession(), 0) {
		if err != nil {
			return nil, err
		}
		claimed.Seq = event.GetSeq()
		switch payload := event.GetPayload().(type) {
		case *harnessv1.Event_HandoffAccept:
			claimed.Assignment = payload.HandoffAccept.GetAssignment()
		case *harnessv1.Event_SessionStart:
			claimed.Session = payload.SessionStart
		case *harnessv1.Event_SteeringQueued:
			claimed.Steering = append(claimed.Steering, payload.SteeringQueued)
		case *harnessv1.Event_SessionEnd:
			if closesTurn(payload.SessionEnd) {
				claimed.Steering = nil
			}
		}
	}
	return claimed, nil
}

// closesTurn is false for an end that the same assignment can take up again.
func closesTurn(end *harnessv1.SessionEnd) bool {
	outcome := end.GetOutcome()
	return outcome != harnessv1.Outcome_OUTCOME_FAILED && outcome != harnessv1.Outcome_OUTCOME_EXHAUSTED && outcome != harnessv1.Outcome_OUTCOME_HALTED
}

func (w *workers) Heartbeat(ctx context.Context, request *harnessv1.HeartbeatRequest) (*harnessv1.HeartbeatResponse, error) {
	claim := request.GetClaim()
	if err := cmp.Or(checkClaim(claim), checkNotNegative("after_seq", request.GetAfterSeq())); err != nil {
		return nil, err
	}
	if err := w.renew(ctx, claim); err != nil {
		return nil, err
	}
	reply := &harnessv1.HeartbeatResponse{Seq: request.GetAfterSeq()}
	for event, err := range w.Store.Events(ctx, tenant(ctx), claim.GetTaskId(), claim.GetSession(), request.GetAfterSeq()) {
		if err != nil {
			return nil, err
		}
		reply.Seq = event.GetSeq()
		if steering := event.GetSteeringQueued(); steering != nil {
			reply.Steering = append(reply.Steering, steering)
		}
	}
	return reply, nil
}

func (w *workers) renew(ctx context.Context, claim *harnessv1.Claim) error {
	renewed, err := w.Store.Journal.RenewOffer(ctx, &checkpointv1.RenewOfferRequest{
		Tenant: tenant(ctx), Stream: &checkpointv1.StreamId{TaskId: claim.GetTaskId(), Name: claim.GetSession()},
		Fence: claim.GetFence(), LeaseSeconds: leaseSeconds, Holder: access.Caller(ctx).GetId(),
	})
	if err == nil && !renewed.GetHeld() {
		return errClaimLost
	}
	return err
}

var errClaimLost = refuse.ClaimLost.Errorf("the claim is over, because the session ended or another worker took it: claim another handoff")

func checkClaim(claim *harnessv1.Claim) error {
	// The journal takes a fence of zero as none to check.
	if claim.GetFence() < 1 || claim.GetSession() == "" || claim.GetSession() == journal.Pipeline {
		return refuse.Invalid.Errorf("claim is missing or incomplete: send the one that ClaimHandoff returned")
	}
	return cmp.Or(checkTaskID(claim.GetTaskId()), checkName("claim.session", claim.GetSession()))
}
