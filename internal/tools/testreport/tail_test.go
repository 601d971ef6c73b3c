package testreport

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/piharness/pi-harness/internal/tools/tool"
)

func TestRepeatsDoNotPushTheFirstFailureOutOfTheOutput(t *testing.T) {
	var output tool.Tail
	_, _ = fmt.Fprint(&output, "the cause\n", strings.Repeat("warning: the same again\n", 2500), "2 failed\n")
	assert.Equal(t, "the cause\nwarning: the same again\nwarning: the same again\n[2498 more lines, the same as above.]\n2 failed\n", tailOf(&output))
}

func TestARepeatNeverRefersToOutputThatWasCut(t *testing.T) {
	traceback := "Traceback:\n" + strings.Repeat("x", 200) + "\n  in main\nthe error\n"
	var output tool.Tail
	for i := range 2000 {
		_, _ = fmt.Fprintf(&output, "FAIL test_%d\n%s", i, traceback)
	}
	assert.Less(t, len(tailOf(&output)), tailSize+100)
	assert.Contains(t, tailOf(&output), traceback)
	assert.Contains(t, tailOf(&output), "FAIL test_1999\n")
}
