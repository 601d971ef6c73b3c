package checkout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// AlternatesFile is where an executor names the folder of a lent history. It is no part of a snapshot.
const AlternatesFile = ".git/objects/info/alternates"

const (
	// maxLentPacks bounds how many packs git has to search. A history that would have more is packed anew.
	maxLentPacks = 50
	// maxReuseTries bounds the search for a history to build on, each step of which runs git.
	maxReuseTries = 16
	lentLifetime  = 7 * 24 * time.Hour
)

// LentHistory is a folder whose objects/ holds the history of some commits, and no other object. A checkout's own
// objects cannot be lent, since `git cat-file --batch-all-objects` would show its stashes and other branches.
//
// A checkout's lent histories are siblings, and share packs by hard links. So only the first costs more than the
// commits that are new.
type LentHistory struct {
	Dir     string
	commits []string
}

// NewLentHistory names the history of commits in a cache that belongs to one checkout.
func NewLentHistory(cache string, commits []string) (LentHistory, error) {
	if len(commits) == 0 || slices.ContainsFunc(commits, func(id string) bool { return !commitForm().MatchString(id) }) {
		return LentHistory{}, fmt.Errorf("%.200q is not a list of commit ids", commits)
	}
	commits = slices.Compact(slices.Clone(commits))
	return LentHistory{filepath.Join(cache, digest(commits...)), commits}, nil
}

// ReadyFile appears once the objects are all there. It lists the commits.
func (h LentHistory) ReadyFile() string { return filepath.Join(h.Dir, "commits") }

// Ready reports whether the history has been filled, and marks it as used.
func (h LentHistory) Ready() bool { return os.Chtimes(h.ReadyFile(), time.Now(), time.Now()) == nil }

func (h LentHistory) packs() string { return filepath.Join(h.Dir, "objects", "pack") }

// Fill copies the objects from the checkout at dir. Only one Fill may run in a cache at a time.
func (h LentHistory) Fill(ctx context.Context, dir string) error {
	if h.Ready() {
		return nil
	}
	cache := filepath.Dir(h.Dir)
	scratch := filepath.Join(cache, "unfinished")
	repo, err := open(ctx, dir)
	if err == nil {
		err = os.RemoveAll(scratch)
	}
	if err == nil {
		repo, err = forPacking(ctx, repo, scratch)
	}
	if err != nil {
		return err
	}
	// Searching for deltas is most of the cost of packing. Those that the checkout has are kept.
	repo.Repo = repo.WithEnv("GIT_NO_REPLACE_OBJECTS=1").WithConfig("pack.window=0")
	// The first commit's history gets packs of its own, which stay of use when the user changes branches.
	trunk := LentHistory{filepath.Join(cache, digest(h.commits[0])), h.commits[:1]}
	for _, step := range []LentHistory{trunk, h} {
		if !step.Ready() {
			if err := step.fill(ctx, repo, filepath.Join(scratch, filepath.Base(step.Dir))); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(scratch)
}

func (h LentHistory) fill(ctx context.Context, repo repository, scratch string) error {
	earlier := h.findEarlier(ctx, repo)
	if err := packObjects(ctx, repo.Repo, scratch, revisionLines(h.commits, earlier.commits), "--revs", "--missing=allow-any", "--non-empty"); err != nil {
		return err
	}
	// An earlier attempt may have been cut short.
	if err := errors.Join(os.RemoveAll(h.packs()), os.MkdirAll(h.packs(), 0o755)); err != nil {
		return err
	}
	sources := []string{scratch}
	if earlier.Dir != "" {
		sources = append(sources, earlier.packs())
	}
	for _, source := range sources {
		files, err := os.ReadDir(source)
		for i := 0; i < len(files) && err == nil; i++ {
			err = os.Link(filepath.Join(source, files[i].Name()), filepath.Join(h.packs(), files[i].Name()))
			if errors.Is(err, fs.ErrExist) {
				err = nil
			}
		}
		if err != nil {
			return err
		}
	}
	list := filepath.Join(scratch, "commits")
	if err := os.WriteFile(list, []byte(revisionLines(h.commits, nil)), 0o644); err != nil {
		return err
	}
	return os.Rename(list, h.ReadyFile())
}

// findEarlier returns a recently used sibling that is wholly part of h, or none. It removes those long unused.
func (h LentHistory) findEarlier(ctx context.Context, repo repository) LentHistory {
	var siblings []LentHistory
	used, size := map[string]time.Time{}, map[string]int{}
	entries, _ := os.ReadDir(filepath.Dir(h.Dir))
	for _, entry := range entries {
		sibling := LentHistory{Dir: filepath.Join(filepath.Dir(h.Dir), entry.Name())}
		info, err := os.Stat(sibling.ReadyFile())
		if err != nil {
			continue
		} else if time.Since(info.ModTime()) > lentLifetime {
			// The mark goes first, so that a half-removed history is not taken for a whole one.
			if os.Remove(sibling.ReadyFile()) == nil {
				_ = os.RemoveAll(sibling.Dir)
			}
			continue
		}
		list, _ := os.ReadFile(sibling.ReadyFile())
		files, _ := os.ReadDir(sibling.packs())
		sibling.commits = strings.Fields(string(list))
		if len(sibling.commits) > 0 && len(files) < 2*maxLentPacks {
			siblings = append(siblings, sibling)
			used[sibling.Dir], size[sibling.Dir] = info.ModTime(), len(files)
		}
	}
	slices.SortFunc(siblings, func(a, b LentHistory) int { return used[b.Dir].Compare(used[a.Dir]) })
	siblings = siblings[:min(len(siblings), maxReuseTries)]
	// One with more packs was probably built on the others.
	slices.SortStableFunc(siblings, func(a, b LentHistory) int { return size[b.Dir] - size[a.Dir] })
	for _, sibling := range siblings {
		if extra, err := repo.Feed(ctx, revisionLines(sibling.commits, h.commits), "rev-list", "--max-count=1", "--stdin"); err == nil && extra == "" {
			return sibling
		}
	}
	return LentHistory{}
}
