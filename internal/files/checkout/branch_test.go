package checkout

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	continued = harnessv1.RevisionKind_REVISION_KIND_CONTINUE
	synced    = harnessv1.RevisionKind_REVISION_KIND_SYNC
)

// branchTest is a task whose first result is on its branch: in a checkout, or on a remote if it has one.
type branchTest struct {
	*testing.T
	dir    string
	store  snapshot.Store
	remote Remote
	result Result
	pushed bool
}

// onBoth runs a test for a checkout and for a git source. Trunk has the file a, and the result adds the file b.
func onBoth(t *testing.T, test func(b *branchTest)) {
	t.Parallel()
	for _, source := range []string{"checkout", "remote"} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			b := &branchTest{T: t, dir: newRepository(t, "seq 9 >a; commit start")}
			k := startTask(t, b.dir, ImportOptions{})
			if source == "remote" {
				b.remote, _ = serve(t, b.dir)
			}
			b.store, b.result = k.store, k.finish("echo 1 >b; sed -i.old s/1/one/ a; rm a.old")
			require.NoError(t, b.deliver())
			test(b)
		})
	}
}

func (b *branchTest) sh(script string) string { return sh(b, b.dir, script) }

// onBranch runs a person's script with the task's branch checked out.
func (b *branchTest) onBranch(script string) {
	b.sh("git checkout -q pi-harness/t1; " + script + "; git checkout -q trunk")
}

func (b *branchTest) subjects() string {
	return b.sh("git log --first-parent --format=%s pi-harness/t1 | xargs")
}

func (b *branchTest) deliver() (err error) {
	if b.remote.URL == "" {
		_, err = Deliver(b.Context(), b.dir, b.store, b.result)
	} else {
		_, err = Push(b.Context(), b.store, b.remote, b.result)
	}
	b.pushed = err == nil
	return err
}

func (b *branchTest) read(kind harnessv1.RevisionKind) (*harnessv1.BranchState, error) {
	followUp := FollowUp{Result: b.result, Kind: kind, BaseRef: "trunk"}
	if b.remote.URL == "" {
		return ReadBranch(b.Context(), b.dir, b.store, followUp)
	}
	return ReadRemoteBranch(b.Context(), b.store, b.remote, followUp, b.pushed)
}

// follow does the pipeline's part of a follow-up, with a script for the coder.
func (b *branchTest) follow(kind harnessv1.RevisionKind, message, script string) *harnessv1.BranchState {
	start, err := b.read(kind)
	require.NoError(b, err)
	if start.BaseSnapshot == "" {
		start.BaseCommit, start.BaseSnapshot = b.result.Base()
	}
	coder := taskOn(b.T, b.store, &harnessv1.Source{Snapshot: cmp.Or(start.MergedSnapshot, start.Snapshot)})
	b.result.FollowUps = append(slices.Clone(b.result.FollowUps), &harnessv1.Revision{
		Kind: kind, Start: start, Snapshot: coder.finish(script).Snapshot, CommitMessage: message, CreateTime: timestamppb.Now(),
	})
	return start
}

func TestAFollowUpIsOneMoreCommitAfterAPersons(t *testing.T) {
	onBoth(t, func(b *branchTest) {
		b.onBranch("echo p >p; commit mine")
		start := b.follow(continued, "more", "git log --format=%s -1 >seen")
		require.Len(b, start.AddedCommits, 1)
		require.Contains(b, start.AddedCommits[0], "Test: mine")
		for range 2 {
			require.NoError(b, b.deliver())
		}
		require.Equal(b, "more mine Do the task start", b.subjects())
		require.Equal(b, "mine", b.sh("git show pi-harness/t1:seen"))

		b.follow(continued, "only an answer", "true")
		require.NoError(b, b.deliver())
		require.Equal(b, "more mine Do the task start", b.subjects())
	})
}

func TestACommitMadeDuringAFollowUpIsKeptAndMergedNextTime(t *testing.T) {
	onBoth(t, func(b *branchTest) {
		b.follow(continued, "more", "echo 2 >c")
		b.onBranch("echo p >p; commit mine")
		require.ErrorIs(b, b.deliver(), ErrBranchMoved)
		require.Equal(b, "mine Do the task start", b.subjects())
		b.follow(continued, "again", "true")
		require.NoError(b, b.deliver())
		require.Equal(b, "again mine Do the task start", b.subjects())
		require.Equal(b, "a b c p", b.sh("git ls-tree --name-only pi-harness/t1 | xargs"))
	})
}

func TestWhatAPersonRewritesStaysRewritten(t *testing.T) {
	onBoth(t, func(b *branchTest) {
		b.follow(continued, "more", "echo 2 >c")
		require.NoError(b, b.deliver())
		b.onBranch("git rm -q c; echo d >d; git add d; git commit -q --amend -m amended; echo key >leak; commit leak")
		b.follow(continued, "third", "echo 3 >e")
		b.onBranch("git reset -q --hard HEAD^; echo f >f; commit other")
		require.ErrorIs(b, b.deliver(), ErrBranchMoved)
		b.follow(continued, "again", "true")
		require.NoError(b, b.deliver())
		require.Equal(b, "again other amended Do the task start", b.subjects())
		require.Equal(b, "a b d e f", b.sh("git ls-tree --name-only pi-harness/t1 | xargs"))
	})
}

