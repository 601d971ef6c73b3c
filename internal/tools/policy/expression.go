package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/ext"
)

// Call is a tool call as rules and contracts see it.
type Call struct {
	Tenant, Agent, Tool string
	// Effect is "read", "workspace" or "external".
	Effect string
	Args   map[string]any
	// Command is the script of a call that runs the model's own shell text.
	Command string
	// Path is the file or folder that a file tool names, relative to the workspace.
	Path string
	// Network lists the hosts that the call asks for.
	Network []string
}

// Variables returns the values that an expression about the call can use.
func (c *Call) Variables() map[string]any {
	return map[string]any{
		"tenant": c.Tenant, "agent": c.Agent, "tool": c.Tool, "effect": c.Effect, "command": c.Command,
		"path": c.Path, "network": c.Network,
		"args": func() any { return withNumbers(c.Args) },
		"commands": func() any {
			script, err := ParseScript(c.Command)
			if err != nil {
				return err // not a CEL value, so an expression that needs it fails
			}
			commands := make([]string, len(script.Commands))
			for i, command := range script.Commands {
				commands[i] = command.String()
			}
			return commands
		},
	}
}

func withNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		if n, err := value.Int64(); err == nil {
			return n
		}
		f, _ := value.Float64()
		return f
	case map[string]any:
		converted := make(map[string]any, len(value))
		for key, field := range value {
			converted[key] = withNumbers(field)
		}
		return converted
	case []any:
		converted := make([]any, len(value))
		for i, item := range value {
			converted[i] = withNumbers(item)
		}
		return converted
	}
	return value
}

var callEnv = sync.OnceValues(func() (*cel.Env, error) {
	text, texts := cel.StringType, cel.ListType(cel.StringType)
	return cel.NewEnv(ext.Strings(), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true),
		cel.Variable("tenant", text), cel.Variable("agent", text), cel.Variable("tool", text),
		cel.Variable("effect", text), cel.Variable("command", text), cel.Variable("path", text),
		cel.Variable("network", texts), cel.Variable("commands", texts),
		cel.Variable("args", cel.MapType(text, cel.DynType)))
})

// A repository can bring rules, so an expression's work is bounded. This is some tens of milliseconds.
const costLimit = 1_000_000

// Condition is a compiled CEL expression that is true or false of a call.
type Condition struct{ program cel.Program }

// CompileCondition compiles an expression over a Call's variables and any more that are declared.
func CompileCondition(source string, more ...cel.EnvOption) (*Condition, error) {
	env, err := callEnv()
	if err == nil && len(more) > 0 {
		env, err = env.Extend(more...)
	}
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, fmt.Errorf("%q: %s", source, issues.Errors()[0].Message)
	}
	if kind := ast.OutputType(); !kind.IsExactType(cel.BoolType) && !kind.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("%q gives a %s, and must give true or false", source, kind)
	}
	program, err := env.Program(ast, cel.CostLimit(costLimit))
	if err != nil {
		return nil, fmt.Errorf("%q: %w", source, err)
	}
	return &Condition{program}, nil
}

// Holds evaluates the condition.
func (c *Condition) Holds(variables map[string]any) (bool, error) {
	value, _, err := c.program.Eval(variables)
	if err != nil {
		return false, err
	}
	holds, ok := value.Value().(bool)
	if !ok {
		return false, errors.New("the expression gave neither true nor false")
	}
	return holds, nil
}
