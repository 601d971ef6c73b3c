package eval

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/piharness/pi-harness/internal/files/pathname"
)

func save(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func TestASuiteReadsTheSameHoweverItWasSaved(t *testing.T) {
	const text = "tasks:\n  - id: 日付\n    goal: |\n      Fix it!\n      ! Soon.\n    test: '! grep bug main.c'\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), wide} {
		suite, err := LoadSuite(save(t, "my suite.yaml", saved), LoadOptions{})
		require.NoError(t, err)
		require.Equal(t, "my-suite", suite.Name)
		require.Equal(t, []Task{{ID: "日付", Goal: "Fix it!\n! Soon.\n", Test: "! grep bug main.c", Timeout: defaultTestTimeout}}, suite.Tasks)
	}
}

func TestAMistakeInASuiteOrAVariantIsNamed(t *testing.T) {
	const task = "tasks:\n  - id: a\n    goal: g\n    test: t\n"
	for text, want := range map[string]string{
		"":                                       "has 0 tasks",
		"\xff\x00":                               "not UTF-8",
		task + "    hiden: x":                    `line 5: unknown key "hiden" in tasks[0]; did you mean "hidden"?`,
		task + "    hidden: nowhere":             "nowhere is not a folder",
		task + "    hidden: {../a: b}":           "not a path inside",
		task + "    accept:\n      - ! grep x y": `line 6: tasks[0].accept[0] starts with "!"`,
		task + "    accept: [&a ! grep x y]":     `line 5: tasks[0].accept[0] starts with "!"`,
		task + "    timeout: -1s":                "must not be negative",
		task + "    ref: main":                   "a ref and no repo",
		task + "  - {id: a, goal: g, test: t}":   "two tasks have the id",
		task + "  - {id: b, goal: g}":            "task 2 (b): it has no test",
		task + "name: ../up":                     "must be up to 80 letters",
		task + "---\n" + task:                    "a second YAML document",
	} {
		_, err := LoadSuite(save(t, "suite.yaml", text), LoadOptions{})
		require.ErrorContains(t, err, want, text)
	}
	_, err := LoadVariants([]string{save(t, "rich.yaml", "config: {limits: {tokens: 5}}")})
	require.ErrorContains(t, err, "the same budget")
}

const instanceLine = `{"instance_id": "a__b-1", "repo": "a/b", "base_commit": "c", "problem_statement": "p", ` +
	`"FAIL_TO_PASS": "[\"t/x.py::one\"]", "PASS_TO_PASS": ["t/x.py::two[a::b]", "it's.py::three"]}`

func TestAnInstanceRunsTheFilesOfItsPytestNames(t *testing.T) {
	suite, err := LoadSuite(save(t, "lite.jsonl", instanceLine), LoadOptions{Repos: "clones"})
	require.NoError(t, err)
	require.Equal(t, `python3 -m pytest -rA --color=no -- 'it'"'"'s.py' t/x.py`, suite.Tasks[0].Test)
	for text, want := range map[string]string{
		instanceLine + "\n\n{":                            "line 3 is not",
		strings.Replace(instanceLine, "a/b", "../b", 1):   "OWNER/NAME",
		strings.Replace(instanceLine, "t/x.py::", "t", 1): "add a test_command",
	} {
		_, err := LoadSuite(save(t, "lite.jsonl", text), LoadOptions{Repos: "clones"})
		require.ErrorContains(t, err, want)
	}
}

func FuzzSuiteText(f *testing.F) {
	f.Add([]byte(instanceLine))
	f.Add([]byte("tasks: [{id: a, test: ! x, files: {a: b}}]\r\u2028a: !"))
	f.Fuzz(func(t *testing.T, text []byte) {
		_ = decodeYAML(text, &Suite{})
		tasks, _ := readInstances(text, "clones")
		for _, task := range tasks {
			require.True(t, pathname.Within(task.Repo, "clones"))
		}
	})
}

// reportOf takes, for each variant, a digit for each task: how many of its repeats were solved.
func reportOf(repeats int, solved ...string) *Report {
	suite := &Suite{Name: "suite", Repeats: repeats}
	for i := range solved[0] {
		suite.Tasks = append(suite.Tasks, Task{ID: fmt.Sprint("task-", i)})
	}
	var variants []*Variant
	var runs []*Run
	for v, digits := range solved {
		variants = append(variants, &Variant{Name: string(rune('a' + v))})
		for i, digit := range digits {
			for repeat := range repeats {
				runs = append(runs, &Run{
					Task: suite.Tasks[i].ID, Variant: variants[v].Name, Repeat: repeat + 1, Solved: repeat < int(digit-'0'),
					Tokens: int64(100*i + 10*v), Models: []string{"some-model"},
				})
			}
		}
	}
	return newReport("id", suite, variants, runs)
}

func TestAConclusionNeedsEnoughTasks(t *testing.T) {
	for want, report := range map[string]*Report{
		"b solves more":             reportOf(1, "000000", "111111"),
		"b solves fewer":            reportOf(1, "111111", "000000"),
		"differ on 5 of 5 tasks":    reportOf(1, "00000", "11111"),
		"differ on 1 of 1 tasks":    reportOf(9, "0", "9"),
		"shows no difference":       reportOf(1, "0101010", "0101010"),
		"could be chance":           reportOf(1, "00000111", "11111000"),
		"this size could be chance": reportOf(1, "000000", "111111", "000000"), // Two comparisons ask for more.
	} {
		comparison := report.Comparisons[0]
		require.Contains(t, comparison.Conclusion, want)
		require.Equal(t, strings.HasPrefix(want, "b solves"), comparison.Conclusive)
		require.Equal(t, !comparison.Conclusive, strings.Contains(comparison.Conclusion, "cannot support a conclusion"))
	}
}

func TestSpendingIsPairedByTaskAndAnUnknownPriceIsNotZero(t *testing.T) {
	report := reportOf(2, "012", "210")
	require.Equal(t, []string{"a", "3/6", "50% (13% to 87%)", "unpriced", "100", "0.0s", "0", "some-model"}, report.VariantTable()[1])
	require.Contains(t, report.Comparisons[0].Table(), []string{"tokens a run", "+10 (+10 to +10)"})
	require.Nil(t, report.Comparisons[0].CostUSD)
	var page strings.Builder
	require.NoError(t, report.WriteHTML(&page))
	require.Contains(t, page.String(), "Tokens of each run")
	require.NotContains(t, strings.ToLower(page.String()), "scripted")
}
