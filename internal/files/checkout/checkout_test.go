package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	threeLines    = `printf 'one\ntwo\nthree\n' >file.txt; commit first; echo other >other.txt; commit second; `
	editOneLine   = `sed s/two/2/ file.txt >edited; mv edited file.txt; `
	withSubmodule = threeLines + `(mkdir ../lib; cd ../lib; git init -q; echo lib >lib.txt; commit); git submodule add -q ../lib lib; commit; `
	withLFS       = `git lfs install --local; git lfs track '*.bin'; echo large >data.bin; ` + threeLines
	checkOutAgain = `rm file.txt; git checkout -q file.txt; `
)

func TestOneLineEditIsOneLineDiff(t *testing.T) {
	for name, test := range map[string]struct{ setup, agentSees string }{
		"ordinary":         {setup: threeLines},
		"subfolder":        {setup: threeLines + `mkdir -p a/b; cd a/b`},
		"detached":         {setup: threeLines + `git checkout -q --detach`},
		"long history":     {threeLines + `for i in $(seq 21); do git commit -q --allow-empty -m $i; done`, `test $(git rev-list --count HEAD) = 23`},
		"linked worktree":  {setup: threeLines + `git worktree add -q ../linked; cd ../linked`},
		"shallow":          {setup: threeLines + `git clone -q --depth 1 "file://$PWD" ../shallow; cd ../shallow`},
		"partial":          {setup: threeLines + `git rm -q other.txt; commit; git config uploadpack.allowFilter true; git clone -q --filter=blob:none "file://$PWD" ../partial; cd ../partial`},
		"sparse":           {setup: `mkdir out; echo x >out/x; ` + threeLines + `git sparse-checkout set --sparse-index in`},
		"split index":      {setup: `git config core.splitIndex true; ` + threeLines},
		"sha256":           {setup: `rm -rf .git; git init -q --object-format=sha256; ` + threeLines},
		"submodule":        {withSubmodule, `grep -q lib lib/lib.txt`},
		"absent submodule": {setup: withSubmodule + `git clone -q . ../clone; cd ../clone`},
		"LFS":              {withLFS, `grep -q large data.bin`},
		"autocrlf":         {threeLines + `git config core.autocrlf true; ` + checkOutAgain, `grep -q "$(printf '\r')" file.txt`},
		"eol attribute":    {`echo '*.txt text eol=crlf' >.gitattributes; ` + threeLines + checkOutAgain, `grep -q "$(printf '\r')" file.txt`},
		"committed CRLF":   {setup: `printf 'one\r\ntwo\r\nthree\r\n' >file.txt; commit; echo '* text=auto' >.gitattributes; git add .gitattributes; git commit -qm rules`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := newRepository(t, test.setup)
			before := userState(t, dir)
			for _, ref := range []string{"", "HEAD"} {
				k := startTask(t, dir, ImportOptions{Ref: ref})
				require.Empty(t, k.source.Checkout.Uncommitted)
				require.Empty(t, sh(t, k.copy, "git status --short; git diff; git log >/dev/null\n"+test.agentSees))
				result := k.finish(editOneLine)
				require.Equal(t, "1\t1\tfile.txt", sh(t, k.copy, "git diff --numstat"))

				branch := k.deliver(dir, result)
				require.Equal(t, "1\t1\tfile.txt", sh(t, dir, "git diff --numstat HEAD pi-harness/t1"))
				require.Equal(t, sh(t, dir, "git rev-parse HEAD"), sh(t, dir, "git rev-parse "+branch.Commit+"^"))
			}
			require.Equal(t, before, userState(t, dir))
		})
	}
}

func TestFilesComeBackByteForByte(t *testing.T) {
	t.Parallel()
	const write = `printf 'a\r\nb\r\n' >$1crlf; printf '\357\273\277x\n' >$1bom; printf '\326\320\316\304' >$1gbk; printf x >$1unended
echo x >$1tool; chmod +x $1tool; echo x >"$1中文 name"; echo x >"$1-dash*"; ln -s gbk $1link
`
	dir := newRepository(t, `set -- old/; mkdir old; `+write+`commit`)
	k := startTask(t, dir, ImportOptions{})
	result := k.finish(`set -- new/; mkdir new; ` + write + `diff -r old new`)
	k.deliver(dir, result)
	require.Equal(t, sh(t, dir, "git rev-parse HEAD:old HEAD:old"), sh(t, dir, "git rev-parse pi-harness/t1:old pi-harness/t1:new"))

	tree, err := snapshot.GitTree(t.Context(), k.store, result.Snapshot)
	require.NoError(t, err)
	require.Equal(t, sh(t, dir, "git rev-parse pi-harness/t1^{tree}"), tree)
}

