package tools

import (
	"fmt"

	"github.com/piharness/pi-harness/internal/tools/tool"
)

// Relayed gives a contract the result of a tool that ran in another program, and makes it fit for the model.
func (env *Env) Relayed(result tool.Result) tool.Result {
	if env.Outcome != nil {
		if env.Outcome.Stdout = result.Output; result.IsError {
			env.Outcome.ExitCode = 1
		}
	}
	if result.Output = tool.Clean(env.Masker.Mask(result.Output)); len(result.Output) > tool.MaxBytes {
		result.Output = tool.WithNotes(tool.Head(result.Output, tool.MaxBytes), fmt.Sprintf("This is the start of %d bytes.", len(result.Output)))
	}
	return result
}
