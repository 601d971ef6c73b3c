package config

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
	"github.com/piharness/pi-harness/internal/tools/policy"
)

const maxStages = 256

var (
	validVariable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	slaForm       = regexp.MustCompile(`^\s*([0-9.]+)\s*%\s+in\s+(\S+)\s*$`)
)

// validate returns the first mistake in a filled configuration.
func (c *Config) validate() error {
	return cmp.Or(c.validateModels(), c.validateRuntimes(), c.validateWork(), c.validateForges(), c.validateGrants(), c.validateExtensions(), c.validateReporting())
}

// validateWork checks the keys that a repository may set too.
func (c *Config) validateWork() error {
	errs := []error{checkCommands("checks.acceptance", c.Checks.Acceptance), checkGlobs("checks.protect", c.Checks.Protect)}
	for i, invariant := range c.Checks.Invariants {
		errs = append(errs, required(fmt.Sprintf("checks.invariants[%d].command", i), invariant.Command))
	}
	services := map[string]bool{}
	for i, s := range c.Services {
		path := fmt.Sprintf("services[%d]", i)
		errs = append(errs, checkName(path+".name", s.Name), required(path+".command", s.Command))
		if services[s.Name] {
			errs = append(errs, wrong("services", "has two named %q; rename one", s.Name))
		}
		services[s.Name] = true
	}
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	for _, name := range names(c.Agents) {
		if err := c.validateAgent(name); err != nil {
			return err
		}
	}
	for _, name := range names(c.Pipelines) {
		if err := c.validatePipeline(name); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) validateAgent(name string) error {
	a, path := c.Agents[name], "agents."+name
	if err := cmp.Or(
		checkName(path, name), checkName(path+".runtime", a.Runtime),
		c.checkModel(path+".model", a.Model), c.checkModel(path+".fallback_model", a.FallbackModel),
		checkGlobs(path+".tools", a.Tools), checkGlobs(path+".write_paths", a.WritePaths),
		checkCommands(path+".commands", a.Commands), checkRules(path+".rules", a.Rules),
	); err != nil {
		return err
	}
	for _, to := range a.DelegatesTo {
		if err := c.checkAgent(path+".delegates_to", to); err != nil {
			return err
		}
	}
	return c.checkToolNames(path+".tools", a.Tools)
}

// checkToolNames takes only a near miss for a mistake, since tools also come from extensions and desktops.
func (c *Config) checkToolNames(path string, tools []string) error {
	builtin := slices.Concat(readingTools, writingTools, harnessTools)
	for _, tool := range tools {
		if _, configured := c.Tools[tool]; configured || isGlob(tool) {
			continue
		}
		if near := yamlfile.Nearest(tool, builtin); near != "" && near != tool {
			return wrong(path, "names the unknown tool %q; did you mean %q?", tool, near)
		}
	}
	return nil
}

func (c *Config) validatePipeline(name string) error {
	p, path := c.Pipelines[name], "pipelines."+name
	if err := checkName(path, name); err != nil {
		return err
	}
	if len(p.Stages) == 0 || len(p.Stages) > maxStages {
		return wrong(path+".stages", "must list from 1 to %d stages", maxStages)
	}
	for i, s := range p.Stages {
		path := fmt.Sprintf("%s.stages[%d]", path, i)
		if err := cmp.Or(required(path+".agent", s.Agent), c.checkAgent(path+".agent", s.Agent)); err != nil {
			return err
		}
		if to := reassignee(s.OnTimeout); to != "" {
			if err := c.checkAgent(path+".on_timeout", to); err != nil {
				return err
			}
		}
	}
	if err := CheckGraph(p.handoffs(), nil); err != nil {
		return wrong(path, "cannot run: %v", err)
	}
	return nil
}

func (c *Config) validateGrants() error {
	errs := []error{
		oneOf("sandbox.tier", c.Sandbox.Tier, "auto", "namespaces", "landlock", "seatbelt", "none"),
		oneOf("sandbox.packages", c.Sandbox.Packages, "ask", "allow", "existing", "off"),
		checkHosts("sandbox.network", c.Sandbox.Network), checkHosts("sandbox.setup_network", c.Sandbox.SetupNetwork),
		checkRules("policy.rules", c.Policy.Rules), c.validateOIDC(),
	}
	if c.Sandbox.Slots == 0 {
		errs = append(errs, wrong("sandbox.slots", "must be at least 1"))
	}
	if c.Sandbox.Timeout == 0 {
		errs = append(errs, wrong("sandbox.timeout", "must be more than zero"))
	}
	for i, credential := range c.Sandbox.Credentials {
		path := fmt.Sprintf("sandbox.credentials[%d]", i)
		errs = append(errs, checkHosts(path+".host", []string{credential.Host}),
			required(path+".secret_env", credential.SecretEnv), checkVariable(path+".secret_env", credential.SecretEnv))
	}
	for i, remote := range c.Git {
		path := fmt.Sprintf("git[%d]", i)
		errs = append(errs, required(path+".url", remote.URL), checkVariable(path+".password_env", remote.PasswordEnv))
	}
	for _, name := range c.Secrets {
		errs = append(errs, checkVariable("secrets", name))
	}
	return cmp.Or(errs...)
}

func (c *Config) validateExtensions() error {
	var errs []error
	for _, name := range names(c.Tools) {
		t, path := c.Tools[name], "tools."+name
		errs = append(errs, checkName(path, name), required(path+".command", t.Command),
			oneOf(path+".effect", t.Effect, "read", "workspace", "external"), checkHosts(path+".network", t.Network))
		if slices.Contains(slices.Concat(readingTools, writingTools, harnessTools), name) || strings.HasPrefix(name, "mcp__") || strings.HasPrefix(name, "desktop__") {
			errs = append(errs, wrong(path, "takes a name that the harness uses; rename it"))
		}
		if len(t.Network) > 0 && t.Effect != "external" {
			errs = append(errs, wrong(path+".network", "needs `effect: external`, since a call that uses the network cannot be undone"))
		}
		for _, variable := range t.Env {
			errs = append(errs, checkVariable(path+".env", variable))
		}
	}
	for _, name := range names(c.MCP) {
		server, path := c.MCP[name], "mcp."+name
		errs = append(errs, checkName(path, name))
		if (len(server.Command) == 0) == (server.URL == "") {
			errs = append(errs, wrong(path, "must have either `command` or `url`"))
		}
		errs = append(errs, checkOptionalURL(path+".url", server.URL))
	}
	for i, hook := range c.Hooks {
		path := fmt.Sprintf("hooks[%d]", i)
		errs = append(errs, oneOf(path+".on", hook.On, "before_tool", "after_tool", "before_model", "after_model"),
			required(path+".command", hook.Command), checkGlobs(path+".tools", hook.Tools), c.checkToolNames(path+".tools", hook.Tools))
	}
	return cmp.Or(errs...)
}

func (c *Config) validateReporting() error {
	alerts := c.Observability.ExportOnAlert
	errs := []error{
		oneOf("observability.level", c.Observability.Level, "full", "lite"),
		checkVariable("observability.export_on_alert.secret_env", alerts.SecretEnv),
		c.validateNotify(),
		checkOptionalURL("observability.export_on_alert.webhook", alerts.Webhook),
	}
	if c.SLA != "" {
		_, _, err := ParseSLA(c.SLA)
		errs = append(errs, err)
	}
	return cmp.Or(errs...)
}

// ParseSLA reads a target such as "95% in 300s" as a share from 0 to 1 and a time.
func ParseSLA(text string) (share float64, within time.Duration, err error) {
	if m := slaForm.FindStringSubmatch(text); m != nil {
		percent, _ := strconv.ParseFloat(m[1], 64)
		within, _ = time.ParseDuration(m[2])
		if percent > 0 && percent <= 100 && within > 0 {
			return percent / 100, within, nil
		}
	}
	return 0, 0, wrong("sla", "is %q; write it as \"95%% in 300s\"", text)
}

func (c *Config) checkModel(path, name string) error {
	if _, ok := c.Models[name]; ok || name == "" || c.modelsFromEnvironment {
		return nil
	}
	return wrong(path, "names the model %q, which the operator has not configured; %s", name, yamlfile.Suggest(name, names(c.Models)))
}

func (c *Config) checkAgent(path, name string) error {
	if _, ok := c.Agents[name]; ok {
		return nil
	}
	return wrong(path, "names the unknown agent %q; %s", name, yamlfile.Suggest(name, names(c.Agents)))
}

func required(path, value string) error {
	if strings.TrimSpace(value) == "" {
		return wrong(path, "is missing; give it a value")
	}
	return nil
}

func oneOf(path, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return wrong(path, "is %q; %s", value, yamlfile.Suggest(value, choices))
}

func checkName(path, name string) error {
	if validName.MatchString(name) {
		return nil
	}
	return wrong(path, "is not a valid name; %s", nameRule)
}

// checkVariable does not repeat the value, which is often a pasted secret.
func checkVariable(path, name string) error {
	if name == "" || validVariable.MatchString(name) {
		return nil
	}
	return wrong(path, "must be the name of an environment variable, such as MY_KEY, not its value")
}

func checkURL(path, address string) error {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return wrong(path, "must be an address that starts with http:// or https://")
	}
	return nil
}

