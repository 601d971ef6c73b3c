package executor_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
)

func TestAfterAnUnknownOutcomeARewordedCommandNeedsApproval(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	w := r.world()
	s := r.session(r.executor(), nil)
	lost := s.request("bash", args{"command": w.curl("do") + "; sleep 600", "network": []string{w.host}, "timeout": 1})
	require.True(t, s.send(lost).GetResult().GetOutcomeUnknown())
	before := w.effects.Load()

	reworded := s.request("bash", w.bash("true; "+w.curl("do")))
	approval := s.send(reworded).GetApproval()
	require.Contains(t, approval, "another call to the same host ("+lost.CallId+")")
	require.Equal(t, before, w.effects.Load())
	reworded.Approvals = []string{approval}
	require.Equal(t, "done", s.send(reworded).GetResult().GetOutput())
	require.NotEmpty(t, s.send(s.request("bash", w.bash(w.curl("do")))).GetApproval(), "an approval covers one call")
}

func TestAContractSettlesWhatAnAbandonedAttemptDid(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	w := r.world()
	r.config.Tools = map[string]config.Tool{}
	for name, text := range map[string]string{
		"probed":     fmt.Sprintf("guarantee:\n  expression: exit_code == 0\n  probe: |\n    [ \"$(%s)\" = yes ]\n", w.curl("has")),
		"repeatable": "guarantee: {expression: exit_code == 0}\nrepeatable: true",
	} {
		r.operatorFile("contracts/"+name+".contract.yaml", "tool: "+name+"\n"+text)
		r.config.Tools[name] = config.Tool{Command: w.curl("do"), Effect: "external", Network: []string{w.host}}
	}
	s := r.session(r.executor(), nil)
	s.ok("repeatable", args{})
	s.ok("probed", args{})
	again := func(tool string) (output, approval string) {
		req := s.request(tool, args{})
		req.AbandonedSessions = []string{s.stream.Name}
		response := s.send(req)
		return response.GetResult().GetOutput(), response.GetApproval()
	}

	output, _ := again("probed")
	require.Contains(t, output, "It was not repeated")
	require.EqualValues(t, 2, w.effects.Load())
	output, _ = again("repeatable")
	require.Equal(t, "done", output)

	s.ok("bash", args{"command": "echo 2 > version"})
	_, approval := again("probed")
	require.Contains(t, approval, "abandoned", "from other files it may be another deployment")
	require.EqualValues(t, 3, w.effects.Load())
}

func TestARequestThatItsClientGaveUpOnHasAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	w := r.world()
	on := r.executor()
	for script, unknown := range map[string]bool{
		w.curl("wait") + " -m 1":                          true,
		w.curl("wait") + " -m 1 -d x 2>/dev/null || true": true,
		w.curl("do") + " -d x; exit 1":                    false,
		"timeout 0.01 sleep 5":                            false,
	} {
		s := r.session(on, nil)
		require.Equal(t, unknown, s.call("bash", w.bash(script)).OutcomeUnknown, script)
		require.Equal(t, unknown, s.send(s.request("bash", w.bash(w.curl("do")))).GetApproval() != "", script)
	}
}
