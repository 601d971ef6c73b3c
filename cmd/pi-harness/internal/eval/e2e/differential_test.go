package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/differential"
	"github.com/piharness/pi-harness/internal/scripted"
)

type fates = map[differential.Disposition]int

func blocks(tests ...string) scripted.Reply {
	return scripted.Text("Here they are.\n```\n" + strings.Join(tests, "\n```\nAnd:\n```\n") + "\n```")
}

// branches commits the files on main, and each version of one file on a branch of its own.
func (s *site) branches(files map[string]string, path string, versions map[string]string) {
	s.write(files)
	s.sh("git init -q -b main && git add -A && git commit -q -m start")
	for name, text := range versions {
		s.write(map[string]string{path: text})
		s.sh(fmt.Sprintf("git checkout -q -b %s && git add -A && git commit -q -m %[1]s && git checkout -q main", name))
	}
}

func pythonTest(input, body string) string {
	return fmt.Sprintf("# Input: %s\nimport os, random\nfrom shop.years import *\n\ndef test_differential():\n    %s", input, body)
}

func (s *site) pythonYears() {
	const rest = "\n\ndef days(year):\n    return 365 + is_leap(year)\n\ndef unrelated():\n    return 1\n"
	s.branches(map[string]string{
		"src/shop/__init__.py": "",
		"src/shop/years.py":    "def is_leap(year):\n    return False" + rest,
		"test_years.py":        "from shop.years import *\nassert is_leap(2024) and is_leap(2000) and not is_leap(2023)\n",
		// These checks are for agents, and must not hold up the comparison.
		".pi-harness/harness.yaml": "checks:\n  invariants: [{command: 'false'}]\n",
	}, "src/shop/years.py", map[string]string{
		"right": "def is_leap(year):\n    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)" + rest,
		"naive": "def is_leap(year):\n    return year % 4 == 0" + rest,
		"alike": "def divides(n, year):\n    return year % n == 0\n\ndef is_leap(year):\n    return divides(400 if divides(100, year) else 4, year)" + rest,
	})
}

func TestPatchesThatDifferOnAnEdgeCaseAreToldApartByThatInput(t *testing.T) {
	s := newSite(t, func(r *scripted.Request) scripted.Reply {
		switch {
		case strings.HasPrefix(r.Brief(), "Target: days"):
			return blocks("this is not Python")
		case r.Step() == 0:
			return blocks(
				pythonTest("is_leap(2024)", "assert is_leap(2024)"),
				pythonTest("is_leap(1900)", "assert not is_laep(1900)"),
				pythonTest("the source", `assert unrelated() and "400" in open("src/shop/years.py").read()`),
			)
		}
		return blocks(pythonTest("is_leap(1900)", `assert not is_leap(1900), "1900 is taken for a leap year"`))
	})
	s.pythonYears()
	s.sh("for patch in right naive; do git checkout -q $patch; PYTHONPATH=src python3 -B test_years.py; done")

	args := []string{"differential", "right", "naive", "--goal", s.tag, "--request-id", "once"}
	report := decode[differential.Report](s, s.cli(1, append(args, "--json")...).stdout.String())
	require.Len(t, report.Findings, 1)
	require.Equal(t, []string{"is_leap(1900)", "B"}, []string{report.Findings[0].Input, report.Findings[0].Fails})
	require.Contains(t, report.Findings[0].Output, "1900 is taken for a leap year")
	require.Len(t, report.Targets, 2)
	require.Equal(t, fates{differential.Differs: 1, differential.Agrees: 1, differential.OffTarget: 1}, report.Targets[0].Tests)
	require.Equal(t, fates{differential.Broken: 1}, report.Targets[1].Tests)
	require.Contains(t, s.requests()[1].LastUser(), "is_laep' is not defined")

	shown := s.cli(1, args...).stdout.String()
	require.Contains(t, shown, "Input: is_leap(1900)")
	require.Contains(t, shown, "scripted")
	require.Len(t, s.requests(), 2+3, "one repair that works, two that do not, and nothing for the repeated command")
}