func checkOptionalURL(path, address string) error {
	if address == "" {
		return nil
	}
	return checkURL(path, address)
}

func checkHosts(path string, hosts []string) error {
	for _, host := range hosts {
		if host == "" || strings.ContainsAny(host, "/@ ") {
			return wrong(path, "must name hosts as HOST, HOST:PORT or *.DOMAIN, with no scheme or path")
		}
	}
	return nil
}

// checkCommands refuses a blank command, which a shell would pass.
func checkCommands(path string, commands []string) error {
	for _, command := range commands {
		if strings.TrimSpace(command) == "" {
			return wrong(path, "holds an empty command; remove it")
		}
	}
	return nil
}

func checkGlobs(path string, globs []string) error {
	for _, glob := range globs {
		if glob == "" || !doublestar.ValidatePattern(glob) {
			return wrong(path, "holds %q, which is not a valid glob; check its brackets", glob)
		}
	}
	return nil
}

func checkRules(path string, rules []Rule) error {
	for i, rule := range rules {
		path := fmt.Sprintf("%s[%d]", path, i)
		if err := cmp.Or(required(path+".when", rule.When), oneOf(path+".action", rule.Action, "deny", "ask")); err != nil {
			return err
		}
		if _, err := policy.CompileRule(rule.When, rule.Action, rule.Reason); err != nil {
			return wrong(path+".when", "cannot be used: %v", err)
		}
	}
	return nil
}
