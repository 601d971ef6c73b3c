package differential

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
)

const (
	// testTimeout fails a test that hangs.
	testTimeout = 30 * time.Second
	// maxTestSize leaves room in one command for a test after quoting.
	maxTestSize = 24 << 10

	passedStatus, failedStatus, brokenStatus = 0, 1, 97
)

var sideNames = [2]string{"A", "B"}

// trialScript runs a test in new processes until it has run often enough or its status changes. It prints the statuses
// on one line, the lines reached on the next, and then what the last run printed.
const trialScript = `work=$(mktemp -d "$TMPDIR/trial.XXXXXX") || exit
printf %%s %[1]s >"$work/test"
if (
%[2]s
) >"$work/log" 2>&1; then
	for run in $(seq %[4]d); do
		(
%[3]s
		) >"$work/log" 2>&1
		status=$?
		case $status in %[5]d | %[7]d) ;; *) status=%[6]d ;; esac
		printf '%%s ' $status
		[ $status = "${first:=$status}" ] || break
	done
else
	printf %[7]d
fi
echo
cat "$work/reached" 2>/dev/null | tr '\n' '\t'
echo
head -c 3000 "$work/log"
rm -rf "$work"`

// trial is a test's disposition. Output is what it printed where it failed or broke.
type trial struct {
	disposition Disposition
	fails       int
	output      string
}

// runs are a test's runs on one version.
type runs struct {
	statuses []int
	reached  []string
	output   string
}

func (s *search) try(ctx context.Context, t target, test string) (trial, error) {
	if strings.TrimSpace(test) == "" || len(test) > maxTestSize || strings.Contains(test, "\x00") {
		return trial{disposition: Broken, output: "A test must be a fenced code block, of at most 24 KB."}, nil
	}
	var first [2]runs
	for side := range first {
		var err error
		first[side], err = s.repeat(ctx, t, test, side, 1)
		if err != nil {
			return trial{}, err
		}
		if first[side].statuses[0] == brokenStatus {
			return trial{disposition: Broken, output: fmt.Sprintf("It cannot run on version %s:\n%s", sideNames[side], first[side].output)}, nil
		}
	}
	passes := slices.IndexFunc(first[:], func(r runs) bool { return r.statuses[0] == passedStatus })
	switch {
	case passes < 0:
		return trial{disposition: Broken, output: fmt.Sprintf("It fails on both versions.\n\nOn A:\n%s\nOn B:\n%s", first[0].output, first[1].output)}, nil
	case !s.reachesTarget(passes, first[passes].reached):
		return trial{disposition: OffTarget}, nil
	case first[1-passes].statuses[0] == passedStatus:
		return trial{disposition: Agrees}, nil
	}
	// The versions go in the other order now, so that a test which only depends on the time or on earlier runs is caught.
	for _, side := range []int{1, 0} {
		again, err := s.repeat(ctx, t, test, side, StableRuns)
		if err != nil {
			return trial{}, err
		}
		if !slices.Equal(again.statuses, slices.Repeat(first[side].statuses, StableRuns)) {
			return trial{disposition: Unstable}, nil
		}
	}
	return trial{disposition: Differs, fails: 1 - passes, output: first[1-passes].output}, nil
}

func (s *search) repeat(ctx context.Context, t target, test string, side, times int) (r runs, err error) {
	if err := s.session.Switch(ctx, side); err != nil {
		return r, err
	}
	build, once := t.language.scripts(t)
	printed, err := s.session.Output(ctx, fmt.Sprintf(trialScript, shellescape.Quote(test), build, once, times, passedStatus, failedStatus, brokenStatus))
	if err != nil {
		return r, err
	}
	statuses, rest, _ := strings.Cut(strings.ToValidUTF8(string(printed), "\ufffd"), "\n")
	reached, output, _ := strings.Cut(rest, "\n")
	r.reached, r.output = strings.Split(reached, "\t"), strings.ReplaceAll(output, "\x00", "\ufffd")
	for field := range strings.FieldsSeq(statuses) {
		if status, err := strconv.Atoi(field); err == nil {
			r.statuses = append(r.statuses, status)
		}
	}
	if len(r.statuses) == 0 {
		return r, fmt.Errorf("a test's run left no status: %s", printed)
	}
	return r, nil
}

func (s *search) reachesTarget(side int, reached []string) bool {
	for _, place := range reached {
		colon := strings.LastIndex(place, ":")
		line, _ := strconv.Atoi(place[colon+1:])
		for _, t := range s.targets {
			if slices.ContainsFunc(t.spans[side], func(in span) bool { return in.Path+":" == place[:colon+1] && in.Start <= line && line <= in.End }) {
				return true
			}
		}
	}
	return false
}
