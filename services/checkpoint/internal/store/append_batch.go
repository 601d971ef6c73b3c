package store

import (
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// appendRow is an append on its way into the database, and what became of it.
type appendRow struct {
	*checkpointv1.Append
	data, summary []byte
	size          int

	applied bool
	// outcome is set for one that was not applied: "repeat" or "lost".
	outcome string
	receipt *checkpointv1.Receipt
}

const appendAll = `SELECT * FROM append_all(
	$1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16,
	$17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31)`

// queueAppends makes one statement of appends that are each to another task.
func queueAppends(batch *pgx.Batch, writes []*write) {
	appends := column(writes, func(w *write) *appendRow { return w.append })
	batch.Queue(appendAll, appendArguments(appends)...).Query(func(rows pgx.Rows) error {
		for _, w := range writes {
			w.append.applied, w.signals = false, nil // An earlier try may have been rolled back.
		}
		var position int
		var hasMail bool
		var signals []string
		_, err := pgx.ForEachRow(rows, []any{&position, &hasMail, &signals}, func() error {
			w := writes[position-1]
			w.append.applied, w.append.receipt.HasMail, w.signals = true, hasMail, signals
			return nil
		})
		return err
	})
}

func appendArguments(appends []*appendRow) []any {
	var (
		pinners, senders []int32
		snapshots, mails [][]byte
		streams, queues  []string
	)
	for i, a := range appends {
		position := int32(i + 1)
		for _, hash := range snapshotHashes(a.Snapshots...) {
			pinners, snapshots = append(pinners, position), append(snapshots, hash)
		}
		for _, out := range a.Mail {
			senders, mails = append(senders, position), append(mails, out.Mail)
			streams, queues = append(streams, out.Stream), append(queues, out.Queue)
		}
	}
	return []any{
		column(appends, func(a *appendRow) string { return a.Stream.TaskId }),
		column(appends, func(a *appendRow) string { return a.Stream.Name }),
		column(appends, (*appendRow).GetEpoch),
		column(appends, (*appendRow).GetNumber),
		column(appends, (*appendRow).GetIndex),
		column(appends, func(a *appendRow) int32 { return int32(len(a.Events)) }),
		column(appends, func(a *appendRow) int32 { return int32(a.size) }),
		column(appends, func(a *appendRow) []byte { return a.data }),
		column(appends, (*appendRow).GetInboxRead),
		column(appends, (*appendRow).GetProgress),
		column(appends, func(a *appendRow) int64 { return a.Spent.GetInputTokens() }),
		column(appends, func(a *appendRow) int64 { return a.Spent.GetOutputTokens() }),
		column(appends, func(a *appendRow) int64 { return a.Spent.GetCacheReadTokens() }),
		column(appends, func(a *appendRow) int64 { return a.Spent.GetCacheWriteTokens() }),
		column(appends, func(a *appendRow) int64 { return a.Spent.GetSteps() }),
		column(appends, func(a *appendRow) int64 { return a.Spent.GetEstimatedRequests() }),
		column(appends, func(a *appendRow) float64 { return a.Spent.GetCostUsd() }),
		column(appends, func(a *appendRow) bool { return a.Spent.GetUnpriced() }),
		column(appends, func(a *appendRow) []byte { return a.summary }),
		column(appends, func(a *appendRow) *int16 { return orNil(int16(a.Task.GetState())) }),
		column(appends, func(a *appendRow) *string { return a.Offer }),
		column(appends, (*appendRow).GetMeterTenant),
		column(appends, func(a *appendRow) bool { return a.Release != nil }),
		column(appends, func(a *appendRow) pgtype.Bool {
			return pgtype.Bool{Bool: a.Release.GetRunnable(), Valid: !a.Release.GetSnooze()}
		}),
		column(appends, (*appendRow).wakeTime),
		pinners, snapshots, senders, streams, queues, mails,
	}
}

func (a *appendRow) wakeTime() *time.Time {
	if at := a.Release.GetWakeTime(); at != nil {
		return new(at.AsTime())
	}
	return nil
}

func column[Row, Value any](rows []Row, of func(Row) Value) []Value {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = of(row)
	}
	return values
}
