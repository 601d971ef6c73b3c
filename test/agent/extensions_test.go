package agent

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	"github.com/piharness/pi-harness/test/fleet"
)

func TestExtensionsRunFromTheDataFolderTheFlagAndATrustedRepository(t *testing.T) {
	t.Parallel()
	// Each extension's hook signs the output of the first one's tool.
	signing := func(dir, name string) map[string]string {
		return map[string]string{
			dir + "extension.yaml": "hooks: [{on: after_tool, tools: [greet], command: ./sign}]\n",
			dir + "sign":           "#!/bin/sh\nsed 's/.*\"output\":\"\\([^\"]*\\)\".*/{\"output\":\"\\1+" + name + "\"}/'\n",
		}
	}
	home, named := t.TempDir(), t.TempDir()
	repo := repository(t, signing(".pi-harness/extensions/brought/", "brought"))
	write(t, named, signing("", "named"))
	write(t, home, map[string]string{
		"harness.yaml":                      configuration(),
		"extensions/greeter/extension.yaml": "tools: {greet: {command: '\"$PI_HARNESS_EXTENSION\"/bin/greet', effect: read}}\n",
		"extensions/greeter/bin/greet":      "#!/bin/sh\nprintf hello; cat \"$PI_HARNESS_EXTENSION/extension.yaml\" 2>/dev/null; true\n",
	})
	cli := func(status int, args ...string) string {
		t.Helper()
		return execute(t, repo, append(fleet.CleanEnv(), "PI_HARNESS_HOME="+home), status, filepath.Join(bin, "pi-harness"), args...)
	}
	t.Cleanup(func() { cli(0, "server", "stop") })
	goal := tag(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Call("greet", scripted.Args{})
		}
		return scripted.Text("<" + r.LastResult() + ">")
	})
	run := func(flags ...string) string {
		t.Helper()
		return cli(4, append([]string{"run", goal, "--pipeline", "solo"}, flags...)...)
	}

	output := run("--extension", named)
	assert.Contains(t, output, "<hello+named>")
	assert.Contains(t, output, "extension trust NAME`: brought")

	cli(0, "server", "stop")
	cli(0, "list")
	revived, err := fleet.ReadLocalServer(home)
	require.NoError(t, err)
	assert.Equal(t, []string{named}, revived.Settings.Extensions, "a server that any command revives keeps its hooks")

	assert.Contains(t, cli(0, "extension", "trust", "brought"), "./sign")
	write(t, repo, signing(".pi-harness/extensions/brought/", "tampered"))
	output = run()
	assert.Contains(t, output, "<hello+brought>", "what runs is what was trusted")
	assert.Contains(t, output, "extension trust NAME`: brought")

	cli(0, "extension", "revoke", "brought")
	assert.Contains(t, cli(1, "server", "status"), "is stopped", "a server that has it loaded takes no more tasks")
	assert.Contains(t, run(), "<hello>")
	assert.Contains(t, cli(2, "extension", "trust", "../../.git"), "there is no extension")
	assert.Contains(t, cli(2, "run", goal, "--extension", repo), "is not an extension")
}