// flakyOn fails on exactly those of its runs, so the test of flakiness is not itself flaky.
func flakyOn(name, runs string) string {
	return pythonTest("is_leap(2000)", fmt.Sprintf(`print(end="x", file=open(%q, "a"), flush=True); assert is_leap(2000) and os.path.getsize(%[1]q) not in [%s]`, name, runs))
}

func TestEquivalentPatchesAndAFlakyTestGiveNoFinding(t *testing.T) {
	s := newSite(t, func(r *scripted.Request) scripted.Reply {
		if strings.HasPrefix(r.Brief(), "Target: days") {
			// The second test uses a helper that only B has. Its repair is the first.
			return blocks(pythonTest("days(1900)", "assert days(1900) == 365"), pythonTest("a helper of B", "assert days(4) and divides(2, 4)"))
		}
		// The second looks like a difference until the last of its 20 further runs on B.
		return blocks(flakyOn("early", "1"), flakyOn("late", "*range(2, 22)"))
	})
	s.pythonYears()
	report := decode[differential.Report](s, s.cli(0, "differential", "right", "alike", "--goal", s.tag, "--json").stdout.String())
	require.Empty(t, report.Findings)
	require.Equal(t, fates{differential.Unstable: 2}, report.Targets[0].Tests)
	require.Equal(t, fates{differential.Agrees: 2}, report.Targets[1].Tests)
}

func TestAKilledCheckOfATaskAgainstItsBaseGoesOnWithoutAskingAgain(t *testing.T) {
	asked, killed := make(chan struct{}), make(chan struct{})
	reached := sync.OnceFunc(func() { close(asked) })
	s := newSite(t, scripted.ByAgent(map[string]scripted.Script{
		"coder": scripted.Steps(scripted.Bash("sed -i.old 's/x \\* 2/x + x/' twice.py && rm twice.py.old"), scripted.Text("Done.")),
		"tester": func(r *scripted.Request) scripted.Reply {
			if strings.HasPrefix(r.Brief(), "Target: fourfold") {
				reached()
				<-killed
			}
			return blocks("from twice import *\ndef test_differential():\n    assert fourfold(2) == 8")
		},
	}))
	s.branches(map[string]string{"twice.py": "def twice(x):\n    return x * 2\n\ndef fourfold(x):\n    return twice(twice(x))\n"}, "", nil)
	id := strings.TrimSpace(s.cli(0, "run", "Refactor "+s.tag, "--pipeline", "solo", "--accept", "true", "--detach").stdout.String())
	s.cli(4, "attach", id)

	args := []string{"differential", id, "--request-id", "again"}
	first := s.startCLI(args...)
	s.await(asked)
	require.NoError(t, first.Process.Kill())
	s.exits(first, -1)
	close(killed)
	require.Contains(t, s.cli(0, args...).stdout.String(), "No difference was found")
	require.Len(t, s.requests(), 2+2, "the coder's, and one for each target")
}

func TestACheckThatComparedNothingDoesNotPass(t *testing.T) {
	s := newSite(t, scripted.Steps(scripted.HTTPError(401, "wrong key")))
	s.branches(map[string]string{"a.py": "def f():\n    return 1\n"}, "a.rb", map[string]string{"ruby": "1"})
	require.Contains(t, s.cli(2, "differential", "main", "ruby").stdout.String(), "neither Go nor Python: a.rb")
	require.Contains(t, s.cli(0, "differential", "main", ".").stdout.String(), "the same files")
	require.Contains(t, s.cli(2, "differential", "main", "mian").stderr.String(), "mian is not a git ref")
	s.write(map[string]string{"a.py": "def f():\n    return 2\n"})
	require.Contains(t, s.cli(2, "differential", "main", ".", "--goal", s.tag).stderr.String(), "wrong key")
}
