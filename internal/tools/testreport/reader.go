package testreport

import (
	"bytes"
	"cmp"
	"io"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

const (
	maxLine   = 1 << 20
	maxReport = 64 << 20
	maxTests  = 1_000_000
	maxName   = 500
)

// The parts of a reporting script's output, each after a separator line.
const (
	inOutput = iota
	inJUnit
	inJSON
)

// reader takes a command's output as it comes.
type reader struct {
	separator string
	part      int
	line      []byte
	// output is for people: of go test's events it has only what failing tests and packages printed.
	output tool.Tail

	tests     map[string]Result
	xml, json []byte
	// sawReport means that a report was read, even one of no tests.
	sawReport, ranNothing bool

	golang   goReport
	unittest unittestReport
	text     *textReport
}

func newReader(separator string) *reader {
	return &reader{
		separator: separator, tests: map[string]Result{}, text: newTextReport(),
		golang: goReport{running: map[string]*tool.Tail{}, explained: map[string]bool{}}, unittest: unittestReport{tests: map[string]Result{}},
	}
}

func (r *reader) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		r.line = append(r.line, piece...)
		if piece[len(piece)-1] == '\n' || len(r.line) > maxLine {
			r.readLine(r.line)
			r.line = r.line[:0]
		}
	}
	return len(p), nil
}

var (
	noTests     = lazyregexp.New(`^(Ran 0 tests in |(#|ℹ) tests 0\s|No tests (were )?found|go: warning: "\S+" matched no packages)`)
	unittestRan = lazyregexp.New(`^Ran \d+ tests? in `)
)

func (r *reader) readLine(line []byte) {
	switch {
	case r.separator != "" && string(bytes.TrimSpace(line)) == r.separator:
		if r.part == inOutput { // The script put a line end before the separator.
			printed := strings.TrimSuffix(r.output.Kept(), "\n")
			r.output = tool.Tail{}
			_, _ = io.WriteString(&r.output, printed)
		}
		r.part++
	case r.part >= inJSON:
		r.json = appendBounded(r.json, line)
	case r.part == inJUnit:
		r.xml = appendBounded(r.xml, line)
	case bytes.HasPrefix(line, []byte(`{"`)) && r.readGoEvent(line):
	default:
		if len(r.xml) > 0 || bytes.Contains(line, []byte("<testsuite")) {
			r.xml = appendBounded(r.xml, line)
		}
		_, _ = r.output.Write(line)
		r.ranNothing = r.ranNothing || noTests().Match(line)
		r.text.readLine(line)
		r.unittest.readLine(line)
		if unittestRan().Match(line) { // Only now is it sure that those lines were unittest's.
			r.recordAll(r.unittest.tests)
		}
	}
}

func appendBounded(report, line []byte) []byte {
	if len(report) >= maxReport {
		return report
	}
	return append(report, line...)
}

func (r *reader) record(name string, result Result) {
	name = tool.Clean(name[:min(len(name), maxName)])
	if result.Outcome > r.tests[name].Outcome && len(r.tests) < maxTests {
		r.tests[name] = result
	}
}

func (r *reader) recordAll(tests map[string]Result) {
	for name, result := range tests {
		r.record(name, result)
	}
}

func (r *reader) finish(exitCode int) *Run {
	r.readLine(r.line)
	r.readJUnit(r.xml)
	r.readJSON(r.json)
	r.finishGo()
	run := &Run{Tests: r.tests, ExitCode: exitCode, Output: tailOf(&r.output), StoppedEarly: tool.Clean(cmp.Or(r.golang.crash, r.text.stoppedEarly))}
	if len(r.tests) == 0 {
		run.Unnamed = r.text.ran
	}
	r.recordAll(r.text.tests)
	switch {
	case r.separator != "" && r.part == inOutput:
		run.StoppedEarly = "it was stopped at a limit of the sandbox"
	case r.text.cargo.running:
		run.StoppedEarly = "a test ended its process"
	}
	const nothingCollected = 5 // From pytest and unittest.
	foundNone := len(r.tests) == 0 && (r.sawReport || r.ranNothing)
	switch {
	case foundNone && (exitCode == 0 || exitCode == nothingCollected):
	case exitCode != 0 && len(run.Failing()) == 0:
		r.record(WholeCommand, Result{Outcome: Failed, Group: true})
	case len(r.tests) == 0:
		r.record(WholeCommand, Result{Outcome: Passed, Group: true})
	}
	return run
}
