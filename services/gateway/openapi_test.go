package gateway_test

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
)

type openAPI struct {
	Paths map[string]map[string]struct {
		OperationID string `json:"operationId"`
		Responses   map[string]struct {
			Schema struct {
				Ref string `json:"$ref"`
			}
		}
	}
	Definitions map[string]any
}

// document is the committed one, with every object closed, so that a field it lacks fails validation.
var document = sync.OnceValues(func() (parsed openAPI, err error) {
	text, err := os.ReadFile("internal/openapi/openapi.swagger.json")
	if err == nil {
		err = json.Unmarshal(text, &parsed)
	}
	for _, definition := range parsed.Definitions {
		if schema := definition.(map[string]any); schema["type"] == "object" && schema["additionalProperties"] == nil {
			schema["additionalProperties"] = false
		}
	}
	return parsed, err
})

func replySchema(t *testing.T, method, path string, code int) *jsonschema.Schema {
	api, err := document()
	require.NoError(t, err)
	ref := "#/definitions/Status"
	path, _, _ = strings.Cut(path, "?")
	for template, operations := range api.Paths {
		operation, ok := operations[strings.ToLower(method)]
		if ok && code == http.StatusOK && regexp.MustCompile("^"+strings.ReplaceAll(template, "{id}", "[^/:]+")+"$").MatchString(path) {
			ref = operation.Responses["200"].Schema.Ref
		}
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft4)
	require.NoError(t, compiler.AddResource("api.json", map[string]any{"definitions": api.Definitions}))
	schema, err := compiler.Compile("api.json" + ref)
	require.NoError(t, err)
	return schema
}
