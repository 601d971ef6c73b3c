package journal

import (
	"context"
	"time"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// finishDelay is how long a result that nothing waits for stays in memory, in case the next claim soon joins it.
const finishDelay = 5 * time.Millisecond

// Ledger records external calls. Those made at one time share a request.
type Ledger struct {
	entries batcher[*checkpointv1.LedgerEntry, *checkpointv1.LedgerAnswer]
}

func newLedger(service checkpointv1.LedgerServiceClient) *Ledger {
	l := new(Ledger)
	l.entries.call = func(ctx context.Context, entries []*checkpointv1.LedgerEntry) ([]*checkpointv1.LedgerAnswer, error) {
		response, err := service.Record(ctx, &checkpointv1.RecordRequest{Entries: entries})
		return response.GetAnswers(), err
	}
	return l
}

// ClaimCall says whether the executor may start the call.
func (l *Ledger) ClaimCall(ctx context.Context, claim *checkpointv1.ClaimCallRequest) (*checkpointv1.ClaimCallResponse, error) {
	answer, err := l.entries.add(ctx, &checkpointv1.LedgerEntry{Kind: &checkpointv1.LedgerEntry_Claim{Claim: claim}}).wait(ctx)
	return answer.GetClaim(), err
}

// FinishCall stores the call's result unless it has one, and returns whichever result was stored first.
func (l *Ledger) FinishCall(ctx context.Context, finish *checkpointv1.FinishCallRequest) (*checkpointv1.FinishCallResponse, error) {
	answer, err := l.entries.add(ctx, &checkpointv1.LedgerEntry{Kind: &checkpointv1.LedgerEntry_Finish{Finish: finish}}).wait(ctx)
	if err == nil && answer.GetFinish().Result == nil {
		answer.GetFinish().Result = finish.Result
	}
	return answer.GetFinish(), err
}

// FinishCallSoon is FinishCall in the background, ahead of any later entry. The function that it returns waits for it.
func (l *Ledger) FinishCallSoon(ctx context.Context, finish *checkpointv1.FinishCallRequest) (wait func() error) {
	p := l.entries.addWithin(ctx, &checkpointv1.LedgerEntry{Kind: &checkpointv1.LedgerEntry_Finish{Finish: finish}}, finishDelay)
	return func() error {
		_, err := p.wait(ctx)
		return err
	}
}
