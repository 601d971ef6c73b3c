package checkout

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// It is not parallel, since the limit binds the whole process.
func TestApplyThatCannotWriteOneFileChangesNone(t *testing.T) {
	dir := newRepository(t, `mkdir d; echo x >d/x; `+threeLines)
	k := startTask(t, dir, ImportOptions{})
	result := k.finish(editOneLine + "rm -r d; mkdir new; seq 500000 >new/large")
	const state = "git status --short --ignored; ls -A . d"
	before := sh(t, dir, state)

	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 2 << 20, Max: usual.Max}))
	_, err := Apply(t.Context(), dir, k.store, result.BaseSnapshot, result.Snapshot)
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	require.ErrorContains(t, err, "nothing was applied: write new/large: file too large")
	require.Equal(t, before, sh(t, dir, state))
}

func TestChangesThatWereMadeAreUndoneWhenALaterOneFails(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, `mkdir d; echo x >d/x; `+threeLines)
	k := startTask(t, dir, ImportOptions{})
	result := k.finish(editOneLine + "rm -r d; echo file >d; echo file >z")
	changes, err := snapshot.DiffContent(t.Context(), k.store, result.BaseSnapshot, result.Snapshot)
	require.NoError(t, err)
	before := sh(t, dir, "mkdir z; touch z/mine; git status --short")
	_, err = writeChanges(t.Context(), dir, k.store, changes)
	require.ErrorContains(t, err, "nothing was applied: change z")
	require.Equal(t, before, sh(t, dir, "git status --short"))
}
