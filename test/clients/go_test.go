package clients

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheGoClientDoesItAllFromAnotherModule(t *testing.T) {
	t.Parallel()
	const module = "github.com/piharness/pi-harness"
	dir := t.TempDir()
	execute(t, dir, nil, "cp", program("go/main.go"), filepath.Join(root, "go.sum"), dir)
	// Having this module's requirements spares it any download.
	own, err := os.ReadFile(filepath.Join(root, "go.mod"))
	require.NoError(t, err)
	other := fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %[3]q\n", strings.Replace(string(own), module, "example.com/user", 1), module, root)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte(other), 0o600))
	execute(t, dir, append(os.Environ(), "GOWORK=off"), "go", "build", "-o", "user", ".")

	repo := repository(t, "echo start > log")
	branch := execute(t, dir, tenantEnv(t), "./user", repo)
	require.Equal(t, "start\nmore\nyellow\nstamped\n", execute(t, repo, nil, "git", "show", branch+":log", branch+":said", branch+":STAMP"))
}
