package config_test

import (
	"os"
	"reflect"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
)

func page(t *testing.T, name string) string {
	text, err := os.ReadFile("../../../docs/" + name)
	require.NoError(t, err)
	return string(text)
}

func TestManualHasEveryKey(t *testing.T) {
	manual := page(t, "configuration.md")
	var walk func(reflect.Type)
	walk = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Map, reflect.Slice, reflect.Pointer:
			walk(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				if key := field.Tag.Get("yaml"); key != "" && key != "-" {
					assert.True(t, regexp.MustCompile("[`.]"+key+"[`.]").MatchString(manual), "%s.%s is not in the manual", typ.Name(), key)
					walk(field.Type)
				}
			}
		}
	}
	walk(reflect.TypeFor[config.Config]())
}

func TestManualsExamplesLoad(t *testing.T) {
	for _, name := range []string{"configuration.md", "models.md"} {
		examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page(t, name), -1)
		require.NotEmpty(t, examples)
		for _, example := range examples {
			parse(t, example[1])
		}
	}
}
