package repository

import (
	"context"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/taskcommit"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// FetchAttempt is Fetch for one of a task's several attempts, whether or not it won. Attempts count from 1.
func FetchAttempt(ctx context.Context, client *piharness.Client, task *harnessv1.Task, number int32, dir string) (string, error) {
	result, err := taskcommit.DescribeAttempt(ctx, client, task, number)
	if err != nil {
		return "", err
	}
	branch, err := checkout.Deliver(ctx, dir, client.BlobStore(), result)
	return branch.Name, err
}
