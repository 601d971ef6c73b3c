package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/desktoptools"
	"github.com/piharness/pi-harness/services/executor/internal/hooks"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

// judgement is a call that has been understood and checked.
type judgement struct {
	callID string
	tool   *tools.Tool
	args   tool.Args
	effect harnessv1.Effect
	policy *policy.Policy
	call   policy.Call
	// refusal is the result of a call that may not run.
	refusal *harnessv1.ToolResult
	// ask is why a person has to approve it.
	ask string
	// askAnyway is its tool's own reason, for when no rule gives one.
	askAnyway string
}

// execute takes a call from its request to its reply.
func (a *attachment) execute(ctx context.Context, c *call, req *executorv1.CallRequest) (*executorv1.CallResponse, error) {
	began := time.Now()
	response, err := a.dispatch(ctx, c, req)
	if result := response.GetResult(); result != nil {
		a.observe(req, result, began)
		if strings.Contains(result.Output, tool.Mask) && a.masker.HasValues() {
			a.maskShown.Store(true)
		}
	}
	return response, err
}

func (a *attachment) dispatch(ctx context.Context, c *call, req *executorv1.CallRequest) (*executorv1.CallResponse, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if req.Tool == tool.SearchName || req.Tool == tool.CallName {
		return a.searchTools(ctx, req)
	}
	j, err := a.judge(ctx, req)
	if err != nil {
		return nil, err
	}
	if j.refusal != nil {
		// An earlier attempt may have been allowed, and may have run.
		if req.Committed && (j.tool == nil || j.effect == tool.External || len(a.hooks.Hooks) > 0) {
			if settled, err := a.settle(ctx, req); err != nil || settled.Reply != nil {
				return settled, err
			}
		}
		return reply(j.refusal), nil
	}
	if j.ask != "" {
		if waiting := a.needApproval(req, j, j.ask); waiting != nil {
			return waiting, nil
		}
	}
	if j.effect != tool.External {
		return a.transact(ctx, req, j)
	}
	if !req.Committed {
		return &executorv1.CallResponse{Reply: &executorv1.CallResponse_NeedsCommit{NeedsCommit: true}}, nil
	}
	return (&external{attachment: a, attempt: c, req: req, judgement: j, contract: a.contracts.Find(&j.call)}).execute(ctx)
}

func reply(result *harnessv1.ToolResult) *executorv1.CallResponse {
	return &executorv1.CallResponse{Reply: &executorv1.CallResponse_Result{Result: result}}
}

// needApproval returns nil if a person has approved exactly this call for this reason, and otherwise asks.
func (a *attachment) needApproval(req *executorv1.CallRequest, j *judgement, why string) *executorv1.CallResponse {
	const longest = 4000
	arguments := j.args.JSON()
	shown := a.clean(arguments)
	if len(shown) > longest {
		shown = fmt.Sprintf("%s... (%d bytes, SHA-256 %x)", tool.Head(shown, longest), len(arguments), sha256.Sum256([]byte(arguments)))
	}
	text := fmt.Sprintf("%s %s: %s", j.tool.Name, shown, a.clean(why))
	if slices.Contains(req.Approvals, text) {
		return nil
	}
	return &executorv1.CallResponse{Reply: &executorv1.CallResponse_Approval{Approval: text}}
}

