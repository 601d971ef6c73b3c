package insight

import (
	"cmp"
	"encoding/json"
	"strings"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// The outcomes of a tool call.
const (
	OK          = "ok"
	Failed      = "failed"
	Denied      = "denied"
	Interrupted = "interrupted"
	Unknown     = "outcome unknown"
	Pending     = "no result"
)

// Outcome says how a call ended. A nil result is Pending.
func Outcome(result *harnessv1.ToolResult) string {
	switch {
	case result == nil:
		return Pending
	case result.GetOutcomeUnknown():
		return Unknown
	case result.GetInterrupted():
		return Interrupted
	case result.GetDenied():
		return Denied
	case result.GetIsError():
		return Failed
	}
	return OK
}

// Subject picks out what a call is about, such as its command or path. For other tools it is all the arguments.
func Subject(arguments string) string {
	var known struct{ Command, Pattern, Path, To, Spec, Reason, Comments string }
	if json.Unmarshal([]byte(arguments), &known) != nil || arguments == "{}" {
		return strings.TrimPrefix(arguments, "{}")
	}
	if known.To != "" && known.Spec != "" {
		return known.To + ": " + known.Spec
	}
	return cmp.Or(known.Command, strings.TrimSpace(known.Pattern+" "+known.Path), known.Reason, known.Comments, arguments)
}
