package store

import (
	"context"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

const maxPageRecords = 500

// HoldForgeLease takes, renews or gives up the one lease on forges.
func (s *Store) HoldForgeLease(ctx context.Context, request *checkpointv1.HoldForgeLeaseRequest) (*checkpointv1.HoldForgeLeaseResponse, error) {
	if err := checkNames("the holder", request.Holder); err != nil {
		return nil, err
	}
	_, err := s.pool.Exec(ctx, `
		INSERT INTO forge_lease (holder, ends_at, status) VALUES ($1, now() + make_interval(secs => $2), $3)
		ON CONFLICT (one) DO UPDATE SET holder = excluded.holder, ends_at = excluded.ends_at, status = excluded.status
		WHERE forge_lease.holder = excluded.holder OR forge_lease.ends_at <= now()`, request.Holder, request.Seconds, request.Status)
	lease := new(checkpointv1.HoldForgeLeaseResponse)
	if err == nil {
		err = s.pool.QueryRow(ctx, `SELECT holder = $1 AND ends_at > now(), status FROM forge_lease`, request.Holder).Scan(&lease.Held, &lease.Status)
	}
	return lease, asStatus(ctx, err)
}

// PutForgeRecord writes a record for the lease's holder, or with no holder adds one that is missing.
func (s *Store) PutForgeRecord(ctx context.Context, request *checkpointv1.PutForgeRecordRequest) (*checkpointv1.PutForgeRecordResponse, error) {
	key, data := request.Record.GetKey(), request.Record.GetData()
	if key == "" || len(data) == 0 {
		return nil, invalid("a record needs a key and data")
	}
	if request.Holder == "" {
		_, err := s.pool.Exec(ctx, `INSERT INTO forge_records (key, data) VALUES ($1, $2) ON CONFLICT DO NOTHING`, key, data)
		return new(checkpointv1.PutForgeRecordResponse), asStatus(ctx, err)
	}
	// The lock keeps a successor from taking the lease, and reading the records, before this commits.
	stored, err := s.pool.Exec(ctx, `
		WITH lease AS (SELECT FROM forge_lease WHERE holder = $3 FOR SHARE)
		INSERT INTO forge_records (key, data) SELECT $1, $2 FROM lease ON CONFLICT (key) DO UPDATE SET data = excluded.data`, key, data, request.Holder)
	if err == nil && stored.RowsAffected() == 0 {
		return nil, status.Error(codes.FailedPrecondition, "another gateway holds the lease on forges")
	}
	return new(checkpointv1.PutForgeRecordResponse), asStatus(ctx, err)
}

// ListForgeRecords returns a page of the records whose keys have a prefix.
func (s *Store) ListForgeRecords(ctx context.Context, request *checkpointv1.ListForgeRecordsRequest) (*checkpointv1.ListForgeRecordsResponse, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT key, data FROM (
			SELECT key, data, sum(length(data)) OVER (ORDER BY key) - length(data) AS bytes_before
			FROM forge_records WHERE key >= $1 AND key < $1 || chr(127) AND key > $2 ORDER BY key LIMIT $3) page
		WHERE bytes_before < $4 ORDER BY key`, request.Prefix, request.AfterKey, maxPageRecords, maxPageBytes)
	records, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*checkpointv1.ForgeRecord, error) {
		record := new(checkpointv1.ForgeRecord)
		return record, row.Scan(&record.Key, &record.Data)
	})
	return &checkpointv1.ListForgeRecordsResponse{Records: records}, asStatus(ctx, err)
}
