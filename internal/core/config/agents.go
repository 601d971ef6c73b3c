package config

import (
	"cmp"
	_ "embed"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/policy"
)

// The runtimes that the harness itself provides. Any other names a kind of outside worker.
const (
	RuntimeBuiltin = "builtin"
	RuntimePerson  = "person"
	// RuntimeSubmitter is served by whoever submitted the task, as `eval` and `differential` do.
	RuntimeSubmitter = "pi-harness"
)

var (
	//go:embed prompts/planner.md
	plannerPrompt string
	//go:embed prompts/coder.md
	coderPrompt string
	//go:embed prompts/reviewer.md
	reviewerPrompt string

	readingTools = []string{"read", "grep", "find", "ls", "bash"}
	writingTools = []string{"write", "edit"}
	// harnessTools are offered by the orchestrator according to an agent's role, whatever it lists.
	harnessTools = []string{"handoff", "decline", "verdict", "context"}
)

func (c *Config) builtinAgents() map[string]Agent {
	coding := slices.Concat(readingTools, writingTools, names(c.Tools))
	for _, server := range names(c.MCP) {
		coding = append(coding, "mcp__"+server+"__*")
	}
	return map[string]Agent{
		"planner": {
			Description: "Studies the repository and hands out the work.",
			Prompt:      plannerPrompt, Runtime: RuntimeBuiltin, Tools: slices.Clone(readingTools),
			Writes: new(false), Reviews: new(false), DelegatesTo: []string{"coder"},
		},
		"coder": {
			Description: "Changes code and runs its tests.",
			Prompt:      coderPrompt, Runtime: RuntimeBuiltin, Tools: coding,
			Writes: new(true), Reviews: new(false),
		},
		"reviewer": {
			Description: "Approves finished work or sends it back.",
			Prompt:      reviewerPrompt, Runtime: RuntimeBuiltin, Tools: slices.Clone(readingTools),
			Writes: new(false), Reviews: new(true),
		},
		"person": {
			Description: "A person, who approves or rejects the work so far.",
			Runtime:     RuntimePerson, Tools: []string{},
			Writes: new(false), Reviews: new(false),
		},
	}
}

func (c *Config) fillAgents() {
	builtin := c.builtinAgents()
	filled := c.builtinAgents()
	for name, a := range c.Agents {
		role := name
		if _, ok := builtin[name]; !ok {
			role = a.role()
		}
		filled[name] = a.over(builtin[role].renamed(role, name))
	}
	c.Agents = filled
}

// role names the built-in agent that a new one is most like, and so takes its defaults from.
func (a Agent) role() string {
	switch {
	case a.Runtime == RuntimePerson:
		return "person"
	case isTrue(a.Reviews):
		return "reviewer"
	case len(a.DelegatesTo) > 0 && !isTrue(a.Writes) && !slices.ContainsFunc(writingTools, a.allows):
		return "planner"
	default:
		return "coder"
	}
}

func (a Agent) renamed(from, to string) Agent {
	a.Prompt = strings.Replace(a.Prompt, "You are the "+from, "You are the "+to, 1)
	return a
}

// over fills what a leaves out from base. Rules add up.
func (a Agent) over(base Agent) Agent {
	a.Description, a.Prompt = cmp.Or(a.Description, base.Description), cmp.Or(a.Prompt, base.Prompt)
	a.Model, a.FallbackModel = cmp.Or(a.Model, base.Model), cmp.Or(a.FallbackModel, base.FallbackModel)
	a.Runtime = cmp.Or(a.Runtime, base.Runtime)
	a.Writes, a.Reviews = cmp.Or(a.Writes, base.Writes), cmp.Or(a.Reviews, base.Reviews)
	if a.Tools == nil {
		a.Tools = slices.DeleteFunc(slices.Clone(base.Tools), func(tool string) bool {
			return !isTrue(a.Writes) && slices.Contains(writingTools, tool)
		})
	}
	if len(a.WritePaths) == 0 {
		a.WritePaths = base.WritePaths
	}
	if len(a.Commands) == 0 {
		a.Commands = base.Commands
	}
	a.DelegatesTo = orList(a.DelegatesTo, base.DelegatesTo)
	if a.AnswerSchema == nil {
		a.AnswerSchema = base.AnswerSchema
	}
	a.Rules = slices.Concat(base.Rules, a.Rules)
	fillRules(a.Rules)
	a.Limits = base.Limits.lowered(a.Limits)
	return a
}

// allows reports whether the agent's tools cover a name, or every name that a glob matches.
func (a Agent) allows(tool string) bool { return policy.Lists(a.Tools, tool) }

func isGlob(s string) bool { return strings.ContainsAny(s, `*?[{\`) }

func isTrue(b *bool) bool { return b != nil && *b }
