package testreport

import (
	"cmp"
	_ "embed"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

// nodeHook makes Jest, Vitest and Mocha write a report, whichever script starts them.
//
//go:embed hook.cjs
var nodeHook string

// stopFlags are dropped, because they make a runner stop at the first failure or keep it from naming its tests.
var stopFlags = map[string]*regexp.Regexp{
	"pytest":   regexp.MustCompile(`^(-x|--exitfirst|--maxfail=\d+)$`),
	"unittest": regexp.MustCompile(`^(-f|--failfast|-q|--quiet)$`),
	"go":       regexp.MustCompile(`^--?failfast$`),
	"cargo":    regexp.MustCompile(`^(-q|--quiet)$`),
	"ctest":    regexp.MustCompile(`^--stop-on-failure$`),
	"rspec":    regexp.MustCompile(`^--fail-fast(=\d+)?$`),
	"gradle":   regexp.MustCompile(`^--fail-fast$`),
}

// withReportFlags rewrites the runners that the command calls itself, so that they name each test and run them all.
func withReportFlags(command string, calls []Call, options Options) string {
	type edit struct {
		from, to uint
		text     string
	}
	var edits []edit
	for _, call := range calls {
		if call.Captured { // Whatever reads its output expects the usual text.
			continue
		}
		for i, node := range call.nodes {
			from, to := node.Pos().Offset(), node.End().Offset()
			text := rewriteWord(call, i, command[from:to], onlyFiles(calls, options), options.Fresh)
			edits = append(edits, edit{from, to, text})
		}
	}
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Compare(b.from, a.from) })
	for _, e := range edits {
		command = command[:e.from] + e.text + command[e.to:]
	}
	return command
}

func rewriteWord(call Call, i int, text string, only []string, fresh bool) string {
	runner, word := call.Runner(), call.Words[i]
	if flag := stopFlags[runner]; flag != nil && flag.MatchString(word) {
		return ""
	}
	subcommand := word == "test" && slices.Index(call.Words, "test") == i
	switch {
	case runner == "go" && subcommand && fresh:
		return text + " -json -count=1"
	case runner == "go" && subcommand:
		return text + " -json"
	case runner == "go" && word == "./..." && len(only) > 0:
		return cmp.Or(goPackages(only), text)
	case runner == "cargo" && subcommand && !call.Has("--no-fail-fast"):
		return text + " --no-fail-fast"
	case runner == "unittest" && (word == "discover" || i == 0 && !call.Has("discover")):
		return text + " -v"
	case runner == "mvn" && i == 0:
		return text + " -Dmaven.test.failure.ignore=true -Dsurefire.skipAfterFailureCount=0"
	case runner == "gradle" && i == 0:
		// Gradle writes no report for tests that it takes to be up to date.
		return text + " --continue --no-build-cache cleanTest"
	}
	return text
}

// goPackages returns patterns for the packages of the test files, or "" if one is no Go test.
func goPackages(files []string) string {
	var packages []string
	for _, file := range files {
		if !strings.HasSuffix(file, "_test.go") {
			return ""
		}
		packages = append(packages, shellescape.Quote("./"+path.Dir(file)))
	}
	slices.Sort(packages)
	return strings.Join(slices.Compact(packages), " ")
}

// onlyFiles returns the files to select, provided that the command is one call, which runs in the working folder.
func onlyFiles(calls []Call, options Options) []string {
	const most = 200 // Keeps the script short.
	if len(calls) != 1 || len(options.Only) > most || slices.ContainsFunc(options.Only, unusualPath().MatchString) {
		return nil
	}
	return options.Only
}

var unusualPath = lazyregexp.New(`[^\w./@+-]|^-`)

// reportingScript runs a command with the variables that ask runners for reports. After a line with the separator,
// it prints those reports, and the JUnit files that the command wrote in the working folder. pytest and RSpec write to
// pipes, because a second run of either would overwrite the first one's file.
func reportingScript(command, separator string, only []string) string {
	var pythonFiles string
	if !slices.ContainsFunc(only, func(file string) bool { return path.Ext(file) != ".py" }) {
		pythonFiles = strings.Join(only, " ")
	}
	return fmt.Sprintf(`PI_HARNESS_REPORTS=$(mktemp -d "${TMPDIR:-/tmp}/reports.XXXXXX") || exit
export PI_HARNESS_REPORTS PI_HARNESS_ONLY=%[4]s
printf %%s %[3]s >"$PI_HARNESS_REPORTS/hook.cjs"
export NODE_OPTIONS="--require \"$PI_HARNESS_REPORTS/hook.cjs\" ${NODE_OPTIONS:-}"
case $(grep -qs -e --test-reporter package.json || node --version 2>/dev/null) in
v2[3-9].* | v[3-9][0-9].*) %[6]s ;;
esac
export PYTEST_ADDOPTS="--junitxml='$PI_HARNESS_REPORTS/pytest' --continue-on-collection-errors --maxfail=0 ${PYTEST_ADDOPTS:-} %[5]s"
export SPEC_OPTS="--no-fail-fast --format progress --format json --out '$PI_HARNESS_REPORTS/rspec' ${SPEC_OPTS:-}"
export GTEST_OUTPUT="${GTEST_OUTPUT:-xml:$PI_HARNESS_REPORTS/}"
: >"$PI_HARNESS_REPORTS/start"
sleep 0.02
mkfifo "$PI_HARNESS_REPORTS/pytest" "$PI_HARNESS_REPORTS/rspec" || exit
cat "$PI_HARNESS_REPORTS/pytest" >"$PI_HARNESS_REPORTS/pytest.xml" &
cat "$PI_HARNESS_REPORTS/rspec" >"$PI_HARNESS_REPORTS/rspec.json" &
{ (exec 8>&- 9>&-; eval %[1]s); code=$?; } 8>"$PI_HARNESS_REPORTS/pytest" 9>"$PI_HARNESS_REPORTS/rspec"
wait
printf '\n%%s\n' %[2]s
find . "$PI_HARNESS_REPORTS" \( -name .git -o -name node_modules -o -name .venv \) -prune -o \
  -type f -name '*.xml' -newer "$PI_HARNESS_REPORTS/start" -exec sh -c 'grep -l "<testsuite" "$@" | while IFS= read -r f; do cat "$f"; done' sh {} + 2>/dev/null
printf '\n%%s\n' %[2]s
cat "$PI_HARNESS_REPORTS"/*.json 2>/dev/null
exit $code`, shellescape.Quote(command), separator, shellescape.Quote(nodeHook), shellescape.Quote(strings.Join(only, " ")), pythonFiles, askNodeForTAP(command))
}

// askNodeForTAP returns the statement that gives newer versions of Node the format that older ones have by default.
func askNodeForTAP(command string) string {
	if strings.Contains(command, "--test-reporter") {
		return ":"
	}
	return `NODE_OPTIONS="--test-reporter=tap $NODE_OPTIONS"`
}
