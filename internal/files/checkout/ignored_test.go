package checkout

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBuildFoldersAreKnownByWhatTheyHold(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, `printf '_version.py\nout/\n' >.gitignore; touch CMakeLists.txt; commit
mkdir -p cmake-debug mb/meson-private out; touch cmake-debug/CMakeCache.txt mb/meson-private/x out/results.csv _version.py
echo '*' >mb/.gitignore; echo KEY=1 >.env`)
	var secrets []string
	source := startTask(t, dir, ImportOptions{OnSecrets: func(paths []string) { secrets = paths }}).source
	require.Equal(t, []string{"_version.py", "cmake-debug", "mb"}, source.Local.Products)
	require.Equal(t, []string{".env", "out/"}, source.Local.LeftOut)
	require.Equal(t, []string{".env"}, secrets)
	require.Empty(t, source.Checkout.Uncommitted)

	evaluation := startTask(t, dir, ImportOptions{HideLater: true}).source
	require.Equal(t, []string{"_version.py"}, evaluation.Local.Products)
}
