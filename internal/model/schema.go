package model

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// schema is a JSON Schema, or a part of one.
type schema = map[string]any

// adaptSchema returns a tool's parameters in a form that the model's provider accepts, since one schema that it does not
// makes every request fail. The result may allow more than the original, against which calls are still checked.
// A schema that needs no change is returned byte for byte.
func adaptSchema(text, model string) string {
	var root schema
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&root) == nil {
		a := adapter{root: root, gemini: strings.Contains(strings.ToLower(model), "gemini"), inlinesLeft: maxInlines}
		if adapted := a.adapt(a.flatten(root, 0), 0); !reflect.DeepEqual(adapted, root) {
			encoded, _ := json.Marshal(adapted) // it was decoded from JSON
			text = string(encoded)
		}
	}
	return text
}

// Definitions can refer to themselves, or double at each level.
const (
	maxInlineDepth = 8
	maxInlines     = 200
)

type adapter struct {
	root        schema
	gemini      bool
	inlinesLeft int
}

// inline returns a copy of s with its reference replaced by what it names, or dropped if that is too much or unknown.
func (a *adapter) inline(s schema, depth int) schema {
	merged := schema{}
	if ref, ok := s["$ref"].(string); ok && depth < maxInlineDepth && a.inlinesLeft > 0 {
		a.inlinesLeft--
		merged = a.inline(a.target(ref), depth+1)
	}
	maps.Copy(merged, s)
	delete(merged, "$ref")
	return merged
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func (a *adapter) target(ref string) schema {
	steps := strings.Split(ref, "/")
	if steps[0] != "#" {
		return nil
	}
	found := a.root
	for _, step := range steps[1:] {
		found, _ = found[pointerEscapes.Replace(step)].(schema)
	}
	return found
}

// flatten makes a schema one plain object, which is all that providers take at the top.
func (a *adapter) flatten(s schema, depth int) schema {
	flat, properties := a.inline(s, depth), schema{}
	own, _ := flat["properties"].(schema)
	maps.Copy(properties, own)
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		var forms []string
		for _, choice := range schemasIn(flat[keyword]) {
			if depth >= maxInlineDepth {
				break
			}
			choice = a.flatten(choice, depth+1)
			for name, property := range choice["properties"].(schema) {
				if earlier := properties[name]; earlier == nil {
					properties[name] = property
				} else if own[name] == nil && !reflect.DeepEqual(earlier, property) {
					properties[name] = schema{"anyOf": []any{earlier, property}}
				}
			}
			needed := stringsIn(choice["required"])
			if len(needed) > 0 && keyword == "allOf" {
				flat["required"] = append(stringsIn(flat["required"]), needed...)
			} else if len(needed) > 0 {
				forms = append(forms, fmt.Sprint(needed))
			}
		}
		if len(forms) > 0 {
			describe(flat, "Give the arguments "+strings.Join(forms, " or ")+".")
		}
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf", "not", "enum", "const"} {
		delete(flat, keyword)
	}
	flat["type"], flat["properties"] = "object", properties
	return flat
}

var (
	jsonTypes = []any{"string", "number", "integer", "boolean", "array", "object", "null"}
	// Anthropic refuses a parameter such as $filter. The executor knows it by its letters.
	unsafeInParameter = regexp.MustCompile(`[^A-Za-z0-9_.-]`)
	lookaround        = regexp.MustCompile(`\(\?<?[=!]|\\[1-9pP]`)
)

// adapt mends what older drafts and careless servers write.
func (a *adapter) adapt(original schema, depth int) schema {
	s := maps.Clone(original)
	// A reference is kept only where it names a definition, since other parts of the schema may move.
	if ref, ok := s["$ref"].(string); ok && (a.gemini || a.target(ref) == nil || !strings.HasPrefix(ref, "#/$defs/") && !strings.HasPrefix(ref, "#/definitions/")) {
		s = a.inline(s, depth)
	}
	for keyword, value := range s {
		_, isBool := value.(bool)
		if value == nil && keyword != "default" && keyword != "const" || isBool && (keyword == "required" || strings.HasPrefix(keyword, "exclusiveM")) {
			delete(s, keyword)
		}
	}
	if kind, isText := s["type"].(string); isText && !slices.Contains(jsonTypes, any(kind)) {
		delete(s, "type")
	}
	if pattern, _ := s["pattern"].(string); lookaround.MatchString(pattern) {
		delete(s, "pattern")
		describe(s, "Matches "+pattern)
	}
	if tuple, isTuple := s["items"].([]any); isTuple && len(tuple) > 0 {
		s["items"] = schema{"anyOf": tuple}
	}
	if _, hasItems := s["items"].(schema); !hasItems && slices.Contains(stringsIn(s["type"]), "array") {
		s["items"] = schema{}
	}
	if a.gemini {
		s = a.forGemini(s, depth)
	}
	a.adaptParts(s, depth)
	return s
}

