package piharness

import (
	"context"
	"math/rand/v2"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// waitOut pauses after an error that passes by itself: the server is away, or it said when to try again.
// It returns any other error, and ctx's.
func (c *Client) waitOut(ctx context.Context, err error, attempt int) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	failure := status.Convert(err)
	passing := failure.Code() == codes.Unavailable
	delay := min(20*time.Millisecond<<min(attempt, 6), time.Second)
	for _, detail := range failure.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			passing, delay = true, max(delay, info.GetRetryDelay().AsDuration())
		}
	}
	if !passing {
		return err
	}
	if c.settings.onRetry != nil {
		c.settings.onRetry(err)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(delay + rand.N(delay/4)):
		return nil
	}
}

// retryCall makes a call that is safe to repeat until it gets an answer or ctx ends.
func retryCall[Request, Reply any](ctx context.Context, c *Client, call func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request) (Reply, error) {
	for attempt := 0; ; attempt++ {
		reply, err := call(ctx, request)
		if err == nil {
			return reply, nil
		}
		if err := c.waitOut(ctx, err, attempt); err != nil {
			return reply, err
		}
	}
}
