package workspace

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

func TestAnIdleBaseBecomesTheBaseOfASimilarSnapshot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testedTiers()[0], config.Sandbox{})
	version := func(shared, own string) string {
		editor := snapshot.NewEditor(f.store, "")
		for i := range minRecycledFiles {
			editor.SetFile(fmt.Sprint("lib/", i), 0o644, []byte(shared))
		}
		editor.SetFile("edited", 0o644, []byte(own))
		editor.SetFile(own+"/only", 0o644, []byte(own))
		id, err := editor.Commit(t.Context())
		require.NoError(t, err)
		return id
	}
	open := func(tenant, id string) *Workspace {
		w := f.openSpec(Spec{Tenant: tenant, Snapshot: id})
		onDisk, err := snapshot.Capture(t.Context(), f.store, w.base.dir, snapshot.Options{})
		require.NoError(t, err)
		require.Equal(t, id, onDisk)
		return w
	}
	first := open("a", version("x", "one"))
	assert.NotEqual(t, first.base.dir, open("a", version("x", "two")).base.dir, "a base that is in use stays")
	require.NoError(t, first.Close())
	assert.NotEqual(t, first.base.dir, open("b", version("x", "three")).base.dir, "so does another tenant's")
	assert.NotEqual(t, first.base.dir, open("a", version("y", "three")).base.dir, "and one with other files")
	assert.Equal(t, first.base.dir, open("a", version("x", "three")).base.dir)
	assert.NotEqual(t, first.base.dir, open("a", version("x", "one")).base.dir)
}
