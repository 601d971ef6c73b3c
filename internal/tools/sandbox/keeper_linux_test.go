package sandbox

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

func TestThePasswordFileIsNotGranted(t *testing.T) {
	paths, _ := SystemView().expand()
	assert.Contains(t, paths, "/etc/passwd")
	for _, path := range paths {
		assert.False(t, pathname.Within("/etc/shadow", path), path)
	}
}
