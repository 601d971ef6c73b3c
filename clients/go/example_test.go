package piharness_test

import (
	"context"
	"fmt"
	"log"
	"os"

	piharness "github.com/piharness/pi-harness/clients/go"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func ExampleClient_Submit() {
	ctx := context.Background()
	client, err := piharness.Dial(os.Getenv("PI_HARNESS_SERVER"), os.Getenv("PI_HARNESS_TOKEN"))
	if err != nil {
		log.Fatal(err)
	}
	task, err := client.Submit(ctx, &harnessv1.TaskSpec{Goal: "Write hello.sh", Acceptance: []string{"sh hello.sh"}})
	if err != nil {
		log.Fatal(err)
	}
	for item, err := range client.Watch(ctx, task.GetId(), 0, false) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(item.GetEvent().GetSeq(), item.GetEvent().GetType())
	}
}

// stamp is a whole agent. TestAnOutsideWorkerDeliversAVerifiedResult runs it.
func stamp(ctx context.Context, job *piharness.Job) error {
	result, err := job.CallTool(ctx, "write", `{"path": "STAMP", "content": "checked\n"}`)
	if err != nil {
		return err
	}
	if result.GetIsError() {
		return job.Decline(ctx, result.GetOutput())
	}
	return job.Done(ctx, "Wrote STAMP.")
}

func ExampleClient_Serve() {
	client, err := piharness.Dial(os.Getenv("PI_HARNESS_SERVER"), os.Getenv("PI_HARNESS_TOKEN"))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(client.Serve(context.Background(), piharness.Worker{Agents: []string{"stamper"}, Handle: stamp}))
}
