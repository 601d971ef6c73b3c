package checkpoint_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

const (
	claimed       = checkpointv1.CallState_CALL_STATE_CLAIMED
	finished      = checkpointv1.CallState_CALL_STATE_FINISHED
	running       = checkpointv1.CallState_CALL_STATE_RUNNING
	interrupted   = checkpointv1.CallState_CALL_STATE_INTERRUPTED
	needsApproval = checkpointv1.CallState_CALL_STATE_NEEDS_APPROVAL
	fenced        = checkpointv1.CallState_CALL_STATE_FENCED
)

func (r *rig) executor(name string) *journal.Presence {
	return r.attend(&checkpointv1.Process{Name: name, Address: name + ":1"})
}

// claimCall completes the request for a call of the lease's stream. All calls have the same fingerprint.
func (l *lease) claimCall(id, incarnation string, request *checkpointv1.ClaimCallRequest) *checkpointv1.ClaimCallResponse {
	if request == nil {
		request = new(checkpointv1.ClaimCallRequest)
	}
	request.CallId, request.Stream, request.Epoch, request.Incarnation, request.Fingerprint = id, l.stream, l.Epoch, incarnation, []byte("deploy")
	return must(l.rig.Client.Ledger.ClaimCall(l.rig.ctx, request))
}

func (l *lease) finishCall(id, result string, unknown bool) string {
	return string(must(l.rig.Client.Ledger.FinishCall(l.rig.ctx, &checkpointv1.FinishCallRequest{
		CallId: id, Stream: l.stream, Result: []byte(result), OutcomeUnknown: unknown,
	})).Result)
}

func TestCallHasOneHolderAndOneResult(t *testing.T) {
	r := newRig(t)
	l, a, b := r.begin("t"), r.executor("a").Incarnation(), r.executor("b").Incarnation()
	assert.Zero(t, l.claimCall("c", a, &checkpointv1.ClaimCallRequest{LookOnly: true}).State)
	assert.Equal(t, claimed, l.claimCall("c", a, nil).State)
	assert.Equal(t, claimed, l.claimCall("c", a, nil).State)
	assert.Equal(t, running, l.claimCall("c", b, &checkpointv1.ClaimCallRequest{TakeOverFrom: a}).State)
	assert.Equal(t, claimed, l.claimCall("alike", b, nil).State, "a running call's outcome is not unknown")
	assert.Equal(t, "first", l.finishCall("c", "first", false))
	assert.Equal(t, "first", l.finishCall("c", "second", false))
	done := l.claimCall("c", b, nil)
	assert.Equal(t, []any{finished, "first"}, []any{done.State, string(done.Result)})

	l.commit(&checkpointv1.Append{Release: &checkpointv1.Release{Runnable: true}})
	assert.Equal(t, fenced, l.claimCall("d", a, nil).State)
	assert.Equal(t, claimed, r.claim(l.stream).claimCall("e", a, nil).State)
	assert.Equal(t, fenced, l.claimCall("d", a, nil).State)
}

func TestInterruptedCallIsTakenOverOnce(t *testing.T) {
	r := newRig(t)
	l, a := r.begin("t"), r.executor("a").Incarnation()
	l.claimCall("c", a, &checkpointv1.ClaimCallRequest{Context: []byte("start")})
	restarted, b := r.executor("a").Incarnation(), r.executor("b").Incarnation()

	assert.Equal(t, fenced, l.claimCall("c", a, nil).State)
	lost := l.claimCall("c", restarted, nil)
	assert.Equal(t, []any{interrupted, a, "start", true}, []any{lost.State, lost.Holder, string(lost.Context), lost.HolderKnownDead})
	assert.Equal(t, needsApproval, l.claimCall("alike", b, nil).State)
	assert.Equal(t, claimed, l.claimCall("c", restarted, &checkpointv1.ClaimCallRequest{TakeOverFrom: a}).State)
	assert.Equal(t, running, l.claimCall("c", b, &checkpointv1.ClaimCallRequest{TakeOverFrom: a}).State)
	l.finishCall("c", "done", false)
	assert.Equal(t, claimed, l.claimCall("alike", b, nil).State)
}

func TestUnknownOutcomeNeedsApprovalInForksToo(t *testing.T) {
	r := newRig(t)
	l, a := r.begin("t"), r.executor("a").Incarnation()
	r.fork("f", "t", 0)
	l.claimCall("c", a, nil)
	l.finishCall("c", "who knows", true)
	l.end()
	r.delete("t")

	fork := r.claim(pipelineOf("f"))
	held := fork.claimCall("again", a, nil)
	assert.Equal(t, []any{needsApproval, "c"}, []any{held.State, held.Earlier.CallId})
	assert.Equal(t, claimed, fork.claimCall("again", a, &checkpointv1.ClaimCallRequest{Approved: true}).State)
	assert.Equal(t, claimed, r.begin("unrelated").claimCall("c", a, nil).State)
}