func (a *attachment) judge(ctx context.Context, req *executorv1.CallRequest) (*judgement, error) {
	a.mu.Lock()
	compiled, earlier := a.policy, a.judged
	a.judged = nil
	a.mu.Unlock()
	protect := req.Environment.GetProtect()
	if compiled == nil || !compiled.Is(req.Policy, protect) {
		var err error
		if compiled, err = policy.New(req.Policy, a.rules, protect); err != nil {
			return nil, a.fatal("the policy of %s: %v", req.Caller.Agent, err)
		}
	}
	j := earlier
	if j == nil || j.callID != req.CallId || j.policy != compiled {
		j = &judgement{callID: req.CallId, policy: compiled}
		if err := a.examine(ctx, req, j); err != nil {
			return nil, err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.policy = compiled; j.refusal == nil && (j.ask != "" || j.effect == tool.External) {
		a.judged = j
	}
	return j, nil
}

// examine checks a call, runs the hooks on it, and checks again whatever they made of it.
func (a *attachment) examine(ctx context.Context, req *executorv1.CallRequest, j *judgement) error {
	if decision := j.policy.CheckTool(req.Tool); decision.Deny != "" {
		a.deny(req, j, "policy", decision.Deny)
		return nil
	}
	var err error
	if strings.HasPrefix(req.Tool, desktoptools.Prefix) {
		err = a.lookupOnDesktop(ctx, req, j)
	} else {
		j.tool, err = a.lookup(ctx, req.Tool)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		a.refuse(req, j, err.Error())
		return nil
	}
	if err := a.check(ctx, req, j, req.Arguments); err != nil || j.refusal != nil || !a.hooks.Has(hooks.BeforeTool, req.Tool) {
		return err
	}
	asked := j.args.JSON()
	event := toolEvent(hooks.BeforeTool, req, asked)
	blocked, err := a.hooks.Run(ctx, event)
	switch {
	case err != nil:
		return err
	case blocked != "":
		a.deny(req, j, "hook", blocked)
	case string(event.Arguments) != asked:
		return a.check(ctx, req, j, string(event.Arguments))
	}
	return nil
}

func (a *attachment) check(ctx context.Context, req *executorv1.CallRequest, j *judgement, arguments string) (err error) {
	j.effect = j.tool.Effect
	if j.args, err = j.tool.Parse(arguments); err != nil {
		a.refuse(req, j, err.Error())
		return nil
	}
	if j.effect = j.tool.Classify(j.args); !tools.NamesPath(req.Tool) {
		if err := tools.CheckMasks(arguments, a.maskShown.Load()); err != nil {
			a.refuse(req, j, err.Error())
			return nil
		}
	}
	j.call = policy.Call{
		Tenant: req.Caller.Tenant, Agent: req.Caller.Agent, Tool: req.Tool, Effect: tool.EffectName(j.effect), Args: j.args,
		Network: a.Harness.Tools[req.Tool].Network,
	}
	if req.Tool == tools.Bash {
		j.call.Command, j.call.Network = j.args.String("command"), j.args.Strings("network")
		if len(j.call.Network) > 0 {
			if err := a.workspaces.CheckNetwork(j.call.Network); err != nil {
				a.deny(req, j, "network", err.Error())
				return nil
			}
		}
	}
	if tools.NamesPath(req.Tool) && j.policy.HasRules() {
		// Rules see one spelling of a path, however the model wrote it.
		if err := a.takeTurn(ctx, req, shared); err != nil {
			return err
		}
		j.call.Path = tools.RealPath(a.files, j.args)
		a.turn.Release(shared)
	}
	decision := j.policy.Check(&j.call)
	j.ask = cmp.Or(decision.Ask, j.askAnyway)
	switch wait := a.circuits.OpenFor(circuit{req.Caller.Tenant, req.Tool}); {
	case decision.Deny != "":
		a.deny(req, j, "policy", decision.Deny)
	case j.effect == tool.External && a.Harness.Policy.RequireContracts && a.contracts.Find(&j.call) == nil:
		a.deny(req, j, "contract", "the operator requires a contract of every external call, and none covers this one")
	case wait > 0:
		a.refuse(req, j, fmt.Sprintf("%s keeps failing for reasons outside this task, and is switched off for %s more", req.Tool, wait.Round(time.Second)))
	}
	return nil
}

// lookup finds a tool. Its error is written for the model.
func (s *Server) lookup(ctx context.Context, name string) (*tools.Tool, error) {
	if t := s.tools.Lookup(name); t != nil {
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

func (a *attachment) refuse(req *executorv1.CallRequest, j *judgement, why string) {
	j.refusal = a.newResult(req, j.effect, tool.Errorf("Not run: %s.", strings.TrimSuffix(tool.Head(a.clean(why), tool.MaxBytes), ".")))
}

func (a *attachment) deny(req *executorv1.CallRequest, j *judgement, by, why string) {
	j.refusal = a.newResult(req, j.effect, tool.Errorf("Denied: %s.", strings.TrimSuffix(tool.Head(a.clean(why), tool.MaxBytes), ".")))
	j.refusal.Denied = true
	denials.WithLabelValues(by).Inc()
}

func toolEvent(point string, req *executorv1.CallRequest, arguments string) *hooks.Event {
	event := newEvent(point, req.Caller)
	event.CallID, event.Tool, event.Arguments = req.CallId, req.Tool, json.RawMessage(arguments)
	return event
}

// clean makes text from a tool or a repository fit to leave the executor.
func (s *Server) clean(text string) string { return tool.Clean(s.masker.Mask(text)) }

func (a *attachment) clean(text string) string { return tool.Clean(a.masker.Mask(text)) }

// fatal returns the error that ends a task with a message for its user.
func (s *Server) fatal(format string, a ...any) error {
	return status.Error(codes.FailedPrecondition, s.clean(fmt.Sprintf(format, a...)))
}
