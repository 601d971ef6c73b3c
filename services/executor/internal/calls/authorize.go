package calls

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/desktoptools"
	"github.com/piharness/pi-harness/services/executor/internal/hooks"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

// checkedCall is a call that has been understood and checked.
type checkedCall struct {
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
	checked, err := a.authorize(ctx, req)
	if err != nil {
		return nil, err
	}
	mayClaim := req.Committed || req.SealedAppend != nil
	if checked.refusal != nil {
		// An earlier attempt may have been allowed, and may have run.
		if mayClaim && (checked.tool == nil || checked.effect == tool.External || len(a.replica.Hooks.Hooks) > 0) {
			if settled, err := a.ledger.Settle(ctx, req); err != nil || settled != nil {
				return replyWith(settled, err)
			}
		}
		return reply(checked.refusal), nil
	}
	if checked.ask != "" {
		if waiting := a.needApproval(req, checked, checked.ask); waiting != nil {
			return waiting, nil
		}
	}
	if checked.effect != tool.External {
		return a.transact(ctx, req, checked)
	}
	if !mayClaim {
		return needsCommit(), nil
	}
	return (&external{replica: a.replica, ledger: a.ledger, attachment: a, attempt: c, req: req, checked: checked, contract: a.toolset.Contracts.Find(&checked.call)}).execute(ctx)
}

func reply(result *harnessv1.ToolResult) *executorv1.CallResponse {
	return &executorv1.CallResponse{Reply: &executorv1.CallResponse_Result{Result: result}}
}

func needsCommit() *executorv1.CallResponse {
	return &executorv1.CallResponse{Reply: &executorv1.CallResponse_NeedsCommit{NeedsCommit: true}}
}

// replyWith returns an empty reply for a nil result.
func replyWith(result *harnessv1.ToolResult, err error) (*executorv1.CallResponse, error) {
	if err != nil {
		return nil, err
	}
	if result == nil {
		return &executorv1.CallResponse{}, nil
	}
	return reply(result), nil
}

// needApproval returns nil if a person has approved exactly this call for this reason, and otherwise asks.
func (a *attachment) needApproval(req *executorv1.CallRequest, checked *checkedCall, why string) *executorv1.CallResponse {
	text := a.approvalText(checked.tool.Name, checked.args, why)
	if slices.Contains(req.Approvals, text) {
		return nil
	}
	return &executorv1.CallResponse{Reply: &executorv1.CallResponse_Approval{Approval: text}}
}

func (a *attachment) approvalText(name string, args tool.Args, why string) string {
	const longest = 4000
	arguments := args.JSON()
	shown := a.clean(arguments)
	if len(shown) > longest {
		shown = fmt.Sprintf("%s... (%d bytes, SHA-256 %x)", tool.Head(shown, longest), len(arguments), sha256.Sum256([]byte(arguments)))
	}
	return fmt.Sprintf("%s %s: %s", name, shown, a.clean(why))
}

