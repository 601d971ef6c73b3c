package workspace

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

func (f *fixture) read(w *Workspace, name string) string {
	f.Helper()
	text, err := fs.ReadFile(w.FS(), name)
	require.NoError(f, err)
	return string(text)
}

func TestReadingStartsNothingAndWritesNothing(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		w := f.open(tree{"dir/a": "1"})
		assert.Equal(f, "1", f.read(w, "dir/a"))
		require.NoError(f, w.Reset(f.Context(), w.Snapshot()))
		assert.Equal(f, Capture{Snapshot: w.Snapshot()}, f.capture(w))
		assert.Nil(f, w.box)
		assert.Empty(f, w.dir)
	})
}

func TestSnapshotsHoldEveryChangeAndRestoreAnywhere(t *testing.T) {
	const describe = "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f | sort | xargs cat"
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		w := f.open(tree{"keep": "k", "edit": "1", "gone": "g", "dir/a": "a", "dir/b": "b", "old/c": "c"})
		ids, states := []string{w.Snapshot()}, []string{f.succeeds(w, describe)}
		for _, step := range []struct{ script, changed string }{
			{"printf 2 > edit; rm gone; mkdir empty; ln -s keep link; echo t > brief", "brief edit gone link"},
			{"rm brief; printf 3 > edit; chmod +x keep", "brief edit keep"},
			{"rm -r dir; mkdir dir; echo n > dir/new; mv old moved", "dir/a dir/b dir/new moved/c old/c"},
			{"rm -r dir; echo f > dir; mkfifo pipe; rm pipe", "dir dir/new"},
		} {
			f.succeeds(w, step.script)
			captured := f.capture(w)
			assert.Equal(f, strings.Fields(step.changed), captured.Changed)
			ids, states = append(ids, captured.Snapshot), append(states, f.succeeds(w, describe))
		}
		for i, id := range ids {
			fresh := f.openIn(id, w.spec.Environment)
			assert.Equal(f, states[i], f.succeeds(fresh, describe))
			assert.Equal(f, Capture{Snapshot: id}, f.capture(fresh))

			f.succeeds(w, "echo interrupted > half; rm keep")
			require.NoError(f, w.Reset(f.Context(), id))
			assert.Equal(f, states[i], f.succeeds(w, describe))
			assert.Equal(f, Capture{Snapshot: id}, f.capture(w))
		}
	})
}

func TestFileToolsAndCommandsSeeTheSameFiles(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		w := f.open(tree{"run": "#!/bin/sh\necho old"})
		require.NoError(f, w.WriteFile(f.Context(), "run", []byte("#!/bin/sh\ncat new/ü")))
		require.NoError(f, w.WriteFile(f.Context(), "new/ü", []byte("text")))
		assert.Equal(f, "text", f.succeeds(w, "./run | tee out; mkfifo pipe"))
		name, err := w.Rel(f.succeeds(w, "pwd") + "/new/../out")
		require.NoError(f, err)
		assert.Equal(f, "text", f.read(w, name))
		_, err = fs.ReadFile(w.FS(), "pipe")
		assert.ErrorIs(f, err, errSpecialFile)
		assert.Error(f, w.WriteFile(f.Context(), "pipe", nil))
		entries, err := fs.ReadDir(w.FS(), "new")
		require.NoError(f, err)
		info, err := entries[0].Info()
		require.NoError(f, err)
		assert.EqualValues(f, 4, info.Size())
	})
}

func TestStreamsAndOddScripts(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		w := f.open(nil)
		assert.Equal(f, "1\n2\n3\n4", f.succeeds(w, "echo 1; echo 2 >&2; echo 3 > /dev/stderr; cat <(echo 4)"))
		var stderr bytes.Buffer
		result, output := f.run(w, Command{Script: "cat; echo $E >&2; exit 3", Stdin: strings.NewReader("in"), Stderr: &stderr, Env: map[string]string{"E": "err"}})
		assert.Equal(f, []any{3, "in", "err\n"}, []any{result.ExitCode, output, stderr.String()})
		result, _ = f.run(w, Command{Script: ": " + strings.Repeat("x", 3<<20)})
		assert.Contains(f, result.Note, "too long")
		result, _ = f.run(w, Command{Script: "echo \x00"})
		assert.Contains(f, result.Note, "could not start")
		assert.Equal(f, "Pi-Harness", f.succeeds(w, "git init -q && git commit -q --allow-empty -m x && git log --format=%an"))
	})
}

func TestAWipedDiskIsNoticedAndSurvived(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		w := f.open(tree{"a": "1"})
		f.succeeds(w, "echo 2 > b")
		require.True(f, w.Intact())
		require.NoError(f, removeTree(f.m.disk.dir))
		assert.False(f, w.Intact())
		_, err := w.Capture(f.Context())
		assert.Error(f, err)
		assert.Equal(f, "1", f.succeeds(f.open(tree{"a": "1"}), "cat a"))
	})
}

func TestFilesSurviveTheirSandbox(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		w := f.open(tree{"a": "1"})
		f.succeeds(w, "printf 2 > a")
		w.box.Close()
		assert.Equal(f, "2", f.succeeds(w, "cat a"))
		assert.Equal(f, []string{"a"}, f.capture(w).Changed)
	})
}

