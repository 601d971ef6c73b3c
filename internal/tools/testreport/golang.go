package testreport

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/tool"
)

// goReport is the state of reading the events of `go test -json`.
type goReport struct {
	// running holds what each unfinished test has printed.
	running map[string]*tool.Tail
	// explained holds the packages in which a test failed.
	explained map[string]bool
	// crash says which package's process died before all its tests had run.
	crash string
}

var goOutcomes = map[string]Outcome{"pass": Passed, "fail": Failed, "skip": Skipped}

func (r *reader) readGoEvent(line []byte) bool {
	var event struct{ Action, Package, ImportPath, Test, Output string }
	if json.Unmarshal(line, &event) != nil || event.Action == "" || event.Package+event.ImportPath == "" {
		return false
	}
	r.sawReport = true
	state, name, outcome := &r.golang, event.Package+"."+event.Test, goOutcomes[event.Action]
	printed := state.running[name]
	switch {
	case event.Test == "":
		_, _ = io.WriteString(&r.output, event.Output)
		if outcome == Failed && !state.explained[event.Package] {
			r.record(event.Package, Result{Outcome: Failed, Group: true})
		}
	case event.Action == "run" && len(state.running) < maxTests && !strings.HasPrefix(event.Test, "Benchmark"):
		state.running[name] = &tool.Tail{}
	case outcome != Absent:
		r.record(name, Result{Outcome: outcome})
		delete(state.running, name)
		if outcome == Failed {
			r.goTestFailed(event.Package, event.Test, printed)
		}
	case printed != nil:
		_, _ = io.WriteString(printed, event.Output)
	}
	return true
}

func (r *reader) goTestFailed(pkg, test string, printed *tool.Tail) {
	r.golang.explained[pkg] = true
	if printed == nil {
		return
	}
	_, _ = io.WriteString(&r.output, printed.Kept())
	if text := printed.Kept(); strings.Contains(text, "\npanic: ") || strings.Contains(text, "\ngoroutine ") {
		r.golang.crash = test + " panicked"
	}
}

// finishGo fails the tests whose process died or was stopped.
func (r *reader) finishGo() {
	for name, printed := range r.golang.running {
		r.record(name, Result{Outcome: Failed})
		_, _ = io.WriteString(&r.output, printed.Kept())
		r.golang.crash = max(r.golang.crash, name+" did not end")
	}
}
