package sandbox

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type poolFixture struct {
	*testing.T
	pool Pool
	view View
}

func newPoolFixture(t *testing.T) *poolFixture {
	if tier := os.Getenv("PI_HARNESS_TEST_TIER"); tier != "" && Tier(tier) != Namespaces {
		t.Skip("only keepers of the namespaces tier are pooled")
	}
	f := &poolFixture{T: t, view: SystemView()}
	t.Cleanup(f.pool.Close)
	return f
}

func (f *poolFixture) start(owner string) *Box {
	box, err := f.pool.Start(f.Context(), Spec{
		Tier: Namespaces, Owner: owner, Dir: "/work", View: f.view,
		Mounts: []Mount{{Source: f.TempDir(), Target: "/work"}, {Source: f.TempDir(), Target: "/tmp"}},
	})
	require.NoError(f, err)
	f.Cleanup(box.Close)
	return box
}

func (f *poolFixture) run(box *Box, cmd Command, script string) string {
	f.Helper()
	var output bytes.Buffer
	cmd.Args, cmd.Env, cmd.Output = []string{"/bin/bash", "-c", script}, []string{"PATH=/usr/bin:/bin"}, &output
	result, err := box.Run(f.Context(), cmd)
	require.NoError(f, err)
	require.True(f, result.OK(), "%s\n%s", script, &output)
	return output.String()
}

func TestAKeepersNextBoxFindsNothingOfTheLast(t *testing.T) {
	const survey = `find /work /tmp /dev/shm /dev/pts; cat /proc/sysvipc/shm /proc/net/{tcp,dev,unix} /proc/self/limits
ls -d /proc/[0-9]* | wc -l; nice; grep -E '^(Cap|Seccomp|NoNew|Cpus_allowed:)' /proc/self/status; ls /proc/self/fd`
	f := newPoolFixture(t)
	first := f.start("a")
	fresh := f.run(first, Command{}, survey)
	listener, err := first.Listen()
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	f.run(first, Command{}, `touch /work/a /tmp/a /dev/shm/a && ipcmk -M 4096 && echo > /dev/tcp/`+strings.Replace(listener.Addr().String(), ":", "/", 1)+`
for thread in $(ls /proc/1/task); do renice -n 19 -p $thread; taskset -p 1 $thread; done; true`)
	f.run(first, Command{ReadOnly: true}, "true")
	f.run(first, Command{Service: true}, "true")
	require.NotEqual(t, fresh, f.run(first, Command{}, survey))
	first.Close()

	next := f.start("a")
	require.Same(t, first.keeperProcess, next.keeperProcess)
	assert.Equal(t, fresh, f.run(next, Command{}, survey))
	mounts := f.run(next, Command{}, "cat /proc/1/task/*/mountinfo")
	assert.Contains(t, mounts, next.spec.Mounts[0].Source)
	assert.NotContains(t, mounts, first.spec.Mounts[0].Source)
	assert.NotRegexp(t, `(?m)^\S+ \S+ \S+ \S+ /sys `, mounts, "the host's mounts")

	assert.False(t, first.Alive())
	_, err = first.Run(t.Context(), Command{Args: []string{"/bin/true"}})
	assert.ErrorIs(t, err, errGone)
	_, err = first.Listen()
	assert.ErrorIs(t, err, errGone)
}

func TestAKeeperIsNotPassedOnUnlessItIsAsGoodAsNew(t *testing.T) {
	f := newPoolFixture(t)
	tool := filepath.Join(realPath(t.TempDir()), "tool")
	require.NoError(t, os.WriteFile(tool, nil, 0o644))
	f.view.Read = append(f.view.Read, tool)
	for name, spoil := range map[string]func(*Box) (nextOwner string){
		"another owner": func(*Box) string { return "b" },
		"lowered limits": func(box *Box) string {
			f.run(box, Command{}, "prlimit --pid 1 --nofile=50")
			return "a"
		},
		"killed while idle": func(box *Box) string {
			box.Close()
			box.kill()
			return "a"
		},
		"a replaced file": func(*Box) string {
			require.NoError(t, os.WriteFile(tool+".new", nil, 0o644))
			require.NoError(t, os.Rename(tool+".new", tool))
			clear(identities.searches)
			return "a"
		},
	} {
		first := f.start("a")
		owner := spoil(first)
		first.Close()
		next := f.start(owner)
		assert.NotSame(t, first.keeperProcess, next.keeperProcess, name)
		f.run(next, Command{}, "cat "+tool)
	}
}

func TestClosingAPoolEndsItsKeepers(t *testing.T) {
	f := newPoolFixture(t)
	idle, open := f.start("a"), f.start("a")
	idle.Close()
	require.True(t, idle.first.alive())
	f.pool.Close()
	open.Close()
	assert.NotNil(t, idle.process.ProcessState)
	assert.NotNil(t, open.process.ProcessState)
}
