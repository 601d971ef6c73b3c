package checkout

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALargeLooseFileIsNotCompressedInVain(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, `git config core.looseCompression 1; head -c 100000 /dev/zero >zeros; commit`)
	const isStored = `git cat-file -s HEAD:zeros; echo HEAD:zeros | git cat-file --batch-check='%(objectsize:disk)' | awk '{print ($1 > 100000)}'`
	require.Equal(t, "100000\n0", sh(t, startTask(t, dir, ImportOptions{}).copy, isStored))
	sh(t, dir, `head -c 4200000 /dev/urandom >large; commit`)
	require.Equal(t, "100000\n1", sh(t, startTask(t, dir, ImportOptions{}).copy, isStored))
	require.Equal(t, "1", compressionLevel("30000000 5000000\n"))
}
