package checkout

import (
	"context"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// storeSnapshots stores the files of the commits that the state names, and of head, which the agents start from.
func (r *branchReader) storeSnapshots(ctx context.Context, head string) error {
	cache, release, err := lockCache(ctx, r.CacheDir, r.Dir)
	if err != nil {
		return err
	}
	defer release()
	take := func(commit string, id *string) error {
		start := startingTree{commit: commit, branch: r.ours.Name, hideLater: true}
		var err error
		*id, err = start.store(ctx, r.repository, r.store, cache, func(ctx context.Context) error { return r.takeFiles(ctx, &start, cache) })
		return err
	}
	err = take(r.state.GetCommit(), &r.state.Snapshot)
	if err == nil && r.state.GetBaseCommit() != "" {
		err = take(r.state.GetBaseCommit(), &r.state.BaseSnapshot)
	}
	if err == nil && head != r.state.GetCommit() {
		err = take(head, &r.state.MergedSnapshot)
	}
	r.state.Conflicts = r.state.Conflicts[:min(len(r.state.Conflicts), mostListed)]
	return err
}

// takeFiles gives start the result's files, changed as its commit differs from the result's. A plain checkout of the
// commit would not do: it lacks the working tree's nested repositories, has what a sparse checkout leaves out, and may
// have other line endings. All that would count as the task's change.
func (r *branchReader) takeFiles(ctx context.Context, start *startingTree, cache string) error {
	if err := start.takeCommit(ctx, r.repository, r.store, cache); err != nil || r.ours.Commit == "" {
		return err
	}
	changed, err := r.Records(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", r.ours.Commit, start.commit)
	if err != nil {
		return err
	}
	store, checkedOut := snapshot.Cached(r.store), start.snapshot
	editor := snapshot.NewEditor(store, r.Result.Files())
	editor.Remove(".git")
	// Removals go first, since a file may take the place of a folder or the other way round.
	for _, path := range changed {
		editor.Set(path, nil)
	}
	for _, path := range changed {
		if err := graft(ctx, store, editor, path, checkedOut, path); err != nil {
			return err
		}
	}
	if start.snapshot, err = editor.Commit(ctx); err != nil {
		return err
	}

	differences, err := snapshot.DiffContent(ctx, store, checkedOut, start.snapshot)
	if err != nil {
		return err
	}
	for _, difference := range differences {
		if difference.New == nil {
			start.absent = append(start.absent, difference.Path)
		}
	}
	submodules, err := snapshot.Submodules(ctx, store, r.Result.Files())
	for _, nested := range submodules {
		if nested.Commit == "" {
			start.submodules = append(start.submodules, nested)
		}
	}
	return err
}
