package workspace

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
)

func TestARestingWorkspaceHoldsNoProcessAndLosesNothing(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		w := f.open(tree{"doomed": "x"})
		f.succeeds(w, `echo kept > file; rm doomed; echo scratch > "$TMPDIR/note"`)
		before, box := f.capture(w), w.box
		w.Suspend()
		require.False(f, box.Alive())
		require.Equal(f, "file\nkept\nscratch", f.succeeds(w, `ls; cat file "$TMPDIR/note"`))
		require.Equal(f, before.Snapshot, f.capture(w).Snapshot)
	})
}