func TestAForkIsAskedAboutCallsThatAreNotInItsHistory(t *testing.T) {
	r := newRig(t)
	l, a := r.begin("t"), r.executor("a").Incarnation()
	call := func(l *lease, id, words, target string, change ...func(*checkpointv1.ClaimCallRequest)) *checkpointv1.EarlierCall {
		request := &checkpointv1.ClaimCallRequest{
			CallId: id, Stream: l.stream, Epoch: l.Epoch, Incarnation: a, Fingerprint: []byte(words), Targets: []string{target},
		}
		for _, apply := range change {
			apply(request)
		}
		answer := must(r.Client.Ledger.ClaimCall(r.ctx, request))
		if answer.State == claimed {
			l.finishCall(id, "done", false)
		}
		return answer.Earlier
	}
	call(l, "shared", "log in", "auth.example.com:443")
	l.commit(&checkpointv1.Append{Events: [][]byte{[]byte("result")}})
	r.fork("f", "t", 1)
	call(l, "paid", "pay", "pay.example.com:443")
	assert.Nil(t, call(l, "paid twice", "pay again", "own.example.org:443"))

	fork := r.claim(pipelineOf("f"))
	assert.Nil(t, call(fork, "1", "log in", "auth.example.com:443"), "the fork has seen that call")
	assert.Nil(t, call(fork, "2", "look", "docs.example.com:443"))
	assert.Nil(t, call(fork, "3", "pay", "pay.example.com:443", func(c *checkpointv1.ClaimCallRequest) { c.Repeatable = true }))
	assert.True(t, call(fork, "4", "pay", "elsewhere:443").GetIdentical())
	for _, target := range []string{"pay.example.com:443", "*.example.com:443"} {
		earlier := call(fork, "4", "reworded", target)
		assert.Equal(t, []any{"paid", checkpointv1.Doubt_DOUBT_OTHER_FORK, false}, []any{earlier.GetCallId(), earlier.GetDoubt(), earlier.GetIdentical()})
	}
	assert.Equal(t, "2", call(l, "5", "look", "docs.example.com:443").GetCallId(), "the parent has not seen the fork's calls")

	assert.Nil(t, call(fork, "4", "pay", "pay.example.com:443", func(c *checkpointv1.ClaimCallRequest) { c.Approved = true }))
	assert.Nil(t, call(fork, "6", "get the receipt", "pay.example.com:443"), "the fork has now made that call itself")

	abandon := func(c *checkpointv1.ClaimCallRequest) { c.AbandonedSessions = []string{l.stream.Name} }
	assert.Equal(t, checkpointv1.Doubt_DOUBT_ABANDONED, call(l, "7", "reworded", "own.example.org:443", abandon).GetDoubt())
	racing := func(c *checkpointv1.ClaimCallRequest) { c.AbandonedSessions = []string{"*"} }
	assert.Nil(t, call(l, "8", "reworded", "own.example.org:443", racing), "a session is not its own rival")
}

func TestAClaimAndItsAppendCommitTogetherOrNotAtAll(t *testing.T) {
	r := newRig(t)
	l, a := r.begin("t"), r.executor("a").Incarnation()
	carrying := func(id string, write *checkpointv1.Append) []any {
		answer := l.claimCall(id, a, &checkpointv1.ClaimCallRequest{SealedAppend: must(r.Links.Seal(write))})
		return []any{answer.State, answer.Appended}
	}
	reply := l.next(&checkpointv1.Append{}, "reply")
	assert.Equal(t, []any{claimed, true}, carrying("c", reply))
	assert.Equal(t, 1, r.count(`SELECT count(*) FROM calls, recent_events WHERE calls.xmin = recent_events.xmin`), "one transaction")
	assert.Equal(t, []any{claimed, true}, carrying("c", reply))
	assert.False(t, must(r.try(reply)).LeaseLost, "its owner may send it too")

	skipped, early := l.next(&checkpointv1.Append{}, "skipped"), l.next(&checkpointv1.Append{}, "early")
	assert.Equal(t, []any{fenced, false}, carrying("d", early))

	_, err := r.Client.Ledger.ClaimCall(r.ctx, &checkpointv1.ClaimCallRequest{
		CallId: "e", Stream: r.begin("other").stream, Epoch: l.Epoch, Incarnation: a, SealedAppend: must(r.Links.Seal(skipped)),
	})
	assert.ErrorContains(t, err, "one stream")

	must(r.sql().Exec(r.ctx, `UPDATE streams SET epoch = epoch + 1`))
	assert.Equal(t, []any{fenced, false}, carrying("f", skipped))
	assert.Equal(t, []string{"reply"}, r.texts("t"))
	assert.Equal(t, 1, r.count(`SELECT count(*) FROM calls`))
}

func TestAResultInTheJournalEndsTheDoubtOfALostExecutorsCall(t *testing.T) {
	r := newRig(t)
	l, a := r.begin("t"), r.executor("a").Incarnation()
	l.claimCall("answered", a, nil)
	b := r.executor("a").Incarnation()
	assert.Equal(t, needsApproval, l.claimCall("next", b, nil).State)
	l.commit(&checkpointv1.Append{AnsweredCalls: []string{"answered"}}, "result")
	assert.Equal(t, claimed, l.claimCall("next", b, nil).State)
	assert.Equal(t, interrupted, l.claimCall("answered", b, nil).State, "it is never run again")

	l.finishCall("next", "who knows", true)
	l.commit(&checkpointv1.Append{AnsweredCalls: []string{"next"}}, "result")
	assert.Equal(t, needsApproval, l.claimCall("last", b, nil).State, "an unknown outcome on record stands")
}
