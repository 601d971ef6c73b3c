package repeats_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/piharness/pi-harness/internal/tools/repeats"
)

var traceback = "Traceback:\n" + strings.Repeat("a", 90) + "\n" + strings.Repeat("b", 90) + "\n" + strings.Repeat("c", 90) + "\n"

func TestARepeatedBlockIsShownOnceAndWhatDiffersStays(t *testing.T) {
	text := "FAIL one\n" + traceback + "E 1\nFAIL two\n" + traceback + "E 2"
	assert.Equal(t, "FAIL one\n"+traceback+"E 1\nFAIL two\nTraceback:\n[3 more lines, the same as above.]\nE 2", repeats.Strip(text))
}

func TestALoopIsShownOnce(t *testing.T) {
	assert.Equal(t, "f()\ng()\nf()\n[99997 more lines, the same as above.]\noverflow\n", repeats.Strip(strings.Repeat("f()\ng()\n", 50_000)+"overflow\n"))
}

func TestShortRepeatsAndLinesThatDifferAreKept(t *testing.T) {
	var text strings.Builder
	for i := range 100 {
		fmt.Fprintf(&text, "case %d\n\t}\n}\n\n", i)
	}
	for _, same := range []string{"", "\n", "a\na", text.String()} {
		assert.Equal(t, same, repeats.Strip(same))
	}
}

func TestEachPrivateKeyKeepsTheLineThatItIsRecognisedBy(t *testing.T) {
	const begin = "-----BEGIN " + "PRIVATE KEY-----\n"
	assert.Contains(t, repeats.Strip(traceback+begin+"first\n"+traceback+begin+"second\n"), begin+"second\n")
}
