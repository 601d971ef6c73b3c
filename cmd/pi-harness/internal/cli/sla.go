package cli

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// slaMeter compares tasks with a target. It gives nil when there is no target.
type slaMeter func([]*harnessv1.Task) *insight.SLA

func addSLAFlag(flags *pflag.FlagSet, target *string) {
	flags.StringVar(target, "sla", "", "a `TARGET` such as \"95% in 300s\" (default: the local server's)")
}

func newSLAMeter(target string) (slaMeter, error) {
	if home, err := local.FindHome(); err == nil && target == "" && remoteAddress() == "" {
		if record, err := home.Running(); err == nil {
			target = record.Settings.SLA
		}
	}
	if target == "" {
		return func([]*harnessv1.Task) *insight.SLA { return nil }, nil
	}
	share, within, err := config.ParseSLA(target)
	if err != nil {
		return nil, usagef("--sla: %w", err)
	}
	return func(tasks []*harnessv1.Task) *insight.SLA {
		sla := insight.MeasureSLA(target, share, within, tasks, time.Now())
		return &sla
	}, nil
}
