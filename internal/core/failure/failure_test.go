package failure_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/failure"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestEveryErrorHasAClassHoweverItIsWrapped(t *testing.T) {
	assert.Nil(t, failure.Of(nil))
	for _, c := range []struct {
		err  error
		want harnessv1.FailureClass
	}{
		{failure.New(failure.Resource, failure.ModelCredit, "spent"), failure.Resource},
		{context.DeadlineExceeded, failure.Transient},
		{&net.OpError{Op: "read", Err: syscall.ECONNRESET}, failure.Transient},
		{status.Error(codes.Unavailable, "away"), failure.Transient},
		{status.Error(codes.InvalidArgument, "bad"), failure.Logic},
		{&fs.PathError{Err: syscall.ENOSPC}, failure.Resource},
		{errors.New("a bug"), failure.Fatal},
	} {
		assert.Equal(t, c.want, failure.Of(fmt.Errorf("doing it: %w", c.err)).Class, "%v", c.err)
	}
	assert.Equal(t, "a\uFFFD", failure.Of(errors.New("a\xff")).Proto().Message)
}

func TestBackoffDoublesAndHonoursRetryAfter(t *testing.T) {
	for attempt, seconds := range map[int]time.Duration{0: 1, 1: 1, 2: 2, 3: 4, 7: 60, 1000: 60} {
		assert.Equal(t, seconds*time.Second, failure.Backoff(attempt, 0, 0))
	}
	assert.Equal(t, 5*time.Second, failure.Backoff(3, time.Second, 1))
	assert.Equal(t, 90*time.Second, failure.Backoff(1, 90*time.Second, 0))
	assert.Equal(t, time.Hour, failure.Backoff(1, 100*time.Hour, 0))
}
