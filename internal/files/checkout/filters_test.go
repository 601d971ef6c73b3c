package checkout

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFilterNeverRunsAResultsOwnProgram(t *testing.T) {
	t.Parallel()
	ran := filepath.Join(t.TempDir(), "ran")
	dir := newRepository(t, `for f in here top up; do echo "$f filter=$f"; done >.gitattributes; commit
git config filter.here.clean ./clean; git config filter.top.clean '"$(git rev-parse --show-toplevel)/clean"'; git config filter.up.clean 'tr a-z A-Z'`)
	k := startTask(t, dir, ImportOptions{})
	plant := `printf '#!/bin/sh\ntouch ` + ran + `' >clean; chmod +x clean; rm -f here top; echo text >`
	for _, filtered := range []string{"here", "top"} {
		_, err := Deliver(t.Context(), dir, k.store, k.finish(plant+filtered))
		require.ErrorContains(t, err, "clean filter '"+filtered+"' failed", "the file must not be committed unfiltered")
	}
	k.deliver(dir, k.finish(plant+"up"))
	require.NoFileExists(t, ran)
	require.Equal(t, "TEXT", sh(t, dir, "git show pi-harness/t1:up"))
}
