// Package policy decides whether an agent may make a call, and whether it may keep what the call changed.
//
// What is not listed is denied, and so is a call about which a rule cannot be evaluated.
package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Rule is a compiled rule.
type Rule struct {
	condition *Condition
	reason    string
	ask       bool
}

// CompileRule checks and compiles one rule. The action is "deny" or "ask".
func CompileRule(when, action, reason string) (Rule, error) {
	if action != "deny" && action != "ask" {
		return Rule{}, fmt.Errorf("rule %q: the action must be deny or ask, not %q", when, action)
	}
	condition, err := CompileCondition(when)
	if err != nil {
		return Rule{}, fmt.Errorf("rule %w", err)
	}
	if reason == "" {
		reason = "it matches the rule " + when
	}
	return Rule{condition: condition, reason: reason, ask: action == "ask"}, nil
}

// MayApplyToBuiltin is false only if the rule can hold for no call of a built-in tool that asks for no network.
func (r Rule) MayApplyToBuiltin() bool {
	effects := map[string]string{"read": "read", "grep": "read", "find": "read", "ls": "read", "write": "workspace", "edit": "workspace", "bash": "workspace"}
	for name, effect := range effects {
		// CEL gives false without the other variables only when they do not matter.
		holds, err := r.condition.Holds(map[string]any{"tool": name, "effect": effect, "network": []string{}})
		if holds || err != nil {
			return true
		}
	}
	return false
}

// Policy is one agent's compiled policy.
type Policy struct {
	agent   *harnessv1.Policy
	protect []string
	// writable is write_paths with plain names anchored, so that allowing src does not allow vendor/src.
	writable []string
	rules    []Rule
}

// New compiles an agent's policy, under the operator's rules and a task's protected paths.
func New(agent *harnessv1.Policy, operator []Rule, protect []string) (*Policy, error) {
	p := &Policy{agent: agent, protect: protect, rules: slices.Clip(operator)}
	for _, source := range agent.GetRules() {
		rule, err := CompileRule(source.When, source.Action, source.Reason)
		if err != nil {
			return nil, err
		}
		p.rules = append(p.rules, rule)
	}
	for _, glob := range slices.Concat(agent.GetWritePaths(), protect) {
		if !doublestar.ValidatePattern(glob) {
			return nil, fmt.Errorf("%q is not a valid glob", glob)
		}
	}
	for _, glob := range agent.GetWritePaths() {
		if !strings.Contains(glob, "*") {
			glob = "/" + glob
		}
		p.writable = append(p.writable, glob)
	}
	return p, nil
}

// Is reports whether New would make the same policy of these.
func (p *Policy) Is(agent *harnessv1.Policy, protect []string) bool {
	return slices.Equal(p.protect, protect) && slices.Equal(p.agent.GetTools(), agent.GetTools()) &&
		slices.Equal(p.agent.GetWritePaths(), agent.GetWritePaths()) &&
		slices.Equal(p.agent.GetCommands(), agent.GetCommands()) &&
		slices.EqualFunc(p.agent.GetRules(), agent.GetRules(), func(a, b *harnessv1.Rule) bool {
			return a.When == b.When && a.Action == b.Action && a.Reason == b.Reason
		})
}

// Lists reports whether a tool's name fits any of the patterns.
func Lists(patterns []string, tool string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return MatchName(pattern, tool) })
}

// Decision allows a call when it is the zero value.
type Decision struct {
	// Deny says why the call is refused.
	Deny string
	// Ask says why a person has to approve it first.
	Ask string
}

// CheckTool is the part of Check that needs no arguments.
func (p *Policy) CheckTool(name string) Decision {
	if Lists(p.agent.GetTools(), name) {
		return Decision{}
	}
	return Decision{Deny: fmt.Sprintf("this agent may not use %q; it may use: %s", name, strings.Join(p.agent.GetTools(), ", "))}
}

