package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

const (
	// maxQueuedJobs is where callers start to wait for room.
	maxQueuedJobs  = 4096
	maxBatchWrites = 512
	connectTimeout = 3 * time.Second
	// commitTimeout ends a commit on a connection that has gone quiet without closing.
	commitTimeout = 20 * time.Second
	maxRaces      = 5
)

var errStopping = status.Error(codes.Unavailable, "this checkpoint replica is stopping")

// write is one statement that returns at most one row, or an append, which shares a statement with others.
type write struct {
	// task is the id of the task whose lock it takes.
	task   string
	sql    string
	args   []any
	into   []any
	append *appendRow

	found bool
	// signals is where statements that have them put them. See functions/mail.sql.
	signals []string
}

// job is one request's writes. They commit together, so that a stream's appends cannot overtake each other.
type job struct {
	ctx    context.Context
	writes []*write
	done   chan error
}

// commit returns once the writes are durable and their signals are published.
func (s *Store) commit(ctx context.Context, writes ...*write) error {
	j := &job{ctx: ctx, writes: writes, done: make(chan error, 1)}
	for queue := s.jobs; ; queue = nil {
		select {
		case queue <- j:
		case err := <-j.done:
			return asStatus(ctx, err)
		case <-ctx.Done():
			return asStatus(ctx, ctx.Err())
		case <-s.life.Done():
			return errStopping
		}
	}
}

// commitJobs never waits to fill a batch: a batch is whatever came while the last one was committing.
func (s *Store) commitJobs() {
	for {
		var batch []*job
		select {
		case j := <-s.jobs:
			batch = append(batch, j)
		case <-s.life.Done():
			return
		}
		for size, more := len(batch[0].writes), true; more && size < maxBatchWrites; {
			select {
			case j := <-s.jobs:
				batch, size = append(batch, j), size+len(j.writes)
			default:
				more = false
			}
		}
		s.commitBatch(slices.DeleteFunc(batch, func(j *job) bool { return j.ctx.Err() != nil }))
	}
}

func (s *Store) commitBatch(batch []*job) {
	var writes []*write
	for _, j := range batch {
		writes = append(writes, j.writes...)
	}
	err := s.transact(writes)
	if err != nil && !IsOutage(err) && len(batch) > 1 {
		// One of them is at fault. Alone, the others go through.
		for i := range batch {
			s.commitBatch(batch[i : i+1])
		}
		return
	}
	for _, j := range batch {
		j.done <- err
	}
}

// lockTenants comes first in a batch that meters, because tenants' rows would be locked in no common order.
const lockTenants = `
	SELECT pg_advisory_xact_lock(3, tenant_hash) FROM (
		SELECT DISTINCT hashtext(tenant) FROM named_tasks WHERE id = ANY($1) ORDER BY 1
	) tenants (tenant_hash)`

// lockTasks takes all of a batch's locks in order, which leaves its statements free to run in another.
const lockTasks = `SELECT count(*) FROM unnest($1::text[]) wanted, LATERAL (SELECT FROM heads WHERE id = wanted FOR NO KEY UPDATE) h`

// transact sends the writes as one pipeline: one round trip, one transaction and one flush.
func (s *Store) transact(writes []*write) error {
	if len(writes) == 0 {
		return nil
	}
	// Every replica locks tasks in this order. A stable sort keeps each stream's own.
	slices.SortStableFunc(writes, func(a, b *write) int { return cmp.Compare(a.task, b.task) })
	ctx, cancel := context.WithTimeout(s.life, commitTimeout)
	defer cancel()

	crashpoint.Reach("checkpoint.before-commit")
	began := time.Now()
	err := s.writeHealth.track(func() error {
		return retryRaces(func() error { return s.commits.SendBatch(ctx, pipeline(writes)).Close() })
	})
	if err != nil {
		return err
	}
	commitSeconds.Observe(time.Since(began).Seconds())
	commitWrites.Observe(float64(len(writes)))
	crashpoint.Reach("checkpoint.after-commit")
	for _, w := range writes {
		s.publish(w.task, w.signals)
	}
	crashpoint.Reach("checkpoint.after-publish")
	return nil
}

func pipeline(writes []*write) *pgx.Batch {
	var metered []string
	for _, w := range writes {
		if w.append != nil && w.append.MeterTenant {
			metered = append(metered, w.task)
		}
	}
	batch := new(pgx.Batch)
	if len(metered) > 0 {
		batch.Queue(lockTenants, metered)
	}
	if len(writes) > 1 {
		batch.Queue(lockTasks, slices.Compact(column(writes, func(w *write) string { return w.task })))
	}
	for _, round := range rounds(writes) {
		var appends []*write
		for _, w := range round {
			if w.append != nil {
				appends = append(appends, w)
			} else {
				batch.Queue(w.sql, w.args...).QueryRow(w.scan)
			}
		}
		if len(appends) > 0 {
			queueAppends(batch, appends)
		}
	}
	return batch
}

// rounds puts each task's first write in the first round, its second in the second, and so on. Writes are sorted by task.
func rounds(writes []*write) (all [][]*write) {
	round := 0
	for i, w := range writes {
		round++
		if i == 0 || w.task != writes[i-1].task {
			round = 0
		}
		if round == len(all) {
			all = append(all, nil)
		}
		all[round] = append(all[round], w)
	}
	return all
}

func (w *write) scan(row pgx.Row) error {
	err := row.Scan(w.into...)
	w.found = err == nil
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return err
}

func retryRaces(transaction func() error) (err error) {
	for range maxRaces {
		err = transaction()
		if !lostRace(err) {
			break
		}
	}
	return err
}

func (s *Store) publish(task string, signals []string) {
	for signal := range slices.Chunk(signals, 4) {
		stream := &checkpointv1.StreamId{TaskId: task, Name: signal[1]}
		switch signal[0] {
		case "work":
			_ = bus.PublishWork(s.nats, signal[2], stream, signal[3]) // The sweep makes up for a failure.
		case "mail":
			bus.PublishMail(s.nats, signal[2], stream)
		case "offer":
			bus.PublishOffer(s.nats)
		}
	}
}
