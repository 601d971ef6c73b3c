package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// An offer whose lease has run out is free for the taking, and stays its holder's until somebody takes it. So an
// outage that keeps a worker from renewing does not by itself cost it the handoff.

// TakeOffer gives out the offer that has been free for longest.
func (s *Store) TakeOffer(ctx context.Context, request *checkpointv1.TakeOfferRequest) (*checkpointv1.TakeOfferResponse, error) {
	if request.LeaseSeconds < 1 {
		return nil, errLeaseSeconds
	}
	taken := &checkpointv1.TakeOfferResponse{Stream: new(checkpointv1.StreamId)}
	err := s.pool.QueryRow(ctx, `
		UPDATE offers SET fence = fence + 1, taken = true, holder = $5, free_at = clock_timestamp() + make_interval(secs => $3)
		WHERE (task, stream) = (
			SELECT task, stream FROM offers WHERE tenant = $1 AND agent IS NOT NULL AND free_at <= now()
				AND (coalesce(cardinality($2::text[]), 0) = 0 OR split_part(agent, ' ', 1) = ANY($2))
				AND $4 IN ('', split_part(agent, ' ', 2))
				AND ($6 = '' OR $6 = (SELECT coalesce(submitted_by, $6) FROM tasks WHERE key = task))
			ORDER BY free_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
		RETURNING (SELECT id FROM heads WHERE task = offers.task), stream, fence`,
		request.Tenant, request.Agents, request.LeaseSeconds, request.Runtime, request.Holder, request.Submitter).Scan(&taken.Stream.TaskId, &taken.Stream.Name, &taken.Fence)
	if errors.Is(err, pgx.ErrNoRows) {
		return s.noOffer(ctx, request)
	} else if err != nil {
		return nil, asStatus(ctx, err)
	}
	return taken, nil
}

// noOffer tells a submitter whether what it asked for is on offer to others.
func (s *Store) noOffer(ctx context.Context, request *checkpointv1.TakeOfferRequest) (*checkpointv1.TakeOfferResponse, error) {
	none := new(checkpointv1.TakeOfferResponse)
	if request.Submitter == "" {
		return none, nil
	}
	err := s.pool.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM offers WHERE tenant = $1 AND agent IS NOT NULL AND split_part(agent, ' ', 1) = ANY($2)
			AND (split_part(agent, ' ', 2) <> $3 OR $4 <> (SELECT submitted_by FROM tasks WHERE key = task)))`,
		request.Tenant, request.Agents, request.Runtime, request.Submitter).Scan(&none.OfferedToOthers)
	return none, asStatus(ctx, err)
}

// RenewOffer extends the lease of the offer's holder.
func (s *Store) RenewOffer(ctx context.Context, request *checkpointv1.RenewOfferRequest) (*checkpointv1.RenewOfferResponse, error) {
	if request.LeaseSeconds < 1 {
		return nil, errLeaseSeconds
	}
	renewed, err := s.pool.Exec(ctx, `
		UPDATE offers SET free_at = clock_timestamp() + make_interval(secs => $5)
		WHERE task = (SELECT task FROM heads WHERE id = $2) AND stream = $3 AND tenant = $1 AND taken AND fence = $4 AND holder = $6`,
		request.Tenant, request.Stream.GetTaskId(), request.Stream.GetName(), request.Fence, request.LeaseSeconds, request.Holder)
	if err != nil {
		return nil, asStatus(ctx, err)
	}
	return &checkpointv1.RenewOfferResponse{Held: renewed.RowsAffected() == 1}, nil
}

var errLeaseSeconds = invalid("lease_seconds must be at least 1")
