package snapshot

import (
	"bufio"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/internal/files/git"
)

// Patch writes the difference between two snapshots in the form that `git apply` reads, binary files included.
func Patch(ctx context.Context, store Store, from, to string, w io.Writer) error {
	store = cached(store)
	changes, err := DiffContent(ctx, store, from, to)
	if err != nil || len(changes) == 0 {
		return err
	}
	return diffTree(ctx, store, changes, w, "-p", "--binary")
}

// diffTree writes what `git diff-tree` prints for the changes with these flags. It finds renames.
func diffTree(ctx context.Context, store Store, changes []Change, w io.Writer, flags ...string) error {
	repo, remove, err := git.Private()
	if err != nil {
		return err
	}
	defer remove()
	if _, err := load(ctx, store, repo, map[string][]Change{"result": changes}); err != nil {
		return err
	}
	args := slices.Concat([]string{"diff-tree", "-r", "-M"}, flags, []string{"base", "result"})
	return repo.WithConfig("core.quotePath=false").Pipe(ctx, nil, w, args...)
}

// load gives repo a branch "base" with just the files that any of the branches change, and each of those branches on
// top of it. It returns the loaded entries by their git mode followed by their git id.
func load(ctx context.Context, store Store, repo git.Repo, branches map[string][]Change) (map[string]*Entry, error) {
	reader, writer := io.Pipe()
	loaded := map[string]*Entry{}
	var feeder errgroup.Group
	feeder.Go(func() error {
		err := writeImport(ctx, store, bufio.NewWriterSize(writer, 1<<16), branches, loaded)
		_ = writer.Close()
		if errors.Is(err, io.ErrClosedPipe) {
			return nil // Git has stopped reading, and says why.
		}
		return err
	})
	// Git allocates and frees a compressor for each file, and glibc would give that memory back to the kernel each time.
	repo = repo.WithEnv("MALLOC_TRIM_THRESHOLD_=67108864", "MALLOC_MMAP_THRESHOLD_=33554432")
	// Neighbouring files are unrelated, so a search for deltas only costs time.
	err := repo.WithConfig("core.compression=0", "fastimport.unpackLimit=0").Pipe(ctx, reader, nil, "fast-import", "--quiet", "--done", "--depth=0")
	_ = reader.Close()
	return loaded, cmp.Or(feeder.Wait(), err)
}

// writeImport writes a fast-import stream. A bufio.Writer keeps its first error, so only some writes are checked.
func writeImport(ctx context.Context, store Store, w *bufio.Writer, branches map[string][]Change, loaded map[string]*Entry) error {
	printf := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }
	commit := func(branch, header string, changes []Change) error {
		printf("commit refs/heads/%s\ncommitter - <> 0 +0000\ndata 0\n%s", branch, header)
		var paths []string
		var entries []*Entry
		for _, change := range changes {
			if change.New == nil {
				printf("D %s\n", cQuote(change.Path))
			} else {
				paths, entries = append(paths, change.Path), append(entries, change.New)
			}
		}
		var sum hash.Hash
		return Stream(ctx, store, entries, func(p Piece) error {
			entry := entries[p.Index]
			if p.First {
				sum = newGitHash("blob", contentSize(entry))
				printf("M %s inline %s\ndata %d\n", gitMode(entry), cQuote(paths[p.Index]), contentSize(entry))
			}
			_, err := io.MultiWriter(w, sum).Write(p.Data)
			if p.Last {
				loaded[gitMode(entry)+hex.EncodeToString(sum.Sum(nil))] = entry
				printf("\n")
			}
			return err
		})
	}
	base := map[string]Change{}
	for _, changes := range branches {
		for _, change := range changes {
			if change.Old != nil {
				base[change.Path] = Change{Path: change.Path, New: change.Old}
			}
		}
	}
	if err := commit("base", "", slices.Collect(maps.Values(base))); err != nil {
		return err
	}
	for branch, changes := range branches {
		if err := commit(branch, "from refs/heads/base\n", changes); err != nil {
			return err
		}
	}
	printf("done\n")
	return w.Flush()
}

var cEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func cQuote(path string) string { return `"` + cEscapes.Replace(path) + `"` }
