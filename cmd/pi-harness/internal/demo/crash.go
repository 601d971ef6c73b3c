package demo

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"time"

	piharness "github.com/piharness/pi-harness/clients/go"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// intoCommand lets the slow command write its line, and is well short of its sleep.
const intoCommand = 700 * time.Millisecond

// crashInMidCommand kills the demo's own server while the coder's slow command runs.
func (d *demo) crashInMidCommand(ctx context.Context) error {
	client, err := d.home.Dial(false)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	id, err := onlyTask(ctx, client)
	if err != nil {
		return err
	}
	for item, err := range client.Watch(ctx, id, 0, false) {
		if err != nil {
			return err
		}
		if !strings.Contains(item.GetEvent().GetToolCall().GetArguments(), changelogEntry) {
			continue
		}
		time.Sleep(intoCommand)
		d.say("Now the server gets kill -9, in the middle of that command.")
		_, err := d.home.Kill(syscall.SIGKILL)
		return err
	}
	return errors.New("the task ended first")
}

func onlyTask(ctx context.Context, client *piharness.Client) (string, error) {
	for ctx.Err() == nil {
		// Until `run` has started the server, this fails.
		if page, _ := client.Tasks.ListTasks(ctx, &harnessv1.ListTasksRequest{}); len(page.GetTasks()) > 0 {
			return page.GetTasks()[0].GetId(), nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return "", ctx.Err()
}
