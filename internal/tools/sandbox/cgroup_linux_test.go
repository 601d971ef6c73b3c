//go:build cgroup

package sandbox

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This needs a delegated cgroup of its own:
//
//	go test -tags cgroup -exec 'systemd-run --user --scope -p Delegate=yes' -run Cgroup ./internal/tools/sandbox
func TestADelegatedCgroupEnforcesLimitsAndOutlivesNothing(t *testing.T) {
	require.NotEmpty(t, delegatedCgroup())
	left := func() []string {
		found, _ := filepath.Glob(delegatedCgroup() + "/commands-*")
		return found
	}
	for _, tier := range platformTiers {
		spec := Spec{Tier: tier, Dir: "/", View: SystemView(), Limits: Limits{Memory: 32 << 20, Processes: 10}}
		for _, service := range []bool{false, true} {
			box, err := Start(t.Context(), spec)
			require.NoError(t, err)
			// No process maps this memory, so measuring the processes would not find it.
			hog := python(box, "import os\nfile = os.memfd_create('hog')\nfor _ in range(128): os.write(file, bytes(1 << 20))")
			hog.Service = service
			result, err := box.Run(t.Context(), hog)
			require.NoError(t, err)
			assert.Equal(t, LimitMemory, result.Limit, tier)
			box.Close()
		}

		spec.Limits.Memory = 0
		box, err := Start(t.Context(), spec)
		require.NoError(t, err)
		assert.Equal(t, "stopped", runPython(t, box, `
import threading, time
threading.stack_size(1 << 16)
try:
    for _ in range(1000): threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
except RuntimeError: print("stopped")`))
		assert.NotEmpty(t, left())

		started, output, err := os.Pipe()
		require.NoError(t, err)
		go func() {
			_, _ = started.Read(make([]byte, 1))
			box.kill()
		}()
		_, err = box.Run(t.Context(), Command{Args: []string{"/bin/sh", "-c", "/usr/bin/setsid /bin/sleep 600 & echo; wait"}, Output: output})
		require.Error(t, err)
		box.Close()
		closeAll(started, output)
		require.Eventually(t, func() bool { return len(left()) == 0 }, time.Minute, 10*time.Millisecond, "a cgroup goes only once it is empty")
	}
}
