package sandbox

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSettingsThatOnlyTheirOwnerReadsAreHidden(t *testing.T) {
	dir := realPath(t.TempDir())
	require.NoError(t, os.Chmod(dir, 0o755))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "keys"), 0o700))
	for name, mode := range map[string]os.FileMode{"public": 0o644, "shadow": 0o640, "keys/key": 0o644} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(name+"\n"), mode))
	}
	view := SystemView()
	view.Read, view.Hidden = append(view.Read, dir), append(view.Hidden, privateFiles(dir)...)

	tried := 0
	for _, support := range Probe() {
		if support.Err != nil {
			continue
		}
		tried++
		box, err := Start(t.Context(), Spec{Tier: support.Tier, Dir: "/", View: view})
		require.NoError(t, err)
		defer box.Close()
		var stdout, stderr bytes.Buffer
		_, err = box.Run(t.Context(), Command{Args: []string{"/bin/cat", dir + "/public", dir + "/shadow", dir + "/keys/key"}, Output: &stdout, Stderr: &stderr})
		require.NoError(t, err)
		assert.Equal(t, "public\n", stdout.String(), support.Tier)
		assert.Equal(t, 2, strings.Count(stderr.String(), "\n"), support.Tier)
	}
	assert.NotZero(t, tried)
}

func TestToolchainEnvKeepsNoKeys(t *testing.T) {
	env := ToolchainEnv([]string{"PATH=/bin", "OPENAI_API_KEY=k", "GOPROXY=https://u:p@h", "GOFLAGS=-tags=a", "GOROOT="})
	assert.Equal(t, map[string]string{"PATH": "/bin", "GOFLAGS": "-tags=a"}, env)
}

func TestAnUnknownTierIsNamed(t *testing.T) {
	_, err := Choose("docker")
	assert.ErrorContains(t, err, `"docker"`)
}
