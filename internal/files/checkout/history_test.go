package checkout

import (
	"crypto/sha1"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// clonedProject is a clone on the branch work, which has an upstream. Origin's default branch, trunk, has moved on.
const clonedProject = `echo 0 >file.txt; commit; git tag -am v1 v1; git tag blob HEAD:file.txt
for i in $(seq 22); do echo $i >>file.txt; git commit -qam $i; done; git tag v2 HEAD~21
git checkout -qb work; echo pushed >pushed; commit
git checkout -qb other trunk; echo private-branch >x; commit; git tag -am private-tag side
git checkout -q trunk; echo later >later; commit later; git tag v3
git clone -q . ../clone; cd ../clone; git checkout -q work; echo mine >>file.txt; commit
echo private-stash >>file.txt; git stash -q; git gc -q
`

// everyObject prints all that a repository stores, whether or not a ref leads to it.
const everyObject = "git cat-file --batch-all-objects --batch | tr -d '\\000'"

// lendTo does the executor's part.
func (k *task) lendTo(cache, dir string) LentHistory {
	k.t.Helper()
	history, err := NewLentHistory(cache, k.source.Local.History.GetCommits())
	require.NoError(k.t, err)
	require.NoError(k.t, history.Fill(k.t.Context(), dir))
	require.NoError(k.t, os.WriteFile(filepath.Join(k.copy, AlternatesFile), []byte(history.Dir+"/objects\n"), 0o644))
	return history
}

func TestGitAnswersAsInTheCheckout(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, clonedProject)
	before := userState(t, dir)
	const questions = `git describe; git describe --tags; git blame file.txt; git diff origin/trunk; git diff trunk...; git status -sb
git log --format=%H @{upstream}.. origin/HEAD; git rev-list --count HEAD; git rev-parse --is-shallow-repository; git fsck --no-dangling`
	for _, lend := range []bool{false, true} {
		k := startTask(t, dir, ImportOptions{LendHistory: lend})
		if lend {
			require.Equal(t, "20", sh(t, k.copy, "git cat-file --batch-all-objects --batch-check | grep -c commit"), "the upload does not grow with the history")
			k.lendTo(t.TempDir(), dir)
		}
		assert.Equal(t, sh(t, dir, questions), sh(t, k.copy, questions))
		assert.Equal(t, "trunk work origin/HEAD origin/trunk origin/work v1 v2 v3", sh(t, k.copy, "echo $(git for-each-ref --format='%(refname:lstrip=2)')"))
		assert.NotContains(t, sh(t, k.copy, everyObject), "private-")
		assert.Empty(t, HistoryNote(os.DirFS(k.copy)))

		// A bundle is made from the snapshot alone.
		repo, remove, err := openHistory(t.Context(), k.store, k.source.Snapshot)
		require.NoError(t, err)
		sh(t, repo.Dir, "git rev-list --objects "+k.source.Checkout.Commit)
		remove()
	}
	assert.Contains(t, sh(t, dir, everyObject), "private-stash")
	assert.Equal(t, before, userState(t, dir))
}

func TestLaterCommitsCanBeHidden(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, clonedProject)
	check := func(k *task) {
		t.Helper()
		assert.NotRegexp(t, "later|private-", sh(t, k.copy, everyObject))
		assert.Equal(t, "v1\nv2\n"+sh(t, dir, "git rev-parse origin/trunk^"), sh(t, k.copy, "git tag; git rev-parse origin/trunk"))
	}
	// An earlier task has left the later commits in the caches.
	imports, histories := t.TempDir(), t.TempDir()
	startTask(t, dir, ImportOptions{LendHistory: true, CacheDir: imports}).lendTo(histories, dir)
	for _, opts := range []ImportOptions{{Ref: "work"}, {HideLater: true}, {HideLater: true, LendHistory: true}} {
		opts.CacheDir = imports
		k := startTask(t, dir, opts)
		if opts.LendHistory {
			k.lendTo(histories, dir)
		}
		check(k)
	}
	remote, _ := serve(t, filepath.Join(dir, "../repo"))
	store := &snapshot.MemoryStore{}
	id, _, err := Clone(t.Context(), store, remote, "work")
	require.NoError(t, err)
	k := taskOn(t, store, &harnessv1.Source{Snapshot: id})
	check(k)
	assert.Equal(t, sh(t, dir, "git describe origin/work"), sh(t, k.copy, "git describe"))
}

func TestALentHistoryCostsOnlyItsNewCommits(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, clonedProject)
	imports, histories := t.TempDir(), t.TempDir()
	packed := map[string]bool{}
	// next returns the task after a change, and how many objects had to be copied for it.
	next := func(change string) (k *task, copied int) {
		sh(t, dir, change)
		k = startTask(t, dir, ImportOptions{LendHistory: true, CacheDir: imports})
		indexes, _ := filepath.Glob(k.lendTo(histories, dir).packs() + "/*.idx")
		for _, index := range indexes {
			if !packed[filepath.Base(index)] {
				copied += len(strings.Split(sh(t, dir, "git show-index <"+index), "\n"))
			}
			packed[filepath.Base(index)] = true
		}
		sh(t, k.copy, "git fsck")
		return k, copied
	}
	_, copied := next("true")
	assert.Greater(t, copied, 60)
	k, copied := next("echo only-on-work >new; commit; git tag v4")
	assert.Equal(t, 3, copied)
	assert.Equal(t, "v4", sh(t, k.copy, "git describe --tags"))
	k, copied = next("git checkout -q trunk")
	assert.Zero(t, copied)
	assert.NotContains(t, sh(t, k.copy, everyObject), "only-on-work")
	assert.Equal(t, "v1\nv2\nv3", sh(t, k.copy, "git tag"))
}

