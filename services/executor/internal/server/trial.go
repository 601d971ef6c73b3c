package server

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

var errTrialFailed = errors.New("a check cannot start")

// tryOnce spares a checkout's later tasks the seconds that it takes to see a slow check start. It remembers only
// trials that passed. One that is wrongly remembered costs tokens, and the check still fails at the end.
func (s *Server) tryOnce(ctx context.Context, req *executorv1.VerifyRequest) (response *executorv1.VerifyResponse, err error) {
	same := &executorv1.VerifyRequest{Commands: req.Commands, Suite: req.Suite, Environment: proto.CloneOf(req.Environment)}
	// A checkout's programs come from its host and its layers, unless a setup makes them from its files.
	if environment := same.Environment; environment.GetLocal() != nil && environment.Setup == "" {
		environment.BaseSnapshot = ""
	}
	key, err := proto.MarshalOptions{Deterministic: true}.Marshal(same)
	if err != nil {
		return nil, s.toStatus(ctx, err)
	}
	passed, _ := s.trials.get(req.Caller.GetTenant(), string(key), func() (*executorv1.VerifyResponse, error) {
		if response, err = s.verify(ctx, req); !response.GetVerification().GetPassed() {
			return nil, errTrialFailed
		}
		return response, nil
	})
	if passed != nil {
		return passed, nil
	}
	return response, err
}
