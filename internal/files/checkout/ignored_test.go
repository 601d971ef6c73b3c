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

func TestUncommittedCredentialsStayOutOfATask(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, `echo DB_PASS=fixture-01 >old.env; echo DB_PASS=fixture-02 >ci.env; commit
git mv old.env moved.env; echo MODE=fast >>ci.env; echo DB_PASS=tiger-99x >prod.env; git add prod.env`)
	var secrets []string
	k := startTask(t, dir, ImportOptions{OnSecrets: func(paths []string) { secrets = paths }})
	require.Equal(t, []string{"prod.env"}, secrets)
	require.Equal(t, []string{"ci.env", "moved.env", "old.env"}, k.source.Checkout.Uncommitted)
	k.finish("test -f moved.env && test ! -e prod.env")

	sh(t, dir, "echo API_KEY=tiger-77y >>ci.env")
	_, err := Import(t.Context(), dir, k.store, ImportOptions{})
	require.ErrorContains(t, err, `["ci.env"] add what looks like a credential`)
	_, edits, err := Edits(t.Context(), dir, k.store, k.source.Snapshot, "", func(string) bool { return false })
	require.NoError(t, err)
	require.NotContains(t, edits, "ci.env")
	startTask(t, dir, ImportOptions{Ref: "HEAD"})
}
