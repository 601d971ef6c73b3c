package tool

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Args are a call's arguments. Numbers are json.Number, so that long ids keep their digits.
type Args map[string]any

// String returns a string argument, or "".
func (a Args) String(name string) string {
	s, _ := a[name].(string)
	return s
}

// Bool returns a boolean argument, or false.
func (a Args) Bool(name string) bool {
	b, _ := a[name].(bool)
	return b
}

// Number returns a numeric argument, or fallback.
func (a Args) Number(name string, fallback float64) float64 {
	n, ok := a[name].(json.Number)
	if !ok {
		return fallback
	}
	f, _ := n.Float64() // out of range gives an infinity, which is the nearest value
	return f
}

// Int returns a numeric argument rounded towards zero and held within 32 bits, or fallback.
func (a Args) Int(name string, fallback int) int {
	return int(max(min(a.Number(name, float64(fallback)), math.MaxInt32), math.MinInt32))
}

// Strings returns a list argument's strings.
func (a Args) Strings(name string) []string {
	items, _ := a[name].([]any)
	var list []string
	for _, item := range items {
		if s, ok := item.(string); ok {
			list = append(list, s)
		}
	}
	return list
}

// JSON returns the arguments in one canonical form.
func (a Args) JSON() string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(a) // decoded JSON always encodes
	return strings.TrimSuffix(text.String(), "\n")
}

// Parse decodes, coerces and validates a model's arguments. Its error is written for the model.
func (t *Tool[E]) Parse(text string) (Args, error) {
	if strings.TrimSpace(text) == "" {
		text = "{}"
	}
	value, err := decode(text)
	if err != nil {
		return nil, fmt.Errorf("the arguments of %s are not valid JSON: %w", t.Name, err)
	}
	args, ok := decodeAs[map[string]any](value)
	if !ok {
		return nil, fmt.Errorf("the arguments of %s must be a JSON object", t.Name)
	}
	t.coerceFields(args, t.shape)
	if err := t.checkFields(args, t.shape, t.Name); err != nil {
		return nil, err
	}
	if t.Repair != nil {
		t.Repair(args)
	}
	if t.schema == nil {
		return args, nil
	}
	if err := t.schema.Validate(args); err != nil {
		return nil, fmt.Errorf("invalid arguments for %s: %s", t.Name, explain(err))
	}
	return args, nil
}

func decode(text string) (any, error) {
	value, err := decodeStrictly(text)
	if err != nil {
		return decodeStrictly(escapeControls(text))
	}
	return value, nil
}

func decodeStrictly(text string) (any, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	if int(decoder.InputOffset()) < len(text) {
		if _, err := decoder.Token(); err != io.EOF {
			return nil, errors.New("text follows the first value")
		}
	}
	return value, nil
}

// explain drops the validator's heading, which names the schema's location and not the mistake.
func explain(err error) string {
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok || len(invalid.Causes) == 0 {
		return err.Error()
	}
	var causes []string
	for _, cause := range invalid.Causes {
		causes = append(causes, strings.TrimPrefix(cause.Error(), "at '': "))
	}
	slices.Sort(causes)
	return strings.Join(causes, "; ")
}
