package calls

import (
	"context"
	"errors"
	"fmt"

	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/mcptools"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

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
	offer := a.toolset.ListMCP(ctx, req.Policy.GetTools())
	var notes []string
	for _, down := range offer.Down {
		notes = append(notes, fmt.Sprintf("The MCP server %s cannot be reached.", down))
	}
	found := tool.WithNotes(mcptools.Search(offer.All, args.String("query")), notes...)
	return reply(a.newResult(req, tool.Read, tool.Result{Output: found})), ctx.Err()
}
