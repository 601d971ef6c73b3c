package verify

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestATestIsKnownByItsFunctionOrElseByItsWholeName(t *testing.T) {
	for name, want := range map[string]string{
		"pkg/sub.TestA/case (1)":          "TestA",
		"tests.test_a.test_b[1.5-f(x)]":   "test_b",
		"a.py::test_b":                    "test_b",
		"org.Sums.adds()":                 "adds",
		"org.Sums.adds(int, int)[2]":      "adds",
		"parse() keeps spaces":            "parse() keeps spaces",
		"parse() keeps spaces (and tabs)": "parse() keeps spaces (and tabs)",
		"req.get(name) ignores case":      "req.get(name) ignores case",
		"list[0] is the head":             "list[0] is the head",
	} {
		assert.Equal(t, want, shortName(name))
	}
	assert.True(t, namedIn(`Make "parse() keeps spaces" pass.`, "parse() keeps spaces"))
}
