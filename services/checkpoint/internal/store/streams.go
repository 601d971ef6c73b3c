package store

import (
	"context"
	"crypto/rand"
	"encoding/hex"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// Claim takes a runnable stream. An incarnation that has ended gets FAILED_PRECONDITION.
func (s *Store) Claim(ctx context.Context, request *checkpointv1.ClaimRequest) (*checkpointv1.ClaimResponse, error) {
	stream := request.Stream
	if err := checkStream(stream); err != nil {
		return nil, err
	}
	key := hex.EncodeToString(keyHash(request.Key))
	if key == "" {
		key = rand.Text()
	}
	var (
		lease   = &checkpointv1.ClaimResponse{Claimed: true, History: new(checkpointv1.ReadEventsResponse)}
		alive   bool
		numbers []int64
		mails   [][]byte
	)
	w := &write{
		task: stream.TaskId, sql: `SELECT * FROM claim($1, $2, $3, $4)`,
		args: []any{stream.TaskId, stream.Name, request.Incarnation, key},
		into: []any{
			&alive, &lease.Tenant, &lease.Epoch, &lease.NextIndex, &lease.Takeover, &lease.Crashes, &lease.Traceparent,
			&lease.CallerTraceparent, &lease.Lineage, (*int32)(&lease.History.State), &lease.History.LastSeq, &numbers, &mails,
		},
	}
	err := s.commit(ctx, w)
	switch {
	case err != nil:
		return nil, err
	case !w.found:
		return new(checkpointv1.ClaimResponse), nil
	case !alive:
		return nil, status.Error(codes.FailedPrecondition, "the incarnation has ended: attend again with a new one")
	}
	lease.Inbox = letters(numbers, mails)
	lease.History.PipelineHasMail = stream.Name == journal.Pipeline && len(lease.Inbox) > 0
	if lease.NextIndex > 0 {
		lease.History, err = s.ReadEvents(ctx, &checkpointv1.ReadEventsRequest{Tenant: lease.Tenant, TaskId: stream.TaskId, Stream: stream.Name})
		if status.Code(err) == codes.NotFound {
			return new(checkpointv1.ClaimResponse), nil
		} else if err != nil {
			return nil, err
		}
	}
	return lease, nil
}

// ReadInbox returns unread letters, up to about 8 MiB of them.
func (s *Store) ReadInbox(ctx context.Context, request *checkpointv1.ReadInboxRequest) (*checkpointv1.ReadInboxResponse, error) {
	var numbers []int64
	var mails [][]byte
	err := s.pool.QueryRow(ctx, `SELECT * FROM inbox((SELECT task FROM heads WHERE id = $1), $2, $3)`,
		request.Stream.GetTaskId(), request.Stream.GetName(), request.AfterNumber).Scan(&numbers, &mails)
	if err != nil {
		return nil, asStatus(ctx, err)
	}
	return &checkpointv1.ReadInboxResponse{Inbox: letters(numbers, mails)}, nil
}

func letters(numbers []int64, mails [][]byte) []*checkpointv1.Letter {
	inbox := make([]*checkpointv1.Letter, len(numbers))
	for i, number := range numbers {
		inbox[i] = &checkpointv1.Letter{Number: number, Mail: mails[i]}
	}
	return inbox
}

// Send adds mail to a stream that exists. A stale fence gets FAILED_PRECONDITION.
func (s *Store) Send(ctx context.Context, request *checkpointv1.SendRequest) (*checkpointv1.SendResponse, error) {
	stream := request.Stream
	if err := checkStream(stream); err != nil {
		return nil, err
	}
	var outcome string
	response := new(checkpointv1.SendResponse)
	w := &write{
		task: stream.TaskId, sql: `SELECT * FROM send($1, $2, $3, $4, $5, $6, $7)`,
		args: []any{request.Tenant, stream.TaskId, stream.Name, request.Mail, keyHash(request.Key), request.OfferFence, request.OfferHolder},
	}
	w.into = []any{&outcome, &response.Seq, &w.signals}
	if err := s.commit(ctx, w); err != nil {
		return nil, err
	}
	switch outcome {
	case "missing":
		return nil, status.Errorf(codes.NotFound, "there is no task %q with a stream %q", stream.TaskId, stream.Name)
	case "superseded":
		response.Superseded = true
	case "fenced":
		return nil, status.Error(codes.FailedPrecondition, "the worker no longer holds this handoff: claim one again")
	}
	return response, nil
}
