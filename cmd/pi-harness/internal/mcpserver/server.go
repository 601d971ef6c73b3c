// Package mcpserver lets an editor's agent submit, follow, steer and fetch tasks over the Model Context Protocol.
//
// It is a thin layer over the API, with no state of its own. It cannot approve: an approval is a person's to give.
package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc/status"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/internal/core/history"
	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/platform/version"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// callLimit leaves room for a large upload, and keeps a server that is gone from hanging the editor for good.
	callLimit  = 5 * time.Minute
	listed     = 20
	patchBytes = 50 << 10
)

// Harness is the server that the tools act on.
type Harness struct {
	Client *piharness.Client
	// Submit starts a task on the working tree that dir is in.
	Submit func(ctx context.Context, dir string, spec *harnessv1.TaskSpec) (*harnessv1.Task, error)
	// FollowUp finds a task and its checkout, which is dir unless that is empty, and calls ask with them.
	FollowUp func(ctx context.Context, id, dir string, ask Ask) (*harnessv1.Task, error)
	// CacheDir makes it quick to read a checkout again. It may be empty.
	CacheDir string
}

// New returns a server with the tools.
func New(h Harness) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "pi-harness", Version: version.String()}, &mcp.ServerOptions{
		Instructions: "Pi-Harness runs coding agents on a copy of a git repository and delivers only work that passes its checks. " +
			"Call submit_task, then follow_task until `ended` is true, then fetch_result. Tasks outlive this connection.",
	})
	add(server, "submit_task", false, h.submit, "Start a task on a copy of a repository's working tree, uncommitted changes included. It returns at once.")
	add(server, "follow_task", true, h.follow, "Wait until a task ends or needs a person, or for wait_seconds. Returns its state and what happened after after_seq.")
	add(server, "steer_task", false, h.steer, "Send a message to a task's working agents. They get it before their next model request.")
	add(server, "cancel_task", false, h.cancel, "Stop a task. Nothing of it is delivered.")
	add(server, "fetch_result", false, h.fetch, "Put a succeeded task's result on its own branch, and return its patch. The working tree stays as it is, unless that branch is checked out.")
	add(server, "continue_task", false, h.continueTask, "Ask for more work on a result, as one more commit on its branch. Then follow and fetch the task again.")
	add(server, "sync_task", false, h.syncTask, "Merge the branch that a task started from into its result, and verify again. Then follow and fetch the task again.")
	add(server, "list_tasks", true, h.list, "List the newest tasks.")
	return server
}

func add[In, Out any](server *mcp.Server, name string, readOnly bool, run func(context.Context, In) (Out, error), description string) {
	tool := &mcp.Tool{Name: name, Description: description, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}}
	mcp.AddTool(server, tool, func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, Out, error) {
		ctx, cancel := context.WithTimeout(ctx, callLimit)
		defer cancel()
		out, err := run(ctx, in)
		if refusal, ok := status.FromError(err); err != nil && ok {
			err = errors.New(refusal.Message())
		}
		return nil, out, err
	})
}

type submitInput struct {
	Goal       string   `json:"goal" jsonschema:"What to do. The agents see nothing of your conversation."`
	Repository string   `json:"repository,omitempty" jsonschema:"A folder of the git repository. The default is this server's working folder."`
	Acceptance []string `json:"acceptance,omitempty" jsonschema:"Shell commands that must pass on the result. The default is the repository's usual tests."`
	Protect    []string `json:"protect,omitempty" jsonschema:"Globs of files that the result must not change."`
	Pipeline   string   `json:"pipeline,omitempty" jsonschema:"plan-code-review (the default), solo, or a configured one."`
	Agents     []string `json:"agents,omitempty" jsonschema:"Who codes: builtin, claude, codex, gemini, opencode, qwen or a configured agent. Each makes an attempt, and the best is delivered."`
	Attempts   int32    `json:"attempts,omitempty" jsonschema:"How many attempts each agent makes, side by side. The default is 1."`
	First      bool     `json:"first,omitempty" jsonschema:"Deliver the first verified attempt, and stop the rest."`
	RequestID  string   `json:"request_id,omitempty" jsonschema:"Submitting the same id again returns the same task."`
}

