package sandbox

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/internal/files/pathname"
)

func TestGarbageCollectionCannotHangAFork(t *testing.T) {
	defer func(env []string) { keeperEnv = env }(keeperEnv)
	keeperEnv = append(slices.Clone(keeperEnv), "GOGC=1")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	box, err := Start(ctx, Spec{Tier: Landlock, Dir: "/", View: SystemView()})
	require.NoError(t, err)
	defer box.Close()
	for range 100 {
		result, err := box.Run(ctx, Command{Args: []string{"/bin/true", strings.Repeat("x", 50_000)}})
		require.NoError(t, err)
		require.True(t, result.OK())
	}
}

var keepers = flag.Int("keepers", 100, "how many keepers fork a first command; a rare hang takes 10000 to show")

// The supervisor starts, and allocates, just as the first command is forked.
func TestGarbageCollectionCannotHangAFirstFork(t *testing.T) {
	defer func(env []string) { keeperEnv = env }(keeperEnv)
	keeperEnv = append(slices.Clone(keeperEnv), "GOGC=1")
	var all errgroup.Group
	all.SetLimit(max(10, *keepers/100))
	for range *keepers {
		all.Go(func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			box, err := Start(ctx, Spec{Tier: Landlock, Dir: "/", View: SystemView()})
			if err != nil {
				return err
			}
			defer box.Close()
			_, err = box.Run(ctx, Command{Args: []string{"/bin/true"}})
			return err
		})
	}
	require.NoError(t, all.Wait())
}

func TestAKeeperFreesItsGarbage(t *testing.T) {
	box, err := Start(t.Context(), Spec{Tier: Landlock, Dir: "/", View: SystemView()})
	require.NoError(t, err)
	defer box.Close()
	// Each request leaves at least 1 MB in the keeper.
	args := append([]string{"/bin/true"}, slices.Repeat([]string{strings.Repeat("x", 100_000)}, 5)...)
	for range 200 {
		result, err := box.Run(t.Context(), Command{Args: args})
		require.NoError(t, err)
		require.True(t, result.OK())
	}
	keeper, ok := readProcess(box.process.Process.Pid)
	require.True(t, ok)
	assert.Less(t, keeper.resident, int64(150<<20))
}

func TestKillingAKeeperEndsAChildThatHoldsItsSocket(t *testing.T) {
	process := exec.Command("/bin/sh", "-c", "sleep 600 & echo; wait")
	forked, err := process.StdoutPipe()
	require.NoError(t, err)
	l, err := startKeeper(Spec{}, func(control *os.File, _ *cgroup) error {
		process.ExtraFiles, process.SysProcAttr = []*os.File{control}, keeperAttributes(Landlock, false)
		return process.Start()
	})
	require.NoError(t, err)
	defer func() { _ = process.Wait() }()
	_, err = forked.Read(make([]byte, 1))
	require.NoError(t, err)

	(&keeperProcess{process, l}).kill()
	require.Eventually(t, func() bool { return !l.alive() }, time.Minute, 10*time.Millisecond)
}

func TestThePasswordFileIsNotGranted(t *testing.T) {
	paths, _ := SystemView().expand()
	assert.Contains(t, paths, "/etc/passwd")
	for _, path := range paths {
		assert.False(t, pathname.Within("/etc/shadow", path), path)
	}
}
