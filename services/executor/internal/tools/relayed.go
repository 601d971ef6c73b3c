package tools

import "github.com/piharness/pi-harness/internal/tools/tool"

// Relayed gives a contract the result of a tool that ran in another program, and makes it fit for the model.
func (env *Env) Relayed(result tool.Result) tool.Result {
	if env.Outcome != nil {
		env.Outcome.Stdout = result.Output
		if result.IsError {
			env.Outcome.ExitCode = 1
		}
	}
	result.Output = env.fit(result.Output, env.CallID)
	return result
}
