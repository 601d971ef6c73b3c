package verify

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"io"
	"regexp"
	"strings"
)

const (
	maxLine   = 1 << 20
	maxReport = 64 << 20
	maxTests  = 1_000_000
	maxName   = 500

	// wholeCommand stands for the suite's exit code where no test accounts for it.
	wholeCommand = "(the suite's exit code)"
)

// An outcome outranks those before it when a name is reported twice.
type outcome int

const (
	absent outcome = iota
	skipped
	passed
	failed
)

type testResult struct {
	outcome outcome
	// group marks a failure of no one test, such as a package that does not compile. Once it is mended it is not listed.
	group bool
	// script marks a file that is listed as a test for as long as it names none.
	script bool
}

// suiteRun reads a suite's output as it comes: go test's JSON events, JUnit XML, and runners' own text.
type suiteRun struct {
	separator string
	tests     map[string]testResult
	// output is for people: of go test's events it has only what failing tests and packages printed.
	output tail

	line []byte
	xml  []byte
	// inXML is set from the first sign of JUnit, and collected once the command's own output has ended.
	inXML, collected bool
	// structured means that a report was read, even one of no tests.
	structured bool
	ranNothing bool
	running    map[string]*tail
	explained  map[string]bool // The Go packages in which a test failed.
	// unittest is nil unless the command runs that.
	unittest *unittestReport
	text     *textReport
	// unexcused means that the command failed, and only its text says why. That text may be of just one of its parts.
	unexcused bool
}

func newSuiteRun(separator string) *suiteRun {
	return &suiteRun{separator: separator, text: newTextReport(), tests: map[string]testResult{}, running: map[string]*tail{}, explained: map[string]bool{}}
}

func (r *suiteRun) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		if r.line = append(r.line, part...); part[len(part)-1] == '\n' || len(r.line) > maxLine {
			r.readLine(r.line)
			r.line = r.line[:0]
		}
	}
	return len(p), nil
}

var noTests = regexp.MustCompile(`^(Ran 0 tests in |(#|ℹ) tests 0\s|No tests found|go: warning: "\S+" matched no packages)`)

func (r *suiteRun) readLine(line []byte) {
	if string(bytes.TrimSpace(line)) == r.separator {
		r.collected, r.inXML = true, true
		return
	}
	if !r.collected && bytes.HasPrefix(line, []byte(`{"`)) && r.readGoEvent(line) {
		return
	}
	if r.inXML = r.inXML || bytes.Contains(line, []byte("<testsuite")); r.inXML && len(r.xml) < maxReport {
		r.xml = append(r.xml, line...)
	}
	if !r.collected {
		_, _ = r.output.Write(line)
		r.ranNothing = r.ranNothing || noTests.Match(line)
		r.text.readLine(line)
		if r.unittest != nil {
			r.unittest.readLine(line)
		}
	}
}

func (r *suiteRun) record(name string, result testResult) {
	name = printable(name[:min(len(name), maxName)])
	if result.outcome > r.tests[name].outcome && len(r.tests) < maxTests {
		r.tests[name] = result
	}
}

func (r *suiteRun) readGoEvent(line []byte) bool {
	var event struct{ Action, Package, ImportPath, Test, Output string }
	if json.Unmarshal(line, &event) != nil || event.Action == "" || event.Package+event.ImportPath == "" {
		return false
	}
	r.structured = true
	if event.Test == "" {
		_, _ = io.WriteString(&r.output, event.Output)
		if event.Action == "fail" && !r.explained[event.Package] {
			r.record(event.Package, testResult{outcome: failed, group: true})
		}
		return true
	}
	name := event.Package + "." + event.Test
	printed := r.running[name]
	switch result := map[string]outcome{"pass": passed, "fail": failed, "skip": skipped}[event.Action]; {
	case event.Action == "run" && len(r.running) < maxTests && !strings.HasPrefix(event.Test, "Benchmark"):
		r.running[name] = &tail{}
	case result != absent:
		r.record(name, testResult{outcome: result})
		delete(r.running, name)
		if result == failed {
			if r.explained[event.Package] = true; printed != nil {
				_, _ = r.output.Write(printed.data)
			}
		}
	case printed != nil:
		_, _ = io.WriteString(printed, event.Output)
	}
	return true
}

