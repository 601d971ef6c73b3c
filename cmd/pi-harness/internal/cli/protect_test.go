package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/tools/policy"
)

func TestProtectTakesPathsAsTheShellCompletesThem(t *testing.T) {
	repo, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(repo, link))
	const file = "app/[id]/tests/a.py"
	for _, typed := range []struct{ dir, glob string }{
		{repo, filepath.Join(repo, file)},
		{t.TempDir(), filepath.Join(link, "app/**/*.py")},
		{filepath.Join(repo, "app/[id]"), "tests/*.py"},
		{filepath.Join(link, "app/[id]"), "./tests"},
		{filepath.Join(repo, "docs"), "../app"},
		{filepath.Join(repo, "docs"), file},
	} {
		globs := withShellPaths([]string{typed.glob}, repo, typed.dir)
		_, protected := policy.MatchPath(globs, file)
		require.True(t, protected, "%v gave %q", typed, globs)
		_, protected = policy.MatchPath(globs, "src/a.py")
		require.False(t, protected, "%v gave %q", typed, globs)
	}
}
