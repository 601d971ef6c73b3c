package toolset

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/services/executor/internal/mcptools"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

// MCPOffer is what the operator's MCP servers have for one agent.
type MCPOffer struct {
	ByServer map[string][]*tools.Tool
	All      []*tools.Tool
	// Advice is what the servers say about using their tools.
	Advice []string
	// Down names the servers that cannot be reached.
	Down []string
}

// ListMCP returns the tools that match an agent's patterns.
func (s *Set) ListMCP(ctx context.Context, listed []string) MCPOffer {
	offer := MCPOffer{ByServer: map[string][]*tools.Tool{}}
	for _, server := range s.mcp {
		if !slices.ContainsFunc(listed, func(pattern string) bool { return mayMatch(pattern, server.Prefix) }) {
			continue
		}
		offered, err := s.mcpTools(ctx, server)
		if err != nil {
			offer.Down = append(offer.Down, server.Name)
			continue
		}
		allowed := slices.DeleteFunc(slices.Clone(offered.All()), func(t *tools.Tool) bool { return !policy.Lists(listed, t.Name) })
		offer.ByServer[server.Name], offer.All = allowed, append(offer.All, allowed...)
		if offered.Advice != "" && len(allowed) > 0 {
			offer.Advice = append(offer.Advice, fmt.Sprintf("The MCP server %s says of its tools:\n%s", server.Name, offered.Advice))
		}
	}
	return offer
}

// mayMatch reports whether a pattern could match some name with this prefix.
func mayMatch(pattern, prefix string) bool {
	fixed, _, wild := strings.Cut(pattern, "*")
	return strings.HasPrefix(fixed, prefix) || wild && strings.HasPrefix(prefix, fixed)
}

// mcpTools connects behind a breaker, so that a server that is down does not make every call wait for it.
func (s *Set) mcpTools(ctx context.Context, server *mcptools.Server) (*mcptools.Listing, error) {
	key := circuit{name: server.Prefix}
	if wait := s.circuits.OpenFor(key); wait > 0 {
		return nil, fmt.Errorf("the MCP server %s keeps failing, and is switched off for %s more", server.Name, wait.Round(time.Second))
	}
	offered, err := server.Tools(ctx)
	if ctx.Err() == nil {
		s.circuits.Record(key, err != nil)
		if err != nil {
			s.replica.Log.Warn("an MCP server is unavailable", "error", s.replica.Clean(err.Error()))
		}
	}
	return offered, err
}
