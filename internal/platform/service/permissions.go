package service

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

// callers lists the services that may call each method of the checkpoint service. A method that is missing is refused.
var callers = map[string][]string{
	checkpointv1.JournalService_CreateTask_FullMethodName:    {Gateway},
	checkpointv1.JournalService_GetTask_FullMethodName:       {Gateway, Orchestrator},
	checkpointv1.JournalService_ListTasks_FullMethodName:     {Gateway},
	checkpointv1.JournalService_DeleteTask_FullMethodName:    {Gateway},
	checkpointv1.JournalService_ReadEvents_FullMethodName:    {Gateway, Orchestrator},
	checkpointv1.JournalService_Send_FullMethodName:          {Gateway},
	checkpointv1.JournalService_Attend_FullMethodName:        {Orchestrator, Executor},
	checkpointv1.JournalService_ListExecutors_FullMethodName: {Gateway, Executor},
	checkpointv1.JournalService_ListStalls_FullMethodName:    {Gateway},
	checkpointv1.JournalService_Claim_FullMethodName:         {Orchestrator},
	checkpointv1.JournalService_ReadInbox_FullMethodName:     {Orchestrator},
	checkpointv1.JournalService_Append_FullMethodName:        {Orchestrator},
	checkpointv1.JournalService_TryAppend_FullMethodName:     {Orchestrator},
	checkpointv1.JournalService_TakeOffer_FullMethodName:     {Gateway},
	checkpointv1.JournalService_RenewOffer_FullMethodName:    {Gateway},

	checkpointv1.BlobStoreService_FindMissing_FullMethodName: {Gateway, Executor},
	checkpointv1.BlobStoreService_Put_FullMethodName:         {Gateway, Executor},
	checkpointv1.BlobStoreService_Get_FullMethodName:         {Gateway, Executor},
	checkpointv1.BlobStoreService_Measure_FullMethodName:     {Gateway},
	checkpointv1.BlobStoreService_Unpin_FullMethodName:       {Gateway},

	checkpointv1.TokenStoreService_PutToken_FullMethodName:    {Gateway},
	checkpointv1.TokenStoreService_FindToken_FullMethodName:   {Gateway},
	checkpointv1.TokenStoreService_ListTokens_FullMethodName:  {Gateway},
	checkpointv1.TokenStoreService_DeleteToken_FullMethodName: {Gateway},

	checkpointv1.ForgeStoreService_HoldForgeLease_FullMethodName:   {Gateway},
	checkpointv1.ForgeStoreService_PutForgeRecord_FullMethodName:   {Gateway},
	checkpointv1.ForgeStoreService_ListForgeRecords_FullMethodName: {Gateway},

	checkpointv1.LedgerService_Record_FullMethodName:    {Executor},
	checkpointv1.RelayService_AskDesktop_FullMethodName: {Executor},
}

func mayCall(caller, method string) error {
	allowed := callers[method]
	switch {
	case strings.HasPrefix(method, "/grpc."):
		// Health checks and reflection.
		allowed = Names
	case strings.HasPrefix(method, "/"+executorv1.ExecutorService_ServiceDesc.ServiceName+"/"):
		allowed = []string{Orchestrator}
	}
	if !slices.Contains(allowed, caller) {
		return status.Errorf(codes.PermissionDenied, "the %s's credential does not allow %s", caller, method)
	}
	return nil
}

// admitCall holds a unary call against its caller's credential.
func (s *Server) admitCall(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	caller := callerOf(ctx)
	if err := mayCall(caller, info.FullMethod); err != nil {
		return nil, err
	}
	if caller == Executor {
		if err := s.checkGrants(ctx, request); err != nil {
			return nil, err
		}
	}
	if s.links.service == Executor {
		s.links.grants.keepAll(ctx)
	}
	return handle(ctx, request)
}

// admitStream does the same for a stream and each of its messages.
func (s *Server) admitStream(impl any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	admitted := &admittedStream{ServerStream: stream, links: s.links, caller: callerOf(stream.Context())}
	if err := mayCall(admitted.caller, info.FullMethod); err != nil {
		return err
	}
	err := handle(impl, admitted)
	if admitted.posed.Load() {
		// A handler takes any failure to receive as the end of the stream, and would not pass this one on.
		return errPosing
	}
	return err
}

var errPosing = status.Error(codes.PermissionDenied, "only executors register with an address, and they always do")

type admittedStream struct {
	grpc.ServerStream
	links  *Links
	caller string
	posed  atomic.Bool
}

func (s *admittedStream) RecvMsg(message any) error {
	if err := s.ServerStream.RecvMsg(message); err != nil {
		return err
	}
	switch message := message.(type) {
	case *executorv1.RunAgentRequest:
		s.links.grants.keep(message.GetGrant())
	case *checkpointv1.AttendRequest:
		// The address is what marks a process as an executor. Without one, it could replace an orchestrator by name.
		if (message.GetProcess().GetAddress() != "") != (s.caller == Executor) {
			s.posed.Store(true)
			return errPosing
		}
	}
	return nil
}
