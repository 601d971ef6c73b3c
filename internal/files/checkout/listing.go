package checkout

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/files/secret"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

const gitlinkMode = "160000"

// listing is what git knows about a working tree and the repositories inside it. Paths are from its top.
type listing struct {
	files       []string
	uncommitted []string
	// ignored has a final slash on folders.
	ignored []string
	// secrets are untracked or newly staged files that hold credentials. They are among the ignored.
	secrets []string
	// leaks are tracked files whose uncommitted edits add a credential.
	leaks      []string
	submodules []snapshot.Submodule
	// absent is tracked files that a sparse checkout leaves out.
	absent []string
	// unfinished says why the working tree is not fit to start from, if it is not.
	unfinished error
}

type indexEntry struct {
	// tag is H for an ordinary file, S for one that git skips, and in lower case for one assumed unchanged.
	tag                byte
	mode, object, path string
}

func readIndex(ctx context.Context, repo git.Repo) ([]indexEntry, error) {
	records, err := repo.Records(ctx, "ls-files", "-z", "--stage", "-v")
	entries := make([]indexEntry, len(records))
	for i, record := range records {
		about, path, _ := strings.Cut(record, "\t")
		mode, rest, _ := strings.Cut(about[2:], " ")
		object, _, _ := strings.Cut(rest, " ")
		entries[i] = indexEntry{tag: about[0], mode: mode, object: object, path: path}
	}
	return entries, err
}

func list(ctx context.Context, repo repository) (*listing, error) {
	var (
		status []string
		index  []indexEntry
		group  errgroup.Group
	)
	group.Go(func() (err error) {
		status, err = repo.Records(ctx, "status", "--porcelain=v1", "-z", "--no-renames",
			"--untracked-files=all", "--ignored=matching", "--ignore-submodules=none")
		return err
	})
	group.Go(func() (err error) {
		index, err = readIndex(ctx, repo.Repo)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	l := &listing{files: make([]string, 0, len(index)), unfinished: checkNothingUnfinished(repo, index)}
	for _, entry := range index {
		l.files = append(l.files, entry.path)
		var err error
		if entry.mode == gitlinkMode {
			err = l.addRepository(ctx, repo, snapshot.Submodule{Path: entry.path, Commit: entry.object})
		} else if entry.tag != 'H' && entry.tag != 'M' {
			err = l.addUnwatched(ctx, repo, entry)
		}
		if err != nil {
			return nil, err
		}
	}
	// So far, only files that git status passes over are listed as uncommitted.
	edited, added := slices.Clone(l.uncommitted), []string(nil)
	installed := installFinder(repo.Dir, index)
	for _, record := range status {
		switch state, path := record[:2], record[3:]; {
		case state == "!!" || state == "??" && installed(path):
			l.ignored = append(l.ignored, path)
		case strings.Contains(state, "A"):
			l.uncommitted, added = append(l.uncommitted, path), append(added, path)
		case state != "??":
			l.uncommitted, edited = append(l.uncommitted, path), append(edited, path)
		case strings.HasSuffix(path, "/"):
			path = strings.TrimSuffix(path, "/")
			l.uncommitted = append(l.uncommitted, path)
			if err := l.addRepository(ctx, repo, snapshot.Submodule{Path: path}); err != nil {
				return nil, err
			}
		case secret.IsFile(os.DirFS(repo.Dir), path):
			l.ignored, l.secrets = append(l.ignored, path), append(l.secrets, snapshot.QuotePath(path))
		default:
			l.uncommitted, l.files = append(l.uncommitted, path), append(l.files, path)
		}
	}
	if err := l.leaveOutStagedSecrets(ctx, repo, added); err != nil {
		return nil, err
	}
	l.findLeaks(ctx, repo, edited)
	slices.Sort(l.uncommitted)
	l.uncommitted = slices.Compact(l.uncommitted)
	return l, nil
}

// installFinder returns a test for paths inside a virtualenv, a node_modules or a build tool's folder that has no
// tracked file. People often leave these out of .gitignore, and do not mean to upload and commit them.
func installFinder(root string, index []indexEntry) func(path string) bool {
	known := map[string]bool{}
	isInstall := func(folder string) bool {
		if !holdsAny(root, folder, "pyvenv.cfg", "CMakeCache.txt", ".rustc_info.json", "maven-status") && filepath.Base(folder) != "node_modules" {
			return false
		}
		return !slices.ContainsFunc(index, func(entry indexEntry) bool { return pathname.Within(entry.path, folder) })
	}
	return func(path string) bool {
		for end, c := range []byte(path) {
			if c != '/' {
				continue
			}
			if _, seen := known[path[:end]]; !seen {
				known[path[:end]] = isInstall(path[:end])
			}
			if known[path[:end]] {
				return true
			}
		}
		return false
	}
}

// addUnwatched looks at a file that git status passes over, so that an edit to it is not uploaded unnamed.
func (l *listing) addUnwatched(ctx context.Context, repo repository, entry indexEntry) error {
	info, err := os.Lstat(filepath.Join(repo.Dir, entry.path))
	if err != nil {
		l.absent = append(l.absent, entry.path)
		return nil
	}
	if !info.Mode().IsRegular() {
		return nil
	}
	object, err := repo.Run(ctx, "hash-object", "--", entry.path)
	if object != entry.object {
		l.uncommitted = append(l.uncommitted, entry.path)
	}
	return err
}

// openInner opens the repository whose top is at path, if it is checked out.
func openInner(ctx context.Context, outer repository, path string) (inner repository, ok bool, err error) {
	folder := filepath.Join(outer.Dir, path)
	if _, err := os.Lstat(filepath.Join(folder, ".git")); err != nil {
		return repository{}, false, nil
	}
	inner, err = open(ctx, folder)
	return inner, err == nil && inner.Dir == folder, err
}

func (l *listing) addRepository(ctx context.Context, outer repository, submodule snapshot.Submodule) error {
	repo, checkedOut, err := openInner(ctx, outer, submodule.Path)
	if err != nil {
		return err
	}
	if checkedOut {
		inner, err := list(ctx, repo)
		if err != nil {
			return err
		}
		l.unfinished = cmp.Or(l.unfinished, inner.unfinished)
		for _, path := range inner.files {
			l.files = append(l.files, submodule.Path+"/"+path)
		}
		for _, path := range inner.ignored {
			l.ignored = append(l.ignored, submodule.Path+"/"+path)
		}
		for _, path := range inner.leaks {
			l.leaks = append(l.leaks, submodule.Path+"/"+path)
		}
		for _, path := range inner.secrets {
			l.secrets = append(l.secrets, snapshot.QuotePath(submodule.Path+"/"+snapshot.UnquotePath(path)))
		}
		if submodule.Commit != "" {
			submodule.Commit, err = repo.resolve(ctx, "HEAD")
			if err != nil {
				return err
			}
		}
	} else if info, err := os.Lstat(filepath.Join(outer.Dir, submodule.Path)); err != nil || !info.IsDir() {
		l.absent = append(l.absent, submodule.Path)
		return nil
	}
	l.submodules = append(l.submodules, submodule)
	return nil
}
