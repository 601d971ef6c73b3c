package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	"github.com/piharness/pi-harness/test/fleet"
)

// laptop runs commands that start and share the server of one data folder.
func laptop(t *testing.T) func(dir, config string, env []string, args ...string) outcome {
	home := t.TempDir()
	base := append(fleet.CleanEnv(), "PI_HARNESS_HOME="+home)
	t.Cleanup(func() {
		stop := execute(t, "", base, filepath.Join(bin, "pi-harness"), "server", "stop")
		require.Zero(t, stop.status, stop.all)
	})
	return func(dir, config string, env []string, args ...string) outcome {
		if config != "" {
			require.NoError(t, os.WriteFile(filepath.Join(home, "harness.yaml"), []byte(config), 0o600))
		}
		return execute(t, dir, append(env, base...), filepath.Join(bin, "pi-harness"), args...)
	}
}

func TestEachMistakeGetsOneClearMessage(t *testing.T) {
	t.Parallel()
	keyed, err := scripted.Start(scripted.Steps(scripted.Text("Done.")), scripted.RequireKey("the-right-key"))
	require.NoError(t, err)
	defer keyed.Close()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()

	harness, dir, nowhere := laptop(t), repository(t, nil), fleet.FreeAddress()
	withKey := keyed.Config(scripted.Chat) + "    api_key_env: MY_KEY\n"
	run := []string{"run", "Do nothing.", "--pipeline", "solo"}
	for _, c := range []struct {
		name, dir, config, key string
		args, says             []string
	}{
		{"no model", dir, "", "", run, []string{"ANTHROPIC_API_KEY", "harness.yaml"}},
		{"a misspelt key", dir, "limits:\n  tokns: 5\n", "", run, []string{"tokns", "tokens", "2"}},
		{"an unset key", dir, withKey, "", run, []string{"MY_KEY"}},
		{"a wrong key", dir, withKey, "the-wrong-key", run, []string{"MY_KEY", "401"}},
		{"an unreachable model", dir, fmt.Sprintf("models:\n  default: {api: openai-chat, base_url: 'http://%s/v1', model: scripted}\n", nowhere), "", run, []string{nowhere}},
		{"no repository", t.TempDir(), withKey, "the-right-key", run, []string{"git init"}},
		{"a port in use", dir, withKey, "", []string{"serve", "--listen", taken.Addr().String()}, []string{taken.Addr().String(), "--listen"}},
	} {
		result := harness(c.dir, c.config, []string{"MY_KEY=" + c.key}, c.args...)
		require.Equal(t, 2, result.status, "%s: %s", c.name, result.all)
		for _, text := range c.says {
			require.Contains(t, result.all, text, c.name)
		}
		require.NotContains(t, result.all, "the-wrong-key", c.name)
		require.NotContains(t, result.all, "rpc error", c.name)
	}
	corrected := harness(dir, withKey, []string{"MY_KEY=the-right-key"}, run...)
	require.Equal(t, notVerified, corrected.status, corrected.all)
}

func TestTwoCommandsAtOnceShareOneServer(t *testing.T) {
	t.Parallel()
	harness, s := laptop(t), &site{T: t}
	harness("", model.Config(scripted.Chat), nil, "validate")
	goal := s.coding("touch made")
	results := make([]outcome, 2)
	var both sync.WaitGroup
	for i := range results {
		dir := repository(t, nil)
		both.Go(func() { results[i] = harness(dir, "", nil, "run", goal) })
	}
	both.Wait()
	for _, result := range results {
		require.Equal(t, notVerified, result.status, result.all)
	}
	require.Equal(t, 2, strings.Count(harness("", "", nil, "list").stdout, "Make the change"))
}
