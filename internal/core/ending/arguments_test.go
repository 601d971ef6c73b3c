package ending

import (
	"testing"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestNoArgumentIsDroppedUnread(t *testing.T) {
	read := func(name, arguments string) (*harnessv1.WorkerEnd, error) {
		return Read([]*harnessv1.ToolUse{{Name: name, Arguments: arguments}}, map[string]string{"coder": ""})
	}
	for name, arguments := range map[string]string{
		"verdict": `{"approve":false,"extra":"fix line 3"}`, "decline": `{"reason":"no","extra":true}`, "handoff": `{"to":"coder","spec":"x","extra":1}`,
	} {
		_, err := read(name, arguments)
		require.ErrorContains(t, err, `"extra"`, name)
	}
	end, err := read("handoff", `{"to":"coder","spec":"x","targets":"[\"a\",\"b\"]","acceptance":"[ -f a ]"}`)
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b"}, end.Handoffs[0].Targets)
	require.Equal(t, []string{"[ -f a ]"}, end.Handoffs[0].Acceptance)
}
