package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// ErrBranchMoved means that a task's branch exists and does not hold its result. The branch is left as it is.
var ErrBranchMoved = errors.New("the branch has been changed")

var (
	taskIDForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$`)
	commitForm = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})?$`)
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
}

// Branch is where a result is.
type Branch struct {
	Name string
	// Commit is the result's, which is the base commit if nothing changed.
	Commit string
	// Unrelated means that the repository lacks the base commit, so the branch starts with a commit of the starting files.
	Unrelated bool
}

func (b Branch) ref() string { return "refs/heads/" + b.Name }

// Deliver puts a result on the branch pi-harness/ID of the repository that dir is in. Repeating it changes nothing,
// even after commits were added to the branch. If the branch was moved elsewhere, the error is ErrBranchMoved.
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
	_, createErr := repo.Run(ctx, "update-ref", "--no-deref", "-m", "pi-harness: deliver", branch.ref(), branch.Commit, "")
	if createErr == nil {
		return branch, nil
	}
	tip, err := repo.resolve(ctx, branch.ref())
	if err != nil || tip == "" {
		return Branch{}, fmt.Errorf("create the branch %s: %w", branch.Name, createErr)
	}
	if _, err = repo.Run(ctx, "merge-base", "--is-ancestor", branch.Commit, tip); git.ExitCode(err) == 1 {
		err = fmt.Errorf("%s: %w, and is left as it is; the result is the commit %s, or rename the branch and fetch again",
			branch.Name, ErrBranchMoved, branch.Commit)
	}
	return branch, err
}

func commitResult(ctx context.Context, repo repository, store snapshot.Store, result Result) (Branch, error) {
	if !taskIDForm.MatchString(result.TaskID) || !commitForm.MatchString(result.BaseCommit) {
		return Branch{}, fmt.Errorf("the task id %.140q or the commit %.80q is malformed", result.TaskID, result.BaseCommit)
	}
	c, err := committerFor(ctx, repo, store, result)
	if err != nil {
		return Branch{}, err
	}
	changes, err := snapshot.DiffContent(ctx, store, result.BaseSnapshot, result.Snapshot)
	if err != nil {
		return Branch{}, err
	}
	for _, change := range changes {
		if submodule := c.submoduleOf(change.Path); submodule != nil {
			return Branch{}, fmt.Errorf("%q is in the submodule %q, where edits cannot be delivered", change.Path, submodule.Path)
		}
	}
	branch := Branch{Name: "pi-harness/" + result.TaskID}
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

// committerFor reads files under the settings that they were checked out with, which another clone may not share.
func committerFor(ctx context.Context, repo repository, store snapshot.Store, result Result) (committer, error) {
	config, err := snapshot.ReadFile(ctx, store, result.BaseSnapshot, ".git/config", 1<<20)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return committer{}, err
	}
	for _, setting := range carriedSetting.FindAllStringSubmatch(string(config), -1) {
		repo.Repo = repo.WithConfig("core." + setting[1] + "=" + setting[2])
	}
	submodules, err := snapshot.Submodules(ctx, store, result.BaseSnapshot)
	return committer{repo, store, submodules, result.Time}, err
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
		repo, remove, err = openHistory(ctx, store, result.BaseSnapshot)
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
	if branch.Commit == result.BaseCommit {
		return fmt.Errorf("task %s changed nothing, so there is nothing to bundle", result.TaskID)
	}
	args := []string{"bundle", "create", "--quiet", file, branch.ref()}
	if result.BaseCommit != "" && !branch.Unrelated {
		args = append(args, "^"+result.BaseCommit)
	}
	_, err = repo.Run(ctx, args...)
	return err
}

// openHistory makes a private repository with the packs of a starting snapshot's .git, and nothing else of it.
func openHistory(ctx context.Context, store snapshot.Store, base string) (repository, func(), error) {
	store = snapshot.Staged(store)
	files, err := snapshot.ReadDir(ctx, store, base, ".git/objects/pack")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return repository{}, nil, err
	}
	editor := snapshot.NewEditor(store, "")
	for _, file := range files {
		if file.Kind == snapshot.File {
			editor.Set("objects/pack/"+string(file.Name), file)
		}
	}
	shallow, err := snapshot.ReadFile(ctx, store, base, packedShallowFile, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		shallow, err = snapshot.ReadFile(ctx, store, base, ".git/shallow", 1<<20)
	}
	if err == nil {
		editor.SetFile("shallow", 0o644, shallow)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return repository{}, nil, err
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
