package config

import (
	"cmp"
	"math"
	"time"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// lower is the stricter of two limits, where zero means none.
func lower[T int32 | int64 | float64 | time.Duration](a, b T) T {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

func (l Limits) lowered(by Limits) Limits {
	return Limits{lower(l.Tokens, by.Tokens), lower(l.CostUSD, by.CostUSD), lower(l.Duration, by.Duration), lower(l.CallsPerTool, by.CallsPerTool), lower(l.Steps, by.Steps)}
}

func (l Limits) or(rest Limits) Limits {
	return Limits{cmp.Or(l.Tokens, rest.Tokens), cmp.Or(l.CostUSD, rest.CostUSD), cmp.Or(l.Duration, rest.Duration), cmp.Or(l.CallsPerTool, rest.CallsPerTool), cmp.Or(l.Steps, rest.Steps)}
}

// proto is nil when nothing is limited.
func (l Limits) proto() *harnessv1.Limits {
	if l == (Limits{}) {
		return nil
	}
	p := &harnessv1.Limits{Tokens: l.Tokens, CostUsd: l.CostUSD, CallsPerTool: l.CallsPerTool, Steps: l.Steps}
	if l.Duration > 0 {
		p.Duration = l.Duration.String()
	}
	return p
}

func limitsFrom(path string, p *harnessv1.Limits) (Limits, error) {
	l := Limits{Tokens: p.GetTokens(), CostUSD: p.GetCostUsd(), CallsPerTool: p.GetCallsPerTool(), Steps: p.GetSteps()}
	if text := p.GetDuration(); text != "" {
		var err error
		l.Duration, err = time.ParseDuration(text)
		if err != nil {
			return l, wrong(path+".duration", "is %q; write a duration such as 90s, 30m or 2h", text)
		}
	}
	if min(l.Tokens, l.CallsPerTool, l.Steps) < 0 || l.Duration < 0 || l.CostUSD < 0 || math.IsNaN(l.CostUSD) || math.IsInf(l.CostUSD, 0) {
		return l, wrong(path, "must hold positive, finite numbers; leave one out for its default")
	}
	return l, nil
}

// ceilings are the limits that the operator chose. Built-in defaults are not among them.
func (c *Config) ceilings() Limits {
	l, d := c.Limits, defaultLimits
	return Limits{
		Tokens:       chosen(c, "tokens", l.Tokens, d.Tokens),
		CostUSD:      chosen(c, "cost_usd", l.CostUSD, d.CostUSD),
		Duration:     chosen(c, "duration", l.Duration, d.Duration),
		CallsPerTool: chosen(c, "calls_per_tool", l.CallsPerTool, d.CallsPerTool),
		Steps:        l.Steps,
	}
}

func chosen[T comparable](c *Config, key string, value, builtin T) (ceiling T) {
	if value != builtin || c.written["limits."+key] > 0 {
		return value
	}
	return ceiling
}

// ResumeLimits checks the limits that a resume asks for. They may pass a built-in default, but no limit that the operator set.
func (c *Config) ResumeLimits(asked *harnessv1.Limits) error {
	l, err := limitsFrom("limits", asked)
	if err != nil {
		return refusal("%v", err)
	}
	most := c.ceilings()
	return cmp.Or(
		within("tokens", l.Tokens, most.Tokens),
		within("cost_usd", l.CostUSD, most.CostUSD),
		within("duration", l.Duration, most.Duration),
		within("calls_per_tool", l.CallsPerTool, most.CallsPerTool),
		within("steps", l.Steps, most.Steps),
	)
}

func within[T int64 | float64 | time.Duration](key string, asked, ceiling T) error {
	if ceiling > 0 && asked > ceiling {
		return refusal("limits.%s of %v is over the operator's limit of %v; ask for less, or raise it in the server's harness.yaml", key, asked, ceiling)
	}
	return nil
}
