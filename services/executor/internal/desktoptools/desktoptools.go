// Package desktoptools offers the tools of the desktop that a task's submitter has attached. Every call is external.
package desktoptools

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/tools/tool"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

// Prefix starts the name of each tool.
const Prefix = tool.DesktopPrefix

// Desktop is what a desktop offers at one moment.
type Desktop struct {
	tools.Registry
	// Unattended holds the tools that its owner lets run without approval.
	Unattended map[string]bool

	relay  checkpointv1.RelayServiceClient
	caller *executorv1.Caller
}

// Reach asks the desktop of a caller's task for its tools. Its error is written for the model.
func Reach(ctx context.Context, relay checkpointv1.RelayServiceClient, caller *executorv1.Caller) (*Desktop, error) {
	d := &Desktop{Unattended: map[string]bool{}, relay: relay, caller: caller}
	list := &harnessv1.DesktopRequest{Kind: &harnessv1.DesktopRequest_ListTools{ListTools: true}}
	answer, err := d.ask(ctx, list)
	// Listing changes nothing, so it can outlast a gateway or a checkpoint replica that dies under it.
	if err != nil && status.Code(err) != codes.NotFound {
		answer, err = d.ask(ctx, list)
	}
	if err != nil {
		return nil, errors.New(status.Convert(err).Message())
	}
	for _, offered := range answer.Tools {
		spec := offered.GetSpec()
		d.Unattended[Prefix+spec.GetName()] = offered.Unattended
		if err := d.Add(tools.Tool{
			Name: Prefix + spec.GetName(), Description: spec.GetDescription(), Parameters: spec.GetParameters(),
			Effect: tool.External, Run: d.runner(spec.GetName()),
		}); err != nil {
			return nil, fmt.Errorf("the desktop offers a bad %w", err)
		}
	}
	return d, nil
}

func (d *Desktop) ask(ctx context.Context, request *harnessv1.DesktopRequest) (*harnessv1.DesktopAnswer, error) {
	return d.relay.AskDesktop(ctx, &checkpointv1.AskDesktopRequest{Tenant: d.caller.GetTenant(), TaskId: d.caller.GetTaskId(), Request: request}, grpc.WaitForReady(true))
}

// runner reports a lost desktop as a result and not an error, so that one person's laptop opens no breaker for a tenant.
func (d *Desktop) runner(name string) func(context.Context, *tools.Env, tool.Args) (tool.Result, error) {
	return func(ctx context.Context, env *tools.Env, args tool.Args) (tool.Result, error) {
		answer, err := d.ask(ctx, &harnessv1.DesktopRequest{Kind: &harnessv1.DesktopRequest_Call{Call: &harnessv1.DesktopCall{
			Tool: name, Arguments: args.JSON(), TaskId: d.caller.TaskId, Agent: d.caller.Agent, CallId: env.CallID, Priority: d.caller.Priority,
		}}})
		result := tool.Result{Output: answer.GetOutput(), IsError: answer.GetIsError()}
		switch failure := status.Convert(err); {
		case err != nil && ctx.Err() != nil:
			return result, ctx.Err()
		case failure.Code() == codes.NotFound || failure.Code() == codes.InvalidArgument:
			result = tool.Errorf("Not run: %s.", failure.Message())
		case err != nil:
			result, env.Killed = tool.Errorf("No answer came: %s.", failure.Message()), true
		case len(answer.Image) > 0:
			result, err = tools.CheckImage(answer.Image)
			if err != nil {
				result = tool.Errorf("The picture cannot be shown: %v.", err)
			}
		default:
			env.Killed = answer.OutcomeUnknown
		}
		return env.Relayed(result), nil
	}
}
