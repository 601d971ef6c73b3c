package checkpoint

import (
	"context"

	"github.com/piharness/pi-harness/internal/platform/service"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// ledgerService unseals and traces the appends that come with claims.
type ledgerService struct {
	checkpointv1.UnimplementedLedgerServiceServer
	journal *journalService
	links   *service.Links
}

func (l *ledgerService) Record(ctx context.Context, request *checkpointv1.RecordRequest) (_ *checkpointv1.RecordResponse, err error) {
	appends := make([]*checkpointv1.Append, len(request.Entries))
	for i, entry := range request.Entries {
		if sealed := entry.GetClaim().GetSealedAppend(); sealed != nil {
			appends[i], err = l.links.Unseal(sealed)
			if err != nil {
				return nil, err
			}
		}
	}
	end := l.journal.traceAppends(ctx, appends...)
	answers, err := l.journal.Record(ctx, request.Entries, appends)
	end(err, func(i int) bool { return !answers[i].GetClaim().GetAppended() })
	return &checkpointv1.RecordResponse{Answers: answers}, err
}
