package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/policy"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// CheckRuntime refuses to give an agent an ACP runtime for which its policy or the operator's could not be enforced.
func (c *Config) CheckRuntime(agent, runtime string, own *harnessv1.Policy) error {
	refuse := func(what, why string) error {
		return refusal("the agent %s cannot run as %s, because %s cannot be enforced there: %s. Remove that, or use another runtime", agent, runtime, what, why)
	}
	for _, hook := range c.Hooks {
		coversBuiltin := slices.ContainsFunc(slices.Concat(readingTools, writingTools), func(tool string) bool { return policy.Lists(hook.Tools, tool) })
		if len(hook.Tools) == 0 || coversBuiltin {
			return refuse("the "+hook.On+" hook `"+hook.Command+"`", "hooks see only the calls of MCP and command tools that they name")
		}
	}
	if len(c.Runtimes[runtime].Tools) > 0 {
		return nil
	}
	const unseen = "its own calls cannot be checked before they run"
	if !policy.Lists(own.GetTools(), "bash") {
		return refuse("`tools` without bash", unseen)
	}
	if len(own.GetCommands()) > 0 {
		return refuse("`commands`", unseen)
	}
	rules := slices.Clone(c.Policy.Rules)
	for _, rule := range own.GetRules() {
		rules = append(rules, Rule{When: rule.GetWhen(), Action: rule.GetAction()})
	}
	for _, source := range rules {
		rule, err := policy.CompileRule(source.When, source.Action, "")
		if err != nil || rule.MayApplyToBuiltin() {
			return refuse("the rule `"+source.When+"`", unseen)
		}
	}
	return nil
}

// modelFor is ModelNamed for one agent, whose runtime may not speak every protocol.
func (c *Config) modelFor(agent *harnessv1.Agent, name string) (_ string, _ Model, err error) {
	if agent.Acp {
		name, err = c.modelForRuntime(agent.Runtime, name)
	}
	if err != nil {
		return "", Model{}, err
	}
	return c.ModelNamed(name)
}

// modelForRuntime returns the named model, or with no name the default or else the first one that the runtime can use.
func (c *Config) modelForRuntime(runtime, name string) (string, error) {
	apis := c.Runtimes[runtime].APIs
	suits := func(name string) bool { return slices.ContainsFunc(apis, c.Models[name].Serves) }
	if name != "" {
		if _, configured := c.Models[name]; configured && !suits(name) {
			return "", refusal("%s needs a model whose api is %s, and the model %q has %s; choose another model", runtime, strings.Join(apis, " or "), name, c.Models[name].API)
		}
		return name, nil
	}
	for _, name := range append([]string{DefaultModel}, names(c.Models)...) {
		if _, configured := c.Models[name]; configured && suits(name) {
			return name, nil
		}
	}
	key := map[string]string{AnthropicMessages: "ANTHROPIC_API_KEY", Gemini: "GEMINI_API_KEY"}[apis[0]]
	return "", refusal("%s needs a model whose api is %s; set %s, or add one under `models` in harness.yaml. A subscription's login cannot be used",
		runtime, strings.Join(apis, " or "), cmp.Or(key, "OPENAI_API_KEY"))
}

// planRuntime marks an agent whose runtime is an ACP agent, and checks that its policy can hold.
func (c *Config) planRuntime(agent *harnessv1.Agent) error {
	_, agent.Acp = c.Runtimes[agent.Runtime]
	if !agent.Acp {
		return nil
	}
	return c.CheckRuntime(agent.Name, agent.Runtime, agent.Policy)
}
