package journal

import (
	"context"
	"errors"
	"fmt"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// ErrLeaseLost means that the stream has another owner or is gone. The append wrote nothing.
var ErrLeaseLost = errors.New("the lease on the stream was lost")

type appender = batcher[*checkpointv1.Append, *checkpointv1.Receipt]

func newAppender(service checkpointv1.JournalServiceClient) *appender {
	return &appender{
		call: func(ctx context.Context, appends []*checkpointv1.Append) ([]*checkpointv1.Receipt, error) {
			response, err := service.Append(ctx, &checkpointv1.AppendRequest{Appends: appends})
			return response.GetReceipts(), err
		},
		tryEarly: func(ctx context.Context, write *checkpointv1.Append) (*checkpointv1.Receipt, bool) {
			response, _ := service.TryAppend(ctx, &checkpointv1.TryAppendRequest{Append: write}) // Its batch meets any error again.
			return response.GetReceipt(), response.GetReceipt() != nil
		},
	}
}

// Commit is an append on its way.
type Commit struct {
	*pending[*checkpointv1.Append, *checkpointv1.Receipt]
}

// Append queues a write and returns at once. A stream's appends are applied in the order of the calls, and each
// is sent again until it is answered or ctx ends. The caller must not change it afterwards, and bounds the
// queue by waiting for its commits.
func (c *Client) Append(ctx context.Context, write *checkpointv1.Append) *Commit {
	return &Commit{c.appends.add(ctx, write)}
}

// Wait returns once the append is durable, or with ErrLeaseLost. After a context's error it may yet be written.
func (c *Commit) Wait(ctx context.Context) (*checkpointv1.Receipt, error) {
	receipt, err := c.wait(ctx)
	switch stream := c.write.GetStream(); {
	case err != nil:
		return nil, fmt.Errorf("append to %s of task %s: %w", stream.GetName(), stream.GetTaskId(), err)
	case receipt.GetLeaseLost():
		return nil, ErrLeaseLost
	}
	return receipt, nil
}
