package checkout

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/files/tempdir"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// ImportOptions adjust an Import. The zero value takes the working tree, and keeps nothing for the next time.
type ImportOptions struct {
	// Ref is a branch, tag or commit to take in place of the working tree.
	Ref string
	// HideLater keeps from the agents the commits that the upstream and default branches have beyond the start. Ref implies it.
	HideLater bool
	// LendHistory leaves older commits out of the snapshot, for a server on this machine that is given the source's Local.
	LendHistory bool
	// CacheDir is a private folder, shared by any number of repositories, that makes the next import quick.
	CacheDir string
	// OnUncommitted is given the uncommitted paths, if there are any, before anything is uploaded. An error stops the import.
	OnUncommitted func(paths []string) error
	// OnSecrets is given the untracked or newly staged files that are left out because they hold credentials, if there are any.
	OnSecrets func(paths []string)
}

// Import stores the working tree that dir is in, less ignored files, with a .git made for the agents.
// The same files give the same snapshot. The source's Local says what the checkout can lend, and has no variables.
func Import(ctx context.Context, dir string, store snapshot.Store, opts ImportOptions) (*harnessv1.Source, error) {
	store = snapshot.Frugal(store)
	repo, err := open(ctx, dir)
	if err != nil {
		return nil, err
	}
	start := startingTree{branch: "main", lendHistory: opts.LendHistory, hideLater: opts.HideLater || opts.Ref != ""}
	start.commit, err = repo.resolve(ctx, cmp.Or(opts.Ref, "HEAD"))
	if err != nil {
		return nil, err
	}
	if start.commit == "" && opts.Ref != "" {
		return nil, fmt.Errorf("%s has no branch, tag or commit %q: check the name, or fetch it first", repo.Dir, opts.Ref)
	}
	cache, release, err := lockCache(ctx, opts.CacheDir, repo.Dir)
	if err != nil {
		return nil, err
	}
	defer release()
	listed, err := list(ctx, repo)
	if err != nil {
		return nil, err
	}

	described := &harnessv1.Checkout{Path: snapshot.QuotePath(repo.Dir), Commit: start.commit, Ref: snapshot.QuotePath(opts.Ref)}
	takeFiles := func(ctx context.Context) error { return start.takeCommit(ctx, repo, store, cache) }
	if opts.Ref == "" {
		if listed.unfinished != nil {
			return nil, listed.unfinished
		}
		if err := listed.checkNoLeaks(); err != nil {
			return nil, err
		}
		// This fails on a detached HEAD, which has no name.
		if branch, err := repo.Run(ctx, "symbolic-ref", "--quiet", "--short", "HEAD"); err == nil {
			start.branch, start.onBranch, described.Ref = branch, true, snapshot.QuotePath(branch)
		}
		for _, path := range listed.uncommitted {
			described.Uncommitted = append(described.Uncommitted, snapshot.QuotePath(path))
		}
		if opts.OnUncommitted != nil && len(described.Uncommitted) > 0 {
			if err := opts.OnUncommitted(described.Uncommitted); err != nil {
				return nil, err
			}
		}
		if opts.OnSecrets != nil && len(listed.secrets) > 0 {
			opts.OnSecrets(listed.secrets)
		}
		start.listing = *listed
		takeFiles = func(ctx context.Context) (err error) {
			start.snapshot, err = withStatCache(filepath.Join(cache, "files"), func(opts snapshot.Options) (string, error) {
				return snapshot.CaptureListed(ctx, store, repo.Dir, listed.files, opts)
			})
			return err
		}
	}
	id, err := start.store(ctx, repo, store, cache, takeFiles)
	if err != nil {
		return nil, err
	}
	local, err := listed.lend(ctx, store, repo.Dir, id)
	if err != nil {
		return nil, err
	}
	if opts.HideLater {
		local.Products = slices.DeleteFunc(local.Products, func(path string) bool { return mayShowLaterCode(repo.Dir, path) })
	}
	local.History = start.history.lent
	return &harnessv1.Source{Snapshot: id, Checkout: described, Local: local}, nil
}

// startingTree is a task's files before they have a .git.
type startingTree struct {
	listing
	snapshot, commit, branch string
	// onBranch is false if the name of the branch is made up.
	onBranch, lendHistory, hideLater bool
	history                          *history
}

func (t *startingTree) takeCommit(ctx context.Context, repo repository, store snapshot.Store, cache string) error {
	id, index, err := captureCommit(ctx, repo, store, cache, t.commit)
	t.snapshot = id
	for _, entry := range index {
		t.files = append(t.files, entry.path)
		if entry.mode == gitlinkMode {
			t.submodules = append(t.submodules, snapshot.Submodule{Path: entry.path, Commit: entry.object})
		}
	}
	return err
}

