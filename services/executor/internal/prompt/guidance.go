package prompt

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/snapshotfs"
)

// A call that changes more files is a generator or a checkout, and not an author.
const maxFilesGuided = 20

// Guidance remembers which of the repository's instructions a session has been given with its results.
type Guidance struct {
	mu    sync.Mutex
	epoch int64
	// seen is what has been looked at in this epoch, and given is every file whose text was ever sent.
	seen, given map[string]bool
}

// Guide returns the instructions for the folders and files that a call read or changed, the first time that
// they apply. After a takeover, which may have lost that result, it names them again.
func (b *Builder) Guide(ctx context.Context, g *Guidance, req *executorv1.CallRequest, result *harnessv1.ToolResult) string {
	paths := slices.Concat(slices.Collect(maps.Keys(result.FilesRead)), result.FilesChanged)
	if len(paths) == 0 || len(paths) > maxFilesGuided {
		return ""
	}
	start := cmp.Or(req.Environment.GetBaseSnapshot(), req.Snapshot)
	described, err := b.described(ctx, req.Caller.Tenant, start)
	if err != nil {
		return "" // the next call tries again
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.given == nil {
		g.given = map[string]bool{}
	}
	if g.seen == nil || g.epoch != req.Caller.Epoch {
		g.epoch, g.seen = req.Caller.Epoch, map[string]bool{}
	}
	files := snapshotfs.New(ctx, snapshot.Cached(b.replica.Store(req.Caller.Tenant)), start)
	loaded := described.instructions.For(files, paths, g.seen)
	switch {
	case files.Err() != nil:
		g.seen = nil
	case loaded.Text == "":
	case len(loaded.Files) > 0 && !slices.ContainsFunc(loaded.Files, func(name string) bool { return !g.given[name] }):
		return "The instructions in " + strings.Join(loaded.Files, ", ") + " apply here."
	default:
		for _, name := range loaded.Files {
			g.given[name] = true
		}
		return loaded.Text
	}
	return ""
}
