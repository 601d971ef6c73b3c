//go:build long

package forge

import (
	"testing"

	"github.com/piharness/pi-harness/test/forge/standin"
)

func TestGitLabStandIn(t *testing.T) {
	runScenarios(t, &standInHost{
		server: standin.StartGitLab(t).Server, kind: "gitlab", owner: "team/group",
		settings: "token_env: FORGE_TOKEN", secret: "FORGE_TOKEN=" + standin.Token,
	})
}
