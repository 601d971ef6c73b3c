package store

import (
	"context"

	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// ledgerWrite is an entry's writes, and what turns them into its answer once they are committed.
type ledgerWrite struct {
	writes []*write
	answer func() (*checkpointv1.LedgerAnswer, error)
}

// Record commits claims and results of external calls. For each entry, appends has the append that comes with it, or nil.
func (s *Store) Record(ctx context.Context, entries []*checkpointv1.LedgerEntry, appends []*checkpointv1.Append) (_ []*checkpointv1.LedgerAnswer, err error) {
	recorded := make([]ledgerWrite, len(entries))
	var writes []*write
	for i, entry := range entries {
		if finish := entry.GetFinish(); finish != nil {
			recorded[i], err = finishCall(finish)
		} else {
			recorded[i], err = claimCall(entry.GetClaim(), appends[i])
		}
		if err != nil {
			return nil, err
		}
		writes = append(writes, recorded[i].writes...)
	}
	if err := s.commit(ctx, writes...); err != nil {
		return nil, err
	}
	answers := make([]*checkpointv1.LedgerAnswer, len(entries))
	for i, entry := range recorded {
		answers[i], err = entry.answer()
		if err != nil {
			return nil, err
		}
		if answers[i].GetClaim().GetAppended() {
			s.announce(appends[i])
		}
	}
	return answers, nil
}

// claimAfterAppend fences a claim, by giving it no epoch, if the append that came with it ($14) is not applied.
const claimAfterAppend = `
	SELECT * FROM (
		SELECT $14::bigint IS NOT NULL AND EXISTS (
			SELECT FROM streams WHERE task = (SELECT task FROM heads WHERE id = $1) AND name = $2 AND epoch = $3 AND number >= $14
		) OFFSET 0
	) first (applied), claim_call($1, $2, CASE WHEN applied OR $14 IS NULL THEN $3 END, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)`

func claimCall(request *checkpointv1.ClaimCallRequest, first *checkpointv1.Append) (_ ledgerWrite, err error) {
	if err := checkCall(request.GetStream(), request.GetCallId()); err != nil {
		return ledgerWrite{}, err
	}
	var writes []*write
	if first != nil {
		if !proto.Equal(first.Stream, request.Stream) || first.Epoch != request.Epoch {
			return ledgerWrite{}, invalid("a claim and its append must be of one stream and epoch")
		}
		_, writes, err = prepareAppends(first)
		if err != nil {
			return ledgerWrite{}, err
		}
	}
	var callContext, result []byte
	if len(request.Context) > 0 {
		callContext = request.Context
	}
	var state, doubt string
	claim, earlier := new(checkpointv1.ClaimCallResponse), new(checkpointv1.EarlierCall)
	w := &write{
		task: request.Stream.TaskId, sql: claimAfterAppend,
		args: []any{
			request.Stream.TaskId, request.Stream.Name, request.Epoch, request.CallId, request.Incarnation,
			keyHash(string(request.Fingerprint)), request.Approved, request.TakeOverFrom, callContext, request.LookOnly,
			request.Targets, request.AbandonedSessions, request.Repeatable, orNil(first.GetNumber()),
		},
		into: []any{
			&claim.Appended, &state, &result, &claim.Holder, &claim.Context, &claim.HolderKnownDead, &claim.DroppedAddress,
			&earlier.CallId, &doubt, &earlier.Identical, &earlier.Context,
		},
	}
	return ledgerWrite{append(writes, w), func() (_ *checkpointv1.LedgerAnswer, err error) {
		claim.State = checkpointv1.CallState(checkpointv1.CallState_value["CALL_STATE_"+state])
		if doubt != "" {
			claim.Earlier, earlier.Doubt = earlier, checkpointv1.Doubt(checkpointv1.Doubt_value["DOUBT_"+doubt])
		}
		if result != nil {
			claim.Result, err = unpack(result)
		}
		return &checkpointv1.LedgerAnswer{Kind: &checkpointv1.LedgerAnswer_Claim{Claim: claim}}, err
	}}, nil
}

func finishCall(request *checkpointv1.FinishCallRequest) (ledgerWrite, error) {
	if err := checkCall(request.Stream, request.CallId); err != nil {
		return ledgerWrite{}, err
	}
	var snapshot, earlier []byte
	if hashes := snapshotHashes(request.Snapshot); hashes != nil {
		snapshot = hashes[0]
	}
	w := &write{
		task: request.Stream.TaskId, sql: `SELECT * FROM finish_call($1, $2, $3, $4, $5)`,
		args: []any{request.Stream.TaskId, request.CallId, pack(request.Result), request.OutcomeUnknown, snapshot},
		into: []any{&earlier},
	}
	return ledgerWrite{[]*write{w}, func() (*checkpointv1.LedgerAnswer, error) {
		finish := new(checkpointv1.FinishCallResponse)
		if !w.found {
			return nil, noSuchTask(request.Stream.TaskId)
		} else if earlier != nil {
			result, err := unpack(earlier)
			if err != nil {
				return nil, err
			}
			// Even an empty one has to be set.
			finish.Result = append([]byte{}, result...)
		}
		return &checkpointv1.LedgerAnswer{Kind: &checkpointv1.LedgerAnswer_Finish{Finish: finish}}, nil
	}}, nil
}

// dispelDoubt is for a call whose executor died between answering and recording. If the answer is not committed after
// all, the call is still unfinished, so the session's next owner records an unknown outcome.
const dispelDoubt = `
	UPDATE calls SET in_doubt = false
	WHERE lineage = (SELECT lineage FROM named_tasks WHERE id = $1) AND id = $2 AND (NOT finished AND in_doubt) IS TRUE`

func checkCall(stream *checkpointv1.StreamId, id string) error {
	return checkNames("the task's id", stream.GetTaskId(), "the call's id", id)
}
