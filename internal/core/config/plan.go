package config

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// RepositoryFile is where a repository keeps its own configuration.
const RepositoryFile = ".pi-harness/harness.yaml"

// Plan resolves what a task will run from the operator's configuration, the text of the repository's
// file and the request. It holds the agents that the pipeline can reach. An error is one sentence for the user.
func (c *Config) Plan(spec *harnessv1.TaskSpec, repositoryConfig string) (*harnessv1.Plan, error) {
	return c.plan(spec, repositoryConfig, true)
}

// CheckRequest reports what Plan would refuse, less anything that depends on which model keys are set.
func (c *Config) CheckRequest(spec *harnessv1.TaskSpec, repositoryConfig string) error {
	_, err := c.plan(spec, repositoryConfig, !c.modelsFromEnvironment)
	return err
}

func (c *Config) plan(spec *harnessv1.TaskSpec, repositoryConfig string, withModels bool) (*harnessv1.Plan, error) {
	asked, err := limitsFrom("limits", spec.GetLimits())
	err = cmp.Or(err, checkCommands("acceptance", spec.GetAcceptance()), checkGlobs("protect", spec.GetProtect()))
	if err != nil {
		return nil, refusal("%v", err)
	}
	if suite := spec.GetSuite(); suite != "" && c.Checks.Suite != "" && suite != c.Checks.Suite {
		return nil, refusal("the operator has set the suite to %q; leave `suite` out, or give your command as an acceptance check", c.Checks.Suite)
	}
	task, err := c.InRepository(repositoryConfig)
	if err != nil {
		return nil, err
	}
	task, err = task.narrowed("the request's config", spec.GetConfig(), c)
	if err != nil {
		return nil, err
	}

	name := cmp.Or(spec.GetPipeline(), DefaultPipeline)
	if spec.GetPipeline() == "" && spec.GetInteractive() {
		name = SoloPipeline
	}
	pipeline, ok := task.Pipelines[name]
	if !ok {
		return nil, refusal("there is no pipeline %q; %s", name, yamlfile.Suggest(name, names(task.Pipelines)))
	}
	plan := &harnessv1.Plan{
		Pipeline: name, Stages: pipeline.handoffs(),
		MaxRounds: pipeline.MaxRounds, MaxDepth: pipeline.MaxDepth, MaxWidth: pipeline.MaxWidth,
		Limits:     cmp.Or(asked.or(task.Limits).lowered(c.ceilings()).proto(), &harnessv1.Limits{}),
		Acceptance: distinct(spec.GetAcceptance(), task.Checks.Acceptance),
		Protect:    distinct(spec.GetProtect(), task.Checks.Protect),
		Suite:      cmp.Or(strings.TrimSpace(spec.GetSuite()), task.Checks.Suite),
		Setup:      task.Setup,
	}
	for _, invariant := range task.Checks.Invariants {
		plan.Invariants = append(plan.Invariants, &harnessv1.Invariant{Command: invariant.Command, EverySteps: invariant.EverySteps})
	}
	for _, s := range task.Services {
		plan.Services = append(plan.Services, &harnessv1.Service{Name: s.Name, Command: s.Command, Ready: s.Ready})
	}
	var assigned []string
	for _, stage := range plan.Stages {
		assigned = append(assigned, stage.To, reassignee(stage.OnTimeout))
	}
	plan.Agents, err = task.reachableAgents(assigned)
	if err != nil {
		return nil, err
	}
	if err := task.planAttempts(plan, spec); err != nil {
		return nil, err
	}
	for _, name := range names(plan.Agents) {
		if err := c.planRuntime(plan.Agents[name]); err != nil {
			return nil, err
		}
	}
	if !withModels {
		return plan, nil
	}
	capped := asked.CostUSD > 0 || task.ceilings().CostUSD > 0
	if err := c.assignModels(plan, spec.GetModel(), capped); err != nil {
		return nil, err
	}
	// Attempts record their models' ids, since a name such as "default" means little a month later.
	for _, attempt := range plan.Attempts {
		attempt.Coder.Model = c.Models[plan.Agents[attempt.Agent].Model].Model
	}
	return plan, nil
}

func (c *Config) reachableAgents(from []string) (map[string]*harnessv1.Agent, error) {
	agents := map[string]*harnessv1.Agent{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if name == "" || agents[name] != nil {
			continue
		}
		agent, err := c.Agents[name].proto(name)
		if err != nil {
			return nil, err
		}
		agents[name] = agent
		queue = append(queue, agent.DelegatesTo...)
	}
	return agents, nil
}

func (a Agent) proto(name string) (*harnessv1.Agent, error) {
	agent := &harnessv1.Agent{
		Name: name, Description: a.Description, Prompt: a.Prompt, Model: a.Model, FallbackModel: a.FallbackModel,
		Runtime: cmp.Or(a.Runtime, RuntimeBuiltin), DelegatesTo: slices.Clone(a.DelegatesTo), Reviews: isTrue(a.Reviews), Limits: a.Limits.proto(),
		Policy: &harnessv1.Policy{
			Tools: slices.Clone(a.Tools), Writes: isTrue(a.Writes), WritePaths: slices.Clone(a.WritePaths), Commands: slices.Clone(a.Commands),
		},
	}
	for _, rule := range a.Rules {
		agent.Policy.Rules = append(agent.Policy.Rules, &harnessv1.Rule{When: rule.When, Action: rule.Action, Reason: rule.Reason})
	}
	if a.AnswerSchema != nil {
		schema, err := json.Marshal(a.AnswerSchema)
		if err != nil {
			return nil, refusal("agents.%s.answer_schema cannot be written as JSON: %v", name, err)
		}
		agent.AnswerSchema = string(schema)
	}
	return agent, nil
}

// assignModels gives each agent a configured model, and refuses a chosen cost limit that could not be kept.
func (c *Config) assignModels(plan *harnessv1.Plan, requested string, taskCapped bool) error {
	for _, stage := range plan.Stages {
		taskCapped = taskCapped || stage.Budget.GetCostUsd() > 0
	}
	priced := false
	for _, name := range names(plan.Agents) {
		agent := plan.Agents[name]
		if agent.Runtime == RuntimePerson {
			agent.Model, agent.FallbackModel = "", ""
			continue
		}
		agent.Model = cmp.Or(requested, agent.Model)
		slots := []*string{&agent.Model}
		if agent.FallbackModel != "" {
			slots = append(slots, &agent.FallbackModel)
		}
		for _, slot := range slots {
			resolved, m, err := c.modelFor(agent, *slot)
			if err != nil {
				return err
			}
			if m.Price == nil && (taskCapped || agent.Limits.GetCostUsd() > 0) {
				return refusal("a cost_usd limit is set, but model %[1]q has no known price; set models.%[1]s.price in harness.yaml (`{input: 0, output: 0}` if it is free), or limit tokens instead", resolved)
			}
			*slot, priced = resolved, priced || m.Price != nil
		}
	}
	if !priced {
		plan.Limits.CostUsd = 0
	}
	return nil
}

func distinct(lists ...[]string) []string {
	var all []string
	seen := map[string]bool{}
	for _, item := range slices.Concat(lists...) {
		if !seen[item] {
			seen[item] = true
			all = append(all, item)
		}
	}
	return all
}
