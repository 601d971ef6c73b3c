package checkout

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// carriedSetting matches the settings that decide whether a file counts as modified, with their harmless values.
// Nothing else of a user's configuration enters a snapshot, or comes back out of one.
var carriedSetting = lazyregexp.New(`(?m)^\t(autocrlf|eol|filemode|symlinks) = (true|false|input|lf|crlf|native)$`)

// store returns t's snapshot with a .git in which it is a clean checkout. The history is stored while takeFiles sets
// t.snapshot.
func (t *startingTree) store(ctx context.Context, repo repository, store snapshot.Store, cache string, takeFiles func(context.Context) error) (string, error) {
	group, both := errgroup.WithContext(ctx)
	group.Go(func() error { return takeFiles(both) })
	group.Go(func() (err error) {
		t.history, err = t.storeHistory(both, repo, store, cache)
		return aboutHistory(err)
	})
	if err := group.Wait(); err != nil {
		return "", err
	}
	id, err := t.withGitFolder(ctx, repo, store)
	return id, aboutHistory(err)
}

func aboutHistory(err error) error {
	if err != nil {
		return fmt.Errorf("prepare the history for the agents: %w", err)
	}
	return nil
}

func (t *startingTree) withGitFolder(ctx context.Context, repo repository, store snapshot.Store) (string, error) {
	editor := snapshot.NewEditor(store, t.snapshot)
	if err := t.history.write(ctx, store, editor); err != nil {
		return "", err
	}
	editor.MakeFolder(".git/refs/heads", 0o755)
	write := func(path string, content []byte) { editor.SetFile(".git/"+path, 0o644, content) }

	scratch, remove, err := repo.scratch()
	if err != nil {
		return "", err
	}
	defer remove()
	head := t.commit
	if len(t.uncommitted) > 0 {
		repo, err = withOwnObjects(ctx, repo, scratch.Dir)
		if err != nil {
			return "", err
		}
		head, err = t.packUncommitted(ctx, repo, store, editor, scratch.Dir)
		if err != nil {
			return "", err
		}
		scratch = scratch.WithEnv(ownObjectsEnv(scratch.Dir))
	}
	index, err := t.makeIndex(ctx, scratch, head)
	if err != nil {
		return "", err
	}
	config, partial, err := agentConfig(ctx, repo)
	if err != nil {
		return "", err
	}
	excludes, err := t.excludes(ctx, repo)
	if err != nil {
		return "", err
	}
	write("index", index)
	write("config", append(config, t.history.upstreamConfig(t.branch)...))
	write("info/exclude", excludes)
	write("HEAD", []byte("ref: refs/heads/"+t.branch+"\n"))
	if head != "" {
		write("refs/heads/"+t.branch, []byte(head+"\n"))
	}
	if partial {
		editor.SetFile(partialFile, 0o644, nil)
	}
	if len(t.submodules) > 0 {
		editor.SetFile(snapshot.SubmodulesFile, 0o644, snapshot.EncodeSubmodules(t.submodules))
	}
	return editor.Commit(ctx)
}

func ownObjectsEnv(folder string) string {
	return "GIT_OBJECT_DIRECTORY=" + filepath.Join(folder, "objects")
}

func (r repository) objectFolder(ctx context.Context) (string, error) {
	return r.Run(ctx, "rev-parse", "--path-format=absolute", "--git-path", "objects")
}

// withOwnObjects returns repo with its new objects going under folder.
func withOwnObjects(ctx context.Context, repo repository, folder string) (repository, error) {
	objects, err := repo.objectFolder(ctx)
	if err != nil {
		return repo, err
	}
	info := filepath.Join(folder, "objects", "info")
	if err := os.MkdirAll(info, 0o700); err != nil {
		return repo, err
	}
	repo.Repo = repo.WithEnv(ownObjectsEnv(folder))
	return repo, os.WriteFile(filepath.Join(info, "alternates"), []byte(objects+"\n"), 0o600)
}

