package config

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
)

// maxAdditions bounds the agents, the pipelines and the rules, each, in a text that anyone may send.
const maxAdditions = 128

// narrowed is c with a repository's or a request's configuration applied. It leaves c as it is.
// The result allows nothing that the operator's agents are not allowed, and lifts no limit.
func (c *Config) narrowed(name, text string, operator *Config) (*Config, error) {
	if text == "" {
		return c, nil
	}
	var file Config
	d := &yamlfile.Decoder{Allowed: []string{"agents", "checks", "limits", "pipelines", "services", "setup"}}
	next := *c
	err := d.Decode([]byte(text), &file)
	if err == nil {
		err = next.apply(&file, operator)
	}
	if err == nil {
		err = next.validateWork()
	}
	if err != nil {
		return nil, refusal("%v", d.Locate(name, err))
	}
	if file.Limits.CostUSD > 0 {
		// The cost limit now counts as chosen, even if it equals the default.
		next.written = d.Lines
	}
	return &next, nil
}

// InRepository returns the configuration with a repository's file applied to it.
func (c *Config) InRepository(text string) (*Config, error) {
	return c.narrowed(RepositoryFile, text, c)
}

func (c *Config) apply(file, operator *Config) error {
	rules := 0
	for _, a := range file.Agents {
		rules += len(a.Rules)
	}
	if max(len(file.Agents), len(file.Pipelines), rules) > maxAdditions {
		return fmt.Errorf("has more than %d agents, pipelines or rules; remove some", maxAdditions)
	}
	c.Limits = c.Limits.lowered(file.Limits)
	c.Checks = Checks{
		Acceptance: slices.Concat(c.Checks.Acceptance, file.Checks.Acceptance),
		Suite:      cmp.Or(operator.Checks.Suite, file.Checks.Suite, c.Checks.Suite),
		Protect:    slices.Concat(c.Checks.Protect, file.Checks.Protect),
		Invariants: slices.Concat(c.Checks.Invariants, file.Checks.Invariants),
	}
	c.Services = slices.Concat(c.Services, file.Services)
	if c.Setup != "" && file.Setup != "" {
		c.Setup = "(" + c.Setup + "\n) && (" + file.Setup + "\n)"
	} else {
		c.Setup = cmp.Or(c.Setup, file.Setup)
	}

	c.Agents, c.Pipelines = maps.Clone(c.Agents), maps.Clone(c.Pipelines)
	for _, name := range names(file.Agents) {
		var err error
		if base, ok := c.Agents[name]; ok {
			c.Agents[name], err = changeAgent(name, file.Agents[name], base)
		} else {
			c.Agents[name], err = operator.addAgent(name, file.Agents[name])
		}
		if err != nil {
			return err
		}
	}
	for _, name := range names(file.Pipelines) {
		p := file.Pipelines[name]
		base, exists := c.Pipelines[name]
		if _, operators := operator.Pipelines[name]; operators && p.Stages != nil {
			return wrong("pipelines."+name+".stages", "would replace one of the operator's pipelines; give yours another name")
		}
		if !exists {
			base = operator.Pipelines[DefaultPipeline]
			base.Stages = nil
		}
		if p.Stages == nil {
			p.Stages = base.Stages
		}
		p.MaxRounds, p.MaxDepth, p.MaxWidth = lower(p.MaxRounds, base.MaxRounds), lower(p.MaxDepth, base.MaxDepth), lower(p.MaxWidth, base.MaxWidth)
		c.Pipelines[name] = p
	}
	return nil
}

func changeAgent(name string, change, base Agent) (Agent, error) {
	a := change.over(base)
	if a.Runtime != base.Runtime && (base.Runtime != RuntimeBuiltin || a.Runtime == RuntimePerson || a.Runtime == RuntimeSubmitter) {
		return a, wrong("agents."+name+".runtime", "is %q for this agent and only the operator can change that; add an agent of your own", base.Runtime)
	}
	if isTrue(base.Reviews) && !isTrue(a.Reviews) {
		return a, wrong("agents."+name+".reviews", "can be turned off only in the operator's harness.yaml; remove it")
	}
	return a, a.within(name, base)
}

// addAgent makes a new agent under the rules and limits of the first of the operator's agents that can do
// all it asks for. Rights are never pooled from several.
func (c *Config) addAgent(name string, asked Agent) (Agent, error) {
	role := asked.role()
	defaults := c.builtinAgents()[role].renamed(role, name)
	var first error
	for _, candidate := range append([]string{role}, names(c.Agents)...) {
		base := c.Agents[candidate]
		if (base.Runtime == RuntimePerson) != (role == "person") {
			continue
		}
		// It takes that agent's rights, not its job.
		base.Description, base.Prompt, base.Runtime = defaults.Description, defaults.Prompt, defaults.Runtime
		base.Reviews, base.DelegatesTo, base.AnswerSchema = defaults.Reviews, nil, nil
		a := asked
		a.Writes = cmp.Or(a.Writes, defaults.Writes)
		a = a.over(base)
		err := a.within(name, base)
		if err == nil {
			return a, nil
		}
		first = cmp.Or(first, err)
		if asked.Tools == nil {
			// An agent that names no tools must not come by a specialist's.
			break
		}
	}
	return asked, cmp.Or(first, wrong("agents."+name, "is like none of the operator's agents; ask the operator to add it"))
}

// within checks that a has no right that base lacks.
func (a Agent) within(name string, base Agent) error {
	beyond := func(key string, value any) error {
		return wrong("agents."+name+"."+key, "asks for %v, which is more than the operator allows; remove it, or grant it in the operator's harness.yaml", value)
	}
	if isTrue(a.Writes) && !isTrue(base.Writes) {
		return beyond("writes", "the right to change the result")
	}
	for _, tool := range a.Tools {
		if !base.allows(tool) && !slices.Contains(harnessTools, tool) {
			return beyond("tools", fmt.Sprintf("%q", tool))
		}
	}
	for _, glob := range a.WritePaths {
		if len(base.WritePaths) > 0 && !slices.ContainsFunc(base.WritePaths, func(outer string) bool { return globCovers(outer, glob) }) {
			return beyond("write_paths", fmt.Sprintf("%q", glob))
		}
	}
	for _, command := range a.Commands {
		if len(base.Commands) > 0 && !slices.Contains(base.Commands, command) {
			return beyond("commands", fmt.Sprintf("%q", command))
		}
	}
	return nil
}

// globCovers reports whether outer is sure to match every path that inner does.
func globCovers(outer, inner string) bool {
	if outer == inner {
		return true
	}
	if strings.Contains(inner, "..") {
		return false
	}
	if folder := strings.TrimSuffix(strings.TrimSuffix(outer, "/**"), "/"); !isGlob(folder) {
		return strings.HasPrefix(inner, folder+"/")
	}
	matched, _ := doublestar.Match(outer, inner)
	return outer == "**" || matched && !isGlob(inner) && inner == path.Clean(inner) && inner != "." && inner != "/"
}