func TestTheModelIsToldWhereHistoryIsMissing(t *testing.T) {
	t.Parallel()
	const clone = `for i in $(seq 25); do echo $i >file.txt; commit; done; git config uploadpack.allowFilter true; git clone -q "file://$PWD" ../clone `
	for setup, note := range map[string]string{clone + "--depth 23; cd ../clone": "history is cut", clone + "--filter=blob:none; cd ../clone": "partial clone"} {
		dir := newRepository(t, setup)
		for _, lend := range []bool{false, true} {
			k := startTask(t, dir, ImportOptions{LendHistory: lend})
			if lend {
				k.lendTo(t.TempDir(), dir)
			}
			assert.Contains(t, HistoryNote(os.DirFS(k.copy)), note)
			assert.Equal(t, sh(t, dir, "git log --format=%H"), sh(t, k.copy, "git log --format=%H"))
		}
	}
}

func TestAHistoryTooLargeToUploadIsCutAtItsLatestTag(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, `git config core.compression 0; head -c 34000000 /dev/zero >large; commit; git tag v1; git rm -q large; commit; git tag v2
for i in $(seq 22); do git commit -q --allow-empty -m $i; done`)
	opts := ImportOptions{CacheDir: t.TempDir()}
	k := startTask(t, dir, opts)
	assert.Equal(t, sh(t, dir, "git describe --tags")+"\nv2", sh(t, k.copy, "git fsck; git describe --tags; git tag"))
	assert.Contains(t, HistoryNote(os.DirFS(k.copy)), "history is cut")
	assert.Equal(t, k.source.Snapshot, startTask(t, dir, opts).source.Snapshot)

	sh(t, dir, "git checkout -q --orphan small; git branch -qD trunk; for i in $(seq 21); do git commit -q --allow-empty -m small$i; done")
	assert.Empty(t, HistoryNote(os.DirFS(startTask(t, dir, opts).copy)), "what the cache says of one history does not cut another")
}

func TestANewCommitLeavesTheLargePackAsItIs(t *testing.T) {
	t.Parallel()
	// The commit with the lowest id is the anchor.
	const lowest = `[ $(git rev-list HEAD | sort | head -n 1) = $(git rev-parse HEAD) ]`
	for _, commits := range []int{1, recentCommits + 1} {
		dir, opts := newRepository(t, fmt.Sprintf("for i in $(seq %d); do echo $i >file.txt; commit; done", commits)), ImportOptions{CacheDir: t.TempDir()}
		sh(t, dir, "git update-ref HEAD "+commitWithLowID(t, dir))
		packs := func() []string {
			return strings.Fields(sh(t, startTask(t, dir, opts).copy, "git fsck --strict >&2; ls .git/objects/pack/*.pack"))
		}
		before := packs()
		sh(t, dir, "echo new >new.txt; commit; n=0; while "+lowest+"; do n=$((n + 1)); git commit -q --amend -m $n; done")
		after := packs()
		assert.Len(t, after, 2)
		assert.True(t, slices.ContainsFunc(after, func(name string) bool { return slices.Contains(before, name) }))
	}
}

// commitWithLowID stores a child of HEAD whose id is lower than any other commit's.
func commitWithLowID(t *testing.T, dir string) string {
	ids := strings.Fields(sh(t, dir, "git rev-parse HEAD^{tree} HEAD; git rev-list HEAD | sort | head -n 1"))
	for n := 0; ; n++ {
		text := fmt.Sprintf("tree %s\nparent %s\nauthor A <a@example.com> 2000000000 +0000\ncommitter A <a@example.com> 2000000000 +0000\n\n%d\n", ids[0], ids[1], n)
		if fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "commit %d\x00%s", len(text), text))) < ids[2] {
			return sh(t, dir, "printf '"+text+"' | git hash-object -t commit -w --stdin")
		}
	}
}

func TestAnUnfinishedOperationIsRefusedByName(t *testing.T) {
	t.Parallel()
	const diverged = `echo 1 >a; commit; git checkout -qb side; echo side >a; commit; git checkout -q trunk; echo 2 >a; commit; echo 3 >a; commit; `
	for script, want := range map[string]string{
		"git merge side":                             "unfinished merge",
		"git merge side || git add a":                "unfinished merge",
		"git rebase side":                            "unfinished rebase",
		"git rebase --apply side":                    "unfinished rebase",
		"git cherry-pick side":                       "unfinished cherry-pick",
		"git revert HEAD^":                           "unfinished revert",
		"git format-patch -1 --stdout side | git am": "unfinished am",
		"git merge --squash side":                    `unresolved conflict in "a"`,
		"git worktree add -qb w ../linked; cd ../linked; git merge side":       "unfinished merge",
		"git clone -q . inner; (cd inner; git merge origin/side)":              "inner has an unfinished merge",
		"echo 4 >a; git stash -q; git checkout -q side; git stash pop --quiet": `unresolved conflict in "a"`,
	} {
		dir := newRepository(t, diverged+script+" || true")
		_, err := Import(t.Context(), dir, &snapshot.MemoryStore{}, ImportOptions{})
		assert.ErrorContains(t, err, want, script)
		startTask(t, dir, ImportOptions{Ref: "HEAD"})
	}
}
