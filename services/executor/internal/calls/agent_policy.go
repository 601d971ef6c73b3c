package calls

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

// checkCalls holds the calls in a reply to policy, before the agent sees them. A denial beats a request for approval.
func (r *agentRun) checkCalls(answer *executorv1.ModelAnswer) *executorv1.StepRefusal {
	var held *executorv1.StepRefusal
	for position, use := range answer.Calls {
		if use.GetName() == "" {
			continue
		}
		args, decision := r.checkCall(use)
		if decision.Deny != "" {
			denials.WithLabelValues("policy").Inc()
			return &executorv1.StepRefusal{Position: int32(position), Reason: &executorv1.StepRefusal_Denial{Denial: r.clean("Denied: " + decision.Deny + ".")}}
		}
		if decision.Ask == "" || held != nil {
			continue
		}
		question := r.approvalText(use.GetName(), args, decision.Ask)
		if !slices.Contains(answer.Approvals, question) {
			held = &executorv1.StepRefusal{Position: int32(position), Reason: &executorv1.StepRefusal_Approval{Approval: question}}
		}
	}
	return held
}

// checkCall checks one of the agent's own calls as that of the built-in tool which it stands for.
func (r *agentRun) checkCall(use *harnessv1.ToolUse) (tool.Args, policy.Decision) {
	runtime := r.agent.Runtime
	mapped, known := runtime.Tools[use.GetName()]
	args := tool.Args{}
	decoder := json.NewDecoder(strings.NewReader(use.GetArguments()))
	decoder.UseNumber()
	readable := decoder.Decode(&args) == nil && args != nil
	builtin := r.toolset.Builtin.Lookup(mapped.As)
	// Only a search may leave its path out.
	if known && readable && (args.String(mapped.Argument) != "" || builtin.Effect == tool.Read && mapped.As != "read") {
		call := policy.Call{Tenant: r.req.Caller.Tenant, Agent: r.req.Caller.Agent, Tool: mapped.As, Effect: tool.EffectName(builtin.Effect), Args: maps.Clone(args)}
		if mapped.As == tools.Bash {
			call.Effect, call.Command = tool.EffectName(tool.Workspace), args.String(mapped.Argument)
			call.Args["command"] = call.Command
		} else {
			call.Args["path"] = args.String(mapped.Argument)
			call.Path = tools.RealPath(r.agent.Workspace, call.Args)
		}
		return args, r.policy.Check(&call)
	}
	if slices.Contains(runtime.HarmlessTools, use.GetName()) || !r.policy.LimitsBuiltinCalls() {
		return args, policy.Decision{}
	}
	return args, policy.Decision{Deny: fmt.Sprintf("this call of %s cannot be checked against the rules; use %s, with their usual arguments",
		use.GetName(), strings.Join(slices.Sorted(maps.Keys(runtime.Tools)), ", "))}
}
