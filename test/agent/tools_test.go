package agent

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestABackgroundCommandOutlastsItsCallAndPeopleSeeOutputAsItComes(t *testing.T) {
	s := inShared(t)
	const ticker = "while :; do echo tick >> $TMPDIR/ticks; sleep 0.1; done"
	id := s.submit(&harnessv1.TaskSpec{Goal: tag(thenDone(
		scripted.Call("bash", scripted.Args{"command": ticker, "background": "start"}),
		scripted.Call("mcp_call", scripted.Args{"name": "bash", "arguments": `{"command":"rm $TMPDIR/ticks"}`}),
		scripted.Bash("until [ -e $TMPDIR/ticks ]; do sleep 0.1; done; echo still ticking; sleep 1000"),
		scripted.Bash("true"),
	))})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for item, err := range s.Client.Watch(ctx, id, 0, true) {
		require.NoError(t, err)
		if item.GetPreview().GetOutput() == "still ticking\n" {
			break
		}
	}
	_, err := s.Client.Tasks.SteerTask(t.Context(), &harnessv1.SteerTaskRequest{Id: id, Mode: harnessv1.SteeringMode_STEERING_MODE_INTERRUPT})
	require.NoError(t, err)

	results := s.succeeds(id).results()
	require.Len(t, results, 4)
	assert.Equal(t, "bash", results[1].GetTool(), "a call made through mcp_call is recorded as the tool that it names")
	assert.Contains(t, results[3].GetOutput(), "was lost in an interruption")
}
