package executor_test

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/config"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// interrupt leaves the ledger as an executor does that claims a call and dies.
func (s *session) interrupt(req *executorv1.CallRequest) {
	doomed := s.attend(&checkpointv1.Process{Name: "doomed-" + rand.Text(), Address: "nowhere"})
	answer, err := s.Client.Ledger.ClaimCall(s.t.Context(), &checkpointv1.ClaimCallRequest{
		CallId: req.CallId, Stream: s.stream, Epoch: s.epoch, Incarnation: doomed.Incarnation(), Fingerprint: []byte(req.CallId),
	})
	require.NoError(s.t, err)
	require.Equal(s.t, checkpointv1.CallState_CALL_STATE_CLAIMED, answer.State)
	doomed.Leave()
}

func TestAnExternalCallWaitsForItsCommitAndTakesEffectOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	w := r.world()
	s := r.session(r.executor(), nil)
	req := s.request("bash", w.bash(w.curl("do")+" | tee receipt"))
	req.Committed = false
	require.True(t, s.send(req).GetNeedsCommit())
	require.Zero(t, w.effects.Load())

	req.Committed = true
	result := s.send(req).GetResult()
	require.Equal(t, "done", result.Output)
	require.Equal(t, harnessv1.Effect_EFFECT_EXTERNAL, result.Effect)
	_, keyed := w.keys.Load(req.CallId)
	require.True(t, keyed)

	s.on = r.executor()
	s.takeOver()
	require.Equal(t, result.GetSnapshot(), s.send(s.again(req)).GetResult().GetSnapshot())
	require.Equal(t, "done", s.ok("read", args{"path": "receipt"}))

	s.policy = &harnessv1.Policy{}
	denied := s.again(req)
	denied.Policy, s.on = s.policy, r.executor()
	require.Equal(t, "done", s.send(denied).GetResult().Output, "a call that ran is never reported as denied")
	require.EqualValues(t, 1, w.effects.Load())
}

func TestAnExternalCallCommitsItsReplyWithItsClaim(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	w := r.world()
	s := r.session(r.executor(), nil)
	carry := func(req *executorv1.CallRequest, event string) *executorv1.CallResponse {
		var err error
		req.SealedAppend, err = s.Links.Seal(&checkpointv1.Append{Stream: s.stream, Epoch: s.epoch, Number: 1, Events: [][]byte{[]byte(event)}})
		require.NoError(t, err)
		req.Committed = false
		return s.send(req)
	}
	req := s.request("bash", w.bash(w.curl("do")))
	first := carry(req, "reply")
	require.Equal(t, "done", first.GetResult().GetOutput())
	require.True(t, first.Appended)

	s.takeOver()
	joined := carry(s.again(req), "takeover")
	require.Equal(t, "done", joined.GetResult().GetOutput())
	require.False(t, joined.Appended, "the new owner's append went nowhere")
	page, err := s.Client.Journal.ReadEvents(t.Context(), &checkpointv1.ReadEventsRequest{Tenant: tenant, TaskId: s.stream.TaskId})
	require.NoError(t, err)
	require.Len(t, page.Events, 1)
	require.EqualValues(t, 1, w.effects.Load())
}

func TestAStaleOwnerStartsNothingOnAnExecutorThatHasNotHeard(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	w := r.world()
	s := r.session(r.executor(), nil)
	req := s.request("bash", w.bash(w.curl("do")))
	s.takeOver()
	_, err := s.on.Call(t.Context(), req)
	require.Equal(t, codes.Aborted, status.Code(err), err)
	require.Zero(t, w.effects.Load())
}

func TestAfterAnExpiryTheOutcomeIsUnknownAndARepeatNeedsApproval(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	w := r.world()
	s := r.session(r.executor(), nil)
	script := w.curl("do") + "; " + w.curl("wait")
	req := s.request("bash", w.bash(script))
	running := s.begin(t.Context(), req)
	receive(t, w.waiting)

	usurper := r.attend(&checkpointv1.Process{Name: s.on.name, Address: "nowhere"})
	require.Equal(t, codes.Unavailable, status.Code(receive(t, running).err))
	receive(t, usurper.Expired())
	var result *harnessv1.ToolResult
	r.eventually(func() bool {
		response, _ := s.on.Call(t.Context(), req)
		result = response.GetResult()
		return result != nil
	})
	require.True(t, result.OutcomeUnknown, result.Output)

	w.letGo()
	repeat := s.request("bash", args{"command": script, "network": []string{w.host}, "timeout": 99})
	approval := s.send(repeat).GetApproval()
	require.Contains(t, approval, req.CallId)
	require.EqualValues(t, 1, w.effects.Load())
	repeat.Approvals = []string{approval}
	require.Equal(t, "done", s.send(repeat).GetResult().GetOutput())
	require.EqualValues(t, 2, w.effects.Load())
}

