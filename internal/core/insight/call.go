package insight

import (
	"cmp"
	"encoding/json"
	"regexp"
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
	var known struct {
		Command, Pattern, Path, To, Spec, Reason, Comments string
		// Other makers' agents use these.
		Cmd, FilePath, Input string
		File                 string `json:"file_path"`
	}
	if json.Unmarshal([]byte(arguments), &known) != nil || arguments == "{}" {
		return strings.TrimPrefix(arguments, "{}")
	}
	if known.To != "" && known.Spec != "" {
		return known.To + ": " + known.Spec
	}
	where := strings.TrimSpace(known.Pattern + " " + cmp.Or(known.Path, known.File, known.FilePath))
	return cmp.Or(known.Command, known.Cmd, where, known.Reason, known.Comments, scriptSubject(known.Input), arguments)
}

// scriptCommand finds the shell commands in the JavaScript from which Codex calls its tools.
var scriptCommand = regexp.MustCompile(`\bcmd"?\s*:\s*("(?:[^"\\]|\\.)*")`)

func scriptSubject(script string) string {
	var commands []string
	for _, match := range scriptCommand.FindAllStringSubmatch(script, -1) {
		var command string
		if json.Unmarshal([]byte(match[1]), &command) == nil {
			commands = append(commands, command)
		}
	}
	return cmp.Or(strings.Join(commands, "; "), script)
}
