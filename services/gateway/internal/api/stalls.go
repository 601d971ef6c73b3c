package api

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

const (
	stallPoll = time.Second
	// probeLimit is how long the checkpoint service may take before a report on the server's health goes without it.
	probeLimit = 2 * time.Second

	checkpointAway = "the checkpoint service is not answering: check that it is running and can be reached"
)

// Stalls keeps the checkpoint service's list of stalls at hand, so that no call has to wait for it.
type Stalls struct {
	latest atomic.Pointer[checkpointv1.ListStallsResponse]
	// OfForges, if set, adds those that only gateways know of.
	OfForges func() []*harnessv1.Stall
}

// Follow keeps the list fresh until ctx ends.
func (s *Stalls) Follow(ctx context.Context, journal checkpointv1.JournalServiceClient) {
	for missed := 0; sleep.For(ctx, stallPoll); {
		probe, cancel := context.WithTimeout(ctx, probeLimit)
		list, err := journal.ListStalls(probe, &checkpointv1.ListStallsRequest{})
		cancel()
		if err == nil {
			missed = 0
			s.latest.Store(list)
			continue
		}
		// One miss may be a pause of this process.
		missed++
		if missed > 1 {
			away := &harnessv1.Stall{Message: checkpointAway, Detail: err.Error(), Total: true}
			s.latest.Store(&checkpointv1.ListStallsResponse{Stalls: []*checkpointv1.FleetStall{{Stall: away}}})
		}
	}
}

// List returns the stalls. Their details can name hosts and accounts, and are left out unless asked for.
func (s *Stalls) List(withDetails bool) (stalls []*harnessv1.Stall) {
	for _, found := range s.latest.Load().GetStalls() {
		stalls = append(stalls, found.GetStall())
	}
	if s.OfForges != nil {
		stalls = append(stalls, s.OfForges()...)
	}
	if !withDetails {
		for i, stall := range stalls {
			stalls[i] = &harnessv1.Stall{Message: stall.GetMessage(), Total: stall.GetTotal()}
		}
	}
	return stalls
}

// Outage is the refusal of a call that the store did not answer. It names the cause if that is known.
func (s *Stalls) Outage() error {
	for _, stall := range s.List(false) {
		if stall.GetTotal() {
			return refuse.Unavailable.Errorf("%s", stall.GetMessage())
		}
	}
	return refuse.Unavailable.Errorf("the checkpoint service or its database is not answering: try again")
}

// waitsOf returns a wait for each stall that holds the task up.
func (s *Stalls) waitsOf(task *harnessv1.Task) (waits []*harnessv1.Wait) {
	if task.GetState().Ended() || task.GetState() == harnessv1.TaskState_TASK_STATE_PAUSED {
		return nil
	}
	for i, found := range s.latest.Load().GetStalls() {
		if found.GetStall().GetTotal() || slices.Contains(found.GetTaskIds(), task.GetId()) {
			waits = append(waits, &harnessv1.Wait{
				Id: fmt.Sprint("service-", i+1), Kind: harnessv1.WaitKind_WAIT_KIND_SERVICE, Message: found.GetStall().GetMessage(),
			})
		}
	}
	return waits
}

// Executors returns the live executors. It waits for a store that is away only until a stall says why.
func (b *Backend) Executors(ctx context.Context) ([]*checkpointv1.Process, error) {
	for {
		probe, cancel := context.WithTimeout(ctx, probeLimit)
		live, err := b.Store.Journal.ListExecutors(probe, &checkpointv1.ListExecutorsRequest{})
		cancel()
		if status.Code(err) != codes.DeadlineExceeded || ctx.Err() != nil || len(b.Stalls.List(false)) > 0 {
			return live.GetExecutors(), err
		}
	}
}
