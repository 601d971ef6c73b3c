package snapshot

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/git"
)

// Merge adds to ours what theirs changed since base, as git would, following renamed files. Give it deliverables.
// Conflicts are named as QuotePath gives them. A text file that conflicts has markers, a binary one is ours, and one
// that one side edited and the other removed is kept. Only changed files are read, and no .gitattributes applies.
func Merge(ctx context.Context, store Store, base, ours, theirs string) (id string, conflicts []string, err error) {
	store = cached(store)
	ourChanges, err := DiffContent(ctx, store, base, ours)
	if err != nil {
		return "", nil, err
	}
	changes, err := DiffContent(ctx, store, base, theirs)
	if err != nil {
		return "", nil, err
	}
	editor := NewEditor(store, ours)
	if overlap(ourChanges, changes) || overlap(changes, ourChanges) {
		changes, conflicts, err = mergeWithGit(ctx, store, ourChanges, changes)
		if err != nil {
			return "", nil, fmt.Errorf("merge: %w", err)
		}
	}
	editor.Apply(changes)
	id, err = editor.Commit(ctx)
	return id, conflicts, err
}

// PreferTheirs takes Merge's result, and gives their version to each conflict that it left as ours, with no markers.
func PreferTheirs(ctx context.Context, store Store, ours, theirs, merged string, conflicts []string) (string, error) {
	store = cached(store)
	changes, err := DiffContent(ctx, store, merged, theirs)
	if err != nil {
		return "", err
	}
	editor := NewEditor(store, merged)
	for _, change := range changes {
		if !slices.Contains(conflicts, QuotePath(change.Path)) {
			continue
		}
		own, err := Lookup(ctx, store, ours, change.Path)
		if err != nil {
			return "", err
		}
		if sameToGit(own, change.Old) {
			editor.Set(change.Path, change.New)
		}
	}
	return editor.Commit(ctx)
}

// overlap reports whether a path in b is, or lies under, a path in a.
func overlap(a, b []Change) bool {
	changed := make(map[string]bool, len(a))
	for _, change := range a {
		changed[change.Path] = true
	}
	return slices.ContainsFunc(b, func(change Change) bool {
		for end := len(change.Path); end > 0; end = strings.LastIndexByte(change.Path[:end], '/') {
			if changed[change.Path[:end]] {
				return true
			}
		}
		return false
	})
}

// longFile is the size from which git's own merge can take over half a second.
const longFile = 256 << 10

var globEscapes = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// withQuickMerges has long files merged by Myers's diff. The histogram diff of merge-tree is quadratic in the places that
// changed, and the oldest git that we support offers no other.
func withQuickMerges(repo git.Repo, changes []Change) (git.Repo, error) {
	var attributes []byte
	for _, change := range changes {
		if change.New.GetSize() >= longFile {
			attributes = fmt.Appendf(attributes, "%s merge=myers\n", cQuote("/"+globEscapes.Replace(change.Path)))
		}
	}
	file := filepath.Join(repo.Dir, ".git", "attributes")
	// merge-file refuses a binary file, which is then a conflict that stays ours.
	const driver = "git merge-file -q -L ours -L base -L theirs %A %O %B || exit 1"
	return repo.WithConfig("core.attributesFile="+file, "merge.myers.driver="+driver), os.WriteFile(file, attributes, 0o600)
}

// mergeWithGit returns the changes that turn ours into the merge.
func mergeWithGit(ctx context.Context, store Store, ours, theirs []Change) (changes []Change, conflicts []string, err error) {
	repo, remove, err := git.Private()
	if err != nil {
		return nil, nil, err
	}
	defer remove()
	loaded, err := load(ctx, store, repo, map[string][]Change{"ours": ours, "theirs": theirs})
	if err != nil {
		return nil, nil, err
	}
	repo, err = withQuickMerges(repo, slices.Concat(ours, theirs))
	if err != nil {
		return nil, nil, err
	}
	// Git sees only the changed files, so it would take one moved file for a whole folder that moved.
	merged, err := repo.WithConfig("merge.directoryRenames=false").
		Records(ctx, "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", "ours", "theirs")
	if err != nil && (git.ExitCode(err) != 1 || len(merged) < 2) {
		return nil, nil, err
	}
	for _, path := range merged[1:] {
		conflicts = append(conflicts, QuotePath(path))
	}
	records, err := repo.Records(ctx, "diff-tree", "-r", "-z", "--no-renames", "ours", merged[0])
	if err != nil {
		return nil, nil, err
	}
	w := &writer{store: cached(store)}
	for record := range slices.Chunk(records, 2) {
		fields := strings.Fields(record[0]) // :OLD-MODE NEW-MODE OLD-ID NEW-ID STATUS
		mode, object := fields[1], fields[3]
		entry := loaded[mode+object]
		if entry == nil && fields[4] != "D" {
			content, err := repo.Feed(ctx, "", "cat-file", "blob", object)
			if err != nil {
				return nil, nil, err
			}
			permissions := uint32(0o644)
			if mode == "100755" {
				permissions = 0o755
			}
			entry, err = w.file(ctx, "", permissions, []byte(content))
			if err != nil {
				return nil, nil, err
			}
		}
		changes = append(changes, Change{Path: record[1], New: entry})
	}
	return changes, conflicts, w.flush(ctx)
}
