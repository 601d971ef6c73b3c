// Package contract reads decision contracts: what an external call promises, how to find out whether it took
// effect, and what may be done when it was interrupted. It runs nothing itself.
package contract

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"cel.dev/cel-go/cel"

	"github.com/piharness/pi-harness/internal/tools/policy"
)

// Contract is one *.contract.yaml file.
type Contract struct {
	// Tool is a tool's name, or a pattern with *.
	Tool string `yaml:"tool"`
	// Command limits the contract to scripts that are exactly one command, of literal words, fitting this pattern.
	Command string `yaml:"command"`
	// When limits it to calls of which a CEL expression is true.
	When          string        `yaml:"when"`
	Guarantee     Guarantee     `yaml:"guarantee"`
	Preconditions Preconditions `yaml:"preconditions"`
	// Repeatable is a CEL expression, such as true: running the call twice, even at once, does no harm.
	Repeatable string `yaml:"repeatable"`
	// Rollback is a script that undoes whatever part of the call took effect, and can be run any number of times.
	Rollback string `yaml:"rollback"`

	// Name is the file's name less its ending.
	Name string `yaml:"-"`

	when, guarantee, repeatable *policy.Condition
}

// Guarantee is what holds after a call that worked.
type Guarantee struct {
	// Expression is CEL over the call, exit_code, stdout, stderr and files_changed.
	Expression string `yaml:"expression"`
	// Probe is a script that looks at the real effect. It exits 0 if it is there, 1 if not, and otherwise cannot tell.
	Probe string `yaml:"probe"`
}

// Preconditions must hold before a call starts and before it is recovered.
type Preconditions struct {
	// Env names variables of the executor that must be set, and at recovery be what they were at the start.
	Env []string `yaml:"env"`
	// Files must exist in the workspace.
	Files []string `yaml:"files"`
	// Tree is "unchanged", or the id of the only snapshot that the call may start from.
	Tree string `yaml:"tree"`
	// Command is a script that must succeed.
	Command string `yaml:"command"`
}

// Outcome is what a finished call left.
type Outcome struct {
	ExitCode       int
	Stdout, Stderr string
	FilesChanged   []string
}

func (c *Contract) compile() error {
	if c.Tool == "" {
		return errors.New("tool is missing: name the tool that the contract covers")
	}
	if c.Guarantee.Expression == "" {
		return errors.New("guarantee.expression is missing: exit_code == 0 is the usual one")
	}
	if tree := c.Preconditions.Tree; tree != "" && tree != unchanged && !snapshotID.MatchString(tree) {
		return errors.New(`preconditions.tree must be "unchanged" or a snapshot's id`)
	}
	for _, file := range c.Preconditions.Files {
		if !filepath.IsLocal(file) {
			return fmt.Errorf("preconditions.files: %q must be a path inside the workspace", file)
		}
	}
	for _, field := range []struct {
		name, source string
		into         **policy.Condition
		more         []cel.EnvOption
	}{
		{"when", c.When, &c.when, nil},
		{"repeatable", c.Repeatable, &c.repeatable, nil},
		{"guarantee.expression", c.Guarantee.Expression, &c.guarantee, []cel.EnvOption{
			cel.Variable("exit_code", cel.IntType), cel.Variable("stdout", cel.StringType),
			cel.Variable("stderr", cel.StringType), cel.Variable("files_changed", cel.ListType(cel.StringType)),
		}},
	} {
		if field.source == "" {
			continue
		}
		var err error
		*field.into, err = policy.CompileCondition(field.source, field.more...)
		if err != nil {
			return fmt.Errorf("%s: %w", field.name, err)
		}
	}
	for name, script := range map[string]string{
		"guarantee.probe": c.Guarantee.Probe, "rollback": c.Rollback, "preconditions.command": c.Preconditions.Command,
	} {
		if _, err := policy.ParseScript(script); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// Words returns the words of a call's script if it is exactly one command of literal words, or else nil.
// A probe speaks for one command, so it proves nothing about a script that does more.
func Words(call *policy.Call) []string {
	return onlyCommand(call).Words()
}

func onlyCommand(call *policy.Call) policy.Command {
	script, err := policy.ParseScript(call.Command)
	if err != nil || script.Opaque != "" || len(script.Commands) != 1 ||
		slices.ContainsFunc(script.Commands[0], func(word policy.Word) bool { return word.Dynamic }) {
		return nil
	}
	return script.Commands[0]
}

func (c *Contract) covers(call *policy.Call) bool {
	if !policy.MatchName(c.Tool, call.Tool) {
		return false
	}
	if c.Command != "" {
		if command := onlyCommand(call); command == nil || !command.Matches(c.Command) {
			return false
		}
	}
	return c.when == nil || holds(c.when, call)
}

func holds(condition *policy.Condition, call *policy.Call) bool {
	ok, err := condition.Holds(call.Variables())
	return ok && err == nil
}

// IsRepeatable reports whether the call may simply be run again.
func (c *Contract) IsRepeatable(call *policy.Call) bool {
	return c.repeatable != nil && holds(c.repeatable, call)
}

// Verify evaluates the guarantee's expression, and says why it does not hold.
func (c *Contract) Verify(call *policy.Call, outcome Outcome) error {
	variables := call.Variables()
	variables["exit_code"], variables["files_changed"] = outcome.ExitCode, outcome.FilesChanged
	variables["stdout"], variables["stderr"] = outcome.Stdout, outcome.Stderr
	ok, err := c.guarantee.Holds(variables)
	if err != nil {
		return fmt.Errorf("%s could not be evaluated: %w", c.Guarantee.Expression, err)
	}
	if !ok {
		return fmt.Errorf("%s is false", c.Guarantee.Expression)
	}
	return nil
}
