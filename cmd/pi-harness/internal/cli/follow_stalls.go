package cli

import (
	"context"
	"time"

	"github.com/piharness/pi-harness/internal/platform/sleep"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// stallPoll is how often a follower asks whether its task is stalled. No event says so, as none can be written.
const stallPoll = 5 * time.Second

// watchStalls sends the cause each time that the task becomes stalled, until ctx ends.
func (s *server) watchStalls(ctx context.Context, id string) <-chan string {
	causes := make(chan string)
	go func() {
		for told := ""; sleep.For(ctx, stallPoll); {
			cause := s.stallOf(ctx, id)
			if cause != told && cause != "" {
				select {
				case causes <- cause:
				case <-ctx.Done():
				}
			}
			told = cause
		}
	}()
	return causes
}

func (s *server) stallOf(ctx context.Context, id string) string {
	// GetServer answers even while the database does not, and an error here is the event stream's to report.
	about, _ := s.Access.GetServer(ctx, &harnessv1.GetServerRequest{})
	for _, stall := range about.GetStalls() {
		if stall.GetTotal() {
			return stall.GetMessage()
		}
	}
	if len(about.GetStalls()) == 0 {
		return ""
	}
	task, _ := s.Tasks.GetTask(ctx, &harnessv1.GetTaskRequest{Id: id})
	for _, wait := range task.GetWaits() {
		if wait.GetKind() == harnessv1.WaitKind_WAIT_KIND_SERVICE {
			return wait.GetMessage()
		}
	}
	return ""
}
