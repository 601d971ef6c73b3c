package source

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/files/checkout"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// ReadBranch stores what a follow-up starts from, out of the task's git source. It changes nothing there.
func (s *Service) ReadBranch(ctx context.Context, req *executorv1.ReadBranchRequest) (*harnessv1.BranchState, error) {
	if len(req.Revisions) == 0 {
		return nil, status.Error(codes.InvalidArgument, "there is no result to follow up")
	}
	ctx, done := s.replica.UntilDrain(ctx)
	defer done()
	remote, err := s.remote(ctx, req.Caller.GetTenant(), req.Remote.GetUrl(), false)
	if err != nil {
		return nil, err
	}
	freeSlot, err := s.replica.Slots.Acquire(ctx, req.Caller.GetPriority())
	if err != nil {
		return nil, s.replica.Status(ctx, err)
	}
	defer freeSlot()
	followUp := checkout.FollowUp{Result: checkout.ResultOf(req.Caller.GetTaskId(), req.Revisions), Kind: req.Kind, BaseRef: req.Onto}
	pushed := req.Revisions[len(req.Revisions)-1].GetPushedCommit() != ""
	branch, err := checkout.ReadRemoteBranch(ctx, s.replica.Store(req.Caller.GetTenant()), remote, followUp, pushed)
	if err != nil {
		return nil, s.remoteStatus(ctx, err)
	}
	return branch, nil
}
