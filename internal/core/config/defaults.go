package config

import (
	"cmp"
	"runtime"
	"time"
)

// The built-in pipelines.
const (
	DefaultPipeline = "plan-code-review"
	SoloPipeline    = "solo"
)

var defaultLimits = Limits{Tokens: 20_000_000, CostUSD: 20, Duration: 2 * time.Hour, CallsPerTool: 2000}

// baseline holds the defaults that a file overwrites key by key, so that a written zero stays zero.
func baseline() *Config {
	return &Config{
		Limits: defaultLimits,
		Sandbox: Sandbox{
			Tier: "auto", Packages: "ask",
			// Large test suites run for tens of minutes, on several cores.
			Timeout:     30 * time.Minute,
			CPU:         4 * time.Hour,
			MemoryMB:    8192,
			Processes:   4096,
			OutputMB:    256,
			WorkspaceMB: 20480,
			// Commands mostly wait, so there are more slots than cores.
			Slots: max(32, 4*runtime.NumCPU()),
		},
		API:           API{RequestsPerSecond: 2000},
		Observability: Observability{Level: "full"},
	}
}

// fillDefaults completes the entries of maps and lists, and adds what is built in.
func (c *Config) fillDefaults(unsetInModel map[string]string) {
	c.fillModels(unsetInModel)
	c.fillExtensions()
	fillRules(c.Policy.Rules)
	c.fillRuntimes()
	c.fillAgents()
	c.fillPipelines()
	c.fillForges()
}

func (c *Config) fillExtensions() {
	for name, tool := range c.Tools {
		// The one class that never runs a call twice.
		tool.Effect = cmp.Or(tool.Effect, "external")
		if tool.Parameters == nil {
			tool.Parameters = map[string]any{"type": "object", "properties": map[string]any{}}
		}
		tool.Timeout = cmp.Or(tool.Timeout, c.Sandbox.Timeout)
		c.Tools[name] = tool
	}
	for i := range c.Hooks {
		c.Hooks[i].Timeout = cmp.Or(c.Hooks[i].Timeout, 30*time.Second)
	}
}

func fillRules(rules []Rule) {
	for i := range rules {
		rules[i].Action = cmp.Or(rules[i].Action, "deny")
	}
}

func (c *Config) fillPipelines() {
	if c.Pipelines == nil {
		c.Pipelines = map[string]Pipeline{}
	}
	for name, stages := range map[string][]Stage{
		DefaultPipeline: {{ID: "plan", Agent: "planner"}, {ID: "review", Agent: "reviewer"}},
		SoloPipeline:    {{ID: "code", Agent: "coder"}},
	} {
		if p := c.Pipelines[name]; p.Stages == nil {
			p.Stages = stages
			c.Pipelines[name] = p
		}
	}
	for name, p := range c.Pipelines {
		p.MaxRounds, p.MaxDepth, p.MaxWidth = cmp.Or(p.MaxRounds, 4), cmp.Or(p.MaxDepth, 3), cmp.Or(p.MaxWidth, 16)
		c.Pipelines[name] = p
	}
}