func TestASyncFollowsARenameAndMarksAConflict(t *testing.T) {
	onBoth(t, func(b *branchTest) {
		b.sh("git mv a moved; commit rename")
		require.Empty(b, b.follow(synced, "merge", "true").Conflicts)
		require.NoError(b, b.deliver())
		require.Equal(b, b.sh("git rev-parse trunk"), b.sh("git rev-parse pi-harness/t1^2"))
		require.Equal(b, "one", b.sh("git show pi-harness/t1:moved | head -1"))

		b.follow(synced, "nothing new", "true")
		require.NoError(b, b.deliver())
		b.sh("echo theirs >b; commit clash")
		require.Equal(b, []string{"b"}, b.follow(synced, "resolved", "grep -q '^<<<<<<< ' b; echo both >b").Conflicts)
		require.NoError(b, b.deliver())
		require.Equal(b, "resolved merge Do the task start", b.subjects())
		require.Equal(b, "b moved", b.sh("git fsck --no-dangling; git diff --name-only trunk pi-harness/t1 | xargs"))
	})
}

func TestTheBaseMovesWhenAPersonMergesIt(t *testing.T) {
	onBoth(t, func(b *branchTest) {
		b.sh("echo n >n; commit new")
		require.Empty(b, b.follow(continued, "more", "true").AddedCommits)
		require.NoError(b, b.deliver())
		b.onBranch("git merge -q --no-edit trunk")
		start := b.follow(continued, "more", "true")
		require.Equal(b, b.sh("git rev-parse trunk"), start.BaseCommit)
		require.False(b, start.MergesBase)
	})
}

func TestARebaseReplacesOnlyTheTasksOwnCommits(t *testing.T) {
	onBoth(t, func(b *branchTest) {
		b.sh("echo n >n; commit new")
		b.follow(rebase, "rebased", "true")
		require.NoError(b, b.deliver())
		require.Equal(b, "rebased new start", b.subjects())
		require.Equal(b, "a b", b.sh("git diff --name-only trunk pi-harness/t1 | xargs"))

		b.onBranch("git commit -q --amend -m reworded")
		_, err := b.read(rebase)
		require.ErrorIs(b, err, ErrCannotSync)
		require.ErrorContains(b, err, "reworded")
	})
}

func TestACheckedOutBranchTakesItsWorkingTreeAlong(t *testing.T) {
	onBoth(t, func(b *branchTest) {
		// For a git source, this is `fetch` into a clone that lacks the person's commit.
		clone := sh(b, b.TempDir(), "git clone -q --no-local -b pi-harness/t1 "+b.dir+" .; pwd")
		b.onBranch("echo p >p; commit mine")
		b.follow(continued, "more", "echo 2 >b")
		sh(b, clone, "echo unsaved >b; echo note >note")
		_, err := Deliver(b.Context(), clone, b.store, b.result)
		require.ErrorContains(b, err, "is checked out in")
		require.Equal(b, "unsaved", sh(b, clone, "cat b; git checkout -q b"))
		_, err = Deliver(b.Context(), clone, b.store, b.result)
		require.NoError(b, err)
		require.Equal(b, "2\np\n?? note", sh(b, clone, "cat b p; git status --short"))
	})
}

func TestAFollowUpSeesTheWorkingTreeAsTheTaskDid(t *testing.T) {
	t.Parallel()
	b := &branchTest{T: t, dir: newRepository(t, `mkdir in out; echo 1 >in/a; echo 1 >out/a; echo 1 >swap; echo '*.txt eol=crlf' >.gitattributes; echo lf >x.txt; commit
git sparse-checkout set in swap/x --skip-checks; git init -q nested; echo n >nested/n`)}
	k := startTask(t, b.dir, ImportOptions{})
	b.store, b.result = k.store, k.finish("echo 1 >b")
	require.NoError(t, b.deliver())
	b.sh("rm swap; mkdir swap; echo 2 >swap/x; git add swap; git commit -qm swap")
	for _, kind := range []harnessv1.RevisionKind{continued, synced} {
		b.follow(kind, "more", `test -z "$(git status --short --untracked-files=all | grep -v x.txt)"; test -f nested/n; test ! -e out; echo 2 >>b`)
		require.NoError(t, b.deliver())
		_, base := b.result.Base()
		changes, err := snapshot.DiffContent(t.Context(), b.store, base, b.result.Files())
		require.NoError(t, err)
		require.Len(t, changes, 1)
	}
	require.Equal(t, "b", b.sh("git diff --name-only trunk pi-harness/t1"))
}
