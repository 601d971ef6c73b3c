package workspace

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

// openLarge opens a copy that is large enough to be tracked. Its files are d0/f0 to d9/f59, and d0/sub/f.
func openLarge(t *testing.T) (*fixture, *Workspace) {
	t.Parallel()
	if !slices.Contains(testedTiers(), sandbox.Landlock) {
		t.Skip("this run is narrowed to another tier")
	}
	files := tree{"d0/sub/f": "deep", "link": "-> d0/f0"}
	for i := range 600 {
		files[fmt.Sprintf("d%d/f%d", i%10, i/10)] = fmt.Sprintln("file", i)
	}
	f := newFixture(t, sandbox.Landlock, config.Sandbox{})
	return f, f.open(files)
}

func (f *fixture) capturesWhatIsThere(w *Workspace, after string) {
	f.Helper()
	got := f.capture(w).Snapshot
	want, err := snapshot.Capture(f.Context(), f.store, w.tree(), snapshot.Options{})
	require.NoError(f, err)
	missed, err := snapshot.Diff(f.Context(), f.store, got, want)
	require.NoError(f, err)
	require.Empty(f, missed, "after %s", after)
	require.Equal(f, want, got, "after %s", after)
}

const writeThroughMapping = `python3 -c "
import mmap, sys, time
f = open('%s', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] = ord('X'); %s"`

var changeScripts = []string{
	"echo 1 >> d1/f1; rm d1/f2; chmod +x d1/f3; truncate -s 2 d1/f4",
	"touch -r d1/f5 $TMPDIR/time; printf FILE 1<> d1/f5; touch -r $TMPDIR/time d1/f5",
	"mkdir -p new/a/b; echo n > new/a/b/c", "echo again > new/a/b/c",
	"mv d2 swap; mv d3 d2; mv swap d3", "echo moved > d2/f1",
	"mv d4 $TMPDIR/away; echo out > $TMPDIR/away/f1; mv $TMPDIR/away d4",
	"mv d0/sub d5/sub; ln -s ../d5/sub d0/sub", "echo through > d0/sub/f",
	"ln d6/f1 d6/twin", "echo twin >> d6/twin",
	"ln d6/f2 $TMPDIR/outside", "echo outside >> $TMPDIR/outside",
	`python3 -c "import os; os.link('f3', os.environ['TMPDIR'] + '/at', src_dir_fd=os.open('d6', os.O_RDONLY))"; echo at >> $TMPDIR/at`,
	fmt.Sprintf(writeThroughMapping, "d7/f1", ""),
	"chmod 700 d7; rm link; ln -s d1 link; rm -r d8; echo file > d8; printf x > $'odd\\xff\\nname'",
	// These are more events than the kernel keeps.
	"for i in $(seq 5000); do echo >> d1/f6; echo >> d1/f7; done; rm -r d9; mkdir d9", "echo late > d9/late",
}

func TestATrackedCopyCapturesEveryKindOfChange(t *testing.T) {
	f, w := openLarge(t)
	start := w.Snapshot()
	for _, script := range changeScripts {
		f.succeeds(w, script)
		f.capturesWhatIsThere(w, script)
	}
	require.NotNil(t, w.copy)
	require.NoError(t, w.Reset(t.Context(), start))
	assert.Empty(t, f.succeeds(w, "find . -name twin"))
	assert.Equal(t, Capture{Snapshot: start}, f.capture(w))
}

func TestATrackedCopySurvivesRandomChanges(t *testing.T) {
	f, w := openLarge(t)
	dice := rand.New(rand.NewPCG(1, 2))
	names := []string{"d0", "d1", "d0/sub", "d0/sub/f", "d0/f0", "d1/f0", "d1/sub", "new", "new/f0", "$TMPDIR/x", "$TMPDIR/x/f0"}
	forms := []string{"mv A B", "mv A B", "echo $RANDOM >> A", "echo $RANDOM >> A", "rm -r A", "mkdir A", "ln A B", "ln -s A B", "chmod 750 A", "cp -r A B"}
	for range 60 {
		var script string
		for range 3 {
			pick := strings.NewReplacer("A ", names[dice.IntN(len(names))]+" ", "B ", names[dice.IntN(len(names))]+" ")
			script += pick.Replace(forms[dice.IntN(len(forms))] + " ; ")
		}
		f.succeeds(w, script+"true")
		f.capturesWhatIsThere(w, script)
	}
}

