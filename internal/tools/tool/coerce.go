package tool

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// coerce converts a value to the schema's type where its meaning is plain, and otherwise leaves it for validation.
func (t *Tool[E]) coerce(value any, schema map[string]any) any {
	schema, nullable := t.resolve(schema)
	if value == nil && nullable {
		return nil
	}
	switch typeOf(schema) {
	case "number", "integer":
		if number, ok := decodeAs[json.Number](value); ok {
			return number
		}
	case "boolean":
		text, _ := value.(string)
		if lower := strings.ToLower(text); lower == "true" || lower == "false" {
			return lower == "true"
		}
	case "string":
		switch v := value.(type) {
		case json.Number:
			return v.String()
		case bool:
			return strconv.FormatBool(v)
		}
	case "array":
		items, ok := decodeAs[[]any](value)
		if !ok {
			items = []any{value}
		}
		itemSchema, _ := schema["items"].(map[string]any)
		for i := range items {
			items[i] = t.coerce(items[i], itemSchema)
		}
		return items
	case "object":
		if object, ok := decodeAs[map[string]any](value); ok {
			t.coerceFields(object, schema)
			return object
		}
	}
	return value
}

func (t *Tool[E]) coerceFields(object, schema map[string]any) {
	properties, _ := schema["properties"].(map[string]any)
	required, _ := schema["required"].([]any)
	t.rename(object, properties, listsAllFields(schema))
	for name, field := range object {
		fieldSchema, known := properties[name].(map[string]any)
		resolved, nullable := t.resolve(fieldSchema)
		switch {
		case field != nil:
			object[name] = t.coerce(field, fieldSchema)
		case slices.Contains(required, any(name)):
		case !known && listsAllFields(schema), !nullable && typeOf(resolved) != "":
			delete(object, name)
		}
	}
}

// rename gives fields the names that the schema has for them: oldText for old_text, and whatever Aliases say.
// Where other fields are allowed, it takes back only a provider's respelling.
func (t *Tool[E]) rename(object, properties map[string]any, closed bool) {
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if properties[name] != nil {
			continue
		}
		for _, known := range slices.Sorted(maps.Keys(properties)) {
			_, taken := object[known]
			same := foldName(known) == foldName(name) || slices.Contains(t.Aliases[known], foldName(name))
			if same && !taken && (closed || !validName.MatchString(known)) {
				object[known] = object[name]
				delete(object, name)
				break
			}
		}
	}
}

// foldName keeps a name's letters and digits. A provider that refuses a name such as $top is given _top.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// resolve sees through the two wrappers that schema generators add: a reference to a definition, and a choice of null.
func (t *Tool[E]) resolve(schema map[string]any) (_ map[string]any, nullable bool) {
	const mostWrappers = 8 // references can go in a circle
	for range mostWrappers {
		ref, _ := schema["$ref"].(string)
		choices, _ := schema["anyOf"].([]any)
		if path := strings.Split(ref, "/"); len(path) == 3 && path[0] == "#" && schema["properties"] == nil {
			definitions, _ := t.shape[path[1]].(map[string]any)
			schema, _ = definitions[path[2]].(map[string]any)
		} else if i := slices.IndexFunc(choices, isNullSchema); i >= 0 && len(choices) == 2 {
			schema, _ = choices[1-i].(map[string]any)
			nullable = true
		} else {
			break
		}
	}
	types, _ := schema["type"].([]any)
	return schema, nullable || schema["type"] == "null" || slices.Contains(types, "null")
}

func isNullSchema(schema any) bool {
	object, _ := schema.(map[string]any)
	return object["type"] == "null"
}

// typeOf returns the one type that a schema allows besides null, or "".
func typeOf(schema map[string]any) string {
	kind := schema["type"]
	if types, _ := kind.([]any); len(types) == 2 && slices.Contains(types, "null") {
		kind = types[1-slices.Index(types, "null")]
	}
	name, _ := kind.(string)
	return name
}

// listsAllFields reports whether an object's schema names its fields and gives no sign of taking others. JSON Schema
// would let others pass, but the program behind such a schema ignores them, and then does something else than was asked.
func listsAllFields(schema map[string]any) bool {
	for _, keyword := range []string{"patternProperties", "propertyNames", "unevaluatedProperties", "dependentSchemas", "allOf", "anyOf", "oneOf", "if", "$ref"} {
		if schema[keyword] != nil {
			return false
		}
	}
	properties, _ := schema["properties"].(map[string]any)
	return schema["additionalProperties"] == false || schema["additionalProperties"] == nil && len(properties) > 0
}

// checkFields refuses a field that the tool would ignore, at any depth.
func (t *Tool[E]) checkFields(value any, schema map[string]any, where string) error {
	schema, _ = t.resolve(schema)
	switch value := value.(type) {
	case []any:
		itemSchema, _ := schema["items"].(map[string]any)
		for i, item := range value {
			if err := t.checkFields(item, itemSchema, fmt.Sprintf("%s[%d]", where, i)); err != nil {
				return err
			}
		}
	case map[string]any:
		properties, hasProperties := schema["properties"].(map[string]any)
		// An empty list of a tool's own parameters means none, where an empty list further in means any.
		closed := listsAllFields(schema) || where == t.Name && hasProperties && len(properties) == 0 && len(schema) <= 3 && schema["additionalProperties"] == nil
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if closed && properties[name] == nil {
				known := slices.DeleteFunc(slices.Sorted(maps.Keys(properties)), func(name string) bool { return where == t.Name && slices.Contains(t.unlisted, name) })
				return fmt.Errorf("%s has no argument %q; it takes %v", where, name, known)
			}
			fieldSchema, _ := properties[name].(map[string]any)
			if err := t.checkFields(value[name], fieldSchema, where+"."+name); err != nil {
				return err
			}
		}
	}
	return nil
}

// decodeAs returns a value that is a T, or a string that holds one as JSON.
func decodeAs[T any](value any) (result T, ok bool) {
	if text, isText := value.(string); isText {
		value, _ = decode(text) // what does not decode is not a T
	}
	result, ok = value.(T)
	return result, ok
}

// escapeControls mends JSON in which a string holds a raw newline or tab, as models write when they nest JSON in a string.
func escapeControls(text string) string {
	var mended strings.Builder
	inString, escaped := false, false
	for _, c := range []byte(text) {
		if inString && !escaped && c < ' ' {
			fmt.Fprintf(&mended, `\u%04x`, c)
			continue
		}
		mended.WriteByte(c)
		if c == '"' && !escaped {
			inString = !inString
		}
		escaped = c == '\\' && !escaped
	}
	return mended.String()
}
