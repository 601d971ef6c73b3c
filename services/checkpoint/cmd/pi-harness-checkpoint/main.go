// Command pi-harness-checkpoint runs one replica of the checkpoint service.
package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/services/checkpoint"
)

func main() {
	var databaseURL, bucketURL string
	service.Main("checkpoint", func(flags *pflag.FlagSet) {
		flags.StringVar(&databaseURL, "database-url", "", "the Postgres database; give one with a password as a variable")
		flags.StringVar(&bucketURL, "bucket-url", "", "an S3-compatible bucket for large files, as https://HOST/BUCKET; without one they stay in Postgres")
	}, func(ctx context.Context, env *service.Env) error {
		nc, err := env.NATS()
		if err != nil {
			return err
		}
		return checkpoint.Run(ctx, checkpoint.Config{
			Name: env.Name, Harness: env.Harness, Log: env.Log, Tracing: env.Tracing,
			Listener: env.Listener, Links: env.Links, NATS: nc, DatabaseURL: databaseURL, BucketURL: bucketURL,
		})
	})
}
