package verify

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// compareSuite runs the suite on the result and on the base. If the result looks worse it runs each once more, and
// what does not repeat is flaky.
func compareSuite(ctx context.Context, open Opener, command, base, result string) (*harnessv1.SuiteReport, error) {
	after, err := runSuite(ctx, open, command, result, false)
	if err != nil {
		return nil, err
	}
	before := after
	if base != result {
		if before, err = runSuite(ctx, open, command, base, false); err != nil {
			return nil, err
		}
	}
	suspects := slices.DeleteFunc(namesIn(before, after), func(name string) bool { return !worse(before, after, name) })
	var flaky []string
	acquit := func(cleared func(name string) bool) {
		suspects = slices.DeleteFunc(suspects, func(name string) bool {
			if cleared(name) {
				flaky = append(flaky, name)
			}
			return cleared(name)
		})
	}
	latest := after
	if len(suspects) > 0 {
		if latest, err = runSuite(ctx, open, command, result, true); err != nil {
			return nil, err
		}
		acquit(func(name string) bool { return latest.mends(after, name) })
	}
	if len(suspects) > 0 {
		again, err := runSuite(ctx, open, command, base, true)
		if err != nil {
			return nil, err
		}
		// A base run that broke off proves nothing about the tests that it did not reach.
		acquit(func(name string) bool {
			return !worse(again, after, name) && (again.tests[name].outcome != absent || !again.brokeOff(before))
		})
	}

	report := &harnessv1.SuiteReport{Command: command, Output: after.output.String(), Passing: max(after.passing(), latest.passing())}
	for _, name := range suspects {
		switch after.tests[name].outcome {
		case failed:
			report.NewlyFailing = append(report.NewlyFailing, name)
		case skipped:
			report.NewlySkipped = append(report.NewlySkipped, name)
		default:
			report.Removed = append(report.Removed, name)
		}
	}
	if after.unexcused && len(report.NewlyFailing) > 0 {
		report.Removed = nil // It may not have reached them.
	}
	lost := min(before.text.ran, before.ran()-max(after.ran(), latest.ran()))
	if lost > 0 && len(suspects) == 0 && !latest.anyFailed() {
		name := fmt.Sprintf("(%d of %d tests, by the suite's totals)", lost, before.text.ran)
		suspects, report.Removed = []string{name}, []string{name}
	}
	for _, name := range namesIn(after) {
		if after.tests[name].outcome == failed && before.tests[name].outcome == failed {
			report.AlreadyFailing = append(report.AlreadyFailing, name)
		}
	}
	slices.Sort(flaky)
	report.Flaky = flaky
	for _, list := range []*[]string{&report.NewlyFailing, &report.NewlySkipped, &report.Removed, &report.AlreadyFailing, &report.Flaky} {
		*list = abridge(*list)
	}
	// A suite in which something fails and nothing passes vouches for nothing, even if it was so before.
	report.Passed = len(suspects) == 0 && !latest.unexcused && (report.Passing > 0 || !after.anyFailed())
	return report, nil
}

func namesIn(runs ...*suiteRun) []string {
	var names []string
	for _, run := range runs {
		names = slices.AppendSeq(names, maps.Keys(run.tests))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func worse(before, after *suiteRun, name string) bool {
	was, is := before.tests[name], after.tests[name]
	if is.outcome == failed {
		return was.outcome != failed
	}
	if name == wholeCommand && was.outcome == passed && len(after.tests) == 0 {
		return true // It had tests, though it did not name them, and now it finds none.
	}
	if was.script && is.outcome == absent && len(after.tests) >= len(before.tests) {
		return false // The file may now name its tests.
	}
	return is.outcome != passed && !was.group && (was.outcome == passed || was.outcome == failed)
}

var (
	goTest           = regexp.MustCompile(`(^|[\s;&(/])go\s+test(\s|$)`)
	cargoTestCommand = regexp.MustCompile(`(^|[\s;&(/])cargo\s+test(\s|$)`)
	pipe             = regexp.MustCompile(`[^|]\|[^|]`)
	shellWord        = strings.NewReplacer("'", `'\''`)
)

// suiteScript runs a command so that go test, pytest and unittest name their tests. After a line with the separator,
// it prints the JUnit files that the command wrote in the copy or under $PI_HARNESS_REPORTS.
func suiteScript(command, separator string, repeat bool) string {
	if !strings.Contains(command, "--no-fail-fast") {
		command = cargoTestCommand.ReplaceAllString(command, "${1}cargo test --no-fail-fast${2}")
	}
	if !pipe.MatchString(command) { // Whatever reads from a pipe expects the usual text.
		flags := "-json"
		if repeat {
			flags += " -count=1"
		}
		command = goTest.ReplaceAllString(command, "${1}go test "+flags+"${2}")
		command = unittestCommand.ReplaceAllString(command, "${1} -v${2}")
	}
	return fmt.Sprintf(`PI_HARNESS_REPORTS=$(mktemp -d "${TMPDIR:-/tmp}/reports.XXXXXX") || exit
export PI_HARNESS_REPORTS
export PYTEST_ADDOPTS="--junitxml='$PI_HARNESS_REPORTS/pytest.xml' --continue-on-collection-errors ${PYTEST_ADDOPTS:-}"
: >"$PI_HARNESS_REPORTS/start"
sleep 0.02
(eval '%s')
code=$?
printf '\n%%s\n' %s
find . "$PI_HARNESS_REPORTS" \( -name .git -o -name node_modules -o -name .venv \) -prune -o \
  -type f -name '*.xml' -newer "$PI_HARNESS_REPORTS/start" -exec sh -c 'grep -q "<testsuite" "$1" && cat "$1"' sh {} \; 2>/dev/null
exit $code`, shellWord.Replace(command), separator)
}

func runSuite(ctx context.Context, open Opener, command, id string, repeat bool) (*suiteRun, error) {
	files, err := open(ctx, id)
	if err != nil {
		return nil, err
	}
	defer func() { _ = files.Close() }()
	run := newSuiteRun("reports-" + rand.Text())
	if unittestCommand.MatchString(command) {
		run.unittest = &unittestReport{tests: map[string]testResult{}}
	}
	code, err := files.Run(ctx, suiteScript(command, run.separator, repeat), run)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("run the suite %q: %w", command, err)
	}
	run.finish(code)
	return run, nil
}
