package checkout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// ConflictError names the files that both the user and the agents changed in ways that do not merge.
type ConflictError struct {
	Paths []string
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("nothing was applied, because your own edits to %s conflict with the result: undo them, or merge the task's branch",
		strings.Join(e.Paths, ", "))
}

// Apply merges what changed from base to result into the working tree that dir is in, keeping the user's own edits,
// and returns the paths that it wrote or removed. On a conflict it writes nothing. Repeating it changes nothing.
func Apply(ctx context.Context, dir string, store snapshot.Store, base, result string) ([]string, error) {
	changed, _, err := apply(ctx, dir, store, base, result, false)
	return changed, err
}

// ApplyWithMarkers is Apply, except that it also writes the files that conflict, as git does: a text file gets markers,
// and a binary one stays the user's.
func ApplyWithMarkers(ctx context.Context, dir string, store snapshot.Store, base, result string) (changed, conflicts []string, err error) {
	return apply(ctx, dir, store, base, result, true)
}

func apply(ctx context.Context, dir string, store snapshot.Store, base, result string, markers bool) (changed, conflicts []string, err error) {
	repo, err := open(ctx, dir)
	if err != nil {
		return nil, nil, err
	}
	store = snapshot.Staged(store) // The user's edits are not uploaded.
	changes, conflicts, err := changesToApply(ctx, repo.Dir, store, base, result)
	if err != nil {
		return nil, nil, err
	}
	if len(conflicts) > 0 && !markers {
		// Where a file meets a folder, the merge gives it a name that the user's tree does not have.
		for i, name := range conflicts {
			conflicts[i] = strings.TrimSuffix(strings.TrimSuffix(name, "~theirs"), "~ours")
		}
		return nil, nil, &ConflictError{Paths: slices.Compact(conflicts)}
	}
	changed, err = writeChanges(ctx, repo.Dir, store, changes)
	return changed, conflicts, err
}

// changesToApply returns what the working tree at root lacks of the changes from base to result.
func changesToApply(ctx context.Context, root string, store snapshot.Store, base, result string) (changes []snapshot.Change, conflicts []string, err error) {
	if changes, err = snapshot.DiffContent(ctx, store, base, result); err != nil {
		return nil, nil, err
	}
	current, err := snapshot.CapturePaths(ctx, store, root, base, snapshot.Paths(changes), snapshot.Options{Foreign: true})
	if err != nil {
		return nil, nil, err
	}
	merged, conflicts, err := snapshot.Merge(ctx, store, base, current, result)
	if err != nil {
		return nil, nil, err
	}
	changes, err = snapshot.DiffContent(ctx, store, current, merged)
	return changes, conflicts, err
}

// ApplyResult is Apply for a task's whole result, at the root of a working tree. That may have had an earlier revision
// applied, which would conflict wherever a follow-up changed the same lines. So it starts from the newest that the tree holds.
func ApplyResult(ctx context.Context, root string, store snapshot.Store, result Result) ([]string, error) {
	_, from := result.Base()
	for count := len(result.FollowUps) - 1; count >= 0; count-- {
		earlier := result
		earlier.FollowUps = result.FollowUps[:count]
		_, base := earlier.Base()
		if base != from {
			break // What a sync merged is not the task's to apply.
		}
		if missing, conflicts, err := changesToApply(ctx, root, snapshot.Staged(store), base, earlier.Files()); err == nil && len(missing)+len(conflicts) == 0 {
			from = earlier.Files()
			break
		}
	}
	return Apply(ctx, root, store, from, result.Files())
}
