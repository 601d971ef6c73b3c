package verify

import (
	"bytes"
	"context"
	"fmt"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/tool"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// patchBytes is about 6,000 tokens. A reviewer can ask git for the rest.
	patchBytes = 24 << 10
	// A file with more changed lines than this is mostly generated, and would crowd out the others.
	mostLinesShown = 500
)

// Patch returns as much of a verified change as is worth a reviewer's first request.
func Patch(ctx context.Context, store snapshot.Store, base string, v *harnessv1.Verification) (string, error) {
	shown, lines, left := snapshot.NewEditor(store, base), int32(0), 0
	for _, change := range v.Changes {
		size := change.LinesAdded + change.LinesRemoved + 1
		if change.Binary || size > mostLinesShown || lines+size > 2*mostLinesShown {
			left++
			continue
		}
		path := snapshot.UnquotePath(change.Path)
		entry, err := snapshot.Lookup(ctx, store, v.Snapshot, path)
		if err != nil {
			return "", err
		}
		if change.Kind == harnessv1.ChangeKind_CHANGE_KIND_DELETED {
			entry = nil // A folder may have taken its place.
		}
		shown.Set(path, entry)
		lines += size
	}
	tree, err := shown.Commit(ctx)
	if err != nil {
		return "", err
	}
	var patch bytes.Buffer
	if err := snapshot.Patch(ctx, store, base, tree, &patch); err != nil {
		return "", err
	}
	if patch.Len() > patchBytes {
		patch.Truncate(bytes.LastIndexByte(patch.Bytes()[:patchBytes], '\n') + 1)
		patch.WriteString("[the rest is cut]\n")
	}
	if left > 0 {
		fmt.Fprintf(&patch, "[%d large or binary %s not shown]\n", left, plural(left, "file is", "files are"))
	}
	return tool.Clean(patch.String()), nil
}
