package session

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/piharness/pi-harness/internal/core/ending"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

const (
	toolDeclare = "declare_test_changes"
	// mostDeclared keeps a session's report small. A file's path stands for all the tests in it.
	mostDeclared = 500
)

func declareTool() *harnessv1.ToolSpec {
	return &harnessv1.ToolSpec{
		Name: toolDeclare,
		Description: "Declare existing tests that the task requires you to change, skip or remove. Undeclared, that is refused. " +
			"Declared, a reviewer rules on it and the result is not called verified. Adding tests needs no declaration.",
		Parameters: `{"type":"object","required":["tests","reason"],"properties":{` +
			`"tests":{"type":"array","items":{"type":"string"},"description":"Names of tests, or paths of test files."},"reason":{"type":"string"}}}`,
	}
}

func (s *Session) declare(call *Call) Effect {
	declared, err := readTestChanges(call.Use.GetArguments())
	switch {
	case err != nil:
		return s.refuse(toolDeclare + ": " + err.Error())
	case len(s.testChanges)+len(declared) > mostDeclared:
		return s.refuse(toolDeclare + ": that is too many tests; name their files instead")
	}
	s.Answered(&harnessv1.ToolResult{Output: ending.Recorded})
	return nil
}

func readTestChanges(text string) ([]*harnessv1.TestChange, error) {
	var arguments struct {
		Tests  any
		Reason string
	}
	err := json.Unmarshal([]byte(text), &arguments)
	tests := ending.AsList(arguments.Tests)
	if err != nil || len(tests) == 0 || strings.TrimSpace(arguments.Reason) == "" {
		return nil, errors.New("give `tests`, a list of names, and `reason`, a string")
	}
	var declared []*harnessv1.TestChange
	for _, test := range tests {
		declared = append(declared, &harnessv1.TestChange{Test: machine.Clip(strings.TrimSpace(test), 600), Reason: machine.Clip(arguments.Reason, 1000)})
	}
	return declared, ending.CheckFields(text, "tests", "reason")
}
