package cli

import (
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// limitFlags are the flags that set a task's limits.
type limitFlags struct {
	tokens, steps, calls int64
	cost                 float64
	duration             time.Duration
}

func (l *limitFlags) add(flags *pflag.FlagSet) {
	flags.Int64Var(&l.tokens, "max-tokens", 0, "stop after `N` tokens, cache reads not counted")
	flags.Float64Var(&l.cost, "max-cost", 0, "stop after this many `DOLLARS`")
	flags.DurationVar(&l.duration, "max-duration", 0, "stop after this much working time, such as 90m")
	flags.Int64Var(&l.steps, "max-steps", 0, "stop after `N` model replies")
	flags.Int64Var(&l.calls, "max-calls-per-tool", 0, "stop after `N` calls of any one tool")
}

// limits is nil when no flag was given.
func (l *limitFlags) limits() *harnessv1.Limits {
	limits := &harnessv1.Limits{Tokens: l.tokens, CostUsd: l.cost, Steps: l.steps, CallsPerTool: l.calls}
	if l.duration != 0 {
		limits.Duration = l.duration.String()
	}
	if proto.Size(limits) == 0 {
		return nil
	}
	return limits
}

func addConfigFlag(flags *pflag.FlagSet, path *string) {
	flags.StringVar(path, "config", "", "the operator's `FILE` (default: harness.yaml in the data folder)")
}
