// Package yamlfile reads the YAML files that people write: strictly, in any usual encoding, and with errors that name
// the line and say what to do.
package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Aliases can make a small text describe a huge or endless tree.
const (
	maxValues = 100_000
	maxDepth  = 64
)

// Either is a field that is written as a single value or as a mapping. Form returns a pointer to where that form goes.
type Either interface{ Form(single bool) any }

// A Decoder fills a struct by its yaml tags. Keys that the text leaves out keep their values.
type Decoder struct {
	// Expand replaces ${VAR} and ${VAR:-default} in values from the environment.
	Expand bool
	// MayBeUnset reports whether the text at a path can do without its variable. It may be nil.
	MayBeUnset func(path string) bool
	// Allowed, if set, lists the top-level keys of a file that is not the operator's.
	Allowed []string
	// Partial skips top-level keys that the struct lacks.
	Partial bool
	// Limit is the most bytes of text. The default is MaxBytes.
	Limit int

	// Decode sets the next three: each key's line by its path, the variables that it read, and the name of each
	// variable that had no value by the path that needed it.
	Lines     map[string]int
	Variables []string
	Unset     map[string]string

	references references
	// source holds the text's lines, if it has a "!".
	source        [][]rune
	values, bytes int
	// untyped counts the enclosing values of type any.
	untyped int
}

// Unmarshal decodes the text of the file called name, with no options.
func Unmarshal(name string, raw []byte, into any) error {
	var d Decoder
	if err := d.Decode(raw, into); err != nil {
		return d.Locate(name, err)
	}
	return nil
}

// Decode fills the struct that into points to.
func (d *Decoder) Decode(raw []byte, into any) error {
	d.Lines, d.Unset, d.Limit = map[string]int{}, map[string]string{}, cmp.Or(d.Limit, MaxBytes)
	text, err := Text(raw, d.Limit)
	if err != nil {
		return err
	}
	if d.Expand {
		text = d.references.hide(text)
	}
	if strings.Contains(text, "!") {
		// These end a line for the YAML parser too.
		breaks := strings.NewReplacer("\u0085", "\n", "\u2028", "\n", "\u2029", "\n")
		for line := range strings.Lines(breaks.Replace(text)) {
			d.source = append(d.source, []rune(line))
		}
	}
	documents := yaml.NewDecoder(strings.NewReader(text))
	for seen := false; ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("is not valid YAML (%s); check the indentation and quoting there", strings.TrimPrefix(err.Error(), "yaml: "))
		case len(document.Content) == 0 || isNull(document.Content[0]):
			continue
		case seen:
			return at(&document, "", "a second YAML document begins; remove the --- line")
		}
		seen = true
		if err := d.decode(document.Content[0], reflect.ValueOf(into).Elem(), "", 0); err != nil {
			return err
		}
	}
}

func at(n *yaml.Node, path, format string, args ...any) error {
	return &problem{path: path, line: n.Line, text: fmt.Sprintf(format, args...)}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// enter follows an alias and counts the work done.
func (d *Decoder) enter(n *yaml.Node, path string, depth int) (*yaml.Node, error) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	d.values++
	d.bytes += len(n.Value) + len(path)
	if d.values > max(maxValues, d.Limit/100) || d.bytes/8 > d.Limit || depth > maxDepth {
		return nil, at(n, "", "the file holds too many values or nests too deeply; use fewer aliases")
	}
	return n, nil
}

func (d *Decoder) decode(n *yaml.Node, v reflect.Value, path string, depth int) error {
	n, err := d.enter(n, path, depth)
	if err != nil || isNull(n) {
		return err
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if either, ok := reflect.TypeAssert[Either](v.Addr()); ok {
		v = reflect.ValueOf(either.Form(n.Kind == yaml.ScalarNode)).Elem()
	}
	switch v.Kind() {
	case reflect.Struct, reflect.Map:
		return d.mapping(n, v, path, depth)
	case reflect.Slice:
		if n.Kind != yaml.SequenceNode {
			return at(n, path, "must be a list, such as [a, b]")
		}
		v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
		for i, item := range n.Content {
			path := fmt.Sprintf("%s[%d]", path, i)
			d.Lines[path] = item.Line
			if err := d.decode(item, v.Index(i), path, depth+1); err != nil {
				return err
			}
		}
		return nil
	case reflect.Interface:
		free := reflect.New(freeType(n)).Elem()
		d.untyped++
		err := d.decode(n, free, path, depth)
		d.untyped--
		v.Set(free)
		return err
	default:
		return d.scalar(n, v, path)
	}
}

// freeType is the Go type of a value inside a JSON Schema.
func freeType(n *yaml.Node) reflect.Type {
	switch n.ShortTag() {
	case "!!map":
		return reflect.TypeFor[map[string]any]()
	case "!!seq":
		return reflect.TypeFor[[]any]()
	case "!!int", "!!float":
		return reflect.TypeFor[float64]()
	case "!!bool":
		return reflect.TypeFor[bool]()
	default:
		return reflect.TypeFor[string]()
	}
}

func (d *Decoder) mapping(n *yaml.Node, v reflect.Value, path string, depth int) error {
	if n.Kind != yaml.MappingNode {
		if path == "" {
			return at(n, "", "the file must hold `key: value` lines")
		}
		return at(n, path, "must hold `key: value` pairs")
	}
	if v.Kind() == reflect.Map && v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	if err := d.merges(n, v, path, depth); err != nil {
		return err
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].ShortTag() == "!!merge" {
			continue
		}
		var key string
		if err := d.decode(pair[0], reflect.ValueOf(&key).Elem(), path, depth); err != nil {
			return err
		}
		child := strings.TrimPrefix(path+"."+key, ".")
		if seen[key] {
			return at(pair[0], child, "is given twice; keep one")
		}
		seen[key] = true
		if !isNull(pair[1]) {
			d.Lines[child] = pair[0].Line
		}
		var value reflect.Value
		var err error
		if v.Kind() == reflect.Map {
			value = reflect.New(v.Type().Elem()).Elem()
		} else {
			value, err = d.field(pair[0], v, path, key)
		}
		if err != nil {
			return err
		}
		if !value.IsValid() {
			continue
		}
		if err := d.decode(pair[1], value, child, depth+1); err != nil {
			return err
		}
		if v.Kind() == reflect.Map {
			v.SetMapIndex(reflect.ValueOf(key), value)
		}
	}
	return nil
}