func TestACancelledExternalCallIsSettledAndNeverRestarted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	w := r.world()
	s := r.session(r.executor(), nil)
	req := s.request("bash", w.bash(w.curl("do")+"; "+w.curl("wait")))
	s.begin(t.Context(), req)
	receive(t, w.waiting)
	_, err := s.on.Release(t.Context(), &executorv1.ReleaseRequest{Caller: s.caller()})
	require.NoError(t, err)
	require.True(t, s.send(req).GetResult().OutcomeUnknown)

	unstarted, lost := s.request("bash", w.bash(w.curl("do"))), s.request("bash", w.bash(w.curl("do")))
	unstarted.SettleOnly, lost.SettleOnly = true, true
	s.interrupt(lost)
	require.Nil(t, s.send(unstarted).Reply)
	require.True(t, s.send(lost).GetResult().OutcomeUnknown)
	require.EqualValues(t, 1, w.effects.Load())
}

func TestADrainFinishesExternalCallsWhileAnotherExecutorWaitsForThem(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	w := r.world()
	first := r.executor()
	s, neighbour := r.session(first, nil), r.session(first, nil)
	req := s.request("bash", w.bash(w.curl("wait")+"; "+w.curl("do")))
	external, local := s.begin(t.Context(), req), neighbour.begin(t.Context(), neighbour.request("bash", args{"command": "sleep 600"}))
	receive(t, w.waiting)

	first.terminate()
	require.Equal(t, codes.Unavailable, status.Code(receive(t, local).err))
	r.eventually(func() bool { return r.listed(first.name).GetDraining() })
	s.on = r.executor()
	elsewhere := s.begin(t.Context(), req)
	w.letGo()
	require.Equal(t, "done", receive(t, external).GetResult().GetOutput())
	require.Equal(t, "done", receive(t, elsewhere).GetResult().GetOutput())
	receive(t, first.stopped)
	r.eventually(func() bool { return r.listed(first.name) == nil })
	require.EqualValues(t, 1, w.effects.Load())
}

func TestContracts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	w := r.world()
	probe := fmt.Sprintf("guarantee:\n  expression: stdout == 'done'\n  probe: |\n    [ \"$(%s)\" = yes ]\n", w.curl("has"))
	r.config.Policy.RequireContracts, r.config.Tools = true, map[string]config.Tool{}
	for name, text := range map[string]string{
		"probed":     probe,
		"hollow":     probe,
		"repeatable": probe + "repeatable: true",
		"undoable":   probe + "rollback: |\n  " + w.curl("undo"),
		"stuck":      probe + "rollback: echo locked; exit 1",
		"guarded":    probe + "preconditions: {files: [app], command: test -s app}",
	} {
		r.operatorFile("contracts/"+name+".contract.yaml", "tool: "+name+"\n"+text)
		r.config.Tools[name] = config.Tool{Command: w.curl("do"), Effect: "external", Network: []string{w.host}}
	}
	r.config.Tools["hollow"] = config.Tool{Command: "printf done", Effect: "external", Network: []string{w.host}}
	s := r.session(r.executor(), nil)
	recovered := func(tool string, tookEffect bool) (result *harnessv1.ToolResult, effects int32) {
		req, before := s.request(tool, args{}), w.effects.Load()
		s.interrupt(req)
		if tookEffect {
			w.keys.Store(req.CallId, nil)
		}
		return s.send(req).GetResult(), w.effects.Load() - before
	}

	require.Equal(t, "done", s.ok("probed", args{}))
	require.Contains(t, s.fails("hollow", args{}), "its probe does not find the effect")
	require.Contains(t, s.fails("bash", w.bash(w.curl("do"))), "requires a contract")

	for _, c := range []struct {
		tool                string
		tookEffect, unknown bool
		effects             int32
		says                string
	}{
		{"undoable", true, false, 0, "shows that it took effect"},
		{"probed", false, true, 0, "cannot show it done"},
		{"repeatable", false, false, 1, "allowed this second one"},
		{"undoable", false, false, 1, "was rolled back"},
		{"stuck", false, true, 0, "its rollback failed: locked"},
	} {
		result, effects := recovered(c.tool, c.tookEffect)
		require.Contains(t, result.Output, c.says)
		require.Equal(t, c.unknown, result.OutcomeUnknown, c.says)
		require.Equal(t, c.effects, effects, c.says)
	}
	require.EqualValues(t, 1, w.undone.Load())

	req := s.request("guarded", args{})
	approval := s.send(req).GetApproval()
	require.Contains(t, approval, `the file app is missing; the command "test -s app" fails`)
	req.Approvals = []string{approval}
	require.Equal(t, "done", s.send(req).GetResult().GetOutput())

	req = s.request("guarded", args{})
	s.interrupt(req)
	require.Contains(t, s.send(req).GetApproval(), "after the call was interrupted")
}
