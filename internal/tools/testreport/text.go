package testreport

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

// textReport reads what runners print for people, whichever script started them: the tests that cargo, CTest and TAP name,
// and the totals of those that name none.
type textReport struct {
	tests map[string]Result
	// uses counts each name, since these runners allow one to repeat.
	uses map[string]int
	// ran is the number of tests that passed or failed, by the totals.
	ran int
	// stoppedEarly is the line with which a runner said that it gave up.
	stoppedEarly string

	cargo struct {
		target  string
		running bool
	}
	tap struct {
		begun bool
		// parents holds the open test at each depth.
		parents []string
		// blockEnd is the line that will close the details of a test.
		blockEnd string
	}
}

func newTextReport() *textReport {
	return &textReport{tests: map[string]Result{}, uses: map[string]int{}}
}

var (
	colour = lazyregexp.New(`\x1b\[[\d;]*m`)
	// These are the totals of Jest, Vitest, Mocha, Node's spec reporter and cargo.
	totals     = lazyregexp.New(`^(Tests: +\d| +Tests +\d| +\d+ (passing \(|failing$)|ℹ (pass|fail) \d+$|test result: )`)
	gaveUp     = lazyregexp.New(`^(!+ (stopping after|Interrupted|KeyboardInterrupt|_pytest.outcomes.Exit|xdist.dsession).* !+$|Bail out!|INTERNALERROR> Traceback)`)
	totalOfRan = lazyregexp.New(`(\d{1,9}) (?:pass|fail)(?:ed|ing)\b|^ℹ \w+ (\d{1,9})`)
)

func (t *textReport) readLine(raw []byte) {
	line := strings.TrimRight(string(raw), "\r\n")
	if strings.Contains(line, "\x1b") {
		line = colour().ReplaceAllString(line, "")
	}
	t.readCargo(line)
	t.readTAP(line)
	t.readCTest(line)
	if gaveUp().MatchString(line) {
		t.stoppedEarly = strings.Trim(line, "! ")
	}
	if totals().MatchString(line) {
		for _, match := range totalOfRan().FindAllStringSubmatch(line, -1) {
			n, _ := strconv.Atoi(match[1] + match[2]) // One of them is a few digits.
			t.ran += n
		}
	}
}

func (t *textReport) add(name string, result Result) {
	if len(t.tests) >= maxTests {
		return
	}
	name = strings.Clone(name[:min(len(name), maxName-20)])
	t.uses[name]++
	if t.uses[name] > 1 {
		name = fmt.Sprintf("%s (%d)", name, t.uses[name])
	}
	t.tests[name] = result
}

var (
	cargoTarget = lazyregexp.New(`^ +(?:Running .*\(.*/([^/]+)-[0-9a-f]+\)|Doc-tests (\S+))$`)
	cargoStart  = lazyregexp.New(`^running \d+ tests?$`)
	// A test's own output may come before its name, or before its outcome.
	cargoTest = lazyregexp.New(`test (\S+(?: - .+?)?) \.\.\. (.*)`)
	// A doc test is named by a line number, which any edit above it changes.
	cargoLine = lazyregexp.New(` (- )?\(line \d+\)`)
)

func (t *textReport) readCargo(line string) {
	if t.cargo.running && strings.Contains(line, "process didn't exit successfully") {
		t.cargo.running, t.stoppedEarly = false, "a test of "+strings.TrimSuffix(t.cargo.target, "::")+" ended its process"
	}
	if !t.cargo.running {
		if match := cargoTarget().FindStringSubmatch(line); match != nil {
			t.cargo.target = match[1] + match[2] + "::"
		}
		t.cargo.running = cargoStart().MatchString(line)
	} else if line == "failures:" || line == "successes:" || strings.HasPrefix(line, "test result: ") {
		t.cargo.running = false
	} else if match := cargoTest().FindStringSubmatch(line); match != nil {
		result := Result{Outcome: Passed}
		if strings.HasPrefix(match[2], "ignored") {
			result.Outcome = Skipped
		} else if strings.HasSuffix(match[2], "FAILED") || strings.HasPrefix(match[2], "error: test failed") {
			result.Outcome = Failed
		}
		t.add(t.cargo.target+cargoLine().ReplaceAllString(match[1], ""), result)
	}
}

var ctestTest = lazyregexp.New(`^ *\d+/\d+ Test +#\d+: (.+?) \.+[ *]*(.+?) +[\d.]+ sec$`)

func (t *textReport) readCTest(line string) {
	match := ctestTest().FindStringSubmatch(line)
	switch {
	case match == nil:
	case match[2] == "Passed":
		t.add(match[1], Result{Outcome: Passed})
	case match[2] == "Skipped" || match[2] == "Not Run (Disabled)":
		t.add(match[1], Result{Outcome: Skipped})
	default:
		t.add(match[1], Result{Outcome: Failed})
	}
}

var (
	tapStart   = lazyregexp.New(`^(TAP version \d+|1\.\.\d+)$`)
	tapTest    = lazyregexp.New(`^(not )?ok \d+(?: -)? ?(.*?)(?:(?:^| )# (.*))?$`)
	tapSkip    = lazyregexp.New(`^(?i:skip|todo)`)
	scriptFile = lazyregexp.New(`^\S+\.[cm]?[jt]s$|^/.*\.[cm]?[jt]s$`)
)

func (t *textReport) readTAP(line string) {
	const indent, deepest = 4, 32
	tap := &t.tap
	tap.begun = tap.begun || tapStart().MatchString(line)
	if !tap.begun {
		return
	}
	text := strings.TrimLeft(line, " ")
	margin := line[:len(line)-len(text)]
	depth := min(len(margin)/indent, len(tap.parents), deepest)
	switch name, opens := strings.CutPrefix(text, "# Subtest: "); {
	case tap.blockEnd != "":
		if line == tap.blockEnd || margin == "" && text != "" {
			tap.blockEnd = ""
		}
	case text == "---" && margin != "":
		tap.blockEnd = margin + "..."
	case opens:
		tap.parents = append(tap.parents[:depth], name[:min(len(name), maxName)])
	default:
		if match := tapTest().FindStringSubmatch(text); match != nil {
			t.addTAP(tap.parents[:depth], match[2], match[1] != "", match[3])
		}
	}
}

func (t *textReport) addTAP(parents []string, name string, notOK bool, directive string) {
	result := Result{Outcome: Passed}
	if tapSkip().MatchString(directive) {
		result.Outcome = Skipped
	} else if notOK {
		result.Outcome = Failed
	}
	// Node reports a file that it cannot load, or that names no tests, by its path in this copy.
	if len(parents) == 0 && scriptFile().MatchString(name) {
		name, result.Group, result.Script = path.Base(name), notOK, true
	}
	t.add(strings.Join(append(slices.Clip(parents), cmp.Or(name, "(unnamed)")), " > "), result)
}
