# The REST route of each public RPC.
type: google.api.Service
config_version: 3
http:
  rules:
    - selector: piharness.v1.TaskService.CreateTask
      post: /v1/tasks
      body: "*"
    - selector: piharness.v1.TaskService.GetTask
      get: /v1/tasks/{id}
    - selector: piharness.v1.TaskService.WaitTask
      get: /v1/tasks/{id}/wait
    - selector: piharness.v1.TaskService.ListTasks
      get: /v1/tasks
    - selector: piharness.v1.TaskService.DeleteTask
      delete: /v1/tasks/{id}
    - selector: piharness.v1.TaskService.CancelTask
      post: /v1/tasks/{id}:cancel
      body: "*"
    - selector: piharness.v1.TaskService.PauseTask
      post: /v1/tasks/{id}:pause
      body: "*"
    - selector: piharness.v1.TaskService.ResumeTask
      post: /v1/tasks/{id}:resume
      body: "*"
    - selector: piharness.v1.TaskService.SteerTask
      post: /v1/tasks/{id}:steer
      body: "*"
    - selector: piharness.v1.TaskService.ApproveTask
      post: /v1/tasks/{id}:approve
      body: "*"
    - selector: piharness.v1.TaskService.RejectTask
      post: /v1/tasks/{id}:reject
      body: "*"
    - selector: piharness.v1.TaskService.ForkTask
      post: /v1/tasks/{id}:fork
      body: "*"
    - selector: piharness.v1.TaskService.ContinueTask
      post: /v1/tasks/{id}:continue
      body: "*"
    - selector: piharness.v1.TaskService.SyncTask
      post: /v1/tasks/{id}:sync
      body: "*"
    - selector: piharness.v1.TaskService.ListEvents
      get: /v1/tasks/{id}/events
    - selector: piharness.v1.TaskService.GetDiff
      get: /v1/tasks/{id}/diff
    - selector: piharness.v1.TaskService.GetFileDiff
      get: /v1/tasks/{id}/diff/file
    - selector: piharness.v1.TaskService.GetModelRequest
      get: /v1/tasks/{id}/request
    - selector: piharness.v1.BlobService.FindMissingBlobs
      post: /v1/blobs:findMissing
      body: "*"
    - selector: piharness.v1.BlobService.PutBlobs
      post: /v1/blobs:put
      body: "*"
    - selector: piharness.v1.BlobService.BuildSnapshot
      post: /v1/blobs:buildSnapshot
      body: "*"
    - selector: piharness.v1.BlobService.GetBlobs
      post: /v1/blobs:get
      body: "*"
    - selector: piharness.v1.AccessService.GetServer
      get: /v1/server
    - selector: piharness.v1.AccessService.CreateToken
      post: /v1/tokens
      body: "*"
    - selector: piharness.v1.AccessService.ListTokens
      get: /v1/tokens
    - selector: piharness.v1.AccessService.RevokeToken
      delete: /v1/tokens/{id}
    - selector: piharness.v1.StorageService.GetStorage
      get: /v1/storage
    - selector: piharness.v1.StorageService.PruneTask
      post: /v1/tasks/{id}:prune
      body: "*"
    - selector: piharness.v1.WorkerService.ClaimHandoff
      post: /v1/worker:claim
      body: "*"
    - selector: piharness.v1.WorkerService.Heartbeat
      post: /v1/worker:heartbeat
      body: "*"
    - selector: piharness.v1.WorkerService.AskModel
      post: /v1/worker:askModel
      body: "*"
    - selector: piharness.v1.WorkerService.CallTool
      post: /v1/worker:callTool
      body: "*"
    - selector: piharness.v1.WorkerService.EndHandoff
      post: /v1/worker:end
      body: "*"
    - selector: piharness.v1.ForgeService.OpenPullRequest
      post: /v1/tasks/{id}:openPullRequest
      body: "*"
    - selector: piharness.v1.ForgeService.GetPullRequest
      get: /v1/tasks/{id}/pull-request
    - selector: piharness.v1.ForgeService.ListRepositories
      get: /v1/repositories
