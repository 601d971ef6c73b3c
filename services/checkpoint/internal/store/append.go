package store

import (
	"context"
	"time"

	"github.com/piharness/pi-harness/internal/bus"
	"github.com/piharness/pi-harness/internal/crashpoint"
	"github.com/piharness/pi-harness/internal/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	plainAppend = `SELECT * FROM append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)`
	fullAppend  = `SELECT * FROM append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13,
		$14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25)`
	monthsUsage = `
		SELECT ` + usageColumns + ` FROM tenant_usage
		WHERE tenant = (SELECT tenant FROM named_tasks WHERE id = $1)
			AND month = date_trunc('month', now() AT TIME ZONE 'UTC')::date`
	usageColumns = `input, output, cache_read, cache_write, steps, cost_usd, unpriced`
)

func usageFields(u *harnessv1.Usage) []any {
	return []any{&u.InputTokens, &u.OutputTokens, &u.CacheReadTokens, &u.CacheWriteTokens, &u.Steps, &u.CostUsd, &u.Unpriced}
}

func tokenCounts(u *harnessv1.Usage) []int64 {
	return []int64{u.GetInputTokens(), u.GetOutputTokens(), u.GetCacheReadTokens(), u.GetCacheWriteTokens(), u.GetSteps()}
}

// Append commits the appends. If one is malformed, it writes none.
func (s *Store) Append(ctx context.Context, request *checkpointv1.AppendRequest) (*checkpointv1.AppendResponse, error) {
	receipts := make([]*checkpointv1.Receipt, len(request.Appends))
	outcomes := make([]string, len(request.Appends))
	writes := make([]*write, 0, len(request.Appends))
	for i, a := range request.Appends {
		w, err := appendWrite(a)
		if err != nil {
			return nil, err
		}
		receipts[i] = new(checkpointv1.Receipt)
		w.into = []any{&outcomes[i], &receipts[i].HasMail, &w.signals}
		writes = append(writes, w)
		if a.MeterTenant {
			receipts[i].TenantUsage = new(harnessv1.Usage)
			writes = append(writes, &write{task: w.task, sql: monthsUsage, args: []any{w.task}, into: usageFields(receipts[i].TenantUsage)})
		}
	}
	if err := s.commit(ctx, writes...); err != nil {
		return nil, err
	}
	for i, a := range request.Appends {
		if outcomes[i] == "lost" {
			receipts[i] = &checkpointv1.Receipt{LeaseLost: true}
			refusedAppends.Inc()
			continue
		}
		// A repeat is announced too: the first try may have committed without anyone hearing of it.
		bus.PublishEvents(s.nats, a.Stream.TaskId)
		// With no summary, it may be an ended task's pipeline that has read its last mail.
		if a.Stream.Name == journal.Pipeline && (a.Task == nil || a.Task.State >= harnessv1.TaskState_TASK_STATE_SUCCEEDED) {
			bus.PublishEnd(s.nats, a.Stream.TaskId)
		}
		if a.Release.GetWakeTime() != nil {
			select {
			case s.timerSet <- struct{}{}:
			default:
			}
		}
	}
	return &checkpointv1.AppendResponse{Receipts: receipts}, nil
}

func appendWrite(a *checkpointv1.Append) (*write, error) {
	if err := checkStream(a.GetStream()); err != nil {
		return nil, err
	}
	if a.Number < 1 {
		return nil, invalid("an append's number counts from 1")
	}
	data, size := packEvents(a.Events)
	w := &write{task: a.Stream.TaskId, sql: plainAppend, meters: a.MeterTenant, args: []any{
		a.Stream.TaskId, a.Stream.Name, a.Epoch, a.Number, a.Index, int32(len(a.Events)), int32(size), data,
		a.InboxRead, a.Progress, tokenCounts(a.Spent), a.Spent.GetCostUsd(), a.Spent.GetUnpriced(),
	}}
	snapshots, unguarded := snapshotHashes(a.Snapshots...), unguardedOutcome()
	if len(a.Mail)+len(snapshots) == 0 && a.Task == nil && a.Release == nil && a.Offer == nil && !a.MeterTenant && unguarded == "" {
		return w, nil
	}

	var streams, queues []string
	var mails [][]byte
	for _, out := range a.Mail {
		if err := checkNames("the stream that mail goes to", out.GetStream()); err != nil {
			return nil, err
		}
		streams, queues, mails = append(streams, out.Stream), append(queues, out.Queue), append(mails, out.Mail)
	}
	var summary []byte
	if a.Task != nil {
		var err error
		if summary, err = packSummary(a.Task); err != nil {
			return nil, err
		}
	}
	var wake *time.Time
	if at := a.Release.GetWakeTime(); at != nil {
		wake = new(at.AsTime())
	}
	runnable := new(a.Release.GetRunnable())
	if a.Release.GetSnooze() {
		runnable = nil
	}
	w.sql = fullAppend
	w.args = append(w.args, snapshots, streams, queues, mails, summary, orNil(int16(a.Task.GetState())), a.Offer, a.MeterTenant,
		a.Release != nil, runnable, wake, orNil(unguarded))
	return w, nil
}

// unguardedOutcome is empty except in the chaos suite's builds.
func unguardedOutcome() string {
	switch {
	case crashpoint.Broken("fencing"):
		return "lost"
	case crashpoint.Broken("dedup"):
		return "repeat"
	}
	return ""
}

func checkStream(stream *checkpointv1.StreamId) error {
	return checkNames("the task's id", stream.GetTaskId(), "the stream's name", stream.GetName())
}
