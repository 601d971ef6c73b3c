package testreport

import (
	"bytes"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

var (
	// What a class's set-up printed may come before a test's name, and a docstring or the test's own output after it.
	unittestStart   = lazyregexp.New(`(test\w*) \(([\w.]+)\)(?: \.\.\. |$)`)
	unittestEnd     = lazyregexp.New(`(?:^| \.\.\. )(?:ok|FAIL|ERROR|(expected failure|skipped ['"].*))$`)
	unittestFailure = lazyregexp.New(`^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+) \(([\w.]+)\)`)
)

// unittestReport reads what `python -m unittest -v` prints, since it has no other report.
type unittestReport struct {
	tests map[string]Result
	// current is the test that has started and not ended.
	current string
}

func (u *unittestReport) readLine(line []byte) {
	line = bytes.TrimRight(line, "\r\n")
	// Failures are taken from the list at the end, which no test's output interrupts.
	if match := unittestFailure().FindSubmatch(line); match != nil {
		name := unittestName(match)
		known, started := u.tests[name]
		u.set(name, Result{Outcome: Failed, Group: !started || known.Group})
		return
	}
	// The loader stands in for a file that it cannot import.
	if match := unittestStart().FindSubmatch(line); match != nil && !bytes.HasPrefix(match[2], []byte("unittest.loader.")) {
		u.current = unittestName(match)
		u.set(u.current, Result{Outcome: Passed})
	}
	if match := unittestEnd().FindSubmatch(line); match != nil && u.current != "" {
		if len(match[1]) > 0 {
			u.set(u.current, Result{Outcome: Skipped})
		}
		u.current = ""
	}
}

func (u *unittestReport) set(name string, result Result) {
	if len(u.tests) < maxTests {
		u.tests[name] = result
	}
}

// unittestName is MODULE.CLASS.METHOD. Before Python 3.11 the method is not in the parentheses.
func unittestName(match [][]byte) string {
	method := "." + string(match[1])
	return string(bytes.TrimSuffix(match[2], []byte(method))) + method
}
