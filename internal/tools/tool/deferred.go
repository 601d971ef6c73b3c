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
	name, arguments := Args(wrapper).String("name"), Args{}
	for field, value := range wrapper {
		switch value := value.(type) {
		case nil:
			continue
		case map[string]any:
			arguments = value
			if field == "arguments" {
				continue
			}
		case string:
			if field == "name" {
				continue
			}
			if inner, ok := decodeAs[map[string]any](value); field == "arguments" && (ok || value == "") {
				arguments = inner
				continue
			}
		}
		return use
	}
	if name == "" {
		return use
	}
	if arguments == nil {
		arguments = Args{}
	}
	return &harnessv1.ToolUse{Id: use.GetId(), Name: name, Arguments: arguments.JSON()}
}
