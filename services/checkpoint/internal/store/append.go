package store

import (
	"context"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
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
	appends, writes, err := prepareAppends(request.Appends...)
	if err != nil {
		return nil, err
	}
	if err := s.commit(ctx, writes...); err != nil {
		return nil, err
	}
	if err := s.classifyRefusals(ctx, appends); err != nil {
		return nil, err
	}
	response := &checkpointv1.AppendResponse{Receipts: make([]*checkpointv1.Receipt, len(appends))}
	for i, a := range appends {
		if a.outcome == "lost" {
			response.Receipts[i] = &checkpointv1.Receipt{LeaseLost: true}
			refusedAppends.Inc()
			continue
		}
		// A retried append is announced too, since the first try may have committed without being announced.
		s.announce(a.Append)
		response.Receipts[i] = a.receipt
	}
	return response, nil
}

// TryAppend commits on a spare connection, beside the commit that is under way. It usually waits for that one's lock on
// the task. If it gets there first, its number is not yet the next, and it is refused.
func (s *Store) TryAppend(ctx context.Context, request *checkpointv1.TryAppendRequest) (*checkpointv1.TryAppendResponse, error) {
	response := new(checkpointv1.TryAppendResponse)
	if !s.spare.TryAcquire(1) {
		return response, nil
	}
	defer s.spare.Release(1)
	appends, writes, err := prepareAppends(request.Append)
	if err != nil {
		return nil, err
	}
	if err := s.transact(writes); err != nil {
		return nil, asStatus(ctx, err)
	}
	if appends[0].applied {
		s.announce(request.Append)
		response.Receipt = appends[0].receipt
	}
	return response, nil
}

func prepareAppends(requests ...*checkpointv1.Append) (appends []*appendRow, writes []*write, _ error) {
	for _, request := range requests {
		a, err := newAppendRow(request)
		if err != nil {
			return nil, nil, err
		}
		task := a.Stream.TaskId
		appends, writes = append(appends, a), append(writes, &write{task: task, append: a})
		for _, call := range a.AnsweredCalls {
			writes = append(writes, &write{task: task, sql: dispelDoubt, args: []any{task, call}})
		}
		if a.MeterTenant {
			a.receipt.TenantUsage = new(harnessv1.Usage)
			writes = append(writes, &write{task: task, sql: monthsUsage, args: []any{task}, into: usageFields(a.receipt.TenantUsage)})
		}
	}
	return appends, writes, nil
}

func newAppendRow(request *checkpointv1.Append) (_ *appendRow, err error) {
	if err := checkStream(request.GetStream()); err != nil {
		return nil, err
	}
	if request.Number < 1 {
		return nil, invalid("an append's number counts from 1")
	}
	for _, out := range request.Mail {
		if err := checkNames("the stream that mail goes to", out.GetStream()); err != nil {
			return nil, err
		}
	}
	a := &appendRow{Append: request, receipt: new(checkpointv1.Receipt)}
	a.data, a.size = packEvents(a.Events)
	if a.Task != nil {
		a.summary, err = packSummary(a.Task)
	}
	return a, err
}

// classifyRefusals finds out, for each refused append, whether it is a retry of one that was stored or comes from an
// owner that has lost its lease.
func (s *Store) classifyRefusals(ctx context.Context, appends []*appendRow) error {
	var writes []*write
	for _, a := range appends {
		if !a.applied {
			w := &write{task: a.Stream.TaskId, sql: `SELECT * FROM judge_refusal($1, $2, $3, $4)`, args: []any{a.Stream.TaskId, a.Stream.Name, a.Epoch, a.Number}}
			w.into = []any{&a.outcome, &a.receipt.HasMail, &w.signals}
			writes = append(writes, w)
		}
	}
	if len(writes) == 0 {
		return nil
	}
	return s.commit(ctx, writes...)
}

func (s *Store) announce(a *checkpointv1.Append) {
	bus.PublishEvents(s.nats, a.Stream.TaskId)
	ended := a.Task.GetState().Ended()
	// With no summary, it may be an ended task's pipeline that has read its last mail.
	if a.Stream.Name == journal.Pipeline && (a.Task == nil || ended) {
		bus.PublishEnd(s.nats, a.Stream.TaskId)
	}
	if ended {
		s.taskEnded.Notify()
	}
	if a.Release.GetWakeTime() != nil {
		s.timerSet.Notify()
	}
}

func checkStream(stream *checkpointv1.StreamId) error {
	return checkNames("the task's id", stream.GetTaskId(), "the stream's name", stream.GetName())
}
