package checkout

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// historyDepth is how many commits the agents see: enough to learn a project's habits.
const historyDepth = "20"

// carriedSetting matches the settings that decide whether a file counts as modified, with their harmless values.
// Nothing else of a user's configuration enters a snapshot, or comes back out of one.
var carriedSetting = regexp.MustCompile(`(?m)^\t(autocrlf|eol|filemode|symlinks) = (true|false|input|lf|crlf|native)$`)

// store returns t's snapshot with a .git in which it is a clean checkout. The history is stored while takeFiles sets
// t.snapshot.
func (t *startingTree) store(ctx context.Context, repo repository, store snapshot.Store, cache string, takeFiles func(context.Context) error) (string, error) {
	var history string
	group, both := errgroup.WithContext(ctx)
	group.Go(func() error { return takeFiles(both) })
	group.Go(func() (err error) {
		history, err = storeHistory(both, repo, store, cache, t.commit)
		return aboutHistory(err)
	})
	if err := group.Wait(); err != nil {
		return "", err
	}
	id, err := t.withGitFolder(ctx, repo, store, history)
	return id, aboutHistory(err)
}

func aboutHistory(err error) error {
	if err != nil {
		return fmt.Errorf("prepare the history for the agents: %w", err)
	}
	return nil
}

func (t *startingTree) withGitFolder(ctx context.Context, repo repository, store snapshot.Store, history string) (string, error) {
	editor := snapshot.NewEditor(store, t.snapshot)
	if err := graft(ctx, store, editor, ".git", history, ""); err != nil {
		return "", err
	}
	editor.MakeFolder(".git/objects", 0o755)
	editor.MakeFolder(".git/refs/heads", 0o755)
	write := func(path string, content []byte) { editor.SetFile(".git/"+path, 0o644, content) }

	aside, remove, err := repo.aside()
	if err != nil {
		return "", err
	}
	defer remove()
	head := t.commit
	if len(t.uncommitted) > 0 {
		if repo, err = withOwnObjects(ctx, repo, aside.Dir); err != nil {
			return "", err
		}
		if head, err = t.packUncommitted(ctx, repo, store, editor, aside.Dir); err != nil {
			return "", err
		}
		aside = aside.WithEnv(ownObjectsEnv(aside.Dir))
	}
	index, err := t.makeIndex(ctx, aside, head)
	if err != nil {
		return "", err
	}
	config, err := agentConfig(ctx, repo)
	if err != nil {
		return "", err
	}
	excludes, err := t.excludes(ctx, repo)
	if err != nil {
		return "", err
	}
	write("index", index)
	write("config", config)
	write("info/exclude", excludes)
	write("HEAD", []byte("ref: refs/heads/"+t.branch+"\n"))
	if head != "" {
		write("refs/heads/"+t.branch, []byte(head+"\n"))
	}
	if len(t.submodules) > 0 {
		editor.SetFile(snapshot.SubmodulesFile, 0o644, snapshot.EncodeSubmodules(t.submodules))
	}
	return editor.Commit(ctx)
}

// storeHistory returns a snapshot with the objects and shallow file of commit's recent history.
func storeHistory(ctx context.Context, repo repository, store snapshot.Store, cache, commit string) (string, error) {
	if commit == "" {
		return "", nil
	}
	histories := filepath.Join(cache, "history")
	folder := filepath.Join(histories, commit)
	if _, err := os.Stat(folder); err != nil {
		unfinished := filepath.Join(histories, "unfinished")
		if err := os.RemoveAll(histories); err != nil {
			return "", err
		}
		if err := writeHistory(ctx, repo, commit, unfinished); err != nil {
			return "", err
		}
		if err := os.Rename(unfinished, folder); err != nil {
			return "", err
		}
	}
	return withStatCache(filepath.Join(histories, "files"), func(opts snapshot.Options) (string, error) {
		return snapshot.Capture(ctx, store, folder, opts)
	})
}

func writeHistory(ctx context.Context, repo repository, commit, folder string) error {
	repo.Repo = repo.WithEnv("GIT_NO_REPLACE_OBJECTS=1")
	log, err := repo.Run(ctx, "rev-list", "--parents", "--max-count="+historyDepth, commit, "--")
	if err != nil {
		return err
	}
	var commits []string
	parents := map[string][]string{}
	for line := range strings.Lines(log) {
		ids := strings.Fields(line)
		commits, parents[ids[0]] = append(commits, ids[0]), ids[1:]
	}
	var shallow strings.Builder
	for _, id := range commits {
		// One that shows no parent may be where the user's own shallow clone ends.
		if len(parents[id]) == 0 || slices.ContainsFunc(parents[id], func(parent string) bool { return !slices.Contains(commits, parent) }) {
			shallow.WriteString(id + "\n")
		}
	}
	if repo, err = withOwnObjects(ctx, repo, folder); err != nil {
		return err
	}
	if err := pack(ctx, repo.Repo, filepath.Join(folder, "objects", "pack"), append([]string{"--no-walk"}, commits...)...); err != nil {
		return err
	}
	// The path of the user's own objects is no part of the history.
	if err := os.RemoveAll(filepath.Join(folder, "objects", "info")); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, "shallow"), []byte(shallow.String()), 0o644)
}

