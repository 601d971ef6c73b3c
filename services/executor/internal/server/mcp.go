package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/mcptools"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

// mcpOffer is what the operator's MCP servers have for one agent.
type mcpOffer struct {
	byServer map[string][]*tools.Tool
	all      []*tools.Tool
	// advice is what the servers say about using their tools.
	advice []string
	// down names the servers that cannot be reached.
	down []string
}

// listedMCPTools returns the tools that match an agent's patterns.
func (s *Server) listedMCPTools(ctx context.Context, listed []string) mcpOffer {
	offer := mcpOffer{byServer: map[string][]*tools.Tool{}}
	for _, server := range s.mcp {
		if !slices.ContainsFunc(listed, func(pattern string) bool { return mayMatch(pattern, server.Prefix) }) {
			continue
		}
		offered, err := s.mcpTools(ctx, server)
		if err != nil {
			offer.down = append(offer.down, server.Name)
			continue
		}
		allowed := slices.DeleteFunc(slices.Clone(offered.All()), func(t *tools.Tool) bool { return !policy.Lists(listed, t.Name) })
		offer.byServer[server.Name], offer.all = allowed, append(offer.all, allowed...)
		if offered.Advice != "" && len(allowed) > 0 {
			offer.advice = append(offer.advice, fmt.Sprintf("The MCP server %s says of its tools:\n%s", server.Name, offered.Advice))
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
func (s *Server) mcpTools(ctx context.Context, server *mcptools.Server) (*mcptools.Listing, error) {
	key := circuit{name: server.Prefix}
	if wait := s.circuits.OpenFor(key); wait > 0 {
		return nil, fmt.Errorf("the MCP server %s keeps failing, and is switched off for %s more", server.Name, wait.Round(time.Second))
	}
	offered, err := server.Tools(ctx)
	if ctx.Err() == nil {
		if s.circuits.Record(key, err != nil); err != nil {
			s.Log.Warn("an MCP server is unavailable", "error", s.clean(err.Error()))
		}
	}
	return offered, err
}

// searchTools answers tool.SearchName. It needs no policy of its own, since it shows only tools that the agent may use.
func (a *attachment) searchTools(ctx context.Context, req *executorv1.CallRequest) (*executorv1.CallResponse, error) {
	var registry tools.Registry
	if err := registry.Add(tools.Tool{Name: tool.SearchName, Parameters: mcptools.SearchParameters}); err != nil {
		return nil, err
	}
	args, err := registry.Lookup(tool.SearchName).Parse(req.Arguments)
	if req.Tool == tool.CallName {
		// The session has unwrapped every well-formed one.
		err = errors.New(tool.CallName + " takes only name and arguments, which must be a JSON object")
	}
	if err != nil {
		return reply(a.newResult(req, tool.Read, tool.Errorf("Not run: %v.", err))), nil
	}
	offer := a.listedMCPTools(ctx, req.Policy.GetTools())
	var notes []string
	for _, down := range offer.down {
		notes = append(notes, fmt.Sprintf("The MCP server %s cannot be reached.", down))
	}
	found := tool.WithNotes(mcptools.Search(offer.all, args.String("query")), notes...)
	return reply(a.newResult(req, tool.Read, tool.Result{Output: found})), ctx.Err()
}
