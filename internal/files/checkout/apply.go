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
	changes, err := snapshot.DiffContent(ctx, store, base, result)
	if err != nil {
		return nil, nil, err
	}
	paths := make([]string, len(changes))
	for i, change := range changes {
		paths[i] = change.Path
	}
	current, err := snapshot.CapturePaths(ctx, store, repo.Dir, base, paths, snapshot.Options{Foreign: true})
	if err != nil {
		return nil, nil, err
	}
	merged, conflicts, err := snapshot.Merge(ctx, store, base, current, result)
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
	if changes, err = snapshot.DiffContent(ctx, store, current, merged); err != nil {
		return nil, nil, err
	}
	changed, err = writeChanges(ctx, repo.Dir, store, changes)
	return changed, conflicts, err
}