// pack writes the objects of revisions to a pack in folder. Those that a partial clone lacks are left out.
// The repo is one from withOwnObjects, on folder's file system: git keeps its temporary files among its objects.
func pack(ctx context.Context, repo git.Repo, folder string, revisions ...string) error {
	objects, err := repo.Feed(ctx, "", slices.Concat([]string{"rev-list", "--objects", "--missing=allow-any"}, revisions, []string{"--"})...)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	// With one thread the pack is the same each time, so a store that has it need not get it again.
	_, err = repo.WithConfig("pack.writeReverseIndex=false", "pack.packSizeLimit=0", "pack.indexVersion=2").
		Feed(ctx, objects, "pack-objects", "--quiet", "--delta-base-offset", "--threads=1", filepath.Join(folder, "pack"))
	return err
}

func ownObjectsEnv(folder string) string {
	return "GIT_OBJECT_DIRECTORY=" + filepath.Join(folder, "objects")
}

// withOwnObjects returns repo with its new objects going under folder.
func withOwnObjects(ctx context.Context, repo repository, folder string) (repository, error) {
	objects, err := repo.Run(ctx, "rev-parse", "--path-format=absolute", "--git-path", "objects")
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
	head, err := committer{repo, store, t.submodules, time.Time{}}.commitPaths(ctx, t.commit, t.snapshot, t.uncommitted, uncommittedMessage)
	if err != nil || head == t.commit {
		return head, err
	}
	revisions := []string{head}
	if t.commit != "" {
		revisions = append(revisions, "^"+t.commit)
	}
	packs := filepath.Join(folder, "packs")
	// This pack is made again for every task, so it is not worth making small.
	if err := pack(ctx, repo.WithConfig("pack.window=0", "pack.compression=1"), packs, revisions...); err != nil {
		return "", err
	}
	id, err := snapshot.Capture(ctx, store, packs, snapshot.Options{Foreign: true})
	if err != nil {
		return "", err
	}
	files, err := snapshot.ReadDir(ctx, store, id, "")
	for _, file := range files {
		editor.Set(".git/objects/pack/"+string(file.Name), file)
	}
	return head, err
}

// makeIndex returns an index of head that passes over the files which the agents' git could not compare: those that a
// sparse checkout lacks, and those that go through a filter such as LFS.
func (t *startingTree) makeIndex(ctx context.Context, aside git.Repo, head string) ([]byte, error) {
	if err := readTree(ctx, aside, head); err != nil {
		return nil, err
	}
	hasAttributes := slices.ContainsFunc(t.files, func(path string) bool { return filepath.Base(path) == ".gitattributes" })
	if hasAttributes || len(t.absent) > 0 {
		tracked, err := aside.Feed(ctx, "", "ls-files", "-z")
		if err != nil {
			return nil, err
		}
		attributes, err := aside.Feed(ctx, tracked, "check-attr", "--cached", "-z", "--stdin", "filter")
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
		if err := updateIndex(ctx, aside, skipped, "--skip-worktree", "--stdin"); err != nil {
			return nil, err
		}
	}
	return os.ReadFile(indexBeside(aside.Dir))
}

func agentConfig(ctx context.Context, repo repository) ([]byte, error) {
	records, err := repo.Records(ctx, "config", "-z", "--type=bool-or-str", "--get-regexp", `^(core\.(autocrlf|eol|filemode|symlinks)|extensions\.objectformat)$`)
	if err != nil && git.ExitCode(err) != 1 {
		return nil, err
	}
	config := fmt.Appendf(nil, "[user]\n\tname = %s\n\temail = %s\n[gc]\n\tauto = 0\n[core]\n\tquotepath = false\n", authorName, authorEmail)
	for _, record := range records {
		line := "\t" + strings.Replace(strings.ToLower(strings.TrimPrefix(record, "core.")), "\n", " = ", 1)
		if carriedSetting.FindString(line) == line {
			config = append(config, line+"\n"...)
		}
	}
	if slices.Contains(records, "extensions.objectformat\nsha256") {
		config = append(config, "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"...)
	}
	return config, nil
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
