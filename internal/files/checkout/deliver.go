package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// ErrBranchMoved means that a task's branch exists and does not hold its result. The branch is left as it is.
var ErrBranchMoved = errors.New("the branch has been changed")

var (
	taskIDForm = lazyregexp.New(`^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$`)
	commitForm = lazyregexp.New(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// Result is a task's outcome. The same Result always gives the same commit.
type Result struct {
	TaskID string
	// BaseSnapshot, BaseCommit and Uncommitted are those of the task's source. Any may be empty.
	BaseSnapshot, BaseCommit string
	Uncommitted              []string
	// Snapshot is the verified deliverable.
	Snapshot string
	// Message is any text, such as the goal. Its start becomes the subject.
	Message string
	// Time dates the commits. If it is zero they take their parent's date.
	Time time.Time
	// FollowUps are the delivered revisions after the first, which the fields above describe. Each adds a commit.
	FollowUps []*harnessv1.Revision
}

// Branch is where a result is.
type Branch struct {
	Name string
	// Commit is the result's, which is the base commit if nothing changed.
	Commit string
	// Unrelated means that the repository lacks the base commit, so the branch starts with a commit of the starting files.
	Unrelated bool
}

func branchName(taskID string) string { return "pi-harness/" + taskID }

func (b Branch) ref() string { return "refs/heads/" + b.Name }

// Deliver puts a result on the branch pi-harness/ID of the repository that dir is in. Repeating it changes nothing,
// even after commits were added to the branch. A follow-up moves the branch on. If the branch was moved elsewhere, the error is ErrBranchMoved.
func Deliver(ctx context.Context, dir string, store snapshot.Store, result Result) (Branch, error) {
	repo, err := open(ctx, dir)
	if err != nil {
		return Branch{}, err
	}
	repo.Repo = repo.WithConfig("core.fsync=committed,reference", "core.fsyncMethod=batch")
	return deliver(ctx, repo, store, result)
}

func deliver(ctx context.Context, repo repository, store snapshot.Store, result Result) (Branch, error) {
	branch, err := commitResult(ctx, repo, snapshot.Cached(store), result)
	if err != nil {
		return Branch{}, fmt.Errorf("commit the result of task %s: %w", result.TaskID, err)
	}
	// The empty old value makes this create the branch or fail.
	_, createErr := repo.Run(ctx, "update-ref", "--no-deref", "--create-reflog", "-m", "pi-harness: deliver", branch.ref(), branch.Commit, "")
	if createErr == nil {
		return branch, nil
	}
	tip, err := repo.resolve(ctx, branch.ref())
	if err != nil || tip == "" {
		return Branch{}, fmt.Errorf("create the branch %s: %w", branch.Name, createErr)
	}
	switch {
	case repo.descends(ctx, tip, branch.Commit):
		return branch, nil
	case len(result.FollowUps) == 0:
		return branch, fmt.Errorf("%s: %w, and is left as it is; the result is the commit %s, or rename the branch and fetch again",
			branch.Name, ErrBranchMoved, branch.Commit)
	case tip == result.lastRead().GetFoundCommit() || repo.descends(ctx, branch.Commit, tip):
		return branch, repo.advance(ctx, branch, tip)
	}
	return branch, fmt.Errorf("%s: %w, and is left as it is; the result is the commit %s, and `pi-harness sync %s` brings the two together",
		branch.Name, ErrBranchMoved, branch.Commit, result.TaskID)
}

func commitResult(ctx context.Context, repo repository, store snapshot.Store, result Result) (Branch, error) {
	if !taskIDForm().MatchString(result.TaskID) || result.BaseCommit != "" && !commitForm().MatchString(result.BaseCommit) {
		return Branch{}, fmt.Errorf("the task id %.140q or the commit %.80q is malformed", result.TaskID, result.BaseCommit)
	}
	if len(result.FollowUps) > 0 {
		return commitFollowUp(ctx, repo, store, result)
	}
	c, changes, err := prepareCommit(ctx, repo, store, result.BaseSnapshot, result.Snapshot, result.Time)
	if err != nil {
		return Branch{}, err
	}
	branch := Branch{Name: branchName(result.TaskID)}
	if result.BaseCommit != "" {
		if branch.Commit, err = repo.resolve(ctx, result.BaseCommit); err != nil {
			return Branch{}, err
		}
		branch.Unrelated = branch.Commit == ""
	}
	if branch.Commit, err = commitStart(ctx, c, branch.Commit, result); err != nil {
		return Branch{}, err
	}
	branch.Commit, err = c.commit(ctx, branch.Commit, changes, commitMessage(cmp.Or(strings.TrimSpace(result.Message), "Result of task "+result.TaskID)))
	return branch, err
}

// prepareCommit returns the changes from base to files, and a committer for them. That reads files under the settings
// that they were checked out with, which another clone may not share.
func prepareCommit(ctx context.Context, repo repository, store snapshot.Store, base, files string, at time.Time) (committer, []snapshot.Change, error) {
	config, err := snapshot.ReadFile(ctx, store, base, ".git/config", 1<<20)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return committer{}, nil, err
	}
	for _, setting := range carriedSetting().FindAllStringSubmatch(string(config), -1) {
		repo.Repo = repo.WithConfig("core." + setting[1] + "=" + setting[2])
	}
	submodules, err := snapshot.Submodules(ctx, store, base)
	if err != nil {
		return committer{}, nil, err
	}
	c := committer{repo, store, submodules, at}
	changes, err := snapshot.DiffContent(ctx, store, base, files)
	for _, change := range changes {
		if submodule := c.submoduleOf(change.Path); submodule != nil {
			return committer{}, nil, fmt.Errorf("%q is in the submodule %q, where edits cannot be delivered", change.Path, submodule.Path)
		}
	}
	return c, changes, err
}

// commitStart returns a commit of the starting tree, on top of parent if there is one. It is empty if that tree is.
func commitStart(ctx context.Context, c committer, parent string, result Result) (string, error) {
	if parent == "" {
		files, err := snapshot.DiffContent(ctx, c.store, "", result.BaseSnapshot)
		if err != nil || len(files) == 0 {
			return "", err
		}
		if len(result.Uncommitted) > 0 && result.BaseCommit == "" {
			return c.commit(ctx, "", files, uncommittedMessage)
		}
		return c.commit(ctx, "", files, startingMessage)
	}
	if len(result.Uncommitted) == 0 {
		return parent, nil
	}
	paths := make([]string, len(result.Uncommitted))
	for i, path := range result.Uncommitted {
		paths[i] = snapshot.UnquotePath(path)
	}
	return c.commitPaths(ctx, parent, result.BaseSnapshot, paths, uncommittedMessage)
}

// Bundle writes a git bundle of the result's branch to file. Whoever fetches from it needs the base commit.
// With a dir it first delivers there, under that repository's filters. With none it uses the history in the snapshot.
func Bundle(ctx context.Context, dir string, store snapshot.Store, result Result, file string) error {
	file, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	var repo repository
	remove := func() {}
	if dir == "" {
		repo, remove, err = openHistory(ctx, store, result.histories()...)
	} else {
		repo, err = open(ctx, dir)
	}
	if err != nil {
		return err
	}
	defer remove()
	branch, err := deliver(ctx, repo, store, result)
	if err != nil {
		return err
	}
	base, _ := result.Base()
	if branch.Commit == base {
		return fmt.Errorf("task %s changed nothing, so there is nothing to bundle", result.TaskID)
	}
	args := []string{"bundle", "create", "--quiet", file, branch.ref()}
	if found, _ := repo.resolve(ctx, base); found != "" && !branch.Unrelated {
		args = append(args, "^"+found)
	}
	_, err = repo.Run(ctx, args...)
	return err
}

// openHistory makes a private repository with the packs of starting snapshots' .git folders, and nothing else of them.
func openHistory(ctx context.Context, store snapshot.Store, ids ...string) (repository, func(), error) {
	store = snapshot.Staged(store)
	editor := snapshot.NewEditor(store, "")
	var shallow []byte
	for _, id := range ids {
		files, err := snapshot.ReadDir(ctx, store, id, ".git/objects/pack")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return repository{}, nil, err
		}
		for _, file := range files {
			if file.Kind == snapshot.File {
				editor.Set("objects/pack/"+string(file.Name), file)
			}
		}
		ends, err := snapshot.ReadFile(ctx, store, id, packedShallowFile, 1<<20)
		if errors.Is(err, fs.ErrNotExist) {
			ends, err = snapshot.ReadFile(ctx, store, id, ".git/shallow", 1<<20)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return repository{}, nil, err
		}
		shallow = append(shallow, ends...)
	}
	if len(shallow) > 0 {
		editor.SetFile("shallow", 0o644, shallow)
	}
	history, err := editor.Commit(ctx)
	if err != nil {
		return repository{}, nil, err
	}
	repo, remove, err := openPrivate()
	if err != nil {
		return repository{}, nil, err
	}
	if err := snapshot.Restore(ctx, store, repo.gitDir, "", history, snapshot.Options{}); err != nil {
		remove()
		return repository{}, nil, err
	}
	return repo, remove, nil
}