// merges applies a mapping's `<<` keys. The first source wins, and the mapping's own keys win over all.
func (d *Decoder) merges(n *yaml.Node, v reflect.Value, path string, depth int) error {
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].ShortTag() != "!!merge" {
			continue
		}
		sources := pair[1:]
		if pair[1].Kind == yaml.SequenceNode {
			sources = pair[1].Content
		}
		for _, source := range slices.Backward(sources) {
			if err := d.decode(source, v, path, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// field returns the zero Value for a key that is to be skipped.
func (d *Decoder) field(n *yaml.Node, v reflect.Value, path, key string) (reflect.Value, error) {
	fields := map[string]int{}
	for i := range v.NumField() {
		if tag := v.Type().Field(i).Tag.Get("yaml"); tag != "" && tag != "-" {
			fields[tag] = i
		}
	}
	index, known := fields[key]
	choices := slices.Sorted(maps.Keys(fields))
	if path == "" && d.Allowed != nil {
		choices = d.Allowed
	}
	switch {
	case !known && path == "" && d.Partial:
		return reflect.Value{}, nil
	case !known && path == "":
		return v, at(n, "", "unknown key %q; %s", key, Suggest(key, choices))
	case !known:
		return v, at(n, "", "unknown key %q in %s; %s", key, path, Suggest(key, choices))
	case !slices.Contains(choices, key):
		return v, at(n, key, "can be set only in the operator's harness.yaml; move it there")
	}
	return v.Field(index), nil
}

func (d *Decoder) scalar(n *yaml.Node, v reflect.Value, path string) error {
	if n.Kind != yaml.ScalarNode {
		return at(n, path, "must be a single value; put it in quotes if it contains \": \" or starts with a bracket")
	}
	if d.tagged(n) {
		return at(n, path, "starts with \"!\"; put it in quotes")
	}
	text, read, unset := d.references.expand(n.Value)
	d.Variables = append(d.Variables, read...)
	switch {
	case unset == "":
	case v.Kind() == reflect.String && d.MayBeUnset != nil && d.MayBeUnset(path):
		d.Unset[path] = unset
	default:
		return at(n, path, "needs the variable %[1]s, which is not set; set it, give a default as ${%[1]s:-value}, or write $${%[1]s} to keep the text", unset)
	}
	if v.Kind() == reflect.String {
		v.SetString(text)
		return nil
	}
	if want := setScalar(v, strings.TrimSpace(text)); want != "" {
		return at(n, path, "must be %s", want)
	}
	if v.CanInt() && v.Int() < 0 || v.CanFloat() && v.Float() < 0 && d.untyped == 0 {
		return at(n, path, "must not be negative")
	}
	return nil
}

// tagged reports whether a value starts with "!". YAML reads that as a tag and drops it without a trace,
// which would invert a check such as `! grep -q TODO`.
func (d *Decoder) tagged(n *yaml.Node) bool {
	if n.Line < 1 || n.Line > len(d.source) || n.Column < 1 || n.Column > len(d.source[n.Line-1]) {
		return false
	}
	rest := d.source[n.Line-1][n.Column-1:]
	if n.Anchor != "" {
		rest = rest[min(len(n.Anchor)+len("& "), len(rest)):]
	}
	return len(rest) > 0 && rest[0] == '!' && (len(rest) == 1 || rest[1] != '!')
}

// setScalar stores text in v, or says what it should have been.
func setScalar(v reflect.Value, text string) (want string) {
	if v.Type() == reflect.TypeFor[time.Duration]() {
		duration, err := parseDuration(text)
		if err != nil {
			return "a duration such as 90s, 30m, 2h or 7d"
		}
		v.SetInt(int64(duration))
		return ""
	}
	if v.Kind() == reflect.Bool {
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			v.SetBool(true)
		case "false", "no", "off":
			v.SetBool(false)
		default:
			return "true or false"
		}
		return ""
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	switch {
	case err != nil || math.IsNaN(number) || math.IsInf(number, 0):
		return "a number, with no unit or commas"
	case v.CanFloat():
		v.SetFloat(number)
	case number != math.Trunc(number):
		return "a whole number"
	case math.Abs(number) > 1<<53 || v.OverflowInt(int64(number)):
		return "a smaller number"
	default:
		v.SetInt(int64(number))
	}
	return ""
}

// parseDuration is time.ParseDuration with whole days too.
func parseDuration(text string) (time.Duration, error) {
	if digits, ok := strings.CutSuffix(text, "d"); ok {
		days, err := strconv.ParseUint(digits, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err
	}
	return time.ParseDuration(text)
}
