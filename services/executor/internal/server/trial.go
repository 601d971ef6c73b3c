package server

import (
	"context"

	"google.golang.org/protobuf/proto"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

// tryOnce spares a checkout's later tasks the seconds that it takes to see a slow check start. It remembers only
// trials that passed. One that is wrongly remembered costs tokens, and the check still fails at the end.
func (s *Server) tryOnce(ctx context.Context, req *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error) {
	same := &executorv1.VerifyRequest{Commands: req.Commands, Suite: req.Suite, Environment: proto.CloneOf(req.Environment)}
	// A checkout's programs come from its host and its layers, unless a setup makes them from its files.
	if environment := same.Environment; environment.GetLocal() != nil && environment.Setup == "" {
		environment.BaseSnapshot = ""
	}
	key, err := proto.MarshalOptions{Deterministic: true}.Marshal(same)
	if err != nil {
		return nil, s.toStatus(ctx, err)
	}
	tenant := req.Caller.GetTenant()
	if passed, ok := s.trials.lookUp(tenant, string(key)); ok {
		return passed, nil
	}
	response, err := s.verify(ctx, req)
	if response.GetVerification().GetPassed() {
		s.trials.put(tenant, string(key), response)
	}
	return response, err
}
