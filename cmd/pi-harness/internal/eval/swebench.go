package eval

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// instance is a line of a SWE-bench file. TestCommand is this project's addition.
type instance struct {
	ID          string    `json:"instance_id"`
	Repo        string    `json:"repo"`
	BaseCommit  string    `json:"base_commit"`
	Problem     string    `json:"problem_statement"`
	Patch       string    `json:"patch"`
	TestPatch   string    `json:"test_patch"`
	FailToPass  testNames `json:"FAIL_TO_PASS"`
	PassToPass  testNames `json:"PASS_TO_PASS"`
	TestCommand string    `json:"test_command"`
}

// testNames is a list, or a string that holds one in JSON.
type testNames []string

func (n *testNames) UnmarshalJSON(text []byte) error {
	var inner string
	if json.Unmarshal(text, &inner) == nil {
		text = []byte(cmp.Or(inner, "[]"))
	}
	return json.Unmarshal(text, (*[]string)(n))
}

func readInstances(text []byte, repos string) ([]Task, error) {
	var tasks []Task
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var row instance
		if err := json.Unmarshal(line, &row); err != nil {
			return nil, fmt.Errorf("line %d is not a SWE-bench instance in JSON: %w", number, err)
		}
		task, err := row.task(repos)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

func (i instance) task(repos string) (Task, error) {
	switch {
	case i.ID == "" || i.Repo == "" || i.BaseCommit == "" || i.Problem == "" || len(i.FailToPass) == 0:
		return Task{}, errors.New("an instance needs instance_id, repo, base_commit, problem_statement and FAIL_TO_PASS")
	case !filepath.IsLocal(i.Repo):
		return Task{}, fmt.Errorf("the repo %q is not of the form OWNER/NAME", i.Repo)
	case repos == "":
		return Task{}, fmt.Errorf("clone %s to DIR/%[1]s, and give --repos DIR", i.Repo)
	}
	task := Task{
		ID: i.ID, Goal: i.Problem, Repo: filepath.Join(repos, i.Repo), Ref: i.BaseCommit, Test: i.TestCommand,
		MustPass: slices.Concat(i.FailToPass, i.PassToPass), hiddenPatch: withFinalNewline(i.TestPatch), solutionPatch: withFinalNewline(i.Patch),
	}
	if flat := filepath.Join(repos, strings.ReplaceAll(i.Repo, "/", "__")); exists(flat) {
		task.Repo = flat
	}
	task.Test = cmp.Or(task.Test, pytestCommand(task.MustPass))
	if task.Test == "" {
		return Task{}, errors.New("its tests are not named as pytest names them; add a test_command that runs them verbosely")
	}
	return task, nil
}

// pytestCommand runs the files that the tests are in. It is empty unless they are all named as pytest names them.
func pytestCommand(tests []string) string {
	var files []string
	for _, test := range tests {
		file, _, found := strings.Cut(test, "::")
		if !found {
			return ""
		}
		files = append(files, shellescape.Quote(file))
	}
	slices.Sort(files)
	return "python3 -m pytest -rA --color=no -- " + strings.Join(slices.Compact(files), " ")
}

func withFinalNewline(patch string) string {
	if patch == "" || strings.HasSuffix(patch, "\n") {
		return patch
	}
	return patch + "\n"
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// WritePredictions writes one variant's results of one repeat in SWE-bench's form. A run that delivered nothing has an empty patch.
func (r *Report) WritePredictions(ctx context.Context, store snapshot.Store, variant string, repeat int, out io.Writer) error {
	name := "pi-harness-" + variant
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for _, run := range r.Runs {
		if run.Variant != variant || run.Repeat != repeat {
			continue
		}
		var patch strings.Builder
		if err := snapshot.Patch(ctx, store, run.base, run.result, &patch); err != nil {
			return err
		}
		if err := encoder.Encode(map[string]string{"instance_id": run.Task, "model_name_or_path": name, "model_patch": patch.String()}); err != nil {
			return err
		}
	}
	return nil
}