func TestUncommittedWorkIsNamedAndCommittedApart(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, `printf '.env\n' >.gitignore; echo 1 >staged; echo 1 >hidden; echo 1 >becomes-folder; `+threeLines+`
echo four >>file.txt; rm other.txt; echo 2 >staged; git add staged; echo new >'new file'; echo KEY=1 >.env
git update-index --assume-unchanged hidden; echo 2 >hidden; rm becomes-folder; mkdir becomes-folder; echo 1 >becomes-folder/a; echo KEY=1 >becomes-folder/.env`)
	before := userState(t, dir)
	uncommitted := []string{"becomes-folder", "becomes-folder/a", "file.txt", "hidden", "new file", "other.txt", "staged"}

	store, declined := &countingStore{}, errors.New("declined")
	_, err := Import(t.Context(), dir, store, ImportOptions{OnUncommitted: func(paths []string) error {
		require.Equal(t, uncommitted, paths)
		return declined
	}})
	require.ErrorIs(t, err, declined)
	require.Zero(t, store.put.Load())

	k := startTask(t, dir, ImportOptions{})
	require.Empty(t, sh(t, k.copy, "git status --short; git fsck --no-dangling; find . -name .env"))
	require.Equal(t, k.source.Snapshot, startTask(t, dir, ImportOptions{}).source.Snapshot)
	require.Equal(t, before, userState(t, dir))

	sh(t, dir, "echo later >>file.txt")
	k.deliver(dir, k.finish(editOneLine+"commit"))
	require.Equal(t, "Do the task\nUncommitted work that the task started from\nsecond", sh(t, dir, "git log -3 --format=%s pi-harness/t1"))
	require.Equal(t, "1\t1\tfile.txt", sh(t, dir, "git diff --numstat pi-harness/t1^ pi-harness/t1"))
	require.Equal(t, "D\tbecomes-folder\nA\tbecomes-folder/a\nM\tfile.txt\nM\thidden\nA\tnew file\nD\tother.txt\nM\tstaged",
		sh(t, dir, "git diff --no-renames --name-status HEAD pi-harness/t1^"))
	require.Equal(t, "one\n2\nthree\nfour", sh(t, dir, "git show pi-harness/t1:file.txt"))

	atRef := startTask(t, dir, ImportOptions{Ref: "HEAD^"})
	require.Equal(t, "one\ntwo\nthree", sh(t, atRef.copy, "cat file.txt; test ! -e other.txt; test ! -e 'new file'"))
}

func TestNothingOfTheUsersSetupIsUploadedOrRun(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, threeLines+`git remote add origin https://user:hunter2@example.invalid/r; git config alias.x hunter2
git checkout -qb private; echo hunter2 >secret; commit; git checkout -q trunk
for hook in post-index-change reference-transaction; do printf '#!/bin/sh\n# hunter2\ntouch "%s/../ran"\n' "$PWD" >.git/hooks/$hook; chmod +x .git/hooks/$hook; done
echo scratch >>.git/info/exclude`)
	k := startTask(t, dir, ImportOptions{})
	require.Equal(t, "0", sh(t, k.copy, `{ grep -rl hunter2 .; git cat-file --batch-all-objects --batch; } | grep -ac hunter2 || true`))
	k.deliver(dir, k.finish(editOneLine+`echo x >scratch; git config core.fsmonitor "touch `+dir+`/../ran"`))
	require.Equal(t, "file.txt", sh(t, dir, "git diff-tree -r --name-only HEAD pi-harness/t1"))
	require.NoFileExists(t, filepath.Join(dir, "..", "ran"))
}

func TestLFSContentIsDeliveredAsAPointer(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, withLFS+"echo mine >mine.bin")
	k := startTask(t, dir, ImportOptions{})
	require.Empty(t, sh(t, k.copy, "git status --short"))
	k.deliver(dir, k.finish("echo larger >data.bin"))
	require.Contains(t, sh(t, dir, "git show pi-harness/t1:data.bin"), "oid sha256:")
	require.Equal(t, "larger\nmine", sh(t, dir, "for f in data mine; do git cat-file --filters pi-harness/t1:$f.bin; done"))
}

func TestEditInsideASubmoduleIsRefusedByName(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, withSubmodule+`(cd lib; echo more >>lib.txt; commit); mkdir nested; (cd nested; git init -q; echo x >x)`)
	k := startTask(t, dir, ImportOptions{})
	require.Equal(t, []string{"lib", "nested"}, k.source.Checkout.Uncommitted)
	require.Equal(t, "x", sh(t, k.copy, "git status --short; cat nested/x; test ! -e lib/.git"))
	k.deliver(dir, k.finish(editOneLine))
	require.Equal(t, sh(t, dir, "git -C lib rev-parse HEAD"), sh(t, dir, "git rev-parse pi-harness/t1:lib"))

	_, err := Deliver(t.Context(), dir, k.store, k.finish("echo edit >>lib/lib.txt"))
	require.ErrorContains(t, err, `"lib/lib.txt" is in the submodule "lib"`)
}

