// Command worker serves the agent "formatter", which needs no model: it runs gofmt through the harness.
//
// Declare the agent in the server's harness.yaml:
//
//	agents:
//	  formatter: {runtime: go, writes: true, tools: [bash]}
//	pipelines:
//	  format:
//	    stages: [{agent: formatter}]
package main

import (
	"context"
	"log"
	"os"

	piharness "github.com/piharness/pi-harness/clients/go"
)

func main() {
	client, err := piharness.Dial(os.Getenv("PI_HARNESS_SERVER"), os.Getenv("PI_HARNESS_TOKEN"))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(client.Serve(context.Background(), piharness.Worker{Agents: []string{"formatter"}, Handle: format}))
}

func format(ctx context.Context, job *piharness.Job) error {
	result, err := job.CallTool(ctx, "bash", `{"command": "gofmt -l -w ."}`)
	if err != nil {
		return err
	}
	if result.GetIsError() {
		return job.Decline(ctx, "gofmt failed: "+result.GetOutput())
	}
	return job.Done(ctx, "Formatted:\n"+result.GetOutput())
}