func (a *adapter) adaptParts(s schema, depth int) {
	rename := func(name string) string {
		if depth > 0 {
			return name
		}
		return unsafeInParameter.ReplaceAllString(name, "_")
	}
	for keyword, value := range s {
		switch part, isSchema := value.(schema); keyword {
		case "items", "additionalProperties":
			if isSchema {
				s[keyword] = a.adapt(part, depth+1)
			}
		case "anyOf", "oneOf", "allOf":
			adapted := []any{}
			for _, choice := range schemasIn(value) {
				adapted = append(adapted, a.adapt(choice, depth+1))
			}
			s[keyword] = adapted
		case "properties", "$defs", "definitions":
			adapted := schema{}
			for _, name := range slices.Sorted(maps.Keys(part)) {
				// A schema can be just true, which few providers read.
				member := schema{}
				if given, ok := part[name].(schema); ok {
					member = given
				}
				if keyword == "properties" {
					name = rename(name)
				}
				adapted[name] = a.adapt(member, depth+1)
			}
			s[keyword] = adapted
		case "required":
			names := []any{}
			for _, name := range stringsIn(value) {
				if name := any(rename(name.(string))); !slices.Contains(names, name) {
					names = append(names, name)
				}
			}
			s[keyword] = names
		}
	}
}

// geminiKeywords are those of the OpenAPI subset that Gemini reads.
var geminiKeywords = strings.Fields("type description nullable enum items properties required anyOf minItems maxItems minimum maximum minLength maxLength pattern")

func (a *adapter) forGemini(s schema, depth int) schema {
	for _, part := range schemasIn(s["allOf"]) {
		for keyword, value := range a.inline(part, depth) {
			if s[keyword] == nil {
				s[keyword] = value
			}
		}
	}
	if value, ok := s["const"]; ok {
		s["enum"] = []any{value}
	}
	if values, ok := s["enum"].([]any); ok && len(stringsIn(values)) == len(values) && !slices.Contains(values, "") {
		s["type"] = "string"
	} else if ok {
		encoded, _ := json.Marshal(values) // they were decoded from JSON
		delete(s, "enum")
		describe(s, "One of "+string(encoded))
	}
	isNull := func(choice schema) bool { return choice["type"] == "null" }
	if choices := slices.DeleteFunc(append(schemasIn(s["anyOf"]), schemasIn(s["oneOf"])...), isNull); len(choices) > 0 && s["properties"] == nil {
		// Nothing may stand beside a choice.
		var described []any
		for _, choice := range choices {
			choice = maps.Clone(choice)
			if choice["description"] == nil && s["description"] != nil {
				choice["description"] = s["description"]
			}
			if choice["type"] == nil && choice["$ref"] == nil && s["type"] != nil {
				choice["type"] = s["type"]
			}
			described = append(described, choice)
		}
		return schema{"anyOf": described}
	}
	kinds := slices.DeleteFunc(stringsIn(s["type"]), func(kind any) bool { return kind == "null" })
	switch {
	case len(kinds) > 0:
		s["type"] = kinds[0]
	case s["properties"] != nil:
		s["type"] = "object"
	default:
		// Where an object or a list was meant, the executor decodes JSON in a string.
		s["type"] = "string"
	}
	properties, _ := s["properties"].(schema)
	if s["required"] != nil {
		s["required"] = slices.DeleteFunc(stringsIn(s["required"]), func(name any) bool { return properties[name.(string)] == nil })
	}
	maps.DeleteFunc(s, func(keyword string, _ any) bool {
		return !slices.Contains(geminiKeywords, keyword) || keyword == "anyOf" || keyword == "items" && s["type"] != "array" ||
			(keyword == "properties" || keyword == "required") && s["type"] != "object"
	})
	return s
}

func describe(s schema, sentence string) {
	earlier, _ := s["description"].(string)
	s["description"] = strings.TrimSpace(earlier + " " + sentence)
}

func schemasIn(value any) (schemas []schema) {
	items, _ := value.([]any)
	for _, item := range items {
		if s, ok := item.(schema); ok {
			schemas = append(schemas, s)
		}
	}
	return schemas
}

// stringsIn returns a new list of the strings in a list, or of a single one.
func stringsIn(value any) []any {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	return slices.DeleteFunc(slices.Clone(items), func(item any) bool {
		_, isText := item.(string)
		return !isText
	})
}
