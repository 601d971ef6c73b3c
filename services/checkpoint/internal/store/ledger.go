package store

import (
	"context"

	"github.com/piharness/pi-harness/internal/crashpoint"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// ClaimCall says whether the executor may start an external call.
func (s *Store) ClaimCall(ctx context.Context, request *checkpointv1.ClaimCallRequest) (*checkpointv1.ClaimCallResponse, error) {
	if err := checkCall(request.Stream, request.CallId); err != nil {
		return nil, err
	}
	if crashpoint.Broken("dedup") && !request.LookOnly {
		return &checkpointv1.ClaimCallResponse{State: checkpointv1.CallState_CALL_STATE_CLAIMED, Holder: request.Incarnation}, nil
	}
	var callContext, result []byte
	if len(request.Context) > 0 {
		callContext = request.Context
	}
	var state string
	response := new(checkpointv1.ClaimCallResponse)
	err := s.commit(ctx, &write{
		task: request.Stream.TaskId, sql: `SELECT * FROM claim_call($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		args: []any{
			request.Stream.TaskId, request.Stream.Name, request.Epoch, request.CallId, request.Incarnation,
			keyHash(string(request.Fingerprint)), request.Approved, request.TakeOverFrom, callContext, request.LookOnly,
		},
		into: []any{&state, &result, &response.Holder, &response.Context, &response.UnknownCallId, &response.HolderKnownDead, &response.DroppedAddress},
	})
	if err != nil {
		return nil, err
	}
	response.State = checkpointv1.CallState(checkpointv1.CallState_value["CALL_STATE_"+state])
	if result != nil {
		if response.Result, err = unpack(result); err != nil {
			return nil, err
		}
	}
	return response, nil
}

// FinishCall stores a call's result unless it has one, and returns the one that stands.
func (s *Store) FinishCall(ctx context.Context, request *checkpointv1.FinishCallRequest) (*checkpointv1.FinishCallResponse, error) {
	if err := checkCall(request.Stream, request.CallId); err != nil {
		return nil, err
	}
	var snapshot, standing []byte
	if hashes := snapshotHashes(request.Snapshot); hashes != nil {
		snapshot = hashes[0]
	}
	err := s.commit(ctx, &write{
		task: request.Stream.TaskId, sql: `SELECT finish_call($1, $2, $3, $4, $5)`,
		args: []any{request.Stream.TaskId, request.CallId, pack(request.Result), request.OutcomeUnknown, snapshot},
		into: []any{&standing},
	})
	if err != nil {
		return nil, err
	}
	if standing == nil {
		return nil, noSuchTask(request.Stream.TaskId)
	}
	result, err := unpack(standing)
	if err != nil {
		return nil, err
	}
	return &checkpointv1.FinishCallResponse{Result: result}, nil
}

func checkCall(stream *checkpointv1.StreamId, id string) error {
	return checkNames("the task's id", stream.GetTaskId(), "the call's id", id)
}
