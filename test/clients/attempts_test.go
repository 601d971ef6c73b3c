package clients

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/test/fleet"
)

func TestAttemptsAreMadeAndFetchedOverMCPAndFromPython(t *testing.T) {
	t.Parallel()
	root, err := fleet.Root()
	require.NoError(t, err)
	env := append(shared.CLIEnv(), "PYTHONPATH="+filepath.Join(root, "clients/python"), "PYTHONDONTWRITEBYTECODE=1")
	execute(t, repository(t, "echo start > log"), env, filepath.Join(need(t, "python"), "python"), program("race_over_mcp.py"), filepath.Join(bin, "pi-harness"))
}
