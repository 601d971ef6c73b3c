package tempdir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyAbandonedFoldersAreSwept(t *testing.T) {
	parent := t.TempDir()
	t.Setenv("TMPDIR", parent)
	abandoned, foreign := filepath.Join(parent, prefix+"git-1"), filepath.Join(parent, "foreign")
	for _, dir := range []string{abandoned, foreign} {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "inside"), 0o700))
	}
	require.NoError(t, os.Symlink(foreign, filepath.Join(parent, prefix+"link")))

	inUse, remove, err := Make("git")
	require.NoError(t, err)
	sweep(parent)
	require.NoDirExists(t, abandoned)
	require.DirExists(t, filepath.Join(foreign, "inside"))
	require.DirExists(t, inUse)
	remove()
	require.NoDirExists(t, inUse)
}
