//go:build long

package agent

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	"github.com/piharness/pi-harness/test/fleet"
)

func TestAPublicMCPServerIsAToolSource(t *testing.T) {
	root, err := fleet.Root()
	require.NoError(t, err)
	program := filepath.Join(root, ".tools/mcp/node_modules/.bin/mcp-server-everything")
	_, err = exec.LookPath(program)
	require.NoError(t, err, "`make agent-mcp` installs it")

	s := ownFleet(t, configuration()+fmt.Sprintf("mcp: {everything: {command: [%q, stdio]}}\n", program), nil)
	const prefix = "mcp__everything__"
	results := s.work(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			t.Log(r.Tools)
			return scripted.Call(prefix+"echo", scripted.Args{"message": "你好"}).And(prefix+"get-sum", scripted.Args{"a": 2, "b": 40}).
				And(prefix+"get-sum", scripted.Args{"a": "two"}).And(prefix+"get-env", scripted.Args{}).And(prefix+"get-tiny-image", scripted.Args{})
		}
		assert.Equal(t, 1, r.Last().Images)
		return scripted.Text("Done.")
	}).results()
	require.Len(t, results, 5)
	assert.Contains(t, results[0].GetOutput(), "你好")
	assert.Contains(t, results[1].GetOutput(), "42")
	assert.True(t, results[2].GetIsError())
	assert.Contains(t, results[3].GetOutput(), "PATH")
	assert.False(t, strings.Contains(results[3].GetOutput(), "PI_HARNESS_"), "the server inherits none of the executor's secrets")
}
