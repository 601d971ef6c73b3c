package checkout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const rebase = harnessv1.RevisionKind_REVISION_KIND_REBASE

// ResultOf returns the result that a task's delivered revisions add up to. The first must be among them.
func ResultOf(taskID string, delivered []*harnessv1.Revision) Result {
	first := delivered[0]
	return Result{
		TaskID: taskID, BaseSnapshot: first.GetStart().GetBaseSnapshot(), BaseCommit: first.GetStart().GetBaseCommit(),
		Snapshot: first.GetSnapshot(), Message: first.GetCommitMessage(), FollowUps: delivered[1:],
	}
}

// Base returns the commit and the snapshot that the result as a whole is a change to. A sync moves them.
func (r Result) Base() (commit, snapshot string) {
	if start := r.last().GetStart(); start != nil {
		return start.GetBaseCommit(), start.GetBaseSnapshot()
	}
	return r.BaseCommit, r.BaseSnapshot
}

// Files returns the snapshot of the result as a whole.
func (r Result) Files() string { return cmp.Or(r.last().GetSnapshot(), r.Snapshot) }

// last returns the newest follow-up, or nil.
func (r Result) last() *harnessv1.Revision {
	if len(r.FollowUps) == 0 {
		return nil
	}
	return r.FollowUps[len(r.FollowUps)-1]
}

// lastRead returns the newest state that was read from a repository, or nil.
func (r Result) lastRead() *harnessv1.BranchState {
	for _, revision := range slices.Backward(r.FollowUps) {
		if revision.GetStart().GetCommit() != "" {
			return revision.GetStart()
		}
	}
	return nil
}

// histories returns the snapshots whose .git folders hold the commits that the result's commit builds on.
func (r Result) histories() []string {
	if read := r.lastRead(); read != nil {
		return []string{read.GetSnapshot(), read.GetBaseSnapshot()}
	}
	return []string{r.BaseSnapshot}
}

// commitFollowUp returns the commit of the result's last follow-up. That is the commit before it if it changed nothing.
func commitFollowUp(ctx context.Context, repo repository, store snapshot.Store, result Result) (Branch, error) {
	revision := result.last()
	start := revision.GetStart()
	branch := Branch{Name: branchName(result.TaskID), Commit: start.GetCommit()}
	var err error
	if branch.Commit == "" {
		earlier := result
		earlier.FollowUps = result.FollowUps[:len(result.FollowUps)-1]
		branch, err = commitResult(ctx, repo, store, earlier)
	} else {
		err = repo.obtain(ctx, store, start.GetCommit(), start.GetSnapshot())
	}
	if err != nil {
		return Branch{}, err
	}

	// What a sync merges is taken from the base's own commit, so that only the task's changes pass through a snapshot.
	parent, parentFiles := branch.Commit, start.GetSnapshot()
	if start.GetMergesBase() || revision.GetKind() == rebase {
		parent, parentFiles = start.GetBaseCommit(), start.GetBaseSnapshot()
		if err := repo.obtain(ctx, store, parent, parentFiles); err != nil {
			return Branch{}, err
		}
	}
	at, message := revision.GetCreateTime().AsTime(), commitMessage(revision.GetCommitMessage())
	c, changes, err := prepareCommit(ctx, repo, store, parentFiles, revision.GetSnapshot(), at)
	if err != nil {
		return Branch{}, err
	}
	commit, err := c.commit(ctx, parent, changes, message)
	if err == nil && start.GetMergesBase() && revision.GetKind() != rebase {
		commit, err = repo.commitTree(ctx, commit, message, at, branch.Commit, parent)
	}
	branch.Commit = commit
	return branch, err
}

// commitTree commits the tree that treeish names. The same input gives the same commit.
func (r repository) commitTree(ctx context.Context, treeish, message string, at time.Time, parents ...string) (string, error) {
	args := []string{"commit-tree", "--no-gpg-sign", treeish + "^{tree}"}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	repo := r.WithConfig("i18n.commitEncoding=UTF-8")
	for _, role := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
		repo = repo.WithEnv(role+"_NAME="+authorName, role+"_EMAIL="+authorEmail, fmt.Sprintf("%s_DATE=@%d +0000", role, at.Unix()))
	}
	commit, err := repo.Feed(ctx, strings.ReplaceAll(message, "\x00", "")+"\n", args...)
	return strings.TrimSpace(commit), err
}

// obtain copies a commit from the history in a snapshot, unless the repository has it.
func (r repository) obtain(ctx context.Context, store snapshot.Store, commit, id string) error {
	if !commitForm().MatchString(commit) {
		return fmt.Errorf("the commit %.80q is malformed", commit)
	}
	if found, err := r.resolve(ctx, commit); found != "" || err != nil {
		return err
	}
	history, remove, err := openHistory(ctx, store, id)
	if err != nil {
		return err
	}
	defer remove()
	_, err = r.WithConfig("protocol.version=2").WithEnv("GIT_ALLOW_PROTOCOL=file").
		Run(ctx, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--", history.gitDir, commit)
	if err == nil {
		// The history in a snapshot may be cut short of what this repository has.
		_, err = r.Run(ctx, "rev-list", "--quiet", commit, "--not", "--all")
	}
	if err != nil {
		return fmt.Errorf("this repository lacks the commit %s: run `git fetch` and try again (%w)", commit, err)
	}
	return nil
}

// descends reports whether commit is known to be ancestor or to descend from it.
func (r repository) descends(ctx context.Context, commit, ancestor string) bool {
	_, err := r.Run(ctx, "merge-base", "--is-ancestor", "--end-of-options", ancestor, commit)
	return err == nil
}

// advance moves a branch from tip to its new commit. A working tree that has it checked out goes along, as in a pull:
// left behind, its next commit would undo the follow-up.
func (r repository) advance(ctx context.Context, branch Branch, tip string) error {
	worktree, err := r.Run(ctx, "for-each-ref", "--format=%(worktreepath)", branch.ref())
	if err != nil {
		return err
	}
	checkedOut := r.In(worktree).WithConfig("submodule.recurse=false")
	switch {
	case worktree == "":
		_, err = r.Run(ctx, "update-ref", "--no-deref", "--create-reflog", "-m", "pi-harness: deliver", branch.ref(), branch.Commit, tip)
		return err
	case r.descends(ctx, branch.Commit, tip):
		_, err = checkedOut.Run(ctx, "merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures", branch.Commit)
	default:
		_, err = checkedOut.Run(ctx, "checkout", "--quiet", "--no-overwrite-ignore", "-B", branch.Name, branch.Commit)
	}
	if err != nil {
		return fmt.Errorf("%s is checked out in %s, which could not be updated: %w", branch.Name, worktree, err)
	}
	return nil
}
