// Command pi-harness-checkpoint runs one replica of the checkpoint service.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/services/checkpoint"
)

func main() {
	var databaseURL, bucketURL string
	service.Main("checkpoint", readRetention, func(flags *pflag.FlagSet) {
		flags.StringVar(&databaseURL, "database-url", "", "the Postgres database; give one with a password as a variable")
		flags.StringVar(&bucketURL, "bucket-url", "", "an S3-compatible bucket for large files, as https://HOST/BUCKET; without one they stay in Postgres")
	}, func(ctx context.Context, env *service.Env, retention time.Duration) error {
		nc, err := env.NATS()
		if err != nil {
			return err
		}
		return checkpoint.Run(ctx, checkpoint.Config{
			Name: env.Name, Retention: retention, Log: env.Log, Tracing: env.Tracing,
			Listener: env.Listener, Links: env.Links, NATS: nc, DatabaseURL: databaseURL, BucketURL: bucketURL,
		})
	})
}

// readRetention reads the one key of the operator's file that this service uses. The other services check the rest.
func readRetention(path string) (time.Duration, error) {
	if path == "" {
		return 0, nil
	}
	text, err := yamlfile.ReadFile(path)
	if err != nil {
		return 0, fmt.Errorf("cannot read the configuration: %w", err)
	}
	var file struct {
		Retention time.Duration `yaml:"retention"`
	}
	decoder := yamlfile.Decoder{Expand: true, Partial: true}
	if err := decoder.Decode(text, &file); err != nil {
		return 0, decoder.Locate(path, err)
	}
	return file.Retention, nil
}
