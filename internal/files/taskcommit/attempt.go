package taskcommit

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/files/checkout"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// DescribeAttempt gives the commit of one of a task's several attempts. Its branch's name says so if no check has passed it.
func DescribeAttempt(ctx context.Context, client *piharness.Client, task *harnessv1.Task, number int32) (checkout.Result, error) {
	diff, err := client.Tasks.GetDiff(ctx, &harnessv1.GetDiffRequest{Id: task.GetId(), Attempt: number, SummaryOnly: true, PageSize: 1})
	if err != nil {
		return checkout.Result{}, err
	}
	if number < 1 || int(number) > len(task.GetAttempts()) {
		return checkout.Result{}, fmt.Errorf("task %s has no attempt %d", task.GetId(), number)
	}
	name := fmt.Sprintf("%s-attempt-%d", task.GetId(), number)
	if task.GetAttempts()[number-1].GetSize() == nil {
		name += fmt.Sprintf("-unverified-%.8s", diff.GetSnapshot())
	}
	// An attempt stands on the base that the task began with, whatever has happened to the task since.
	atStart := proto.CloneOf(task)
	atStart.BaseSnapshot, atStart.Revisions, atStart.Result = diff.GetBaseSnapshot(), nil, nil
	return Describe(ctx, client, atStart, name, diff.GetSnapshot())
}
