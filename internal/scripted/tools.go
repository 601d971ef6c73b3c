package scripted

import (
	"cmp"
	"slices"
	"strings"
)

// The types of tools that are not plain functions.
const (
	freeForm   = "custom"
	toolSearch = "tool_search"
)

// A declaration is a tool, or a group of tools, as any of the protocols offers it.
type declaration struct {
	Type     string `json:"type"`
	Name     string `json:"name"`
	Function struct {
		Name string `json:"name"`
	} `json:"function"`
	// Tools are the members of a namespace.
	Tools []declaration `json:"tools"`
	// Functions is Gemini's group of tools.
	Functions []declaration `json:"functionDeclarations"`

	namespace string
}

// fullName joins a namespace and a name as Claude Code names MCP tools. "functions" is OpenAI's default namespace.
func fullName(namespace, name string) string {
	if namespace == "" || namespace == "functions" {
		return name
	}
	return strings.TrimRight(namespace, "_") + "__" + name
}

// declareAll reads the request's own list of tools.
func (r *Request) declareAll() error {
	r.declared = map[string]declaration{}
	if len(r.toolsJSON) == 0 {
		return nil
	}
	var tools []declaration
	err := decode(r.toolsJSON, &tools)
	r.declare("", tools)
	return err
}

func (r *Request) declare(namespace string, tools []declaration) {
	for _, d := range tools {
		if d.Type == "namespace" || d.Functions != nil {
			r.declare(d.Name, slices.Concat(d.Tools, d.Functions))
			continue
		}
		d.Name, d.namespace = cmp.Or(d.Name, d.Function.Name, d.Type, "unnamed"), namespace
		name := fullName(namespace, d.Name)
		r.Tools, r.declared[name] = append(r.Tools, name), d
	}
}

// declareLater adds tools that come in the middle of a conversation, where one may be named again.
func (r *Request) declareLater(tools []declaration) {
	before := len(r.Tools)
	r.declare("", tools)
	added := slices.DeleteFunc(r.Tools[before:], func(name string) bool { return slices.Contains(r.Tools[:before], name) })
	r.Tools = r.Tools[:before+len(added)]
}

// tool says how to call the named tool. Codex lets a model call a namespaced tool that it has not searched for yet.
func (r *Request) tool(name string) declaration {
	if d, ok := r.declared[name]; ok {
		return d
	}
	if cut := strings.LastIndex(name, "__"); cut > 0 && r.declared[toolSearch].Type == toolSearch {
		return declaration{Name: name[cut+2:], namespace: name[:cut]}
	}
	return declaration{Name: name}
}
