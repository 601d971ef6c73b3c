// Package tool names the things that a model can call, and turns a model's arguments into checked ones.
//
// It knows nothing of where a tool runs: E is whatever a tool needs for that, such as a workspace or a desktop.
package tool

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// The effect classes.
const (
	Read      = harnessv1.Effect_EFFECT_READ
	Workspace = harnessv1.Effect_EFFECT_WORKSPACE
	External  = harnessv1.Effect_EFFECT_EXTERNAL
)

// DesktopPrefix starts the name of each tool that runs on the computer of a task's submitter.
const DesktopPrefix = "desktop__"

var effectNames = map[harnessv1.Effect]string{Read: "read", Workspace: "workspace", External: "external"}

// EffectName returns the name that configuration and rules use for an effect class.
func EffectName(effect harnessv1.Effect) string { return effectNames[effect] }

// ParseEffect is the inverse of EffectName.
func ParseEffect(name string) (harnessv1.Effect, bool) {
	for effect, known := range effectNames {
		if known == name {
			return effect, true
		}
	}
	return 0, false
}

// Tool is one thing that a model can call.
type Tool[E any] struct {
	Name        string
	Description string
	// Parameters is a JSON Schema.
	Parameters string
	// Unlisted is a JSON object of more properties. They are honoured, since models know them from other agents'
	// tools, but not offered, since every request pays for what is.
	Unlisted string
	// Aliases lists other names for a property, in lower case and without separators.
	Aliases map[string][]string
	// ChecksItself says that the program behind the tool validates its input, so a faulty schema need not hide the tool.
	ChecksItself bool
	Effect       harnessv1.Effect
	// EffectOf replaces Effect for a tool whose class depends on its arguments.
	EffectOf func(Args) harnessv1.Effect
	// Repair rewrites coerced arguments into the form that Run, policy and hooks expect, before they are validated.
	Repair func(Args)
	// Run returns an error only when the machinery failed. A tool's own failure is a Result.
	Run func(ctx context.Context, env E, args Args) (Result, error)

	schema   *jsonschema.Schema
	shape    map[string]any
	unlisted []string
}

// Result is what a call produced.
type Result struct {
	// Output may be any bytes. Clean makes it fit to store.
	Output  string
	IsError bool
	Images  []*harnessv1.Image
	// FilesRead holds hashes by path.
	FilesRead map[string]string
	// Background is set if the call changed which commands run in the background.
	Background *harnessv1.Background
}

// Errorf returns a failed result.
func Errorf(format string, a ...any) Result {
	return Result{Output: fmt.Sprintf(format, a...), IsError: true}
}

// Spec returns the tool as a model sees it.
func (t *Tool[E]) Spec() *harnessv1.ToolSpec {
	return &harnessv1.ToolSpec{Name: t.Name, Description: t.Description, Parameters: t.Parameters}
}

// Classify returns the effect class of one call.
func (t *Tool[E]) Classify(args Args) harnessv1.Effect {
	if t.EffectOf != nil {
		return t.EffectOf(args)
	}
	return t.Effect
}

// Registry is a set of tools. Once filled it is safe for concurrent use.
type Registry[E any] struct {
	tools  []*Tool[E]
	byName map[string]*Tool[E]
}

// Every provider accepts these names.
var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Add compiles a tool's schema and registers it.
func (r *Registry[E]) Add(t Tool[E]) error {
	if !validName.MatchString(t.Name) {
		return fmt.Errorf("tool %q: a name is 1 to 64 letters, digits, hyphens and underscores", t.Name)
	}
	if r.byName[t.Name] != nil {
		return fmt.Errorf("tool %q: the name is taken", t.Name)
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(t.Parameters))
	if err != nil {
		return fmt.Errorf("tool %q: its parameters are not JSON: %w", t.Name, err)
	}
	t.shape, _ = document.(map[string]any)
	if t.Unlisted != "" {
		more, ok := decodeAs[map[string]any](t.Unlisted)
		properties, hasProperties := t.shape["properties"].(map[string]any)
		if !ok || !hasProperties {
			return fmt.Errorf("tool %q: its unlisted parameters do not fit its schema", t.Name)
		}
		for name, schema := range more {
			if properties[name] == nil {
				properties[name], t.unlisted = schema, append(t.unlisted, name)
			} else {
				extend(properties[name], schema)
			}
		}
	}
	const location = "tool:///parameters"
	compiler := jsonschema.NewCompiler()
	// A schema can come from another server, so its references may load nothing.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.UseRegexpEngine(compilePattern)
	err = compiler.AddResource(location, document)
	if err == nil {
		t.schema, err = compiler.Compile(location)
	}
	if err != nil && !t.ChecksItself {
		return fmt.Errorf("tool %q: its parameters are not a JSON Schema: %w", t.Name, err)
	}
	if r.byName == nil {
		r.byName = map[string]*Tool[E]{}
	}
	r.byName[t.Name] = &t
	r.tools = append(r.tools, &t)
	return nil
}

// extend adds to a schema, at any depth, what only more has.
func extend(schema, more any) {
	into, _ := schema.(map[string]any)
	from, _ := more.(map[string]any)
	for key, value := range from {
		if into[key] != nil {
			extend(into[key], value)
		} else if into != nil {
			into[key] = value
		}
	}
}

// Lookup returns the tool of that name, or nil.
func (r *Registry[E]) Lookup(name string) *Tool[E] { return r.byName[name] }

// All returns the tools in the order they were added.
func (r *Registry[E]) All() []*Tool[E] { return r.tools }
