package journal

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// slowService takes Attend calls and never gets round to them.
type slowService struct {
	checkpointv1.JournalServiceClient
	opened, hungUp atomic.Int32
}

func (s *slowService) Attend(ctx context.Context, _ ...grpc.CallOption) (checkpointv1.JournalService_AttendClient, error) {
	s.opened.Add(1)
	<-ctx.Done()
	s.hungUp.Add(1)
	return nil, ctx.Err()
}

func TestNoUnansweredCallIsHungUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := new(slowService)
		go func() { _, _ = (&Client{Journal: service}).Attend(t.Context(), new(checkpointv1.Process), nil) }()
		time.Sleep(time.Minute)
		assert.EqualValues(t, maxCalls, service.opened.Load())
		assert.Zero(t, service.hungUp.Load())
	})
}
