package executor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestOnlyATrialThatPassedIsNotMadeAgain(t *testing.T) {
	r := newRig(t)
	s := r.session(r.executor(), map[string]string{"f": ""})
	run := func(command string, startOnly bool) []*harnessv1.CheckResult {
		verified, err := s.on.Verify(t.Context(), &executorv1.VerifyRequest{
			Caller: s.caller(), Environment: s.environment, Snapshot: s.snapshot, Commands: []string{command}, StartOnly: startOnly,
		})
		require.NoError(t, err)
		return verified.Verification.Checks
	}
	const sound, broken = "echo $RANDOM$RANDOM$RANDOM", "echo $RANDOM$RANDOM$RANDOM; no-such-program"
	first := run(sound, true)[0]
	require.NotEmpty(t, first.Output)
	assert.Empty(t, run(sound, true))
	assert.NotEqual(t, first.Output, run(sound, false)[0].Output, "a real check always runs")

	refused := run(broken, true)[0]
	assert.True(t, refused.Unrunnable)
	assert.NotEqual(t, refused.Output, run(broken, true)[0].Output)
}