func TestLayersAreFoundAtAnyDepth(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, `printf 'node_modules/\ndist/\n*.log\n' >.gitignore; mkdir -p vendor web/app; echo x >vendor/x; echo x >web/app/x; commit
mkdir -p node_modules/a/node_modules web/app/node_modules dist env311/bin
touch node_modules/a/node_modules/x web/app/node_modules/x dist/x vendor/x.log env311/pyvenv.cfg env311/bin/python; echo '*' >env311/.gitignore`)
	source := startTask(t, dir, ImportOptions{}).source
	require.Equal(t, dir, source.Local.Path)
	require.Equal(t, []string{"env311", "node_modules", "web/app/node_modules"}, source.Local.Layers)
}

func TestInstallsThatGitDoesNotIgnoreAreLayersToo(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, `mkdir -p kept/node_modules; echo x >kept/node_modules/tracked; commit
mkdir -p .venv/bin web/node_modules/a; touch .venv/pyvenv.cfg .venv/bin/python web/node_modules/a/x web/new kept/node_modules/new`)
	source := startTask(t, dir, ImportOptions{}).source
	require.Equal(t, []string{".venv", "web/node_modules"}, source.Local.Layers)
	require.Equal(t, []string{"kept/node_modules/new", "web/new"}, source.Checkout.Uncommitted)
}

type countingStore struct {
	snapshot.MemoryStore
	put atomic.Int64
}

func (s *countingStore) Put(ctx context.Context, blobs []*harnessv1.Blob) error {
	s.put.Add(int64(len(blobs)))
	return s.MemoryStore.Put(ctx, blobs)
}

func TestSecondImportUploadsNothing(t *testing.T) {
	t.Parallel()
	dir, store, opts := newRepository(t, threeLines+"echo x >untracked"), &countingStore{}, ImportOptions{CacheDir: t.TempDir()}
	first, err := Import(t.Context(), dir, store, opts)
	require.NoError(t, err)
	store.put.Store(0)
	second, err := Import(t.Context(), dir, store, opts)
	require.NoError(t, err)
	require.Equal(t, first.Snapshot, second.Snapshot)
	require.Zero(t, store.put.Load())

	sh(t, dir, "commit third")
	require.Equal(t, "third", sh(t, startTask(t, dir, opts).copy, "git status --short; git log -1 --format=%s"))
}

func TestMovedBranchIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, threeLines)
	k := startTask(t, dir, ImportOptions{})
	result := k.finish(editOneLine)
	branch := k.deliver(dir, result)
	require.Equal(t, branch, k.deliver(dir, result))

	tip := sh(t, dir, "git checkout -q pi-harness/t1; echo x >x; commit; git rev-parse HEAD")
	require.Equal(t, branch, k.deliver(dir, result))
	require.Equal(t, tip, sh(t, dir, "git rev-parse pi-harness/t1"))

	tip = sh(t, dir, "git reset -q --hard trunk; git rev-parse HEAD")
	_, err := Deliver(t.Context(), dir, k.store, result)
	require.ErrorIs(t, err, ErrBranchMoved)
	require.Equal(t, tip, sh(t, dir, "git rev-parse pi-harness/t1"))
}

func TestResultWithoutItsBaseCommit(t *testing.T) {
	t.Parallel()
	unborn := newRepository(t, `printf 'one\ntwo\n' >file.txt`)
	k := startTask(t, unborn, ImportOptions{})
	require.Empty(t, sh(t, k.copy, "git status --short"))
	k.deliver(unborn, k.finish(editOneLine))
	require.Equal(t, "1\t1\tfile.txt", sh(t, unborn, "git diff --numstat pi-harness/t1^ pi-harness/t1; test ! -e .git/index"))

	empty := newRepository(t, "")
	for _, k := range []*task{startTask(t, empty, ImportOptions{}), taskOn(t, &snapshot.MemoryStore{}, &harnessv1.Source{})} {
		k.deliver(empty, k.finish("echo x >x"))
		require.Equal(t, "Do the task", sh(t, empty, "git log --format=%s pi-harness/t1"))
	}

	k, elsewhere := startTask(t, newRepository(t, threeLines), ImportOptions{}), newRepository(t, "echo x >x; commit")
	require.True(t, k.deliver(elsewhere, k.finish(editOneLine)).Unrelated)
	require.Equal(t, "1\t1\tfile.txt", sh(t, elsewhere, "git diff --numstat pi-harness/t1^ pi-harness/t1"))
}

