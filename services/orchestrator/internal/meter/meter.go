// Package meter gives every kind of spending one form, so that limits, budgets and allowances share their arithmetic.
package meter

import (
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// The meters. Each tool has one of its own besides, named by Calls.
const (
	Tokens  = "tokens"
	Cost    = "cost_usd"
	Steps   = "steps"
	Seconds = "seconds"
	// AnyCalls stands for each tool that has no entry of its own.
	AnyCalls = callsPrefix + "*"

	callsPrefix = "calls:"
)

// Calls names the meter of one tool.
func Calls(tool string) string { return callsPrefix + tool }

// Tool returns the tool that a meter counts, if it counts one.
func Tool(meter string) (string, bool) { return strings.CutPrefix(meter, callsPrefix) }

// Ceilings holds the highest reading allowed on each meter that has one.
type Ceilings map[string]float64

// Of converts limits, in which zero means none.
func Of(limits *harnessv1.Limits) Ceilings {
	// Durations were validated on their way in, and an empty one is no limit.
	duration, _ := time.ParseDuration(limits.GetDuration())
	ceilings := Ceilings{}
	for meter, value := range map[string]float64{
		Tokens: float64(limits.GetTokens()), Cost: limits.GetCostUsd(), Steps: float64(limits.GetSteps()),
		Seconds: duration.Seconds(), AnyCalls: float64(limits.GetCallsPerTool()),
	} {
		if value > 0 {
			ceilings[meter] = value
		}
	}
	return ceilings
}

// Get returns a meter's ceiling.
func (c Ceilings) Get(meter string) (float64, bool) {
	ceiling, ok := c[meter]
	if _, isTool := Tool(meter); isTool && !ok {
		ceiling, ok = c[AnyCalls]
	}
	return ceiling, ok
}

// Read returns what usage shows on a meter other than Seconds.
func Read(usage *harnessv1.Usage, meter string) float64 {
	switch meter {
	case Tokens:
		return float64(insight.Tokens(usage))
	case Cost:
		return usage.GetCostUsd()
	case Steps:
		return float64(usage.GetSteps())
	}
	tool, _ := Tool(meter)
	return float64(usage.GetToolCalls()[tool])
}

// Spent returns the first of the meters on which usage has reached its ceiling, or "".
func (c Ceilings) Spent(usage *harnessv1.Usage, meters ...string) string {
	for _, meter := range meters {
		if ceiling, ok := c.Get(meter); ok && Read(usage, meter) >= ceiling {
			return meter
		}
	}
	return ""
}

// Add adds more's tokens, cost and steps to total.
func Add(total, more *harnessv1.Usage) { insight.AddUsage(total, more) }
