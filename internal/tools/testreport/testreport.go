// Package testreport runs a test command so that its runners name their tests, and reads what they report.
package testreport

import (
	"context"
	"crypto/rand"
	"io"
	"maps"
	"slices"
	"time"
)

// WholeCommand is the name under which a command's exit code is recorded when no test accounts for it.
const WholeCommand = "(the command's exit code)"

// Outcome is what became of a test. When a name is reported twice, the higher value wins.
type Outcome int

// The outcomes. Absent is that of a test that the run did not report.
const (
	Absent Outcome = iota
	Skipped
	Passed
	Failed
)

func (o Outcome) String() string { return [...]string{"absent", "skipped", "passed", "failed"}[o] }

// Result is one entry of a report.
type Result struct {
	Outcome Outcome
	// Group marks an entry that is not a single test, such as a package that does not compile.
	Group bool `json:",omitempty"`
	// Script marks a file that is listed as a test for as long as it names none.
	Script bool `json:",omitempty"`
}

// Run is what one run of a command showed.
type Run struct {
	Tests    map[string]Result
	ExitCode int
	// Output is the end of what the command printed for people. It is valid UTF-8 with no NUL.
	Output   string
	Duration time.Duration
	// Unnamed counts the tests that ran according to the totals of runners that named none.
	Unnamed int
	// StoppedEarly says what kept some tests from running, if the output shows that something did.
	StoppedEarly string
}

// Names returns the sorted names of the entries that match.
func (r *Run) Names(matches func(Result) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Tests)), func(name string) bool { return !matches(r.Tests[name]) })
}

// Failing returns the names of the entries that failed.
func (r *Run) Failing() []string {
	return r.Names(func(result Result) bool { return result.Outcome == Failed })
}

// Passing returns the names of the tests that passed. A command that succeeds and names none counts as one.
func (r *Run) Passing() []string {
	return r.Names(func(result Result) bool { return result.Outcome == Passed })
}

// Options adjust one run.
type Options struct {
	// Plain runs the command exactly as written. Only tests that its ordinary output names are reported.
	Plain bool
	// Fresh bypasses a runner's cache of results.
	Fresh bool
	// Only lists the test files of interest, relative to the working folder. Runners that can select by file skip the rest.
	Only []string
}

// Shell runs a bash script with a writable $TMPDIR, writes all that it prints to output, and returns its exit code.
// The script is a wrapper that runs command, or is the command itself.
type Shell func(ctx context.Context, command, script string, output io.Writer) (exitCode int, err error)

// Collect runs a command and reads its reports. A failing command is a result; the error is the shell's or the context's.
func Collect(ctx context.Context, shell Shell, command string, options Options) (*Run, error) {
	script, separator := command, ""
	calls, err := Parse(command)
	if err == nil && !options.Plain { // A syntax error is left for the shell to explain.
		separator = "reports-" + rand.Text()
		script = reportingScript(withReportFlags(command, calls, options), separator, onlyFiles(calls, options))
	}
	reader := newReader(separator)
	started := time.Now()
	code, err := shell(ctx, command, script, reader)
	if ctx.Err() != nil {
		return nil, ctx.Err() // A command that was killed has not failed.
	}
	if err != nil {
		return nil, err
	}
	run := reader.finish(code)
	// Maven was told to go on after a failed test, and then exits with 0.
	if separator != "" && code == 0 && len(run.Failing()) > 0 && slices.ContainsFunc(calls, func(call Call) bool { return call.Runner() == "mvn" }) {
		run.ExitCode = 1
	}
	run.Duration = time.Since(started)
	return run, nil
}
