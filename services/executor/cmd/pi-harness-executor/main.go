// Command pi-harness-executor runs one replica of the executor service.
package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/services/executor"
)

func main() {
	var cfg executor.Config
	service.Main("executor", config.Load, func(flags *pflag.FlagSet) {
		flags.StringVar(&cfg.Address, "advertise", "", "HOST:PORT at which orchestrators reach this replica (default: the address it listens on)")
		flags.StringVar(&cfg.Pool, "pool", "", "the pool that this replica serves")
		flags.StringVar(&cfg.DataDir, "data-dir", "", "the folder for workspaces and caches (default: under the user's cache folder)")
	}, func(ctx context.Context, env *service.Env, harness *config.Config) error {
		if address, ok := env.Listener.Addr().(*net.TCPAddr); ok && address.IP.IsUnspecified() && cfg.Address == "" {
			return fmt.Errorf("other hosts cannot dial %s: give this replica's own address with --advertise", address)
		}
		if cfg.DataDir == "" {
			cache, err := os.UserCacheDir()
			if err != nil {
				return fmt.Errorf("%w: choose a folder with --data-dir", err)
			}
			cfg.DataDir = filepath.Join(cache, "pi-harness", "executor")
		}
		cfg.Name, cfg.Harness, cfg.Log, cfg.Tracing = env.Name, harness, env.Log, env.Tracing
		cfg.Listener, cfg.Links, cfg.Checkpoint = env.Listener, env.Links, env.Checkpoint
		return executor.Run(ctx, cfg)
	})
}
