package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRetentionIsReadWithoutTheOtherServicesVariables(t *testing.T) {
	path := filepath.Join(t.TempDir(), "harness.yaml")
	require.NoError(t, os.WriteFile(path, []byte("git: [{url: '${NOT_SET_HERE}'}]\nretention: ${KEEP:-7d}\n"), 0o600))
	retention, err := readRetention(path)
	require.NoError(t, err)
	require.Equal(t, 7*24*time.Hour, retention)

	require.NoError(t, os.WriteFile(path, []byte("\nretention: soon\n"), 0o600))
	_, err = readRetention(path)
	require.ErrorContains(t, err, "line 2: retention must be a duration")
}
