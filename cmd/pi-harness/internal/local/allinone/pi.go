package allinone

import (
	"context"

	"github.com/nats-io/nats.go"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/piworker"
	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/sleep"
)

// servePi is the worker of agents with `runtime: pi`, a client of the gateway like any other. Without Pi it claims
// nothing, so that a worker elsewhere can.
func (s Server) servePi(ctx context.Context, queue *nats.Conn) error {
	offered := sleep.NewNotifier()
	stop, err := bus.OnOffer(queue, offered.Notify)
	if err != nil {
		return err
	}
	defer stop()
	worker := piworker.Worker{Name: "local", Slots: piworker.DefaultSlots, Log: s.Log.With("service", "pi")}
	for {
		worker.Pi, err = piworker.Find(ctx)
		if err == nil {
			break
		}
		for name, agent := range s.Harness.Agents {
			if agent.Runtime == piworker.Runtime {
				worker.Log.Warn("this server cannot run Pi", "agent", name, "cause", err.Error())
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-offered:
		}
	}
	worker.Client, err = piharness.Dial("http://"+s.address(), s.Token)
	if err != nil {
		return err
	}
	defer func() { _ = worker.Client.Close() }()
	return worker.Serve(ctx)
}
