// Package access decides who is calling and what they may do.
//
// Every method needs a token unless it is a health check, and a method that has no role here is refused.
// A caller sees only its own tenant, because the tenant comes from the token and never from the request.
package access

import (
	"context"
	"slices"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// The roles.
const (
	Viewer    = "viewer"
	Submitter = "submitter"
	Approver  = "approver"
	Admin     = "admin"
	// Worker can do what a viewer can, and serve the agents that its token names.
	Worker = "worker"
)

// Roles lists them all.
var Roles = []string{Viewer, Submitter, Approver, Admin, Worker}

// includes has, for each role, the roles whose methods it may call. Claimable limits what a submitter may do as a worker.
var includes = map[string][]string{
	Viewer:    {Viewer},
	Worker:    {Viewer, Worker},
	Submitter: {Viewer, Worker, Submitter},
	Approver:  {Viewer, Worker, Submitter, Approver},
	Admin:     Roles,
}

// DefaultTenant is the operator's own.
const DefaultTenant = "default"

const operatorID = "operator"

var public = map[string]bool{
	grpc_health_v1.Health_Check_FullMethodName: true,
	grpc_health_v1.Health_List_FullMethodName:  true,
	grpc_health_v1.Health_Watch_FullMethodName: true,
}

// rules has each method's least role, and what a user who is refused it was trying to do.
var rules = map[string]struct{ role, deed string }{
	grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      {Viewer, "listing the API"},
	grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: {Viewer, "listing the API"},

	harnessv1.AccessService_GetServer_FullMethodName:     {Viewer, "looking at the server"},
	harnessv1.TaskService_GetTask_FullMethodName:         {Viewer, "looking at a task"},
	harnessv1.TaskService_WaitTask_FullMethodName:        {Viewer, "following a task"},
	harnessv1.TaskService_ListTasks_FullMethodName:       {Viewer, "listing tasks"},
	harnessv1.TaskService_ListEvents_FullMethodName:      {Viewer, "reading a journal"},
	harnessv1.TaskService_WatchEvents_FullMethodName:     {Viewer, "following a task"},
	harnessv1.TaskService_GetDiff_FullMethodName:         {Viewer, "reading a diff"},
	harnessv1.TaskService_GetFileDiff_FullMethodName:     {Viewer, "reading a diff"},
	harnessv1.TaskService_StreamPatch_FullMethodName:     {Viewer, "reading a diff"},
	harnessv1.TaskService_GetModelRequest_FullMethodName: {Viewer, "reading a model request"},
	harnessv1.BlobService_GetBlobs_FullMethodName:        {Viewer, "downloading files"},

	harnessv1.TaskService_CreateTask_FullMethodName:       {Submitter, "submitting a task"},
	harnessv1.TaskService_CancelTask_FullMethodName:       {Submitter, "cancelling a task"},
	harnessv1.TaskService_PauseTask_FullMethodName:        {Submitter, "pausing a task"},
	harnessv1.TaskService_ResumeTask_FullMethodName:       {Submitter, "resuming a task"},
	harnessv1.TaskService_SteerTask_FullMethodName:        {Submitter, "steering a task"},
	harnessv1.TaskService_ForkTask_FullMethodName:         {Submitter, "forking a task"},
	harnessv1.TaskService_ContinueTask_FullMethodName:     {Submitter, "continuing a task"},
	harnessv1.TaskService_SyncTask_FullMethodName:         {Submitter, "syncing a task"},
	harnessv1.BlobService_FindMissingBlobs_FullMethodName: {Submitter, "submitting a task or its files"},
	harnessv1.BlobService_PutBlobs_FullMethodName:         {Submitter, "submitting a task or its files"},
	harnessv1.BlobService_BuildSnapshot_FullMethodName:    {Submitter, "submitting a task or its files"},

	harnessv1.WorkerService_ClaimHandoff_FullMethodName: {Worker, "being a worker"},
	harnessv1.WorkerService_Heartbeat_FullMethodName:    {Worker, "being a worker"},
	harnessv1.WorkerService_AskModel_FullMethodName:     {Worker, "being a worker"},
	harnessv1.WorkerService_CallTool_FullMethodName:     {Worker, "being a worker"},
	harnessv1.WorkerService_EndHandoff_FullMethodName:   {Worker, "being a worker"},

	harnessv1.DesktopService_AttachDesktop_FullMethodName: {Submitter, "attaching a desktop"},
	harnessv1.DesktopService_AnswerDesktop_FullMethodName: {Submitter, "attaching a desktop"},

	harnessv1.ForgeService_GetPullRequest_FullMethodName:   {Viewer, "looking at a pull request"},
	harnessv1.ForgeService_ListRepositories_FullMethodName: {Viewer, "listing repositories"},
	harnessv1.ForgeService_OpenPullRequest_FullMethodName:  {Submitter, "opening a pull request"},

	harnessv1.TaskService_ApproveTask_FullMethodName: {Approver, "approving"},
	harnessv1.TaskService_RejectTask_FullMethodName:  {Approver, "rejecting"},

	harnessv1.TaskService_DeleteTask_FullMethodName:    {Admin, "deleting a task"},
	harnessv1.StorageService_GetStorage_FullMethodName: {Admin, "looking at storage"},
	harnessv1.StorageService_PruneTask_FullMethodName:  {Admin, "pruning a task"},
	harnessv1.AccessService_CreateToken_FullMethodName: {Admin, "managing tokens"},
	harnessv1.AccessService_ListTokens_FullMethodName:  {Admin, "managing tokens"},
	harnessv1.AccessService_RevokeToken_FullMethodName: {Admin, "managing tokens"},
}

func covers(role, needed string) bool {
	return slices.Contains(includes[role], needed)
}

// MayApprove reports whether token can answer a request for approval.
func MayApprove(token *harnessv1.Token) bool { return covers(token.GetRole(), Approver) }

type callerKey struct{}

// Caller returns the token that a call was admitted with. It must not be changed.
func Caller(ctx context.Context) *harnessv1.Token { return ctx.Value(callerKey{}).(*harnessv1.Token) }

// IsOperator reports whether token is the server's own admin token, which manages every tenant's tokens.
func IsOperator(token *harnessv1.Token) bool { return token.GetId() == operatorID }
