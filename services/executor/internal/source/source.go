// Package source brings a task's files in and out of the executor: it clones, inspects, merges and pushes them.
package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/ecosystem"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
	"github.com/piharness/pi-harness/services/executor/internal/snapshotfs"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

const maxRepositoryConfig = 1 << 20

// Service is safe for concurrent use.
type Service struct {
	replica     *replica.Replica
	inspections *lru.Cache[inspectionKey, inspection]
}

type inspectionKey struct{ tenant, snapshot, host string }

type inspection struct{ config, testCommand string }

// New returns a service with nothing cached.
func New(r *replica.Replica) *Service {
	inspections, _ := lru.New[inspectionKey, inspection](256) // fails only for a size below 1
	return &Service{replica: r, inspections: inspections}
}

// Inspect clones a source if it is a git URL, and returns its snapshot, configuration file and test command.
func (s *Service) Inspect(ctx context.Context, req *executorv1.InspectRequest) (*executorv1.InspectResponse, error) {
	ctx, done := s.replica.UntilDrain(ctx)
	defer done()
	tenant := req.Caller.GetTenant()
	store, id, commit := s.replica.Store(tenant), req.Source.GetSnapshot(), req.Source.GetCheckout().GetCommit()
	if git := req.Source.GetGit(); git != nil {
		remote, err := s.remote(ctx, tenant, git.Url, git.Push)
		if err != nil {
			return nil, err
		}
		// Unbounded, a burst of clones starves the executor's heartbeat, and then starts over.
		freeSlot, err := s.replica.Slots.Acquire(ctx, req.Caller.GetPriority())
		if err != nil {
			return nil, s.replica.Status(ctx, err)
		}
		defer freeSlot()
		id, commit, err = checkout.Clone(ctx, store, remote, git.Ref)
		if err != nil {
			return nil, s.remoteStatus(ctx, err)
		}
	}
	found, err := s.inspect(ctx, tenant, id, req.Source.GetLocal())
	if err != nil {
		return nil, s.replica.Status(ctx, err)
	}
	return &executorv1.InspectResponse{Snapshot: id, Commit: commit, RepositoryConfig: found.config, TestCommand: found.testCommand}, nil
}

func (s *Service) inspect(ctx context.Context, tenant, id string, local *harnessv1.LocalHost) (inspection, error) {
	store, host := s.replica.Store(tenant), workspace.HostOf(local)
	key := inspectionKey{tenant, id, fmt.Sprintf("%q", host)}
	if cached, ok := s.inspections.Get(key); ok {
		return cached, nil
	}
	text, err := snapshot.ReadFile(ctx, store, id, config.RepositoryFile, maxRepositoryConfig)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return inspection{}, err
	}
	if !utf8.Valid(text) {
		return inspection{}, s.replica.Fatal("%s is not UTF-8: save it in that encoding", config.RepositoryFile)
	}
	files := snapshotfs.New(ctx, snapshot.Cached(store), id)
	found := inspection{config: string(text), testCommand: ecosystem.TestCommand(files, host)}
	if err := files.Err(); err != nil {
		return inspection{}, err
	}
	s.inspections.Add(key, found)
	return found, nil
}

// Merge combines two snapshots that come from one base.
func (s *Service) Merge(ctx context.Context, req *executorv1.MergeRequest) (*executorv1.MergeResponse, error) {
	merged, conflicts, err := snapshot.Merge(ctx, s.replica.Store(req.Caller.GetTenant()), req.Base, req.Ours, req.Theirs)
	if err == nil && req.PreferTheirs && len(conflicts) > 0 {
		merged, err = snapshot.PreferTheirs(ctx, s.replica.Store(req.Caller.GetTenant()), req.Ours, req.Theirs, merged, conflicts)
	}
	if err != nil {
		return nil, s.replica.Status(ctx, err)
	}
	return &executorv1.MergeResponse{Snapshot: merged, Conflicts: conflicts}, nil
}