func TestABackgroundJobsMappedWriteIsCaptured(t *testing.T) {
	f, w := openLarge(t)
	_, err := w.StartJob(t.Context(), Command{Script: fmt.Sprintf(writeThroughMapping, "d7/f1", "time.sleep(600)")})
	require.NoError(t, err)
	f.succeeds(w, "until grep -q X d7/f1; do sleep 0.01; done")
	assert.Equal(t, []string{"d7/f1"}, f.capture(w).Changed)
}

func TestARunningAgentsWriteThroughALinkIsCaptured(t *testing.T) {
	f, unnamed := openLarge(t)
	environment := proto.CloneOf(unnamed.spec.Environment)
	environment.StableName = "task/coder"
	w := f.openIn(unnamed.Snapshot(), environment)
	host, err := w.HostAgent(t.Context(), nil)
	require.NoError(t, err)
	defer host.Close()
	w.MarkChanged()
	require.Empty(t, f.capture(w).Changed)
	ctx, stop := context.WithCancel(t.Context())
	wrote, ended := make(chan struct{}), make(chan struct{})
	defer func() { stop(); <-ended }()
	go func() {
		defer close(ended)
		script := "ln d6/f2 $TMPDIR/outside; echo more >> $TMPDIR/outside; echo done; sleep 600"
		_, _ = host.Run(ctx, Command{Script: script, Output: onWrite(sync.OnceFunc(func() { close(wrote) }))})
	}()
	<-wrote
	w.MarkChanged()
	assert.Equal(t, []string{"d6/f2"}, f.capture(w).Changed)
}

func TestTheNextWorkspaceGetsACopyWithNoTraceOfTheLast(t *testing.T) {
	const describe = `find . -mindepth 1 \( -type l -printf '%p %l\n' \) -o -printf '%p %y %m %n %T@\n' | sort; find . -type f | sort | xargs cat`
	f, w := openLarge(t)
	start, want := w.Snapshot(), f.succeeds(w, describe)
	inode := func(w *Workspace) uint64 {
		info, err := os.Stat(filepath.Join(w.tree(), "d1/f50"))
		require.NoError(t, err)
		return info.Sys().(*syscall.Stat_t).Ino
	}
	// While the file is open, no new file can get its number.
	held, err := os.Open(filepath.Join(w.tree(), "d1/f50"))
	require.NoError(t, err)
	defer func() { _ = held.Close() }()
	untouched := inode(w)
	for range 2 {
		f.succeeds(w, strings.Join(changeScripts, "\n")+"\nmkfifo d1/pipe; touch -d 2001-01-01 d5 d1/f9")
		require.NoError(t, w.Close())
		w = f.openIn(start, w.spec.Environment)
		assert.Equal(t, want, f.succeeds(w, describe))
		assert.Equal(t, untouched, inode(w), "the tree was copied again")
		assert.Equal(t, Capture{Snapshot: start}, f.capture(w))
	}
}

func TestACopyOfACheckoutIsReusedWithTheTimesOfANewOne(t *testing.T) {
	f, _ := openLarge(t)
	files := tree{".gitignore": "dist\n", "package.json": "{}"}
	for i := range minTrackedFiles {
		files[fmt.Sprint("src/f", i)] = "text"
	}
	b := f.built(files, "touch -d @1000000000 src/f1 src/f2; mkdir dist; echo built > dist/out")
	// This one is copied before the base has the checkout's times.
	remote := f.openIn(b.environment.BaseSnapshot, &executorv1.Environment{BaseSnapshot: b.environment.BaseSnapshot, Local: plainHost()})
	f.succeeds(remote, "true")
	require.NoError(t, remote.Close())

	const describe = "stat -c %Y src/f1 src/f2; cat dist/out"
	w := b.session()
	require.Equal(t, "1000000000\n1000000000\nbuilt", f.succeeds(w, describe+"; touch src/f1; echo again > dist/out"))
	first := w.copy
	require.NoError(t, w.Close())
	b.owner("touch -d @1100000000 src/f2")
	w = b.session()
	assert.Equal(t, "1000000000\n1100000000\nbuilt", f.succeeds(w, describe))
	assert.Same(t, first, w.copy)
}

func TestACopyThatWasLentCredentialsIsNotKept(t *testing.T) {
	f, _ := openLarge(t)
	files := tree{".gitignore": ".env\n"}
	for i := range minTrackedFiles {
		files[fmt.Sprint("src/f", i)] = "text"
	}
	b := f.built(files, "echo TOKEN=lent > .env")
	b.environment.Local.Include = []string{".env"}
	w := b.session()
	require.Equal(t, "TOKEN=lent", f.succeeds(w, "cat .env"))
	require.NotNil(t, w.copy)
	require.NoError(t, w.Close())
	assert.Empty(t, w.m.spares.list)
}