// LimitsBuiltinCalls is false if bash may do anything in the sandbox, so that any other way to act there grants no more.
func (p *Policy) LimitsBuiltinCalls() bool {
	return !Lists(p.agent.GetTools(), "bash") || len(p.agent.GetCommands()) > 0 || slices.ContainsFunc(p.rules, Rule.MayApplyToBuiltin)
}

// HasRules reports whether Check looks at a call's Path.
func (p *Policy) HasRules() bool { return len(p.rules) > 0 }

// Check judges a call before it runs. A denial beats a request for approval.
func (p *Policy) Check(call *Call) Decision {
	if decision := p.CheckTool(call.Tool); decision.Deny != "" {
		return decision
	}
	if why := p.checkCommand(call.Command); why != "" {
		return Decision{Deny: why}
	}
	if len(p.rules) == 0 {
		return Decision{}
	}
	var asks []string
	variables := call.Variables()
	for _, rule := range p.rules {
		holds, err := rule.condition.Holds(variables)
		switch {
		case err != nil:
			return Decision{Deny: fmt.Sprintf("a rule (%s) could not be evaluated for this call: %v", rule.reason, err)}
		case holds && rule.ask:
			asks = append(asks, rule.reason)
		case holds:
			return Decision{Deny: rule.reason}
		}
	}
	return Decision{Ask: strings.Join(asks, "; ")}
}

func (p *Policy) checkCommand(source string) string {
	patterns := p.agent.GetCommands()
	if source == "" || len(patterns) == 0 {
		return ""
	}
	allowed := "; this agent may run only: " + strings.Join(patterns, ", ")
	script, err := ParseScript(source)
	if err != nil {
		return err.Error() + allowed
	}
	if script.Opaque != "" {
		return fmt.Sprintf("%q cannot be checked before it runs, so write plain commands%s", script.Opaque, allowed)
	}
	for _, command := range script.Commands {
		if !slices.ContainsFunc(patterns, command.Matches) {
			return fmt.Sprintf("%q is not allowed%s", command, allowed)
		}
	}
	return ""
}

// LimitsPaths reports whether CheckChanges can refuse anything.
func (p *Policy) LimitsPaths() bool { return len(p.protect)+len(p.agent.GetWritePaths()) > 0 }

// CheckChanges says why the agent may not change these paths, or returns "".
func (p *Policy) CheckChanges(paths []string) string {
	writable := p.agent.GetWritePaths()
	for _, changed := range paths {
		if glob, ok := MatchPath(p.protect, changed); ok {
			return fmt.Sprintf("%s is protected (%s)", changed, glob)
		}
		if _, ok := MatchPath(p.writable, changed); !ok && len(writable) > 0 {
			return fmt.Sprintf("%s is outside the paths that this agent may change (%s)", changed, strings.Join(writable, ", "))
		}
	}
	return ""
}

// MatchPath returns the first glob that covers a path. A glob that matches a folder covers all that is in it,
// and one with no slash matches a name at any depth, as in .gitignore.
func MatchPath(globs []string, name string) (string, bool) {
	for _, glob := range globs {
		pattern := strings.TrimSuffix(glob, "/")
		if !strings.Contains(pattern, "/") && pattern != "." && pattern != "" {
			pattern = "**/" + pattern
		}
		pattern = strings.TrimPrefix(path.Clean(pattern), "/")
		if pattern == "." || pattern == "" || doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(pattern+"/**", name) ||
			namesLiterally(pattern, name) {
			return glob, true
		}
	}
	return "", false
}

// namesLiterally lets a path such as app/[id] cover itself, which as a glob it does not.
func namesLiterally(pattern, name string) bool {
	if base, anyDepth := strings.CutPrefix(pattern, "**/"); anyDepth {
		return strings.Contains("/"+name+"/", "/"+base+"/")
	}
	return strings.HasPrefix(name+"/", pattern+"/")
}
