package eval

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/remoterun"
	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const keptOutput = 4000

// prepare takes the judge's own files out of the workspace, where a test might come across them, and applies any patch.
const prepare = `judge=$(mktemp -d "$TMPDIR/judge.XXXXXX")/files && mv ` + remoterun.Folder + ` "$judge" || exit
[ ! -s "$judge/patch" ] || git apply --whitespace=nowarn "$judge/patch" || exit
`

const byStatus = `bash "$judge/test"`

// byName runs the test command and succeeds if every wanted test is reported as passed, in the words of `pytest -rA`,
// `unittest -v` or `go test -v`. SWE-bench cuts pytest's names at their first space, so that much of one counts too.
// unittest puts a docstring, and whatever a test prints, between its name and its "ok".
const byName = byStatus + ` >"$judge/log" 2>&1
tail -n 40 "$judge/log"
awk 'NR == FNR { wanted[$0]; listed[$0]; next }
$1 == "PASSED" || $1 == "XFAIL" { delete wanted[$2]; delete wanted[substr($0, length($1) + 2)] }
$1 == "---" && $2 == "PASS:" { delete wanted[$3] }
/^[^ ]+ \([^ ]+\)( \.\.\. |$)/ { short = $1; long = $1 " " $2 }
/(^| \.\.\. )ok$/ { delete wanted[short]; delete wanted[long] }
/(^| \.\.\. )(ok|skipped .*)$/ { short = long = "" }
/^(FAIL|ERROR): / { if ($2 in listed) wanted[$2]; if (($2 " " $3) in listed) wanted[$2 " " $3] }
sub(/ \.\.\. ok$/, "") { delete wanted[$0]; delete wanted[$1] }
END { for (name in wanted) { if (missed++ < 20) print "did not pass: " name }; exit missed > 0 }' "$judge/must-pass" "$judge/log"`

// Verdict is the hidden tests' word on one tree.
type Verdict struct {
	Passed bool   `json:"passed"`
	Output string `json:"output"`
	TaskID string `json:"task_id,omitempty"`
}

// candidate is a tree to judge, or a patch on top of it.
type candidate struct{ name, tree, patch, model string }

func (e *Evaluation) judge(ctx context.Context, task *Task, source *harnessv1.Source, c candidate) (Verdict, error) {
	tree, err := task.Hidden.over(ctx, e.Store, c.tree)
	if err == nil {
		tree, err = makeRoomFor(ctx, e.Store, task.hiddenPatch, source.GetSnapshot(), tree)
	}
	if err != nil {
		return Verdict{}, err
	}
	// Nothing reads the file `timeout`. It makes a judgement with another timeout a new procedure.
	command, files := byStatus, map[string]string{"test": task.Test, "patch": c.patch + task.hiddenPatch, "timeout": task.Timeout.String()}
	if len(task.MustPass) > 0 {
		command, files["must-pass"] = byName, strings.Join(task.MustPass, "\n")+"\n"
	}
	outcome, err := remoterun.Run(ctx, e.Client, e.Store, remoterun.Procedure{
		Pipeline: "judge", Trees: []string{tree}, Files: files,
		Spec: &harnessv1.TaskSpec{
			Goal: fmt.Sprintf("Run the tests of %s on %s", task.ID, c.name), Source: source, Model: c.model, Pool: e.Pool,
			Labels: map[string]string{"eval-judge": e.ID},
		},
		Do: func(ctx context.Context, session *remoterun.Session) (string, error) {
			if err := session.Switch(ctx, 0); err != nil {
				return "", err
			}
			result, err := session.Shell(ctx, prepare+command, task.Timeout)
			if err != nil {
				return "", err
			}
			output := result.GetOutput()
			if runner := missingRunner(task.Test, output); runner != "" && result.GetIsError() {
				return "", fmt.Errorf("the test command needs %s, which the sandbox does not have; correct the command or install that", runner)
			}
			answer, err := json.Marshal(Verdict{Passed: !result.GetIsError(), Output: strings.ToValidUTF8(output[max(0, len(output)-keptOutput):], "")})
			return string(answer), err
		},
	})
	if err != nil {
		return Verdict{}, fmt.Errorf("run the hidden tests: %w", err)
	}
	verdict := Verdict{TaskID: outcome.Task.GetId()}
	return verdict, json.Unmarshal([]byte(outcome.Answer), &verdict)
}