type junitSuite struct {
	Suites []junitSuite `xml:"testsuite"`
	Cases  []struct {
		Class   string    `xml:"classname,attr"`
		Name    string    `xml:"name,attr"`
		Failure *struct{} `xml:"failure"`
		Error   *struct{} `xml:"error"`
		Skipped *struct{} `xml:"skipped"`
	} `xml:"testcase"`
	Name string `xml:"name,attr"`
}

// readJUnit reads any number of documents, with other text among them. One that is malformed is passed over.
func (r *suiteRun) readJUnit(data []byte) {
	data = bytes.Map(dropControl, data)
	for {
		start := bytes.Index(data, []byte("<testsuite"))
		if start < 0 {
			return
		}
		decoder := xml.NewDecoder(bytes.NewReader(data[start:]))
		var suite junitSuite
		if decoder.Decode(&suite) == nil {
			r.structured = true
			r.recordJUnit(suite)
		}
		data = data[start+max(1, int(decoder.InputOffset())):]
	}
}

func (r *suiteRun) recordJUnit(suite junitSuite) {
	for _, inner := range suite.Suites {
		r.recordJUnit(inner)
	}
	for _, test := range suite.Cases {
		result := testResult{outcome: passed}
		if test.Failure != nil || test.Error != nil {
			// This is how pytest reports a file that it cannot import.
			result = testResult{outcome: failed, group: test.Class == "" && test.Error != nil}
		} else if test.Skipped != nil {
			result.outcome = skipped
		}
		r.record(strings.TrimPrefix(cmp.Or(test.Class, suite.Name)+"."+test.Name, "."), result)
	}
}

// dropControl drops what XML forbids and test runners write anyway, such as colour codes. Bytes that are not UTF-8
// come out of bytes.Map as U+FFFD.
func dropControl(r rune) rune {
	if r < ' ' && r != '\n' && r != '\t' || r == 0xfffe || r == 0xffff {
		return -1
	}
	return r
}

func (r *suiteRun) finish(exitCode int) {
	r.readLine(r.line)
	r.readJUnit(r.xml)
	if r.unittest != nil {
		for name, result := range r.unittest.tests {
			r.record(name, result)
		}
	}
	for name, printed := range r.running { // Its process died or was stopped.
		r.record(name, testResult{outcome: failed})
		_, _ = r.output.Write(printed.data)
	}
	if len(r.tests) > 0 {
		r.text = newTextReport()
	}
	for name, result := range r.text.tests {
		r.record(name, result)
		r.unexcused = exitCode != 0
	}
	const nothingCollected = 5 // From pytest and unittest.
	foundNone := len(r.tests) == 0 && (r.structured || r.ranNothing)
	switch {
	case foundNone && (exitCode == 0 || exitCode == nothingCollected):
	case exitCode != 0 && !r.anyFailed():
		r.record(wholeCommand, testResult{outcome: failed, group: true})
	case len(r.tests) == 0:
		r.record(wholeCommand, testResult{outcome: passed, group: true})
	}
}

func (r *suiteRun) count(matches func(testResult) bool) (n int32) {
	for _, test := range r.tests {
		if matches(test) {
			n++
		}
	}
	return n
}

// passing counts a command that succeeds without naming its tests as one.
func (r *suiteRun) passing() int32 {
	return r.count(func(test testResult) bool { return test.outcome == passed })
}

// ran adds the tests that it names to those of its totals, since one command may start several runners.
func (r *suiteRun) ran() int {
	return r.text.ran + int(r.count(func(test testResult) bool { return test.outcome >= passed && !test.group }))
}

func (r *suiteRun) anyFailed() bool {
	return r.count(func(test testResult) bool { return test.outcome == failed }) > 0
}

// mends reports whether name, which went wrong in another run of the same files, is well in this one.
func (r *suiteRun) mends(other *suiteRun, name string) bool {
	result := r.tests[name].outcome
	return result == passed || result == absent && other.tests[name].group && !r.brokeOff(other)
}

// brokeOff reports whether something failed in this run that did not in another, and may have cut it short.
func (r *suiteRun) brokeOff(other *suiteRun) bool {
	for name, test := range r.tests {
		if test.outcome == failed && other.tests[name].outcome != failed {
			return true
		}
	}
	return false
}
