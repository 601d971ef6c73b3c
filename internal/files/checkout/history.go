package checkout

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// recentCommits are in every snapshot: enough to learn a project's habits.
	recentCommits = 20
	// A history that is not lent is uploaded, and copied for each workspace. These limits keep that to about a second.
	maxUploadedCommits = 20_000
	maxUploadedBytes   = 32 << 20

	// packedShallowFile says where the snapshot's own packs end, if the rest of the history is lent.
	packedShallowFile = ".git/pi-harness/shallow"
	// partialFile marks the .git of a partial clone.
	partialFile = ".git/pi-harness/partial"
)

// HistoryNote tells a model what the .git among files lacks. It is empty if that is nothing.
func HistoryNote(files fs.FS) string {
	if _, err := fs.Stat(files, ".git/shallow"); err == nil {
		return "Git's history is cut here, as in a shallow clone: older commits and their tags are missing, " +
			"so git log, blame and describe may answer differently than in the full repository."
	}
	if _, err := fs.Stat(files, partialFile); err == nil {
		return "The repository is a partial clone, so git cannot read old versions of some files, and git blame may fail."
	}
	return ""
}

// history is what a .git has besides the starting files.
type history struct {
	*refs
	// objects is a snapshot with the packs.
	objects string
	// shallow lists the commits whose parents the agents cannot see, and packedShallow those whose parents are not in the packs.
	shallow, packedShallow string
	// lent is nil if the packs hold all that the agents get.
	lent *harnessv1.LentHistory
}

// storeHistory chooses the agents' refs and commits, and stores those that are not to be lent.
func (t *startingTree) storeHistory(ctx context.Context, repo repository, store snapshot.Store, cache string) (*history, error) {
	repo.Repo = repo.WithEnv("GIT_NO_REPLACE_OBJECTS=1")
	h := new(history)
	ends, err := shallowCommits(ctx, repo)
	if err != nil {
		return nil, err
	}
	var cutAt string
	if len(ends) > 0 {
		cutAt = digest(ends...)
	}
	h.refs, err = t.findRefs(ctx, repo, filepath.Join(cache, "tags"+cutAt))
	if err != nil || t.commit == "" {
		return h, err
	}
	tips := h.tips(t.commit)
	commits, err := listCommits(ctx, repo, recentCommits, t.commit)
	if err != nil {
		return nil, err
	}
	// The recent commit with the lowest id stays the same for about ten commits in a row, so a pack that ends there is
	// seldom made or uploaded again.
	anchor := slices.Min(slices.Collect(maps.Keys(commits)))
	whole := len(commits.cut()) == 0 && !slices.ContainsFunc(tips, func(tip string) bool { return commits[tip] == nil })
	switch {
	case whole:
	case t.lendHistory:
		h.lent = &harnessv1.LentHistory{Commits: append([]string{cmp.Or(h.trunk, slices.Concat(commits.cut(), tips)[0])}, tips...), Shallow: cutAt}
	default:
		if err := commits.addUploadable(ctx, repo, t.commit, tips); err != nil {
			return nil, err
		}
	}
	packedEnds := slices.DeleteFunc(slices.Clone(ends), func(id string) bool { return commits[id] == nil })
	h.packedShallow = revisionLines(append(commits.cut(), packedEnds...), nil)
	if h.lent != nil {
		h.shallow = revisionLines(ends, nil)
	} else {
		h.shallow = h.packedShallow
		h.tags = slices.DeleteFunc(h.tags, func(tag refRow) bool { return commits[tag.commit] == nil })
	}
	h.objects, err = storeObjects(ctx, repo, store, cache, anchor, commits, h.tags)
	return h, err
}

func digest(ids ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(ids, " "))))
}

// shallowCommits returns the commits at which a shallow clone ends.
func shallowCommits(ctx context.Context, repo repository) ([]string, error) {
	file, err := repo.Run(ctx, "rev-parse", "--path-format=absolute", "--git-path", "shallow")
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strings.Fields(string(text)), err
}

// commitSet maps commits to their parents, which are never nil.
type commitSet map[string][]string

func listCommits(ctx context.Context, repo repository, limit int, revisions ...string) (commitSet, error) {
	log, err := repo.Run(ctx, slices.Concat([]string{"rev-list", "--parents", fmt.Sprint("--max-count=", limit)}, revisions, []string{"--"})...)
	commits := commitSet{}
	for line := range strings.Lines(log) {
		ids := strings.Fields(line)
		commits[ids[0]] = ids[1:]
	}
	return commits, err
}

