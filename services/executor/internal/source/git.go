package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/gitsource"
	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/ledger"
)

func (s *Service) remote(ctx context.Context, tenant, url string, push bool) (checkout.Remote, error) {
	allowed, err := gitsource.Allow(s.replica.Harness.Git, tenant, url, push)
	if err != nil {
		return checkout.Remote{}, s.replica.Fatal("%v", err)
	}
	if allowed.Forge != nil {
		return s.forgeRemote(ctx, allowed)
	}
	password := strings.TrimSpace(os.Getenv(allowed.PasswordEnv))
	if allowed.PasswordEnv != "" && password == "" {
		return checkout.Remote{}, s.replica.Fatal("%s holds the password for %s, and is not set on the executor", allowed.PasswordEnv, url)
	}
	return checkout.Remote{URL: url, Username: allowed.Username, Password: password}, nil
}

func (s *Service) remoteStatus(ctx context.Context, err error) error {
	remote, fromRemote := errors.AsType[*checkout.RemoteError](err)
	switch {
	case ctx.Err() != nil:
	case fromRemote && remote.Temporary:
		return failure.New(failure.Transient, failure.GitUnavailable, "%s", s.replica.Clean(err.Error())).Status()
	case fromRemote || errors.Is(err, checkout.ErrBranchMoved) || errors.Is(err, checkout.ErrCannotSync):
		return s.replica.Fatal("%v", err)
	}
	return s.replica.Status(ctx, err)
}

// Push sends a result to a remote as a branch. Each try is a call in the ledger, so a failed try can be followed by
// another, and one that worked is never repeated. An interrupted try is repeated, which is safe because the same
// request always makes the same commit.
func (s *Service) Push(ctx context.Context, record *ledger.Client, req *executorv1.PushRequest) (*executorv1.PushResponse, error) {
	remote, err := s.remote(ctx, req.Caller.GetTenant(), req.Remote.GetUrl(), true)
	if err != nil {
		return nil, err
	}
	ctx, done := s.replica.UntilDrain(ctx)
	defer done()
	freeSlot, err := s.replica.Slots.Acquire(ctx, req.Caller.GetPriority())
	if err != nil {
		return nil, s.replica.Status(ctx, err)
	}
	defer freeSlot()
	// A claim that was abandoned halfway would look to other executors like a push that never ends.
	recording, release := s.replica.RecordingContext()
	defer release()

	what := fmt.Sprintf("%.16s", req.Snapshot)
	if count := len(req.Revisions); count > 0 {
		// Follow-ups may push the same files on top of different commits.
		last := req.Revisions[count-1]
		what += fmt.Sprintf("-%d-%.16s", last.GetNumber(), last.GetStart().GetCommit())
	}
	for try, lost := 1, ""; ; {
		id := fmt.Sprintf("%s:%s:push:%s:%d", req.Caller.TaskId, req.Caller.Stream, what, try)
		answer, err := record.Claim(recording, req.Caller, &checkpointv1.ClaimCallRequest{CallId: id, Fingerprint: ledger.Fingerprint("push", id), TakeOverFrom: lost, Repeatable: true})
		if err != nil {
			return nil, err
		}
		switch answer.State {
		case ledger.Claimed:
			return s.push(ctx, record, req, remote, id)
		case ledger.Interrupted:
			lost = answer.Holder
		case ledger.Running:
			if err := ledger.Pause(ctx); err != nil {
				return nil, err
			}
		case ledger.Finished:
			result, err := ledger.DecodeResult(answer.Result)
			if err != nil {
				return nil, err
			}
			if branch, commit, _ := strings.Cut(result.Output, " "); !result.IsError {
				return &executorv1.PushResponse{Branch: branch, Commit: commit}, nil
			}
			try, lost = try+1, ""
		default:
			return nil, status.Errorf(codes.Internal, "the ledger answered a push with %s", answer.State)
		}
	}
}

func (s *Service) push(ctx context.Context, record *ledger.Client, req *executorv1.PushRequest, remote checkout.Remote, id string) (*executorv1.PushResponse, error) {
	result := checkout.Result{TaskID: req.Caller.TaskId, BaseSnapshot: req.BaseSnapshot, BaseCommit: req.BaseCommit, Snapshot: req.Snapshot, Message: req.Message}
	if len(req.Revisions) > 0 {
		result = checkout.ResultOf(req.Caller.TaskId, req.Revisions)
	}
	branch, pushErr := checkout.Push(ctx, s.replica.Store(req.Caller.Tenant), remote, result)
	crashpoint.Reach("executor.pushed")
	recording, done := s.replica.RecordingContext()
	defer done()
	if _, err := record.Finish(recording, req.Caller, &harnessv1.ToolResult{CallId: id, Output: branch.Name + " " + branch.Commit, IsError: pushErr != nil}); err != nil {
		return nil, err
	}
	if len(req.Revisions) > 0 && errors.Is(pushErr, checkout.ErrBranchMoved) {
		return &executorv1.PushResponse{Moved: true}, nil
	}
	if pushErr != nil {
		return nil, s.remoteStatus(ctx, pushErr)
	}
	return &executorv1.PushResponse{Branch: branch.Name, Commit: branch.Commit}, nil
}