func TestAPreparedTreeOpensWithoutTheStore(t *testing.T) {
	f := newFixture(t, sandbox.None, config.Sandbox{})
	id := f.snapshot(tree{"a": "1"})
	f.m.Prepare("", id)
	f.m.preparing.Lock()
	f.store = new(snapshot.MemoryStore)
	f.m.preparing.Unlock()
	assert.Equal(t, "1", f.read(f.openIn(id, nil), "a"))
	f.m.Prepare("", "no such snapshot")
}

func TestIdleBasesAreBoundedAndKeptPerTenant(t *testing.T) {
	f := newFixture(t, sandbox.None, config.Sandbox{})
	held := f.open(tree{"a": "held"})
	assert.NotSame(t, held.base, f.openSpec(Spec{Tenant: "other", Snapshot: held.Snapshot()}).base)
	for i := range maxIdleBases + 3 {
		require.NoError(t, f.open(tree{"a": fmt.Sprint(i)}).Close())
	}
	assert.Len(t, f.m.bases.entries, maxIdleBases+2)
	assert.Equal(t, "held", f.read(held, "a"))
}

func TestAnAgentCannotAlterTheBuildCacheThatChecksUse(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		base, changed := f.snapshot(tree{"a": "1"}), f.snapshot(tree{"a": "2"})
		open := func(id string, verification bool) *Workspace {
			return f.openSpec(Spec{Task: "t", Snapshot: id, Verification: verification, Environment: &executorv1.Environment{BaseSnapshot: base}})
		}
		f.succeeds(open(base, true), "mkdir $GOCACHE; echo honest > $GOCACHE/entry")
		for _, w := range []*Workspace{open(base, false), open(changed, true), open(changed, true), open(base, true)} {
			assert.Equal(f, "honest", f.succeeds(w, "cat $GOCACHE/entry; echo forged > $GOCACHE/entry"))
		}
	})
}

func TestTasksLeaveNothingOnDiskForGood(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		base := f.snapshot(tree{"a": "1"})
		use := func(task string, verification bool) *Workspace {
			w := f.openSpec(Spec{Task: task, Snapshot: base, Verification: verification, Environment: &executorv1.Environment{BaseSnapshot: base}})
			f.succeeds(w, "mkdir -p $GOCACHE; echo built > $GOCACHE/entry")
			return w
		}
		caches := func() []string {
			found, err := filepath.Glob(f.m.disk.dir + "/shared/*")
			require.NoError(f, err)
			return found
		}
		require.NoError(f, use("unchecked", false).Close())
		assert.Empty(f, caches())

		require.NoError(f, use("checked", true).Close())
		running := use("running", true)
		f.m.disk.sweep()
		require.Len(f, caches(), 2)
		for _, cache := range caches() {
			require.NoError(f, os.Chtimes(cache, time.Time{}, time.Now().Add(-taskLifetime-time.Minute)))
		}
		f.m.disk.sweep()
		assert.Len(f, caches(), 1)
		assert.Equal(f, "built", f.succeeds(running, "cat $GOCACHE/entry"))
	})
}

func TestASessionKeepsItsBuildCacheWhenChecksFillTheirs(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		spec := Spec{Task: "t", Environment: &executorv1.Environment{}}
		session := f.openSpec(spec)
		f.succeeds(session, "echo mine > $XDG_CACHE_HOME/own")
		spec.Verification = true
		f.succeeds(f.openSpec(spec), "test ! -e $XDG_CACHE_HOME/own && echo shared > $XDG_CACHE_HOME/seed")
		session.Suspend()
		assert.Equal(f, "mine", f.succeeds(session, "cat $XDG_CACHE_HOME/own"))
		if session.overlay {
			assert.Equal(f, "shared", f.succeeds(session, "cat $XDG_CACHE_HOME/seed"))
		}
	})
}

func BenchmarkWorkspace(b *testing.B) {
	files := tree{}
	for i := range 50_000 {
		files[fmt.Sprintf("d%d/e%d/f%d", i%50, i%1000, i)] = fmt.Sprint(i)
	}
	store := snapshot.Cached(new(snapshot.MemoryStore))
	id, err := snapshot.Capture(b.Context(), store, writeTree(b, b.TempDir(), files), snapshot.Options{})
	require.NoError(b, err)
	m, err := NewManager(Options{Dir: b.TempDir(), Sandbox: config.Sandbox{Tier: os.Getenv("PI_HARNESS_TEST_TIER")}, Blobs: func(string) snapshot.Store { return store }})
	require.NoError(b, err)
	defer func() { require.NoError(b, m.Close()) }()
	open := func(b *testing.B) *Workspace {
		w, err := m.Open(b.Context(), Spec{Snapshot: id})
		require.NoError(b, err)
		return w
	}
	call := func(b *testing.B, w *Workspace, script string) {
		result, err := w.Run(b.Context(), Command{Script: script})
		require.NoError(b, err)
		require.True(b, result.OK())
		_, err = w.Capture(b.Context())
		require.NoError(b, err)
	}
	w := open(b)
	call(b, w, "true")
	for name, step := range map[string]func(*testing.B){
		"OpenAndRead": func(b *testing.B) {
			w := open(b)
			_, err := fs.ReadFile(w.FS(), "d0/e0/f0")
			require.NoError(b, err)
			require.NoError(b, w.Close())
		},
		"OpenAndRun": func(b *testing.B) {
			w := open(b)
			call(b, w, "true")
			require.NoError(b, w.Close())
		},
		"RunAndCapture":    func(b *testing.B) { call(b, w, "true") },
		"ChangeAndCapture": func(b *testing.B) { call(b, w, "echo x >> d0/e0/f0") },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				step(b)
			}
		})
	}
}
