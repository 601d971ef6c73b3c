// Command pi-harness-orchestrator routes handoffs and runs agents.
package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/services/orchestrator"
)

func main() {
	var cfg orchestrator.Config
	service.Main("orchestrator", config.Load, func(flags *pflag.FlagSet) {
		flags.IntVar(&cfg.Slots, "slots", orchestrator.DefaultSlots, "pipelines and sessions to drive at once")
		flags.DurationVar(&cfg.Drain, "drain", orchestrator.DefaultDrain, "how long model requests may take to finish on shutdown")
	}, func(ctx context.Context, env *service.Env, harness *config.Config) (err error) {
		cfg.Name, cfg.Harness, cfg.Log, cfg.Tracing = env.Name, harness, env.Log, env.Tracing
		cfg.Listener, cfg.Links, cfg.Checkpoint = env.Listener, env.Links, env.Checkpoint
		cfg.NATS, err = env.NATS()
		if err != nil {
			return err
		}
		return orchestrator.Run(ctx, cfg)
	})
}
