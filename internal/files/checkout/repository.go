// Package checkout carries files between git repositories and snapshots.
//
// Of a user's repository it writes only objects and the branch pi-harness/ID. It changes the working tree only in Apply,
// and when a follow-up moves that branch while it is checked out. Git never runs on configuration that came from a snapshot.
package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/tempdir"
)

// ErrNotRepository means that a folder is not in the working tree of a git repository.
var ErrNotRepository = errors.New("not in a git repository")

// Root returns the top folder of the working tree that dir is in.
func Root(ctx context.Context, dir string) (string, error) {
	repo, err := open(ctx, dir)
	return repo.Dir, err
}

// repository runs git at the top of a working tree.
type repository struct {
	git.Repo
	gitDir string
}

func open(ctx context.Context, dir string) (repository, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return repository{}, err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return repository{}, fmt.Errorf("%s is no folder, so it is %w: pass --repo with a repository's folder", dir, ErrNotRepository)
	}
	root, err := git.User(dir).Run(ctx, "rev-parse", "--show-toplevel")
	if failed, ok := errors.AsType[*git.Error](err); ok &&
		(strings.Contains(failed.Stderr, "not a git repository") || strings.Contains(failed.Stderr, "must be run in a work tree")) {
		return repository{}, fmt.Errorf("%s is %w: run `git init` there, or pass --repo with a repository's folder", dir, ErrNotRepository)
	}
	if err != nil {
		return repository{}, err
	}
	repo := repository{Repo: git.User(root)}
	repo.gitDir, err = repo.Run(ctx, "rev-parse", "--absolute-git-dir")
	return repo, err
}

func openPrivate() (repository, func(), error) {
	repo, remove, err := git.Private()
	return repository{Repo: repo, gitDir: filepath.Join(repo.Dir, ".git")}, remove, err
}

// resolve returns the commit that ref names, or "" if there is none.
func (r repository) resolve(ctx context.Context, ref string) (string, error) {
	commit, err := r.Run(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", ref+"^{commit}")
	if git.ExitCode(err) == 1 {
		return "", nil
	}
	return commit, err
}

// scratch returns r with an empty working tree and index of its own, in a temporary folder that remove deletes.
func (r repository) scratch() (repo git.Repo, remove func(), err error) {
	folder, remove, err := tempdir.Make("checkout")
	if err != nil {
		return git.Repo{}, nil, err
	}
	work := filepath.Join(folder, "work")
	if err := os.Mkdir(work, 0o700); err != nil {
		remove()
		return git.Repo{}, nil, err
	}
	return r.In(work).
		WithEnv("GIT_DIR="+r.gitDir, "GIT_WORK_TREE="+work, "GIT_INDEX_FILE="+indexBeside(work), "GIT_INDEX_VERSION=2").
		WithConfig("core.fsmonitor=false", "core.splitIndex=false", "core.untrackedCache=false", "core.sparseCheckout=false",
			"core.ignoreStat=false", "core.safecrlf=false", "index.sparse=false", "index.skipHash=false",
			"submodule.recurse=false", "i18n.commitEncoding=UTF-8"), remove, nil
}

func indexBeside(work string) string { return filepath.Join(filepath.Dir(work), "index") }

// readTree fills repo's index from commit, or empties it if there is none.
func readTree(ctx context.Context, repo git.Repo, commit string) error {
	_, err := repo.Run(ctx, "read-tree", cmp.Or(commit, "--empty"))
	return err
}

// updateIndex runs update-index with flags on records, if there are any.
func updateIndex(ctx context.Context, repo git.Repo, records []string, flags ...string) error {
	if len(records) == 0 {
		return nil
	}
	_, err := repo.Feed(ctx, git.Join(records), append([]string{"update-index", "-z"}, flags...)...)
	return err
}
