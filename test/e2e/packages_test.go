package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	"github.com/piharness/pi-harness/internal/tools/packages/registrytest"
)

func TestANewPackageIsAskedAboutOnce(t *testing.T) {
	t.Parallel()
	mock := registrytest.New(t)
	for _, names := range [][]string{{"oldroot"}, {"newroot", "newleaf"}, {"newleaf"}, {"other"}} {
		mock.Publish(names[0], "1.0.0", names[1:]...)
	}
	s := ownFleet(t, modes[1], model.Config(scripted.Chat)+fmt.Sprintf("sandbox:\n  env: {npm_config_registry: %s/npm/}\n", mock.URL))
	dir := repository(t, map[string]string{".gitignore": "node_modules\n", "package.json": `{"dependencies": {"oldroot": "1"}}`})
	const check = `node -e 'require("oldroot"); require("newroot")'`
	goal := s.goal(team{
		"coder": scripted.Steps(scripted.Bash("echo x >> once; npm install newroot"), scripted.Bash("echo x >> never; npm install other"), scripted.Text("Done.")),
		// It has a workspace of its own, which has to have the package and may fetch it again.
		"reviewer": scripted.Steps(scripted.Bash(check+" && npm view newleaf version"), scripted.Call("verdict", scripted.Args{"approve": true})),
	})
	id := strings.TrimSpace(s.cli(dir, 0, "run", "--detach", "--accept", check, goal).stdout)
	wait := s.reach(id, waiting).GetWaits()[0]
	require.Equal(t, []string{"npm:newroot"}, wait.GetPackages())
	require.Contains(t, s.cli(dir, 3, "attach", id).all, "install the new package npm:newroot")
	require.NotContains(t, mock.Heard(), "newroot")

	s.cli(dir, 0, "approve", id)
	require.Contains(t, s.cli(dir, 3, "attach", id).all, "npm:other")
	for _, p := range s.Processes {
		p.Kill()
	}
	for _, p := range s.Processes {
		require.NoError(t, p.Start())
	}
	s.reach(id, waiting)
	s.cli(dir, 0, "reject", id)
	require.True(t, s.finish(id, succeeded).GetResult().GetVerified())

	patch := s.patch(id)
	require.Equal(t, 1, strings.Count(patch, "\n+x"), "a refused attempt leaves nothing behind")
	require.Contains(t, patch, mock.URL+"/npm/newleaf/-/newleaf-1.0.0.tgz")
	require.NotContains(t, mock.Heard(), "other")
	for _, event := range s.events(id) {
		if result := event.GetToolResult(); result.GetTool() == "bash" && !result.GetDenied() {
			require.False(t, result.GetIsError(), result.GetOutput())
			require.Equal(t, "EFFECT_WORKSPACE", result.GetEffect().String())
		}
	}

	s.cli(dir, 0, "run", "--pipeline", "solo", "--allow-packages", "--accept", `node -e 'require("other")'`, s.coding("npm install other"))
}
