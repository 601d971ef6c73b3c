package store

import (
	"github.com/jackc/pgx/v5"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// appendRow is an append on its way into the database, and what became of it.
type appendRow struct {
	*checkpointv1.Append
	data []byte
	size int

	applied bool
	// outcome is set for one that was not applied: "repeat" or "lost".
	outcome string
	receipt *checkpointv1.Receipt
}

const eventParameters = `$1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13`

// eventArguments are those of append_events.
func eventArguments(appends ...*appendRow) []any {
	tokens := make([]int64, 0, 6*len(appends))
	for _, a := range appends {
		tokens = append(tokens, tokenCounts(a.Spent)...)
	}
	tokens = append(tokens, column(appends, func(a *appendRow) int64 { return a.Spent.GetEstimatedRequests() })...)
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
		tokens,
		column(appends, func(a *appendRow) float64 { return a.Spent.GetCostUsd() }),
		column(appends, func(a *appendRow) bool { return a.Spent.GetUnpriced() }),
	}
}

func column[Row, Value any](rows []Row, of func(Row) Value) []Value {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = of(row)
	}
	return values
}

// queuePlainAppends makes one statement of the leading writes that only add events, each to another task, and
// returns the rest.
func queuePlainAppends(batch *pgx.Batch, writes []*write) []*write {
	var appends []*appendRow
	for i, w := range writes {
		if w.plain == nil || i > 0 && w.task == writes[i-1].task {
			break
		}
		appends = append(appends, w.plain)
	}
	batch.Queue(`SELECT applied, have_mail FROM append_events(`+eventParameters+`)`, eventArguments(appends...)...).QueryRow(func(row pgx.Row) error {
		var applied []int32
		var haveMail []bool
		err := row.Scan(&applied, &haveMail)
		for _, a := range appends {
			a.applied = false // An earlier try may have been rolled back.
		}
		for i, position := range applied {
			appends[position-1].applied, appends[position-1].receipt.HasMail = true, haveMail[i]
		}
		return err
	})
	return writes[len(appends):]
}
