// Package differential looks for inputs on which two versions of a repository behave differently.
//
// A model proposes tests, and only their runs count as evidence: a finding is a test that calls a target function,
// passes on one version and fails on the other, every time. The check is one task, whose pipeline this process serves
// through the public API, so the tests run only in the sandbox. Finding nothing does not prove two versions equivalent.
package differential

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/remoterun"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	maxTargets = 10
	// maxTests is for one target.
	maxTests   = 5
	maxRepairs = 2
	// StableRuns is how often a test that tells the versions apart is run again on each.
	StableRuns = 20
)

// Check compares two snapshots.
type Check struct {
	// Spec has the source, whose dependencies both versions use, and the model, limits and request id.
	Spec *harnessv1.TaskSpec
	// Trees are the versions A and B.
	Trees [2]string
	// Intent says what the change is for, if that is known.
	Intent   string
	Started  func(taskID string)
	Progress func(text string)
}

// Report is what a check found.
type Report struct {
	TaskID  string   `json:"task_id,omitempty"`
	Model   string   `json:"model,omitempty"`
	Targets []Target `json:"targets"`
	// MoreTargets counts the functions on the changed call paths that there was no room for.
	MoreTargets int `json:"more_targets"`
	// Unexamined lists the changed files that are neither Go nor Python.
	Unexamined []string  `json:"unexamined"`
	Findings   []Finding `json:"findings"`
	// Identical says that the versions have the same files.
	Identical bool `json:"identical"`

	// Task is nil if none was needed.
	Task *harnessv1.Task `json:"-"`
}

// Target is a function that tests were written for.
type Target struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// Tests counts them by their disposition.
	Tests map[Disposition]int `json:"tests"`
	// Problem is the last error of a test that stayed broken.
	Problem string `json:"problem,omitempty"`
}

// Disposition is what became of a test.
type Disposition string

// The fates, in the order that a report lists them.
const (
	Differs   Disposition = "differs"
	Agrees    Disposition = "agrees"
	Unstable  Disposition = "unstable"
	OffTarget Disposition = "off_target"
	Broken    Disposition = "broken"
)

// Finding is a test that tells the versions apart.
type Finding struct {
	Target string `json:"target"`
	Path   string `json:"path"`
	// Input is the model's description of what the test tries. The test is the evidence.
	Input string `json:"input"`
	Test  string `json:"test"`
	// Fails is "A" or "B", and Output what the test printed there.
	Fails  string `json:"fails"`
	Output string `json:"output"`
}

// Compared reports whether the versions were put to any test that counts.
func (r *Report) Compared() bool {
	return r.Identical || slices.ContainsFunc(r.Targets, func(t Target) bool { return t.Tests[Agrees]+t.Tests[Differs] > 0 })
}

// Run does the check. The same request id and versions go on with an earlier one.
func (c Check) Run(ctx context.Context, client *piharness.Client, store snapshot.Store) (*Report, error) {
	changes, err := snapshot.DiffContent(ctx, store, c.Trees[0], c.Trees[1])
	if err != nil {
		return nil, err
	}
	report := &Report{Identical: len(changes) == 0, Targets: []Target{}, Findings: []Finding{}, Unexamined: []string{}}
	s := &search{Check: c, store: store, changed: snapshot.Paths(changes)}
	for _, change := range changes {
		switch language := languages[path.Ext(change.Path)]; {
		case language == nil:
			report.Unexamined = append(report.Unexamined, snapshot.QuotePath(change.Path))
		case !slices.Contains(s.languages, language):
			s.languages = append(s.languages, language)
		}
	}
	if len(s.languages) == 0 {
		return report, nil
	}
	var patch strings.Builder
	if err := snapshot.Patch(ctx, store, c.Trees[0], c.Trees[1], &patch); err != nil {
		return nil, err
	}
	s.patch = patch.String()

	spec := proto.CloneOf(c.Spec)
	spec.Goal = strings.TrimSpace("Look for inputs on which two versions differ\n\n" + c.Intent)
	outcome, err := remoterun.Run(ctx, client, store, remoterun.Procedure{
		Pipeline: "differential", Spec: spec, Trees: c.Trees[:], Started: c.Started,
		Files: map[string]string{"index.py": pythonIndex, "run.py": pythonRunner},
		Do: func(ctx context.Context, session *remoterun.Session) (string, error) {
			s.session = session
			found := *report
			if err := s.run(ctx, &found); err != nil {
				return "", err
			}
			answer, err := json.Marshal(found)
			return string(answer), err
		},
	})
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(outcome.Answer), report); err != nil {
		return nil, fmt.Errorf("read the report of task %s: %w", outcome.Task.GetId(), err)
	}
	report.Task, report.TaskID = outcome.Task, outcome.Task.GetId()
	return report, nil
}
