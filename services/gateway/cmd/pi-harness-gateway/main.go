// Command pi-harness-gateway runs one replica of the gateway.
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/services/gateway"
)

func main() {
	var certFile, keyFile string
	var localSources bool
	service.Main("gateway", config.Load, func(flags *pflag.FlagSet) {
		flags.StringVar(&certFile, "tls-cert", "", "a PEM certificate chain; with it, every connection uses TLS")
		flags.StringVar(&keyFile, "tls-key", "", "that certificate's key")
		flags.BoolVar(&localSources, "local-sources", false, "let admins lend tasks the toolchains and dependencies of the executors' machine")
	}, func(ctx context.Context, env *service.Env, harness *config.Config) error {
		cfg := gateway.Config{
			Harness: harness, Log: env.Log, Tracing: env.Tracing, Listener: env.Listener,
			Links: env.Links, Checkpoint: env.Checkpoint, AdminToken: os.Getenv("PI_HARNESS_TOKEN"), LocalSources: localSources,
		}
		if cfg.AdminToken == "" {
			return errors.New("PI_HARNESS_TOKEN is not set: make the admin token with `openssl rand -hex 32`, and give it to every gateway")
		}
		if certFile != "" || keyFile != "" {
			certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
			if err != nil {
				return fmt.Errorf("read --tls-cert and --tls-key: %w", err)
			}
			cfg.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
		}
		var err error
		cfg.NATS, err = env.NATS()
		if err != nil {
			return err
		}
		return gateway.Run(ctx, cfg)
	})
}