// packUncommitted adds to the agents' history a commit of the uncommitted work, so that their diffs show only their own.
func (t *startingTree) packUncommitted(ctx context.Context, repo repository, store snapshot.Store, editor *snapshot.Editor, folder string) (string, error) {
	// These objects are made again for every task, so they are not worth making small. The store compresses them.
	repo.Repo = repo.WithConfig("core.looseCompression=0", "pack.compression=0", "pack.window=0")
	head, err := committer{repo, store, t.submodules, time.Time{}}.commitPaths(ctx, t.commit, t.snapshot, t.uncommitted, uncommittedMessage)
	if err != nil || head == t.commit {
		return head, err
	}
	packs := filepath.Join(folder, "packs")
	if err := pack(ctx, repo.Repo, packs, []string{head}, strings.Fields(t.commit)); err != nil {
		return "", err
	}
	id, err := snapshot.Capture(ctx, store, packs, snapshot.Options{Foreign: true})
	if err != nil {
		return "", err
	}
	return head, addPacks(ctx, store, editor, ".git/objects/pack/", id)
}

// makeIndex returns an index of head that passes over the files which the agents' git could not compare: those that a
// sparse checkout lacks, and those that go through a filter such as LFS.
func (t *startingTree) makeIndex(ctx context.Context, scratch git.Repo, head string) ([]byte, error) {
	if err := readTree(ctx, scratch, head); err != nil {
		return nil, err
	}
	hasAttributes := slices.ContainsFunc(t.files, func(path string) bool { return filepath.Base(path) == ".gitattributes" })
	if hasAttributes || len(t.absent) > 0 {
		tracked, err := scratch.Feed(ctx, "", "ls-files", "-z")
		if err != nil {
			return nil, err
		}
		attributes, err := scratch.Feed(ctx, tracked, "check-attr", "--cached", "-z", "--stdin", "filter")
		if err != nil {
			return nil, err
		}
		slices.Sort(t.absent)
		var skipped []string
		for record := range slices.Chunk(git.Split(attributes), 3) {
			if _, absent := slices.BinarySearch(t.absent, record[0]); absent || record[2] != "unspecified" && record[2] != "unset" {
				skipped = append(skipped, record[0])
			}
		}
		if err := updateIndex(ctx, scratch, skipped, "--skip-worktree", "--stdin"); err != nil {
			return nil, err
		}
	}
	return os.ReadFile(indexBeside(scratch.Dir))
}

// agentConfig also reports whether repo is a partial clone.
func agentConfig(ctx context.Context, repo repository) (config []byte, partial bool, err error) {
	records, err := repo.Records(ctx, "config", "-z", "--type=bool-or-str", "--get-regexp", `^(core\.(autocrlf|eol|filemode|symlinks)|extensions\.objectformat|remote\..*\.promisor)$`)
	if err != nil && git.ExitCode(err) != 1 {
		return nil, false, err
	}
	config = fmt.Appendf(nil, "[user]\n\tname = %s\n\temail = %s\n[gc]\n\tauto = 0\n[core]\n\tquotepath = false\n", authorName, authorEmail)
	for _, record := range records {
		partial = partial || strings.HasSuffix(record, ".promisor\ntrue")
		line := "\t" + strings.Replace(strings.ToLower(strings.TrimPrefix(record, "core.")), "\n", " = ", 1)
		if carriedSetting().FindString(line) == line {
			config = append(config, line+"\n"...)
		}
	}
	if slices.Contains(records, "extensions.objectformat\nsha256") {
		config = append(config, "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"...)
	}
	return config, partial, nil
}

// excludes returns the ignore rules that the user keeps outside the working tree.
func (t *startingTree) excludes(ctx context.Context, repo repository) ([]byte, error) {
	personal, err := repo.Run(ctx, "config", "--type=path", "--default=", "core.excludesFile")
	if err != nil {
		return nil, err
	}
	local, err := repo.Run(ctx, "rev-parse", "--path-format=absolute", "--git-path", "info/exclude")
	if err != nil {
		return nil, err
	}
	configHome := cmp.Or(repo.Getenv("XDG_CONFIG_HOME"), filepath.Join(repo.Getenv("HOME"), ".config"))
	var rules []byte
	for _, file := range []string{cmp.Or(personal, filepath.Join(configHome, "git", "ignore")), local} {
		if !filepath.IsAbs(file) {
			file = filepath.Join(repo.Dir, file)
		}
		if text, err := os.ReadFile(file); err == nil {
			rules = append(append(rules, strings.TrimPrefix(string(text), "\ufeff")...), '\n')
		}
	}
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?")
	for _, nested := range t.submodules {
		if nested.Commit == "" {
			rules = append(rules, "/"+escape.Replace(nested.Path)+"/\n"...)
		}
	}
	return rules, nil
}
