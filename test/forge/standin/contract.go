package standin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
)

// ReadPublished returns a file of one of the packages in which GitHub publishes its API.
func ReadPublished(name string) ([]byte, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(filepath.Join(filepath.Dir(string(module)), ".tools/octokit", name))
	if err != nil {
		return nil, fmt.Errorf("run `make .tools/octokit`: %w", err)
	}
	return data, nil
}

// description is GitHub's OpenAPI description of the paths that the stand-in serves.
var description = sync.OnceValues(func() (*openapi3.T, error) {
	data, err := ReadPublished("generated/api.github.com.json")
	if err != nil {
		return nil, err
	}
	var whole document
	if err := json.Unmarshal(data, &whole); err != nil {
		return nil, err
	}
	// Loading all 13 MB would take many seconds.
	part := document{Version: whole.Version, Paths: map[string]json.RawMessage{}, Components: map[string]map[string]json.RawMessage{}}
	for route := range new(GitHub).routes() {
		_, path := describedAs(route)
		if whole.Paths[path] == nil {
			return nil, fmt.Errorf("GitHub's description has no path %s", path)
		}
		part.Paths[path] = whole.Paths[path]
		part.copyReferenced(whole, whole.Paths[path])
	}
	return openapi3.NewLoader().LoadFromData(encode(part))
})

var graphSchema = sync.OnceValues(func() (*ast.Schema, error) {
	data, err := ReadPublished("schema.graphql")
	if err != nil {
		return nil, err
	}
	// GitHub deprecates fields in places where the parser does not allow it.
	deprecations := regexp.MustCompile(`@deprecated\(\s*reason: "(\\.|[^"\\])*"\s*\)`)
	return gqlparser.LoadSchema(&ast.Source{Name: "schema.graphql", Input: deprecations.ReplaceAllString(string(data), "")})
})

type document struct {
	Version    string                                `json:"openapi"`
	Paths      map[string]json.RawMessage            `json:"paths"`
	Components map[string]map[string]json.RawMessage `json:"components"`
}

var reference = regexp.MustCompile(`"#/components/(\w+)/([^"/]+)`)

func (d document) copyReferenced(whole document, from json.RawMessage) {
	for _, match := range reference.FindAllStringSubmatch(string(from), -1) {
		kind, name := match[1], match[2]
		if d.Components[kind] == nil {
			d.Components[kind] = map[string]json.RawMessage{}
		}
		if d.Components[kind][name] == nil {
			d.Components[kind][name] = whole.Components[kind][name]
			d.copyReferenced(whole, whole.Components[kind][name])
		}
	}
}

// describedAs turns one of the stand-in's routes into the description's method and path.
func describedAs(route string) (method, path string) {
	method, path, _ = strings.Cut(strings.Replace(route, "...}", "}", 1), " ")
	return method, strings.Replace(path, "REPO", "/repos/{owner}/{repo}", 1)
}

// operation checks one route's requests and replies against the description.
type operation struct{ *routers.Route }

func describe(route string) (operation, error) {
	spec, err := description()
	if err != nil {
		return operation{}, err
	}
	method, path := describedAs(route)
	item := spec.Paths.Value(path)
	if item.GetOperation(method) == nil {
		return operation{}, fmt.Errorf("GitHub's description has no %s %s", method, path)
	}
	return operation{&routers.Route{Spec: spec, Path: path, PathItem: item, Method: method, Operation: item.GetOperation(method)}}, nil
}

// checkRequest also refuses parameters and fields that are not described, which OpenAPI itself would let by.
func (o operation) checkRequest(request *http.Request, body object) error {
	input := &openapi3filter.RequestValidationInput{
		Request: request, Route: o.Route, PathParams: map[string]string{}, Options: &openapi3filter.Options{SkipSettingDefaults: true},
	}
	unknown := request.URL.Query()
	for _, parameter := range o.Operation.Parameters {
		input.PathParams[parameter.Value.Name] = request.PathValue(parameter.Value.Name)
		unknown.Del(parameter.Value.Name)
	}
	if len(unknown) > 0 {
		return fmt.Errorf("the parameters %s are not described", unknown.Encode())
	}
	if len(body) > 0 {
		if _, err := complete(o.Operation.RequestBody.Value.Content.Get("application/json").Schema.Value, body); err != nil {
			return err
		}
	}
	return openapi3filter.ValidateRequest(request.Context(), input)
}

// finishReply gives a reply the required fields that the stand-in does not model, and then checks it.
func (o operation) finishReply(request *http.Request, status int, header http.Header, value any) (body []byte, err error) {
	described := o.Operation.Responses.Status(status)
	if described != nil && value != nil && described.Value.Content.Get("application/json") != nil {
		value, err = complete(described.Value.Content.Get("application/json").Schema.Value, value)
		if err != nil {
			return nil, err
		}
	}
	if value != nil {
		body = encode(value)
	}
	return body, openapi3filter.ValidateResponse(request.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: o.Route},
		Status:                 status, Header: header, Body: io.NopCloser(bytes.NewReader(body)),
		// Most operations do not list the refusals that any request can get, such as a bad token or a rate limit.
		Options: &openapi3filter.Options{IncludeResponseStatus: status < http.StatusBadRequest},
	})
}

// complete returns a copy of value with placeholders for the required fields that it lacks. It fails on a field that
// the schema does not have, so the stand-in cannot invent one that the adapter then relies on.
func complete(schema *openapi3.Schema, value any) (any, error) {
	if choices := slices.Concat(schema.OneOf, schema.AnyOf); len(choices) > 0 && value != nil {
		var errs []error
		for _, choice := range choices {
			completed, err := complete(choice.Value, value)
			if err == nil {
				err = choice.Value.VisitJSON(asDecoded(completed))
			}
			if err == nil {
				return completed, nil
			}
			errs = append(errs, err)
		}
		return nil, errors.Join(errs...)
	}
	switch value := value.(type) {
	case []any:
		return completeList(schema, value)
	case object:
		return completeObject(schema, value)
	}
	return value, nil
}

func completeList(schema *openapi3.Schema, list []any) (_ any, err error) {
	if schema.Items == nil {
		return nil, errors.New("a list is not described here")
	}
	list = slices.Clone(list)
	for i := range list {
		list[i], err = complete(schema.Items.Value, list[i])
		if err != nil {
			return nil, err
		}
	}
	return list, nil
}

func completeObject(schema *openapi3.Schema, fields object) (_ any, err error) {
	fields = maps.Clone(fields)
	for _, name := range schema.Required {
		if _, has := fields[name]; !has {
			fields[name] = placeholder(schema.Properties[name].Value)
		}
	}
	for name, field := range fields {
		if schema.Properties[name] == nil {
			return nil, fmt.Errorf("the field %s is not described", name)
		}
		fields[name], err = complete(schema.Properties[name].Value, field)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return fields, nil
}

func placeholder(schema *openapi3.Schema) any {
	switch {
	case schema.Nullable:
		return nil
	case len(schema.Enum) > 0:
		return schema.Enum[0]
	case schema.Type.Is("array"):
		return []any{}
	case schema.Type.Is("boolean"):
		return false
	case schema.Type.Is("integer"), schema.Type.Is("number"):
		return 0
	case schema.Format == "date-time":
		return "2020-01-01T00:00:00Z"
	case schema.Type.Is("string"):
		return "https://example.com/not-modelled"
	}
	return object{}
}

func asDecoded(value any) (decoded any) {
	_ = json.Unmarshal(encode(value), &decoded)
	return decoded
}
