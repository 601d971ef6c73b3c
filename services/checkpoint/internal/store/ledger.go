package store

import (
	"context"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// ledgerWrite is an entry's write, and what turns the committed write into its answer.
type ledgerWrite struct {
	*write
	answer func() (*checkpointv1.LedgerAnswer, error)
}

// Record commits claims and results of external calls.
func (s *Store) Record(ctx context.Context, request *checkpointv1.RecordRequest) (_ *checkpointv1.RecordResponse, err error) {
	entries := make([]ledgerWrite, len(request.Entries))
	for i, entry := range request.Entries {
		if finish := entry.GetFinish(); finish != nil {
			entries[i], err = finishCall(finish)
		} else {
			entries[i], err = claimCall(entry.GetClaim())
		}
		if err != nil {
			return nil, err
		}
	}
	if err := s.commit(ctx, column(entries, func(e ledgerWrite) *write { return e.write })...); err != nil {
		return nil, err
	}
	response := &checkpointv1.RecordResponse{Answers: make([]*checkpointv1.LedgerAnswer, len(entries))}
	for i, entry := range entries {
		response.Answers[i], err = entry.answer()
		if err != nil {
			return nil, err
		}
	}
	return response, nil
}

func claimCall(request *checkpointv1.ClaimCallRequest) (ledgerWrite, error) {
	if err := checkCall(request.GetStream(), request.GetCallId()); err != nil {
		return ledgerWrite{}, err
	}
	var callContext, result []byte
	if len(request.Context) > 0 {
		callContext = request.Context
	}
	var state, doubt string
	claim, earlier := new(checkpointv1.ClaimCallResponse), new(checkpointv1.EarlierCall)
	w := &write{
		task: request.Stream.TaskId, sql: `SELECT * FROM claim_call($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)`,
		args: []any{
			request.Stream.TaskId, request.Stream.Name, request.Epoch, request.CallId, request.Incarnation,
			keyHash(string(request.Fingerprint)), request.Approved, request.TakeOverFrom, callContext, request.LookOnly,
			request.Targets, request.AbandonedSessions, request.Repeatable,
		},
		into: []any{
			&state, &result, &claim.Holder, &claim.Context, &claim.HolderKnownDead, &claim.DroppedAddress,
			&earlier.CallId, &doubt, &earlier.Identical, &earlier.Context,
		},
	}
	return ledgerWrite{w, func() (_ *checkpointv1.LedgerAnswer, err error) {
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
	return ledgerWrite{w, func() (*checkpointv1.LedgerAnswer, error) {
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

func checkCall(stream *checkpointv1.StreamId, id string) error {
	return checkNames("the task's id", stream.GetTaskId(), "the call's id", id)
}
