// Package verify judges a snapshot. It reduces the snapshot to what can be delivered, holds that against the task's
// rules, runs the task's checks on a fresh copy of exactly that tree, and works out what they prove.
// A failed check is a result; an error is the executor's.
package verify

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Opener makes a fresh copy of a snapshot, with dependencies that no agent has touched. It is called concurrently.
// trusted says that neither the files nor the commands to be run come from an agent.
type Opener func(ctx context.Context, snapshot string, trusted bool) (Copy, error)

// Copy is a sandboxed folder that is thrown away after use.
type Copy interface {
	// Run is a testreport.Shell that works at the copy's root.
	// When ctx ends it kills the command and returns. A command that fails or times out gives an exit code, not an error.
	Run(ctx context.Context, command, script string, output io.Writer) (exitCode int, err error)
	// Watch starts to watch files. The function that it returns stops, and lists those that were opened.
	Watch(ctx context.Context, paths []string) (opened func() []string, err error)
	Close() error
}

// Base returns the tree that the request's snapshot is compared with.
func Base(req *executorv1.VerifyRequest) string {
	return cmp.Or(req.GetSince(), req.GetEnvironment().GetBaseSnapshot())
}

// Run judges the request's snapshot. With no commands and no suite it opens no copy.
// secrets are values that it may not add, whatever their form.
func Run(ctx context.Context, store snapshot.Store, open Opener, req *executorv1.VerifyRequest, secrets ...string) (*harnessv1.Verification, error) {
	store = snapshot.Cached(store)
	base, delivery := Base(req), snapshot.Delivery{Snapshot: req.Snapshot}
	var err error
	if !req.GetWhole().GetEditsChecked() {
		if delivery, err = snapshot.Deliverable(ctx, store, base, req.Snapshot); err != nil {
			return nil, err
		}
	}
	v := &harnessv1.Verification{Snapshot: delivery.Snapshot}
	for _, path := range delivery.LeftBehind {
		v.LeftBehind = append(v.LeftBehind, snapshot.QuotePath(path))
	}
	if v.GitTree, err = snapshot.GitTree(ctx, store, v.Snapshot); err != nil {
		return nil, err
	}
	changes, err := snapshot.DiffContent(ctx, store, base, v.Snapshot)
	if err != nil {
		return nil, err
	}
	if v.Changes, err = snapshot.Describe(ctx, store, changes); err != nil {
		return nil, err
	}
	if v.Violations, err = (rules{store, req, v, changes, secrets}).violations(ctx); err != nil {
		return nil, err
	}
	j, err := newJudge(ctx, store, open, req)
	if err != nil {
		return nil, err
	}
	defer j.close()
	if err := j.judge(v, changes); err != nil {
		return nil, err
	}
	return v, nil
}

func allPassed(checks []*harnessv1.CheckResult) bool {
	return !slices.ContainsFunc(checks, func(check *harnessv1.CheckResult) bool { return !check.Passed })
}
