package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// ErrCannotSync means that the branch and its base cannot be brought together in the way that was asked.
var ErrCannotSync = errors.New("cannot sync")

// mostListed bounds the lists in a BranchState, which is copied into the task.
const mostListed = 50

// FollowUp says what a task's branch is read for.
type FollowUp struct {
	// Result is what the task has made so far.
	Result Result
	Kind   harnessv1.RevisionKind
	// BaseRef is what a sync merges. For other kinds it may be missing, and only shows what people have merged.
	BaseRef string
	// CacheDir is as for Import.
	CacheDir string
}

func (f FollowUp) syncs() bool { return f.Kind != harnessv1.RevisionKind_REVISION_KIND_CONTINUE }

// ReadBranch stores what a follow-up starts from, out of the repository that dir is in. It moves no ref.
func ReadBranch(ctx context.Context, dir string, store snapshot.Store, followUp FollowUp) (*harnessv1.BranchState, error) {
	repo, err := open(ctx, dir)
	if err != nil {
		return nil, err
	}
	r, err := newBranchReader(ctx, repo, snapshot.Frugal(store), followUp)
	if err != nil {
		return nil, err
	}
	if r.found, err = repo.resolve(ctx, r.ours.ref()); err != nil {
		return nil, err
	}
	if r.base, err = repo.resolve(ctx, followUp.BaseRef); err != nil {
		return nil, err
	}
	// Only the reflog tells a result that someone has amended or dropped from one that never got onto the branch.
	held, _ := repo.Run(ctx, "rev-list", "--walk-reflogs", r.ours.ref(), "--")
	r.delivered = len(followUp.Result.FollowUps) == 0 || strings.Contains(held, r.ours.Commit)
	return r.read(ctx)
}

// ReadRemoteBranch is ReadBranch for a git source. pushed says that the result has been on the remote's branch.
func ReadRemoteBranch(ctx context.Context, store snapshot.Store, remote Remote, followUp FollowUp, pushed bool) (*harnessv1.BranchState, error) {
	if err := cmp.Or(remote.check(), checkRef(followUp.BaseRef)); err != nil {
		return nil, err
	}
	repo, remove, err := openHistory(ctx, store, followUp.Result.histories()...)
	if err != nil {
		return nil, err
	}
	defer remove()
	r, err := newBranchReader(ctx, repo, snapshot.Cached(store), followUp)
	if err != nil {
		return nil, err
	}
	r.delivered = pushed
	if r.ours.Commit != "" {
		// With a ref on what is here already, the remote sends only what is new.
		if _, err := repo.Run(ctx, "update-ref", "refs/result", r.ours.Commit); err != nil {
			return nil, err
		}
	}
	if r.found, err = remote.tip(ctx, repo, r.ours); err == nil && r.found != "" {
		r.found, err = remote.fetch(ctx, repo, r.ours.ref(), "refs/found")
	}
	if err != nil {
		return nil, err
	}
	r.base, err = remote.fetch(ctx, repo, followUp.BaseRef, "refs/base")
	if missing, ok := errors.AsType[*RemoteError](err); err != nil && (followUp.syncs() || !ok || missing.Temporary) {
		return nil, err
	}
	tip := cmp.Or(r.found, r.ours.Commit)
	if ends, _ := shallowCommits(ctx, repo); len(ends) > 0 && r.base != "" && r.mergeBase(ctx, tip, r.base) == "" {
		if _, err := remote.run(ctx, repo, "fetch", "fetch", "--quiet", "--unshallow", "--", remote.URL, followUp.BaseRef); err != nil {
			return nil, err
		}
	}
	return r.read(ctx)
}

// fetch stores one of the remote's refs under a local name, with the tags on its history, and returns its commit.
func (r Remote) fetch(ctx context.Context, repo repository, ref, name string) (string, error) {
	if _, err := r.run(ctx, repo, "fetch", "fetch", "--quiet", "--update-shallow", "--", r.URL, ref+":"+name); err != nil {
		return "", err
	}
	return repo.resolve(ctx, name)
}

type branchReader struct {
	repository
	FollowUp
	store snapshot.Store
	// ours is the commit of the result so far, and delivered says that it has been on the branch.
	ours      Branch
	delivered bool
	// found and base are where the branch and BaseRef are now. Either is empty if there is no such ref.
	found, base string
	state       *harnessv1.BranchState
}

func newBranchReader(ctx context.Context, repo repository, store snapshot.Store, followUp FollowUp) (*branchReader, error) {
	ours, err := commitResult(ctx, repo, store, followUp.Result)
	state := &harnessv1.BranchState{Revision: max(1, followUp.Result.last().GetNumber()), BaseRef: followUp.BaseRef}
	return &branchReader{repository: repo, FollowUp: followUp, store: store, ours: ours, state: state}, err
}

