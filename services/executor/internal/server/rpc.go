package server

import (
	"context"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Inspect implements ExecutorService.
func (s *Server) Inspect(ctx context.Context, req *executorv1.InspectRequest) (*executorv1.InspectResponse, error) {
	return s.source.Inspect(ctx, req)
}

// Describe implements ExecutorService.
func (s *Server) Describe(ctx context.Context, req *executorv1.DescribeRequest) (*executorv1.DescribeResponse, error) {
	return s.prompts.Describe(ctx, req)
}

// Call implements ExecutorService.
func (s *Server) Call(ctx context.Context, req *executorv1.CallRequest) (*executorv1.CallResponse, error) {
	life, err := s.incarnation(ctx)
	if err != nil {
		return nil, err
	}
	return life.calls.Call(ctx, req)
}

// Peek implements ExecutorService.
func (s *Server) Peek(ctx context.Context, req *executorv1.PeekRequest) (*executorv1.PeekResponse, error) {
	life, err := s.incarnation(ctx)
	if err != nil {
		return nil, err
	}
	return life.calls.Peek(req)
}

// Release implements ExecutorService.
func (s *Server) Release(ctx context.Context, req *executorv1.ReleaseRequest) (*executorv1.ReleaseResponse, error) {
	s.verification.Release(req.Caller)
	life, err := s.incarnation(ctx)
	if err != nil {
		return nil, err
	}
	return life.calls.Release(ctx, req)
}

// Verify implements ExecutorService.
func (s *Server) Verify(ctx context.Context, req *executorv1.VerifyRequest) (*executorv1.VerifyResponse, error) {
	return s.verification.Verify(ctx, req)
}

// Merge implements ExecutorService.
func (s *Server) Merge(ctx context.Context, req *executorv1.MergeRequest) (*executorv1.MergeResponse, error) {
	return s.source.Merge(ctx, req)
}

// Push implements ExecutorService.
func (s *Server) Push(ctx context.Context, req *executorv1.PushRequest) (*executorv1.PushResponse, error) {
	life, err := s.incarnation(ctx)
	if err != nil {
		return nil, err
	}
	unlock, err := life.calls.Lock(ctx, req.Caller)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return s.source.Push(ctx, life.ledger, req)
}

// RunAgent implements ExecutorService.
func (s *Server) RunAgent(stream executorv1.ExecutorService_RunAgentServer) error {
	life, err := s.incarnation(stream.Context())
	if err != nil {
		return err
	}
	return life.calls.RunAgent(stream)
}

// ReadBranch implements ExecutorService.
func (s *Server) ReadBranch(ctx context.Context, req *executorv1.ReadBranchRequest) (*harnessv1.BranchState, error) {
	return s.source.ReadBranch(ctx, req)
}
