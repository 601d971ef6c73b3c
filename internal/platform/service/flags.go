package service

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

var defaultAddress = map[string]string{
	"gateway":      "127.0.0.1:7420",
	"checkpoint":   "127.0.0.1:7421",
	"executor":     "127.0.0.1:7422",
	"orchestrator": "127.0.0.1:7423",
}

type commonFlags struct {
	name, config, listen, metricsListen, checkpoint string

	level   slog.Level
	version bool
	nats    natsFlags
}

func parseFlags(service string, args []string, addFlags func(*pflag.FlagSet)) (*commonFlags, error) {
	var common commonFlags
	set := pflag.NewFlagSet("pi-harness-"+service, pflag.ContinueOnError)
	set.Usage = func() {
		fmt.Printf("Usage: %s [flags]\n\n%s\nEach flag is also a variable: --log-level is PI_HARNESS_LOG_LEVEL.\n%s is required: it is this service's own, from `pi-harness credentials`.\n",
			set.Name(), set.FlagUsages(), CredentialVariable)
	}
	set.StringVar(&common.name, "name", "", "this replica's name, unique and stable across restarts (default SERVICE-HOST-PORT)")
	set.StringVar(&common.config, "config", "", "the operator's harness.yaml")
	set.StringVar(&common.listen, "listen", defaultAddress[service], "the address to serve on")
	set.StringVar(&common.metricsListen, "metrics-listen", "", "an address for /metrics, /healthz and /readyz, which take no token")
	if service != "checkpoint" {
		set.StringVar(&common.checkpoint, "checkpoint", defaultAddress["checkpoint"], "the checkpoint service: HOST:PORT, a comma-separated list, or dns:///NAME:PORT")
	}
	set.TextVar(&common.level, "log-level", slog.LevelInfo, "debug, info, warn or error")
	set.BoolVar(&common.version, "version", false, "print the version")
	common.nats.define(set)
	if addFlags != nil {
		addFlags(set)
	}
	if err := set.Parse(args); err != nil {
		return nil, fmt.Errorf("%w: see --help", err)
	}
	if set.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q: see --help", set.Arg(0))
	}

	var failed error
	set.VisitAll(func(flag *pflag.Flag) {
		variable := "PI_HARNESS_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !flag.Changed && flag.Name != "version" {
			if err := set.Set(flag.Name, value); err != nil {
				failed = errors.Join(failed, fmt.Errorf("%s: %w", variable, err))
			}
		}
	})
	return &common, failed
}