var noRunner = regexp.MustCompile(`\A(?:\S*/files/test: line 1: ([^\s/]+): command not found|\S*python[\d.]*: No module named (pytest|tox|nox))\n`)

// missingRunner names the program that a test command starts with, if the output says that there is none. No result
// could have supplied it, whereas a path or a later program may be what the agents were to make.
func missingRunner(command, output string) string {
	match, words := noRunner.FindStringSubmatch(output), strings.Fields(command)
	switch {
	case match == nil || len(words) == 0:
		return ""
	case match[1] == words[0]:
		return match[1]
	case len(words) > 2 && words[1] == "-m" && words[2] == match[2]:
		return match[2]
	}
	return ""
}

// makeRoomFor undoes tree's changes to the files that a patch touches, so that it applies as it does to base.
func makeRoomFor(ctx context.Context, store snapshot.Store, patch, base, tree string) (string, error) {
	if patch == "" {
		return tree, nil
	}
	repo, remove, err := git.Private()
	if err != nil {
		return "", err
	}
	defer remove()
	editor := snapshot.NewEditor(store, tree)
	// Reversed, a patch lists the old names of the files that it renames.
	for _, direction := range []string{"--no-reverse", "--reverse"} {
		listing, err := repo.Feed(ctx, patch, "apply", "--numstat", "-z", direction)
		if err != nil {
			return "", fmt.Errorf("read test_patch: %w", err)
		}
		for _, record := range git.Split(listing) {
			fields := strings.SplitN(record, "\t", 3)
			path := fields[len(fields)-1]
			entry, err := snapshot.Lookup(ctx, store, base, path)
			if err != nil {
				return "", fmt.Errorf("read test_patch: %w", err)
			}
			editor.Set(path, entry)
		}
	}
	return editor.Commit(ctx)
}

// Soundness is how a task's hidden tests judge its starting tree, and its reference solution if it has one.
type Soundness struct {
	Task     string   `json:"task"`
	Start    Verdict  `json:"start"`
	Solution *Verdict `json:"solution"`
}

// Sound reports whether the tests tell a solution from none, as far as is known.
func (s Soundness) Sound() bool { return !s.Start.Passed && (s.Solution == nil || s.Solution.Passed) }

// Check tries the suite itself. It asks no model.
func (e *Evaluation) Check(ctx context.Context, onTask func(Soundness)) ([]Soundness, error) {
	sources, err := e.upload(ctx)
	if err != nil {
		return nil, err
	}
	results := make([]Soundness, len(sources))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(e.Parallel)
	for i, source := range sources {
		group.Go(func() (err error) {
			results[i], err = e.check(ctx, &e.Suite.Tasks[i], source)
			if err != nil {
				return fmt.Errorf("%s: %w", e.Suite.Tasks[i].ID, err)
			}
			e.tell(func() { onTask(results[i]) })
			return nil
		})
	}
	return results, group.Wait()
}

func (e *Evaluation) check(ctx context.Context, task *Task, source *harnessv1.Source) (result Soundness, err error) {
	result.Task = task.ID
	model := ""
	if len(e.Variants) > 0 {
		model = e.Variants[0].Model
	}
	result.Start, err = e.judge(ctx, task, source, candidate{name: "its starting tree", tree: source.GetSnapshot(), model: model})
	if err != nil || task.Solution.empty() && task.solutionPatch == "" {
		return result, err
	}
	solved, err := task.Solution.over(ctx, e.Store, source.GetSnapshot())
	if err != nil {
		return result, err
	}
	solution := candidate{name: "its solution", tree: solved, patch: task.solutionPatch, model: model}
	verdict, err := e.judge(ctx, task, source, solution)
	if err == nil && verdict.Passed && len(task.Accept) > 0 {
		// A solution that the task's own checks refuse could never be delivered.
		visible := Task{ID: task.ID, Timeout: task.Timeout, Test: "(" + strings.Join(task.Accept, "\n) && (") + "\n)"}
		verdict, err = e.judge(ctx, &visible, source, solution)
	}
	result.Solution = &verdict
	return result, err
}