func (r *branchReader) read(ctx context.Context) (*harnessv1.BranchState, error) {
	state := r.state
	head, err := r.joinResult(ctx)
	switch {
	case err != nil:
		return nil, err
	case r.syncs() && r.BaseRef == "":
		return nil, fmt.Errorf("%w: the task did not start from a branch: say what to merge with --onto", ErrCannotSync)
	case r.syncs() && r.base == "":
		return nil, fmt.Errorf("%w: there is no branch, tag or commit %q: say what to merge with --onto", ErrCannotSync, r.BaseRef)
	case r.syncs() && r.mergeBase(ctx, head, r.base) == "":
		return nil, fmt.Errorf("%w: %s shares no history with %s", ErrCannotSync, r.ours.Name, r.BaseRef)
	case head == "":
		return state, nil // The task has no files at all.
	}

	// The base has moved if a person has merged a newer one into the branch, or rebased the branch.
	oldBase, _ := r.Result.Base()
	base := oldBase
	if shared := r.mergeBase(ctx, head, r.base); shared != "" && (r.descends(ctx, shared, base) || !r.descends(ctx, head, base)) {
		base = shared
	}
	if state.AddedCommits, err = r.peoplesCommits(ctx, state.GetCommit(), base, r.ours.Commit); err != nil {
		return nil, err
	}
	switch {
	case r.Kind == rebase:
		head, err = r.rebase(ctx, head, base)
		base = r.base
	case r.syncs() && !r.descends(ctx, head, r.base):
		head, err = r.merge(ctx, head, r.base)
		base = r.base
	}
	if err != nil {
		return nil, err
	}
	state.MergesBase = r.descends(ctx, head, base) && !r.descends(ctx, state.GetCommit(), base)
	if base != oldBase || state.GetMergesBase() || r.Kind == rebase {
		state.BaseCommit = base
	}
	return state, r.storeSnapshots(ctx, head)
}

// joinResult picks the commit that the follow-up builds on, and returns one that has the result so far as well.
// Once the result has been on the branch, whatever people have made of it there stands.
func (r *branchReader) joinResult(ctx context.Context) (head string, err error) {
	before := r.Result.lastRead().GetFoundCommit()
	r.state.FoundCommit, r.state.Commit = r.found, r.found
	rewritten := before != "" && !r.descends(ctx, r.found, before)
	switch {
	case r.found != "" && (r.delivered || r.descends(ctx, r.found, r.ours.Commit)):
		return r.found, nil
	case r.found == "" || r.found == before || !rewritten && r.descends(ctx, r.ours.Commit, r.found):
		r.state.Commit = r.ours.Commit
		return r.ours.Commit, nil
	case rewritten:
		return r.mergeSince(ctx, before, r.found, r.ours.Commit)
	}
	return r.merge(ctx, r.found, r.ours.Commit)
}

func (r *branchReader) rebase(ctx context.Context, head, oldBase string) (string, error) {
	people, err := r.peoplesCommits(ctx, head, oldBase, r.base)
	if err != nil {
		return "", err
	}
	if len(people) > 0 {
		return "", fmt.Errorf("%w: a rebase would replace a person's commit (%s): sync without --rebase", ErrCannotSync, people[0])
	}
	return r.mergeSince(ctx, cmp.Or(oldBase, r.mergeBase(ctx, head, r.base)), head, r.base)
}

func (r *branchReader) merge(ctx context.Context, first, second string) (string, error) {
	return r.mergeAs(ctx, []string{first, second}, first, second)
}

// mergeSince merges only what the two commits have changed since a third, whatever their histories.
func (r *branchReader) mergeSince(ctx context.Context, since, first, second string) (string, error) {
	sides := []string{first, second}
	for i, side := range sides {
		var err error
		if sides[i], err = r.commitTree(ctx, side, fmt.Sprint("Side ", i), time.Unix(0, 0), since); err != nil {
			return "", err
		}
	}
	return r.mergeAs(ctx, sides, first, second)
}

// mergeAs commits the merge of two sides under the given parents, with markers where they conflict. The commit is
// only for the agents' history.
func (r *branchReader) mergeAs(ctx context.Context, sides []string, parents ...string) (string, error) {
	records, err := r.Records(ctx, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", sides[0], sides[1])
	if err != nil && (git.ExitCode(err) != 1 || len(records) == 0) {
		return "", err
	}
	for _, path := range records[1:] {
		if path = snapshot.QuotePath(path); path != "" && !slices.Contains(r.state.Conflicts, path) {
			r.state.Conflicts = append(r.state.Conflicts, path)
		}
	}
	return r.commitTree(ctx, records[0], "Merge that the task goes on from", time.Now(), parents...)
}

func (r *branchReader) mergeBase(ctx context.Context, a, b string) string {
	shared, _ := r.Run(ctx, "merge-base", a, b) // It fails if there is none.
	return shared
}

// peoplesCommits describes the commits up to tip that someone else wrote or amended, less those that the others have.
func (r *branchReader) peoplesCommits(ctx context.Context, tip string, others ...string) (commits []string, err error) {
	others = slices.DeleteFunc(others, func(commit string) bool { return commit == "" })
	log, err := r.Feed(ctx, revisionLines([]string{tip}, others), "rev-list", "--ignore-missing", "--no-commit-header", "--format=%ae %ce %h %an: %s", "--stdin")
	for line := range strings.Lines(log) {
		if fields := strings.SplitN(line, " ", 3); len(fields) == 3 && (fields[0] != authorEmail || fields[1] != authorEmail) && len(commits) < mostListed {
			commits = append(commits, fmt.Sprintf("%.200s", strings.ToValidUTF8(strings.TrimSpace(fields[2]), "?")))
		}
	}
	return commits, err
}
