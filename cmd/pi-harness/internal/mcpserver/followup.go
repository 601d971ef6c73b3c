package mcpserver

import (
	"context"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/clients/go/repository"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Ask asks for a follow-up of a task. dir is its checkout, or empty if none is at hand.
type Ask func(client *piharness.Client, task *harnessv1.Task, dir string) (*harnessv1.Task, error)

type continueInput struct {
	ID         string   `json:"id"`
	Text       string   `json:"text" jsonschema:"What else to do."`
	Acceptance []string `json:"acceptance,omitempty" jsonschema:"More shell commands that must pass. The earlier ones still hold."`
	Repository string   `json:"repository,omitempty" jsonschema:"A folder of the repository with the task's branch. The default is the one that the task came from."`
	RequestID  string   `json:"request_id,omitempty" jsonschema:"Sending the same id again adds nothing."`
}

func (h Harness) continueTask(ctx context.Context, in continueInput) (taskView, error) {
	task, err := h.FollowUp(ctx, in.ID, in.Repository, func(client *piharness.Client, task *harnessv1.Task, dir string) (*harnessv1.Task, error) {
		request := &harnessv1.ContinueTaskRequest{Text: in.Text, Acceptance: in.Acceptance, RequestId: in.RequestID}
		return repository.Continue(ctx, client, task, dir, request, repository.WithCache(h.CacheDir))
	})
	return viewOf(task), err
}

type syncInput struct {
	ID         string `json:"id"`
	Onto       string `json:"onto,omitempty" jsonschema:"The branch, tag or commit to merge. The default is the one that the task started from."`
	Rebase     bool   `json:"rebase,omitempty" jsonschema:"Replace the task's commits with one on top of the base. Use it only if the user asks."`
	Repository string `json:"repository,omitempty" jsonschema:"A folder of the repository with the task's branch. The default is the one that the task came from."`
	RequestID  string `json:"request_id,omitempty" jsonschema:"Sending the same id again adds nothing."`
}

func (h Harness) syncTask(ctx context.Context, in syncInput) (taskView, error) {
	task, err := h.FollowUp(ctx, in.ID, in.Repository, func(client *piharness.Client, task *harnessv1.Task, dir string) (*harnessv1.Task, error) {
		request := &harnessv1.SyncTaskRequest{Onto: in.Onto, Rebase: in.Rebase, RequestId: in.RequestID}
		return repository.Sync(ctx, client, task, dir, request, repository.WithCache(h.CacheDir))
	})
	return viewOf(task), err
}
