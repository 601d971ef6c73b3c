package verification

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/verify"
)

// baseline runs commands on the starting tree, unless an earlier task has left the answer.
func (s *Service) baseline(ctx context.Context, req *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error) {
	tenant := req.Caller.GetTenant()
	ofTrial := cacheKey{tenant, trialKey(req)}
	ofSuite := cacheKey{tenant, requestKey(&executorv1.VerifyRequest{Suite: req.Suite, Environment: req.Environment})}
	suite, _ := s.suites.Get(ofSuite)
	_, tried := s.trials.Get(ofTrial)

	var runs verify.Runs
	response, err := s.withCopies(ctx, req, func(ctx context.Context, store snapshot.Store, open verify.Opener, req *executorv1.VerifyRequest) (response *executorv1.VerifyResponse, err error) {
		response, runs, err = verify.Baseline(ctx, store, open, req, suite, tried)
		return response, err
	})
	if !response.GetVerification().GetPassed() {
		return response, err
	}
	if req.StartOnly {
		s.trials.Add(ofTrial, struct{}{})
	}
	// A failure in a checkout may be mended outside the tree, as by installing a package, and is then no longer true.
	if ran, known := runs[req.Suite]; known && (len(response.Baseline.Failing) == 0 || req.Environment.GetLocal() == nil) {
		s.suites.Add(ofSuite, verify.Runs{req.Suite: ran})
	}
	return response, nil
}

// trialKey lets a checkout's later tasks skip the second that it takes to see a slow check start. A trial that is
// wrongly skipped costs tokens, and the check still fails at the end.
func trialKey(req *executorv1.VerifyRequest) string {
	same := &executorv1.VerifyRequest{Commands: req.Commands, Suite: req.Suite, Environment: proto.CloneOf(req.Environment)}
	// A checkout's programs come from its host and its layers, unless a setup makes them from its files.
	if environment := same.Environment; environment.GetLocal() != nil && environment.Setup == "" {
		environment.BaseSnapshot = ""
	}
	return requestKey(same)
}

func requestKey(req *executorv1.VerifyRequest) string {
	key, _ := proto.MarshalOptions{Deterministic: true}.Marshal(req) // It was decoded from the same form.
	return string(key)
}