// captureCommit stores a commit's files as a checkout would write them, with those submodules that are at hand.
// Only the files that git converts are really checked out.
func captureCommit(ctx context.Context, repo repository, store snapshot.Store, cache, commit string) (string, []indexEntry, error) {
	scratch, remove, err := repo.scratch()
	if err != nil {
		return "", nil, err
	}
	defer remove()
	index, sorted, err := checkOut(ctx, scratch, commit)
	if err != nil {
		return "", nil, err
	}
	id, err := snapshot.Capture(ctx, store, filepath.Join(scratch.Dir, checkoutFolder), snapshot.Options{Foreign: true})
	if err != nil {
		return "", nil, err
	}
	id, err = withStatCache(filepath.Join(cache, "objects-"+digest(repo.Dir)), func(opts snapshot.Options) (string, error) {
		return snapshot.CaptureObjects(ctx, store, id, sorted.verbatim, repo.readObjects, opts)
	})
	if err == nil && len(sorted.lineEndings) > 0 {
		id, err = withStatCache(filepath.Join(cache, "converted-"+digest(repo.Dir)), func(opts snapshot.Options) (string, error) {
			return snapshot.CaptureObjects(ctx, store, id, sorted.lineEndings, readCheckedOut(scratch), opts)
		})
	}
	if err != nil {
		return "", nil, err
	}
	editor := snapshot.NewEditor(store, id)
	for _, entry := range index {
		if entry.mode != gitlinkMode {
			continue
		}
		inner, checkedOut, err := openInner(ctx, repo, entry.path)
		if err != nil {
			return "", nil, err
		}
		if !checkedOut {
			continue
		}
		if present, err := inner.resolve(ctx, entry.object); err != nil || present == "" {
			return "", nil, cmp.Or(err, fmt.Errorf("the submodule %s lacks the commit %s: run `git fetch` in it", entry.path, entry.object))
		}
		innerID, _, err := captureCommit(ctx, inner, store, cache, entry.object)
		if err != nil {
			return "", nil, err
		}
		if err := graft(ctx, store, editor, entry.path, innerID, ""); err != nil {
			return "", nil, err
		}
	}
	id, err = editor.Commit(ctx)
	return id, index, err
}

// checkoutFolder keeps a commit's files out of the folder in which git runs filters. A filter named by a relative path
// would otherwise be the commit's own program, which an agent may have written.
const checkoutFolder = "pi-harness-checkout"

// checkOut fills scratch's index from a commit, and writes to checkoutFolder the files that no cache can stand in for.
func checkOut(ctx context.Context, scratch git.Repo, commit string) (index []indexEntry, sorted sortedIndex, err error) {
	if err := readTree(ctx, scratch, commit); err != nil {
		return nil, sorted, err
	}
	index, err = readIndex(ctx, scratch)
	if err != nil {
		return nil, sorted, err
	}
	if err := os.Mkdir(filepath.Join(scratch.Dir, checkoutFolder), 0o700); err != nil {
		return nil, sorted, err
	}
	settings, err := readConversions(ctx, scratch)
	if err != nil {
		return nil, sorted, err
	}
	sorted, err = settings.sortOut(ctx, scratch, index)
	if err == nil && len(sorted.others) > 0 {
		err = checkOutPaths(ctx, settings.requireFilters(scratch), checkoutFolder, sorted.others)
	}
	return index, sorted, err
}

// graft puts at path what the snapshot id has at from, if anything.
func graft(ctx context.Context, store snapshot.Store, editor *snapshot.Editor, path, id, from string) error {
	entry, err := snapshot.Lookup(ctx, store, id, from)
	if entry != nil {
		editor.Set(path, entry)
	}
	return err
}

// lockCache returns one repository's part of the cache, which other imports wait for until release is called.
func lockCache(ctx context.Context, cacheDir, root string) (folder string, release func(), err error) {
	if cacheDir == "" {
		return tempdir.Make("import")
	}
	name := sha256.Sum256([]byte(root))
	folder, err = filepath.Abs(filepath.Join(cacheDir, fmt.Sprintf("%x", name[:12])))
	if err != nil {
		return "", nil, err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(folder, "lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return "", nil, fmt.Errorf("wait for another import of %s: %w", root, err)
	}
	return folder, func() { _ = lock.Unlock() }, nil
}

func withStatCache(file string, capture func(snapshot.Options) (string, error)) (string, error) {
	cache := snapshot.LoadStatCache(file)
	id, err := capture(snapshot.Options{Cache: cache, Foreign: true})
	if err != nil {
		return "", err
	}
	return id, cache.Save(file)
}
