// This program uses the Go client for everything that it offers. The test builds it in a module of its own.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/clients/go/repository"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, repo := context.Background(), os.Args[1]
	client := must(piharness.Dial(os.Getenv("PI_HARNESS_SERVER"), os.Getenv("PI_HARNESS_TOKEN")))
	go func() {
		log.Fatal(client.Serve(ctx, piharness.Worker{Runtime: "elsewhere", Slots: 2, Handle: func(ctx context.Context, job *piharness.Job) error {
			_, err := job.CallTool(ctx, "write", `{"path": "STAMP", "content": "stamped\n"}`)
			return err
		}}))
	}()
	task := must(client.Submit(ctx, &harnessv1.TaskSpec{
		Goal: "Run this.\n$ echo more >> log # ask-first", Acceptance: []string{"test -f log"}, Source: must(repository.Upload(ctx, client, repo)),
		Pipeline: "both", Config: "pipelines: {both: {stages: [{agent: coder}, {agent: stamper, spec: Stamp.}]}}",
	}))
	for item, err := range client.Watch(ctx, task.GetId(), 0, false) {
		for _, wait := range must(item, err).GetEvent().GetTaskWaits().GetWaits() {
			if wait.GetKind() == harnessv1.WaitKind_WAIT_KIND_APPROVAL {
				must(client.Steer(ctx, &harnessv1.SteerTaskRequest{Id: task.GetId(), Text: "Say yellow"}))
				must(client.Tasks.ApproveTask(ctx, &harnessv1.DecideRequest{Id: task.GetId(), WaitId: wait.GetId()}))
			}
		}
	}
	fmt.Print(must(repository.Fetch(ctx, client, must(client.Wait(ctx, task.GetId())), repo)))
}
