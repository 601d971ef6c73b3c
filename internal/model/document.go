package model

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json"
)

// A document is any JSON value. Reading a part that is missing, or of another type, gives nothing.
type document struct{ value any }

// looseKey is a key as the most lenient servers match it: Google's take snake_case, and Go's any case.
func looseKey(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "")) }

// get follows keys through nested objects.
func (d document) get(keys ...string) document {
	for _, key := range keys {
		object, _ := d.value.(map[string]any)
		d.value = object[key]
	}
	return d
}

// loosely is get for one key, however it is spelled.
func (d document) loosely(key string) document {
	object, _ := d.value.(map[string]any)
	key = looseKey(key)
	for spelled, value := range object {
		if value != nil && looseKey(spelled) == key {
			return document{value}
		}
	}
	return document{}
}

func (d document) text() string {
	text, _ := d.value.(string)
	return text
}

// list takes a lone object as a list of one, as Google's servers do.
func (d document) list() []document {
	if _, lone := d.value.(map[string]any); lone {
		return []document{d}
	}
	values, _ := d.value.([]any)
	list := make([]document, len(values))
	for i, value := range values {
		list[i] = document{value}
	}
	return list
}

// set reports whether the value switches something on.
func (d document) set() bool {
	if values, ok := d.value.([]any); ok {
		return len(values) > 0
	}
	return d.value != nil && d.value != false && d.value != ""
}

// content is the text of a string, or of a list of blocks.
func (d document) content() string {
	var text strings.Builder
	text.WriteString(d.text())
	for _, block := range d.list() {
		text.WriteString(block.get("text").text())
	}
	return text.String()
}

// jsonText is a string as it is, and any other value but nil as JSON.
func jsonText(value any) string {
	if text, ok := value.(string); ok || value == nil {
		return text
	}
	data, _ := json.Append(nil, value, json.SortMapKeys) // it was decoded from JSON
	return string(data)
}

// members are those of a JSON object, in order, each value as it was written.
type members []member

type member struct {
	key   string
	value []byte
}

// readMembers refuses a repeated key, since a provider might read the one that was not checked.
func readMembers(body []byte) (members, error) {
	decoder := stdjson.NewDecoder(bytes.NewReader(body))
	if opening, _ := decoder.Token(); opening != stdjson.Delim('{') {
		return nil, errors.New("it is not a JSON object")
	}
	var all members
	seen := map[string]bool{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		var value stdjson.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		}
		key, _ := token.(string)
		if seen[looseKey(key)] {
			return nil, fmt.Errorf("it has the key %.100q twice", key)
		}
		seen[looseKey(key)], all = true, append(all, member{key, value})
	}
	return all, nil
}

// with replaces a member in its place, or adds it.
func (all members) with(key string, value any) members {
	i := slices.IndexFunc(all, func(m member) bool { return looseKey(m.key) == looseKey(key) })
	if i < 0 {
		return append(all, member{key, marshal(value)})
	}
	all[i] = member{key, marshal(value)}
	return all
}

func (all members) without(key string) members {
	return slices.DeleteFunc(all, func(m member) bool { return looseKey(m.key) == looseKey(key) })
}

func (all members) encode() []byte {
	pieces := [][]byte{[]byte("{")}
	for i, m := range all {
		if i > 0 {
			pieces = append(pieces, []byte(","))
		}
		pieces = append(pieces, marshal(m.key), []byte(":"), m.value)
	}
	return slices.Concat(append(pieces, []byte("}"))...)
}
