package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/gitsource"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	"github.com/piharness/pi-harness/internal/tools/ecosystem"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/snapshotfs"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

const (
	repositoryConfig    = ".pi-harness/harness.yaml"
	maxRepositoryConfig = 1 << 20
)

// Inspect implements ExecutorService.
func (s *Server) Inspect(ctx context.Context, req *executorv1.InspectRequest) (*executorv1.InspectResponse, error) {
	ctx, done := s.untilDrain(ctx)
	defer done()
	tenant := req.Caller.GetTenant()
	store, id, commit := s.store(tenant), req.Source.GetSnapshot(), req.Source.GetCheckout().GetCommit()
	if git := req.Source.GetGit(); git != nil {
		remote, err := s.remote(tenant, git.Url, git.Push)
		if err != nil {
			return nil, err
		}
		// Unbounded, a burst of clones starves the executor's heartbeat, and then starts over.
		freeSlot, err := s.slots.Acquire(ctx, req.Caller.GetPriority())
		if err != nil {
			return nil, s.toStatus(ctx, err)
		}
		defer freeSlot()
		if id, commit, err = checkout.Clone(ctx, store, remote, git.Ref); err != nil {
			return nil, s.remoteStatus(ctx, err)
		}
	}
	host := workspace.HostOf(req.Source.GetLocal())
	found, err := s.inspections.get(tenant, fmt.Sprintf("%s %q", id, host), func() (*executorv1.InspectResponse, error) {
		text, err := snapshot.ReadFile(ctx, store, id, repositoryConfig, maxRepositoryConfig)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if !utf8.Valid(text) {
			return nil, s.fatal("%s is not UTF-8: save it in that encoding", repositoryConfig)
		}
		files := snapshotfs.New(ctx, snapshot.Cached(store), id)
		command := ecosystem.TestCommand(files, host)
		return &executorv1.InspectResponse{RepositoryConfig: string(text), TestCommand: command}, files.Err()
	})
	if err != nil {
		return nil, s.toStatus(ctx, err)
	}
	return &executorv1.InspectResponse{Snapshot: id, Commit: commit, RepositoryConfig: found.RepositoryConfig, TestCommand: found.TestCommand}, nil
}

func (s *Server) remote(tenant, url string, push bool) (checkout.Remote, error) {
	allowed, err := gitsource.Allow(s.Harness.Git, tenant, url, push)
	if err != nil {
		return checkout.Remote{}, s.fatal("%v", err)
	}
	password := strings.TrimSpace(os.Getenv(allowed.PasswordEnv))
	if allowed.PasswordEnv != "" && password == "" {
		return checkout.Remote{}, s.fatal("%s holds the password for %s, and is not set on the executor", allowed.PasswordEnv, url)
	}
	return checkout.Remote{URL: url, Username: allowed.Username, Password: password}, nil
}

func (s *Server) remoteStatus(ctx context.Context, err error) error {
	remote, fromRemote := errors.AsType[*checkout.RemoteError](err)
	switch {
	case ctx.Err() != nil:
	case fromRemote && remote.Temporary:
		return failure.New(failure.Transient, failure.GitUnavailable, "%s", s.clean(err.Error())).Status()
	case fromRemote || errors.Is(err, checkout.ErrBranchMoved):
		return s.fatal("%v", err)
	}
	return s.toStatus(ctx, err)
}

// Push implements ExecutorService. Each try is a call in the ledger, so a failed one can be followed by another
// and one that worked is never repeated. An interrupted one is: the same request always makes the same commit.
func (s *Server) Push(ctx context.Context, req *executorv1.PushRequest) (*executorv1.PushResponse, error) {
	remote, err := s.remote(req.Caller.GetTenant(), req.Remote.GetUrl(), true)
	if err != nil {
		return nil, err
	}
	a, err := s.attach(ctx, req.Caller)
	if err != nil {
		return nil, err
	}
	a.mu.Unlock()
	ctx, done := s.untilDrain(ctx)
	defer done()
	if err := a.turn.Acquire(ctx, alone); err != nil {
		return nil, s.toStatus(ctx, err)
	}
	defer a.turn.Release(alone)
	freeSlot, err := s.slots.Acquire(ctx, req.Caller.GetPriority())
	if err != nil {
		return nil, s.toStatus(ctx, err)
	}
	defer freeSlot()
	// A claim that was abandoned halfway would look to other executors like a push that never ends.
	patient, release := s.patiently()
	defer release()

	for try, lost := 1, ""; ; {
		id := fmt.Sprintf("%s:%s:push:%.16s:%d", req.Caller.TaskId, req.Caller.Stream, req.Snapshot, try)
		answer, err := a.claim(patient, req.Caller, &checkpointv1.ClaimCallRequest{CallId: id, Fingerprint: fingerprint("push", id), TakeOverFrom: lost, Repeatable: true})
		if err != nil {
			return nil, err
		}
		switch answer.State {
		case claimed:
			return a.push(ctx, req, remote, id)
		case interrupted:
			lost = answer.Holder
		case running:
			if err := pause(ctx); err != nil {
				return nil, err
			}
		case finished:
			result, err := decodeResult(answer.Result)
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

func (a *attachment) push(ctx context.Context, req *executorv1.PushRequest, remote checkout.Remote, id string) (*executorv1.PushResponse, error) {
	branch, pushErr := checkout.Push(ctx, a.store(req.Caller.Tenant), remote, checkout.Result{
		TaskID: req.Caller.TaskId, BaseSnapshot: req.BaseSnapshot, BaseCommit: req.BaseCommit, Snapshot: req.Snapshot, Message: req.Message,
	})
	crashpoint.Reach("executor.pushed")
	patient, done := a.patiently()
	defer done()
	if _, err := a.finish(patient, req.Caller, &harnessv1.ToolResult{CallId: id, Output: branch.Name + " " + branch.Commit, IsError: pushErr != nil}); err != nil {
		return nil, err
	}
	if pushErr != nil {
		return nil, a.remoteStatus(ctx, pushErr)
	}
	return &executorv1.PushResponse{Branch: branch.Name, Commit: branch.Commit}, nil
}