func (a *attachment) authorize(ctx context.Context, req *executorv1.CallRequest) (*checkedCall, error) {
	a.mu.Lock()
	compiled, earlier := a.policy, a.lastChecked
	a.lastChecked = nil
	a.mu.Unlock()
	protect := req.Environment.GetProtect()
	if compiled == nil || !compiled.Is(req.Policy, protect) {
		var err error
		compiled, err = a.toolset.Policy(req.Caller.Agent, req.Policy, protect)
		if err != nil {
			return nil, err
		}
	}
	checked := earlier
	if checked == nil || checked.callID != req.CallId || checked.policy != compiled {
		checked = &checkedCall{callID: req.CallId, policy: compiled}
		if err := a.checkWithHooks(ctx, req, checked); err != nil {
			return nil, err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.policy = compiled
	if checked.refusal == nil && (checked.ask != "" || checked.effect == tool.External) {
		a.lastChecked = checked
	}
	return checked, nil
}

// checkWithHooks checks a call, runs the hooks on it, and checks again whatever they made of it.
func (a *attachment) checkWithHooks(ctx context.Context, req *executorv1.CallRequest, checked *checkedCall) error {
	if decision := checked.policy.CheckTool(req.Tool); decision.Deny != "" {
		a.deny(req, checked, "policy", decision.Deny)
		return nil
	}
	var err error
	if strings.HasPrefix(req.Tool, desktoptools.Prefix) {
		err = a.lookupOnDesktop(ctx, req, checked)
	} else {
		checked.tool, err = a.toolset.Lookup(ctx, req.Tool)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		a.refuse(req, checked, err.Error())
		return nil
	}
	if err := a.check(ctx, req, checked, req.Arguments); err != nil || checked.refusal != nil || !a.replica.Hooks.Has(hooks.BeforeTool, req.Tool) {
		return err
	}
	asked := checked.args.JSON()
	event := toolEvent(hooks.BeforeTool, req, asked)
	blocked, err := a.replica.Hooks.Run(ctx, event)
	switch {
	case err != nil:
		return err
	case blocked != "":
		a.deny(req, checked, "hook", blocked)
	case string(event.Arguments) != asked:
		return a.check(ctx, req, checked, string(event.Arguments))
	}
	return nil
}

func (a *attachment) check(ctx context.Context, req *executorv1.CallRequest, checked *checkedCall, arguments string) (err error) {
	checked.effect = checked.tool.Effect
	checked.args, err = checked.tool.Parse(arguments)
	if err != nil {
		a.refuse(req, checked, err.Error())
		return nil
	}
	checked.effect = checked.tool.Classify(checked.args)
	if !tools.NamesPath(req.Tool) {
		if err := tools.CheckMasks(arguments, a.maskShown.Load()); err != nil {
			a.refuse(req, checked, err.Error())
			return nil
		}
	}
	checked.call = policy.Call{
		Tenant: req.Caller.Tenant, Agent: req.Caller.Agent, Tool: req.Tool, Effect: tool.EffectName(checked.effect), Args: checked.args,
		Network: a.replica.Harness.Tools[req.Tool].Network,
	}
	if req.Tool == tools.Bash {
		checked.call.Command, checked.call.Network = checked.args.String("command"), checked.args.Strings("network")
		if len(checked.call.Network) > 0 {
			if err := a.replica.Workspaces.CheckNetwork(checked.call.Network); err != nil {
				a.deny(req, checked, "network", err.Error())
				return nil
			}
		}
	}
	if tools.NamesPath(req.Tool) && checked.policy.HasRules() {
		// Rules see one spelling of a path, however the model wrote it.
		if err := a.lockFiles(ctx, req, shared); err != nil {
			return err
		}
		checked.call.Path = tools.RealPath(a.files, checked.args)
		a.filesLock.Release(shared)
	}
	decision := checked.policy.Check(&checked.call)
	checked.ask = cmp.Or(decision.Ask, checked.askAnyway)
	switch wait := a.toolset.DisabledFor(req.Caller.Tenant, req.Tool); {
	case decision.Deny != "":
		a.deny(req, checked, "policy", decision.Deny)
	case checked.effect == tool.External && a.replica.Harness.Policy.RequireContracts && a.toolset.Contracts.Find(&checked.call) == nil:
		a.deny(req, checked, "contract", "the operator requires a contract of every external call, and none covers this one")
	case wait > 0:
		a.refuse(req, checked, fmt.Sprintf("%s keeps failing for reasons outside this task, and is switched off for %s more", req.Tool, wait.Round(time.Second)))
	}
	return nil
}

func (a *attachment) refuse(req *executorv1.CallRequest, checked *checkedCall, why string) {
	checked.refusal = a.newResult(req, checked.effect, tool.Errorf("Not run: %s.", strings.TrimSuffix(tool.Head(a.clean(why), tool.MaxBytes), ".")))
}

func (a *attachment) deny(req *executorv1.CallRequest, checked *checkedCall, by, why string) {
	checked.refusal = a.newResult(req, checked.effect, tool.Errorf("Denied: %s.", strings.TrimSuffix(tool.Head(a.clean(why), tool.MaxBytes), ".")))
	checked.refusal.Denied = true
	denials.WithLabelValues(by).Inc()
}

func toolEvent(point string, req *executorv1.CallRequest, arguments string) *hooks.Event {
	event := hooks.NewEvent(point, req.Caller)
	event.CallID, event.Tool, event.Arguments = req.CallId, req.Tool, json.RawMessage(arguments)
	return event
}

func (a *attachment) clean(text string) string { return tool.Clean(a.masker.Mask(text)) }
