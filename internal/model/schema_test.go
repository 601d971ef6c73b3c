package model

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSchemasAreAdaptedToWhatProvidersAccept(t *testing.T) {
	object := func(properties string) string { return `{"type":"object","properties":{` + properties + `}}` }
	for _, c := range []struct{ model, given, want string }{
		{"claude", `{}`, object("")},
		{
			"claude", `{"oneOf":[{"properties":{"id":{"type":"integer"}},"required":["id"]},{"$ref":"#/$defs/N"}],"$defs":{"N":{"properties":{"name":{}},"required":["name"]}}}`,
			`{"type":"object","description":"Give the arguments [id] or [name].","properties":{"id":{"type":"integer"},"name":{}},"$defs":{"N":{"properties":{"name":{}},"required":["name"]}}}`,
		},
		{"claude", `{"allOf":[{"properties":{"$top":true},"required":["$top"]}]}`, `{"type":"object","properties":{"_top":{}},"required":["_top"]}`},
		{"gpt", object(`"a":{"type":"array"},"b":{"type":"any","required":true},"c":{"$ref":"other.json"}`), object(`"a":{"type":"array","items":{}},"b":{},"c":{}`)},
		{"gpt", object(`"a":{"type":"string","pattern":"^(?!-)"}`), object(`"a":{"type":"string","description":"Matches ^(?!-)"}`)},
		{
			"google/gemini-3-pro",
			`{"$schema":"x","type":"object","additionalProperties":false,"required":["a","gone"],"$defs":{"K":{"const":"k"}},"properties":{` +
				`"a":{"type":"array","items":{"type":["object","null"],"properties":{"k":{"$ref":"#/$defs/K"}}}},` +
				`"b":{"type":"integer","enum":[1,2],"exclusiveMinimum":0},"c":{"description":"C","anyOf":[{"type":"array"},{"type":"null"}]}}}`,
			`{"type":"object","required":["a"],"properties":{"a":{"type":"array","items":{"type":"object","properties":{"k":{"type":"string","enum":["k"]}}}},` +
				`"b":{"type":"integer","description":"One of [1,2]"},"c":{"anyOf":[{"description":"C","type":"array","items":{"type":"string"}}]}}}`,
		},
	} {
		require.JSONEq(t, c.want, adaptSchema(c.given, c.model), c.given)
	}
	for _, model := range []string{"claude", "gemini"} {
		plain := `{"type":"object", "properties":{"z":{"type":"array","items":{"type":"string"}},"a":{"type":"number"}},"required":["z"]}`
		require.Equal(t, plain, adaptSchema(plain, model))
		endless := `{"anyOf":[{"$ref":"#"},{"$ref":"#"}],"properties":{"l":{"$ref":"#"},"r":{"allOf":[{"$ref":"#"}]}}}`
		require.Less(t, len(adaptSchema(endless, model)), 100_000)
	}
}