func TestAnotherCloneGetsTheSameCommit(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, threeLines+`git clone -q . ../clone; git clone -q . ../by-bundle; git config core.autocrlf true; `+checkOutAgain+`echo x >uncommitted`)
	k := startTask(t, dir, ImportOptions{})
	result := k.finish(editOneLine)
	branch := k.deliver(dir, result)
	require.Equal(t, branch, k.deliver(filepath.Join(dir, "../clone"), result))
	for _, from := range []string{dir, ""} {
		file := filepath.Join(t.TempDir(), "result.bundle")
		require.NoError(t, Bundle(t.Context(), from, k.store, result, file))
		require.Equal(t, branch.Commit, sh(t, filepath.Join(dir, "../by-bundle"), "git fetch -q "+file+" pi-harness/t1; git rev-parse FETCH_HEAD"))
	}
}

func TestBadInputNamesTheNextStep(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing")} {
		_, err := Import(t.Context(), dir, &snapshot.MemoryStore{}, ImportOptions{})
		require.ErrorIs(t, err, ErrNotRepository)
		require.ErrorContains(t, err, "--repo")
	}
	dir := newRepository(t, threeLines)
	for _, ref := range []string{"mian", "--all"} {
		_, err := Import(t.Context(), dir, &snapshot.MemoryStore{}, ImportOptions{Ref: ref})
		require.ErrorContains(t, err, `no branch, tag or commit "`+ref)
	}
	_, err := Deliver(t.Context(), dir, &snapshot.MemoryStore{}, Result{TaskID: "../trunk"})
	require.ErrorContains(t, err, "malformed")
}

func TestApplyKeepsTheUsersEdits(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, `echo '*.log' >.gitignore; mkdir d; echo x >d/x; `+threeLines)
	k := startTask(t, dir, ImportOptions{})
	result := k.finish(editOneLine + "rm -r d; mkdir new; echo x >new/tool; chmod +x new/tool")
	apply := func() ([]string, error) {
		return Apply(t.Context(), dir, k.store, result.BaseSnapshot, result.Snapshot)
	}

	sh(t, dir, `printf 'one\nmine\nthree\n' >file.txt`)
	before := userState(t, dir)
	_, err := apply()
	require.Equal(t, &ConflictError{Paths: []string{"file.txt"}}, err)
	require.Equal(t, before, userState(t, dir))

	sh(t, dir, `printf 'one\ntwo\nthree\nmine\n' >file.txt; chmod 600 file.txt; echo mine >d/mine.log`)
	changed, err := apply()
	require.NoError(t, err)
	require.Equal(t, []string{"d/x", "file.txt", "new/tool"}, changed)
	require.Equal(t, "one\n2\nthree\nmine\nmine", sh(t, dir, "cat file.txt d/*; test -x new/tool"))
	info, err := os.Stat(filepath.Join(dir, "file.txt"))
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode())

	changed, err = apply()
	require.NoError(t, err)
	require.Empty(t, changed)
}

func TestApplyNamesAFolderOfTheUsersThatAFileWouldReplace(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, `echo '*.log' >.gitignore; mkdir d; echo x >d/x; `+threeLines)
	k := startTask(t, dir, ImportOptions{})
	result := k.finish("rm -r d; echo file >d")
	sh(t, dir, "echo mine >d/mine.log")
	_, err := Apply(t.Context(), dir, k.store, result.BaseSnapshot, result.Snapshot)
	require.Equal(t, &ConflictError{Paths: []string{"d"}}, err)
	require.Equal(t, "mine\nx", sh(t, dir, "cat d/*"))
}

func TestLongGoalGetsAShortSubject(t *testing.T) {
	words, letters := strings.Repeat("word ", 20)+"end", strings.Repeat("中", 73)
	for goal, want := range map[string]string{
		"Fix it":             "Fix it",
		"Fix it\r\nand more": "Fix it\n\nand more",
		"Fix it\n\nWhy.":     "Fix it\n\nWhy.",
		words:                strings.Repeat("word ", 13) + "word…\n\n" + words,
		letters:              strings.Repeat("中", 71) + "…\n\n" + letters,
	} {
		require.Equal(t, want, commitMessage(goal))
	}
}

func BenchmarkSecondImport(b *testing.B) {
	for _, files := range []int{5_000, 50_000} {
		b.Run(fmt.Sprint("files=", files), func(b *testing.B) {
			dir := newRepository(b, fmt.Sprintf(
				`for d in $(seq %d); do mkdir $d; for f in $(seq 100); do echo $d $f >$d/$f; done; done; git config gc.auto 0; commit`, files/100))
			store, opts := &snapshot.MemoryStore{}, ImportOptions{CacheDir: b.TempDir()}
			_, err := Import(b.Context(), dir, store, opts)
			require.NoError(b, err)
			for b.Loop() {
				_, err := Import(b.Context(), dir, store, opts)
				require.NoError(b, err)
			}
		})
	}
}
