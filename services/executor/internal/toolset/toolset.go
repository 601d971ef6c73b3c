// Package toolset holds the tools that an executor offers, and the operator's rules and contracts for them.
package toolset

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/tools/breaker"
	"github.com/piharness/pi-harness/internal/tools/contract"
	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/mcptools"
	"github.com/piharness/pi-harness/services/executor/internal/redact"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

// Set is safe for concurrent use.
type Set struct {
	// Builtin holds the executor's own tools and the operator's command tools.
	Builtin   *tools.Registry
	Contracts contract.Set

	replica  *replica.Replica
	mcp      []*mcptools.Server
	rules    []policy.Rule
	circuits breaker.Set[circuit]
}

// circuit names what a breaker guards. One tenant's failures stop nothing for another.
type circuit struct{ tenant, name string }

// New checks the operator's tools, rules and contracts.
func New(r *replica.Replica) (*Set, error) {
	cfg := r.Harness
	s := &Set{replica: r, mcp: mcptools.New(cfg, r.Log, redact.NewMasker(cfg))}
	for _, written := range cfg.Policy.Rules {
		rule, err := policy.CompileRule(written.When, written.Action, written.Reason)
		if err != nil {
			return nil, fmt.Errorf("policy: %w", err)
		}
		s.rules = append(s.rules, rule)
	}
	var err error
	s.Contracts, err = contract.Load(r.ConfigFolder("contracts"))
	if err != nil {
		return nil, err
	}
	tier := r.Workspaces.Tier()
	unconfined := tier == sandbox.None || cfg.Sandbox.SharedNetwork && tier != sandbox.Namespaces
	s.Builtin, err = tools.New(cfg, r.ConfigFolder("skills"), unconfined)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Close disconnects from the MCP servers.
func (s *Set) Close() {
	for _, server := range s.mcp {
		server.Close()
	}
}

// Policy combines an agent's policy with the operator's rules. Its error ends the task.
func (s *Set) Policy(agent string, own *harnessv1.Policy, protect []string) (*policy.Policy, error) {
	combined, err := policy.New(own, s.rules, protect)
	if err != nil {
		return nil, s.replica.Fatal("the policy of %s: %v", agent, err)
	}
	return combined, nil
}

// Lookup finds a tool. Its error is written for the model.
func (s *Set) Lookup(ctx context.Context, name string) (*tools.Tool, error) {
	if t := s.Builtin.Lookup(name); t != nil {
		return t, nil
	}
	for _, server := range s.mcp {
		if !strings.HasPrefix(name, server.Prefix) {
			continue
		}
		offered, err := s.mcpTools(ctx, server)
		if err != nil {
			return nil, err
		}
		if t := offered.Lookup(name); t != nil {
			return t, nil
		}
	}
	return nil, fmt.Errorf("there is no tool named %q", name)
}

// RecordHealth tells a tool's circuit breaker how a run went.
func (s *Set) RecordHealth(tenant, name string, failed bool) {
	s.circuits.Record(circuit{tenant, name}, failed)
}

// DisabledFor returns how much longer a tool's circuit breaker stays open, which is zero for a healthy tool.
func (s *Set) DisabledFor(tenant, name string) time.Duration {
	return s.circuits.OpenFor(circuit{tenant, name})
}