// cut returns, in order, the commits with a parent outside the set.
func (commits commitSet) cut() (ids []string) {
	for id, parents := range commits {
		if slices.ContainsFunc(parents, func(parent string) bool { return commits[parent] == nil }) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// splitAt returns, in order, the commits that lead to one within the set, itself included, and the rest.
func (commits commitSet) splitAt(commit string) (older, newer []string) {
	rest := maps.Clone(commits)
	for todo := []string{commit}; len(todo) > 0; todo = todo[1:] {
		if parents, ok := rest[todo[0]]; ok {
			delete(rest, todo[0])
			older, todo = append(older, todo[0]), append(todo, parents...)
		}
	}
	slices.Sort(older)
	return older, slices.Sorted(maps.Keys(rest))
}

// lastingPart returns the revisions whose objects the next few commits will need too, and the commits that they leave.
func (commits commitSet) lastingPart(anchor string) (revisions, rest []string) {
	older, newer := commits.splitAt(anchor)
	if len(older) > recentCommits {
		return older, newer
	}
	// The oldest of these may drop out with the next commit, so only the anchor's files last.
	return []string{anchor + "^{tree}"}, slices.Sorted(maps.Keys(commits))
}

// addUploadable adds the whole history if it is within the limits. Otherwise it adds the tips, and if possible the
// commits since start's latest tag, from which builds take their version.
func (commits commitSet) addUploadable(ctx context.Context, repo repository, start string, tips []string) error {
	if added, err := commits.addIfSmall(ctx, repo, tips...); added || err != nil {
		return err
	}
	for _, tip := range tips {
		alone, err := listCommits(ctx, repo, 1, tip)
		if err != nil {
			return err
		}
		maps.Copy(commits, alone)
	}
	tag, err := repo.Run(ctx, "describe", "--tags", "--abbrev=0", start)
	if err != nil {
		return ctx.Err() // There is no tag.
	}
	_, err = commits.addIfSmall(ctx, repo, start, "--not", "refs/tags/"+tag+"^@")
	return err
}

func (commits commitSet) addIfSmall(ctx context.Context, repo repository, revisions ...string) (bool, error) {
	more, err := listCommits(ctx, repo, maxUploadedCommits+1, revisions...)
	if err != nil || len(more) > maxUploadedCommits {
		return false, err
	}
	usage, err := repo.Run(ctx, slices.Concat([]string{"rev-list", "--objects", "--missing=allow-any", "--disk-usage"}, revisions, []string{"--"})...)
	if size, _ := strconv.Atoi(usage); err != nil || size > maxUploadedBytes {
		return false, err
	}
	maps.Copy(commits, more)
	return true, nil
}

// storeObjects returns a snapshot of a folder of packs. What leads up to anchor has its own, and so have the tags, so that
// a new commit or tag repacks little.
func storeObjects(ctx context.Context, repo repository, store snapshot.Store, cache, anchor string, commits commitSet, tags []refRow) (string, error) {
	var annotated []string
	for _, tag := range tags {
		if tag.object != tag.commit {
			annotated = append(annotated, tag.object)
		}
	}
	editor := snapshot.NewEditor(store, "")
	// add returns the folder that has the packs.
	add := func(kind string, ids []string, write func(repo git.Repo, folder string) error) (string, error) {
		folder, err := cachedPacks(ctx, repo, filepath.Join(cache, kind), digest(ids...), write)
		if err != nil {
			return "", err
		}
		id, err := withStatCache(filepath.Join(cache, kind, "files"), func(opts snapshot.Options) (string, error) {
			return snapshot.Capture(ctx, store, folder, opts)
		})
		if err != nil {
			return "", err
		}
		return folder, addPacks(ctx, store, editor, "objects/pack/", id)
	}
	lasting, newer := commits.lastingPart(anchor)
	anchorPacks, err := add("anchor", lasting, func(repo git.Repo, folder string) error { return pack(ctx, repo, folder, lasting, nil) })
	if err != nil {
		return "", err
	}
	if _, err := add("history", slices.Concat(lasting, []string{"then"}, newer), func(repo git.Repo, folder string) error {
		objects, err := listObjects(ctx, repo, newer, nil)
		if err == nil {
			objects, err = withoutPacked(ctx, repo, objects, anchorPacks)
		}
		if err != nil {
			return err
		}
		return packObjects(ctx, repo, folder, objects)
	}); err != nil {
		return "", err
	}
	if len(annotated) > 0 {
		if _, err := add("tag-objects", annotated, func(repo git.Repo, folder string) error {
			return packObjects(ctx, repo, folder, revisionLines(annotated, nil))
		}); err != nil {
			return "", err
		}
	}
	return editor.Commit(ctx)
}

// cachedPacks returns the folder of packs with this key. The cache keeps only the latest.
func cachedPacks(ctx context.Context, repo repository, cache, key string, write func(repo git.Repo, folder string) error) (string, error) {
	folder, unfinished := filepath.Join(cache, key), filepath.Join(cache, "unfinished")
	if _, err := os.Stat(folder); err == nil {
		return folder, nil
	}
	if err := os.RemoveAll(cache); err != nil {
		return "", err
	}
	repo, err := forPacking(ctx, repo, unfinished)
	if err != nil {
		return "", err
	}
	packs := filepath.Join(unfinished, "packs")
	if err := write(repo.Repo, packs); err != nil {
		return "", err
	}
	return folder, os.Rename(packs, folder)
}

// addPacks puts the files of the snapshot id under prefix.
func addPacks(ctx context.Context, store snapshot.Store, editor *snapshot.Editor, prefix, id string) error {
	files, err := snapshot.ReadDir(ctx, store, id, "")
	for _, file := range files {
		editor.Set(prefix+string(file.Name), file)
	}
	return err
}

// pack writes commits with their files to a pack in folder, less what except has and what a partial clone lacks.
func pack(ctx context.Context, repo git.Repo, folder string, commits, except []string) error {
	objects, err := listObjects(ctx, repo, commits, except)
	if err != nil {
		return err
	}
	return packObjects(ctx, repo, folder, objects)
}

// listObjects returns a line for each object, with its id and perhaps a path.
func listObjects(ctx context.Context, repo git.Repo, revisions, except []string) (string, error) {
	return repo.Feed(ctx, revisionLines(revisions, except), "rev-list", "--objects", "--missing=allow-any", "--no-walk", "--stdin")
}

// withoutPacked takes from a result of listObjects what the packs in folder have.
func withoutPacked(ctx context.Context, repo git.Repo, objects, folder string) (string, error) {
	indexes, err := fs.Glob(os.DirFS(folder), "*.idx")
	if err != nil {
		return "", err
	}
	packed := map[string]bool{}
	for _, name := range indexes {
		index, err := os.ReadFile(filepath.Join(folder, name))
		if err != nil {
			return "", err
		}
		// Each line has an offset, an id and a checksum.
		lines, err := repo.Feed(ctx, string(index), "show-index")
		if err != nil {
			return "", err
		}
		for fields := range slices.Chunk(strings.Fields(lines), 3) {
			packed[fields[1]] = true
		}
	}
	var rest strings.Builder
	for line := range strings.Lines(objects) {
		if !packed[line[:strings.IndexAny(line, " \n")]] {
			rest.WriteString(line)
		}
	}
	return rest.String(), nil
}

// packObjects needs a repo from withOwnObjects, on folder's file system: git keeps its temporary files among its objects.
func packObjects(ctx context.Context, repo git.Repo, folder, input string, flags ...string) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	// With one thread the pack is the same each time, so a store that has it need not get it again.
	args := slices.Concat([]string{"pack-objects", "--quiet", "--delta-base-offset", "--threads=1"}, flags, []string{filepath.Join(folder, "pack")})
	_, err := repo.WithConfig("pack.writeReverseIndex=false", "pack.packSizeLimit=0", "pack.indexVersion=2").Feed(ctx, input, args...)
	return err
}

// write adds the history to a starting tree's .git.
func (h *history) write(ctx context.Context, store snapshot.Store, editor *snapshot.Editor) error {
	if err := graft(ctx, store, editor, ".git", h.objects, ""); err != nil {
		return err
	}
	editor.MakeFolder(".git/objects", 0o755)
	if h.lent != nil {
		editor.MakeFolder(filepath.Dir(AlternatesFile), 0o755)
		editor.SetFile(packedShallowFile, 0o644, []byte(h.packedShallow))
	}
	if h.shallow != "" {
		editor.SetFile(".git/shallow", 0o644, []byte(h.shallow))
	}
	if packed := h.packed(); len(packed) > 0 {
		editor.SetFile(".git/packed-refs", 0o644, packed)
	}
	for name, target := range h.remoteHeads {
		if h.branches[target] != "" {
			editor.SetFile(".git/"+name, 0o644, []byte("ref: "+target+"\n"))
		}
	}
	return nil
}
