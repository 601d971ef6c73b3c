package testreport

import (
	"github.com/piharness/pi-harness/internal/tools/repeats"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

const tailSize = 8 << 10

// tailOf returns as much of the output's end as fits in about tailSize once its repeats are stripped.
func tailOf(output *tool.Tail) string {
	// The cut is made first, so that what a repeat refers to is always shown.
	for size := 8 * tailSize; ; size /= 2 {
		text := repeats.Strip(output.Last(size))
		if len(text) <= tailSize || size == tailSize {
			return text
		}
	}
}
