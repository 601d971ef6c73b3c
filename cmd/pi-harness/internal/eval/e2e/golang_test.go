//go:build long

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/differential"
	"github.com/piharness/pi-harness/internal/scripted"
)

// These are long because each sandbox compiles the standard library afresh.

func goTest(input, failsIf string) string {
	return fmt.Sprintf(`// Input: %s
package years

import (
	"os"
	"testing"
)

func runs() int {
	count, _ := os.ReadFile("runs")
	os.WriteFile("runs", append(count, 'x'), 0o644)
	return len(count) + 1
}

func TestDifferential(t *testing.T) {
	if %s {
		t.Fatal("wrong for %[1]s")
	}
}`, input, failsIf)
}

func (s *site) goYears() {
	const start = "package years\n\nvar atStart = IsLeap(4)\n\nfunc IsLeap(year int) bool {\n\treturn "
	s.branches(map[string]string{
		"go.mod":              "module example.com/shop\n\ngo 1.22\n",
		"years/years.go":      start + "false\n}\n",
		"years/years_test.go": goTest("the usual years", "!IsLeap(2024) || !IsLeap(2000) || IsLeap(2023)"),
	}, "years/years.go", map[string]string{
		"right": start + "year%4 == 0 && (year%100 != 0 || year%400 == 0)\n}\n",
		"naive": start + "year%4 == 0\n}\n",
		"alike": start + "year%400 == 0 || year%4 == 0 && year%100 != 0\n}\n",
	})
}

func TestGoPatchesThatDifferOnAnEdgeCaseAreToldApartByThatInput(t *testing.T) {
	s := newSite(t, func(r *scripted.Request) scripted.Reply {
		if strings.Contains(r.LastUser(), "undefined: IsLaep") {
			return blocks(goTest("IsLeap(1900)", "IsLeap(1900)"))
		}
		return blocks(goTest("IsLeap(1900)", "IsLaep(1900)"), goTest("no call of its own", "!atStart"))
	})
	s.goYears()
	s.sh("for patch in right naive; do git checkout -q $patch; go test ./...; done")
	report := decode[differential.Report](s, s.cli(1, "differential", "right", "naive", "--goal", s.tag, "--json").stdout.String())
	require.Equal(t, fates{differential.Differs: 1, differential.OffTarget: 1}, report.Targets[0].Tests)
	require.Equal(t, []string{"IsLeap(1900)", "B"}, []string{report.Findings[0].Input, report.Findings[0].Fails})
	require.Contains(t, report.Findings[0].Output, "wrong for IsLeap(1900)")
}

func TestEquivalentGoPatchesAndAFlakyTestGiveNoFinding(t *testing.T) {
	s := newSite(t, scripted.Steps(blocks(goTest("IsLeap(2000)", "!IsLeap(2000) || runs()%2 == 0"), goTest("IsLeap(1900)", "IsLeap(1900)"))))
	s.goYears()
	report := decode[differential.Report](s, s.cli(0, "differential", "right", "alike", "--goal", s.tag, "--json").stdout.String())
	require.Empty(t, report.Findings)
	require.Equal(t, fates{differential.Unstable: 1, differential.Agrees: 1}, report.Targets[0].Tests)
}