func (h Harness) submit(ctx context.Context, in submitInput) (taskView, error) {
	task, err := h.Submit(ctx, in.Repository, &harnessv1.TaskSpec{
		Goal: in.Goal, Acceptance: in.Acceptance, Protect: in.Protect, Pipeline: in.Pipeline, RequestId: in.RequestID,
		Agents: in.Agents, Attempts: in.Attempts, First: in.First,
	})
	return viewOf(task), err
}

type steerInput struct {
	ID   string `json:"id"`
	Text string `json:"text"`
}

func (h Harness) steer(ctx context.Context, in steerInput) (taskView, error) {
	task, err := h.Client.Steer(ctx, &harnessv1.SteerTaskRequest{Id: in.ID, Text: in.Text})
	return viewOf(task), err
}

type cancelInput struct {
	ID string `json:"id"`
}

func (h Harness) cancel(ctx context.Context, in cancelInput) (taskView, error) {
	task, err := h.Client.Tasks.CancelTask(ctx, &harnessv1.CancelTaskRequest{Id: in.ID})
	return viewOf(task), err
}

type fetchInput struct {
	Attempt    int32  `json:"attempt,omitempty" jsonschema:"The number of one of several attempts, to take in place of the result."`
	ID         string `json:"id"`
	Repository string `json:"repository,omitempty" jsonschema:"A folder of the repository that gets the branch. The default is this server's working folder."`
}

type fetchOutput struct {
	Branch   string `json:"branch"`
	Verified bool   `json:"verified" jsonschema:"The checks prove the change."`
	Verdict  string `json:"verdict" jsonschema:"Why it is verified, or why not."`
	Patch    string `json:"patch" jsonschema:"For reading: a long one has its middle cut out. Merge the branch to take the change."`
}

func (h Harness) fetch(ctx context.Context, in fetchInput) (out fetchOutput, err error) {
	task, err := h.Client.Tasks.GetTask(ctx, &harnessv1.GetTaskRequest{Id: in.ID})
	if err != nil {
		return out, err
	}
	out.Verified, out.Verdict = task.GetResult().GetVerified(), insight.Verdict(task)
	if in.Attempt == 0 {
		out.Branch, err = repository.Fetch(ctx, h.Client, task, cmp.Or(in.Repository, "."))
	} else {
		out.Branch, err = repository.FetchAttempt(ctx, h.Client, task, in.Attempt, cmp.Or(in.Repository, "."))
	}
	if err != nil {
		return out, err
	}
	if in.Attempt != 0 {
		attempt := task.GetAttempts()[in.Attempt-1]
		out.Verified, out.Verdict = attempt.GetVerified(), cmp.Or(attempt.GetVerdict(), attempt.GetReason())
	}
	var patch strings.Builder
	if err := repository.WritePatch(ctx, h.Client, &harnessv1.GetDiffRequest{Id: in.ID, Attempt: in.Attempt}, &patch); err != nil {
		return out, fmt.Errorf("the result is on the branch %s, but its patch could not be read: %w", out.Branch, err)
	}
	out.Patch = history.Clip(patch.String(), patchBytes)
	return out, nil
}

type listOutput struct {
	Tasks []taskView `json:"tasks,omitempty"`
}

func (h Harness) list(ctx context.Context, _ struct{}) (out listOutput, err error) {
	page, err := h.Client.Tasks.ListTasks(ctx, &harnessv1.ListTasksRequest{PageSize: listed})
	for _, task := range page.GetTasks() {
		out.Tasks = append(out.Tasks, viewOf(task))
	}
	return out, err
}
