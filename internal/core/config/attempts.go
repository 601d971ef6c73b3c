package config

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// MaxAttempts bounds one task's attempts. Comparing them takes a run of tests for each pair.
const MaxAttempts = 16

// JudgeKey is where a plan with several attempts keeps the agent that chooses among them. No configured name has an @.
const JudgeKey = "judge@attempts"

//go:embed prompts/judge.md
var judgePrompt string

// askedAgents lists the agent of each attempt. An empty name is the pipeline's own.
func askedAgents(spec *harnessv1.TaskSpec) ([]string, error) {
	agents, each := spec.GetAgents(), int(cmp.Or(spec.GetAttempts(), 1))
	if slices.Contains(agents, "") {
		return nil, refusal("an agent's name is empty; give one such as %s or claude", RuntimeBuiltin)
	}
	if len(agents) == 0 {
		agents = []string{""}
	}
	switch total := len(agents) * each; {
	case total < 1 || total > MaxAttempts:
		return nil, refusal("the task asks for %d attempts, and can have from 1 to %d", total, MaxAttempts)
	case total > 1 && spec.GetInteractive():
		return nil, refusal("an interactive task has one attempt; leave out `attempts`, and name at most one agent")
	case total == 1 && spec.GetFirst():
		return nil, refusal("`first` needs several attempts; ask for more, or name several agents")
	}
	return slices.Repeat(agents, each), nil
}

// planAttempts gives each attempt its coder. The plan has its agents, and they have no models yet.
func (c *Config) planAttempts(plan *harnessv1.Plan, spec *harnessv1.TaskSpec) error {
	asked, err := askedAgents(spec)
	if err != nil {
		return err
	}
	writers := slices.DeleteFunc(names(plan.Agents), func(name string) bool {
		return !plan.Agents[name].Policy.Writes || plan.Agents[name].Runtime == RuntimeSubmitter
	})
	switch {
	case slices.Contains(writers, "coder"):
		plan.Coder = "coder"
	case len(writers) == 0 && len(asked) == 1 && asked[0] == "":
		return nil
	case len(writers) == 0:
		return refusal("no agent of the pipeline %s changes files, so it takes neither an agent nor attempts", plan.Pipeline)
	case len(writers) > 1 && asked[0] != "":
		return refusal("the pipeline %s has no coder, and %s all change files; give one a `runtime` in the configuration instead", plan.Pipeline, strings.Join(writers, ", "))
	default:
		plan.Coder = writers[0]
	}
	for i, name := range asked {
		coder, err := c.addCoder(plan, name)
		if err != nil {
			return err
		}
		key := plan.Coder
		if i > 0 {
			key = fmt.Sprintf("%s@%d", plan.Coder, i+1)
		}
		plan.Agents[key] = coder
		// Work that comes back to an agent is addressed by its name.
		plan.Agents[coder.Name] = cmp.Or(plan.Agents[coder.Name], coder)
		// A pipeline's own coder goes by what runs it, so that it counts with the tasks that asked for that by name.
		name = cmp.Or(name, coder.Name)
		if name == "coder" {
			name = coder.Runtime
		}
		plan.Attempts = append(plan.Attempts, &harnessv1.PlannedAttempt{Agent: key, Coder: &harnessv1.Coder{Agent: name}})
	}
	if len(asked) > 1 {
		plan.Agents[JudgeKey], err = c.judge(plan.Agents[plan.Coder]).proto("judge")
	}
	return err
}

// addCoder defines the agent that takes the coder's place, and adds the agents that it may delegate to.
func (c *Config) addCoder(plan *harnessv1.Plan, name string) (*harnessv1.Agent, error) {
	name = cmp.Or(name, plan.Coder)
	agent, configured := c.Agents[name]
	if !configured {
		return c.withRuntime(plan.Coder, name)
	}
	if !isTrue(agent.Writes) {
		return nil, refusal("the agent %s does not change files, so it cannot be the coder", name)
	}
	delegates, err := c.reachableAgents(agent.DelegatesTo)
	if err != nil {
		return nil, err
	}
	for name, delegate := range delegates {
		plan.Agents[name] = cmp.Or(plan.Agents[name], delegate)
	}
	return agent.proto(name)
}

// withRuntime is the agent as it is configured, run by another program.
func (c *Config) withRuntime(name, runtime string) (*harnessv1.Agent, error) {
	runtimes := append(names(c.Runtimes), RuntimeBuiltin)
	agent := c.Agents[name]
	if !slices.Contains(runtimes, runtime) {
		writers := slices.DeleteFunc(names(c.Agents), func(name string) bool { return !isTrue(c.Agents[name].Writes) })
		return nil, refusal("there is no agent or runtime %q; %s", runtime, yamlfile.Suggest(runtime, append(runtimes, writers...)))
	}
	if !slices.Contains(runtimes, cmp.Or(agent.Runtime, RuntimeBuiltin)) {
		return nil, refusal("the %s is served by the outside worker %q, and only the operator can change that", name, agent.Runtime)
	}
	changed := *c
	agent.Runtime, changed.Agents = runtime, maps.Clone(c.Agents)
	changed.Agents[name] = agent
	if err := changed.validateWork(); err != nil {
		return nil, refusal("%s cannot be the %s: %v", runtime, name, err)
	}
	return agent.proto(name)
}

// judge has the reviewer's model, rights and limits.
func (c *Config) judge(coder *harnessv1.Agent) Agent {
	judge := c.Agents["reviewer"]
	judge.Description, judge.Prompt, judge.Runtime = "Chooses the best of several attempts.", judgePrompt, RuntimeBuiltin
	judge.Writes, judge.Reviews, judge.DelegatesTo, judge.AnswerSchema = new(false), new(false), nil, nil
	if _, _, err := c.ModelNamed(judge.Model); err != nil {
		judge.Model = coder.Model
	}
	return judge
}

// WithoutUnknownAgents is for checking a request before its repository, which may define more agents, has been read.
// The built-in agent stands in for each that is not known.
func (c *Config) WithoutUnknownAgents(spec *harnessv1.TaskSpec) *harnessv1.TaskSpec {
	spec = proto.CloneOf(spec)
	for i, name := range spec.Agents {
		_, isAgent := c.Agents[name]
		_, isRuntime := c.Runtimes[name]
		if !isAgent && !isRuntime && name != "" {
			spec.Agents[i] = RuntimeBuiltin
		}
	}
	return spec
}
