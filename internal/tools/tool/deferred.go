package tool

import harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"

// Tools that are too many to offer are reached through these two: one finds their descriptions, the other calls them.
// A session's list of tools then never changes, which prompt caches and signed reasoning depend on.
const (
	SearchName = "mcp_search"
	CallName   = "mcp_call"
)

// Unwrap returns the call that a use of CallName stands for, so that policy, limits and people see the real tool.
// Any other use, or a malformed one, is returned as it is.
func Unwrap(use *harnessv1.ToolUse) *harnessv1.ToolUse {
	if use.GetName() != CallName {
		return use
	}
	wrapper, _ := decodeAs[map[string]any](use.GetArguments())
	for field, value := range wrapper {
		if value != nil && field != "name" && field != "arguments" {
			return use
		}
	}
	name, given := Args(wrapper).String("name"), wrapper["arguments"]
	if given == nil || given == "" {
		given = "{}"
	}
	arguments, ok := decodeAs[map[string]any](given)
	if name == "" || !ok {
		return use
	}
	return &harnessv1.ToolUse{Id: use.GetId(), Name: name, Arguments: Args(arguments).JSON()}
}
