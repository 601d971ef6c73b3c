// Package check judges a chaos run from what a user and the outside world saw.
//
// It imports the public API's messages and nothing else of the product, so a fault in the services cannot hide itself
// by being repeated here.
package check

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// The invariants, as violations name them.
const (
	Finished      = "every acknowledged task finishes"
	SameFiles     = "the files equal an undisturbed run's"
	WorkspaceOnce = "each workspace effect happens exactly once"
	ExternalOnce  = "no external effect happens twice"
	Truthful      = "a call that is reported done took effect"
	OneResult     = "each call has one result"
	Unbroken      = "an event stream has no gap or repeat"
	OneWriter     = "a session has one writer at a time"
	Billed        = "a task's usage is what the model served"
	NoLeftovers   = "no process is left behind"
)

// Run is all that was seen of one acknowledged task.
type Run struct {
	Name string
	Task *harnessv1.Task
	// Copies counts the tasks that the server lists with this one's request id.
	Copies int
	// Streamed is what a watcher got across its reconnections, and Listed what the server lists afterwards.
	Streamed, Listed []*harnessv1.Event
	// Patch is the result, and Undisturbed that of the same work with no faults. The work never writes a line twice.
	Patch, Undisturbed string
	// Effects holds what the outside world received, in order, by the effect's name.
	Effects map[string][]Act
	// Served holds the replies that the model sent for the task.
	Served []Served
}

// Act is something done to an external effect.
type Act string

// An effect may be done again once it has been undone.
const (
	Do   Act = "do"
	Undo Act = "undo"
)

// Violation is one breach of an invariant.
type Violation struct{ Invariant, Run, Detail string }

func (v Violation) String() string {
	return fmt.Sprintf("%s: not so for %s: %s", v.Invariant, v.Run, v.Detail)
}

type judge struct {
	Run
	found []Violation
}

func (j *judge) breach(invariant, format string, args ...any) {
	j.found = append(j.found, Violation{invariant, j.Name, fmt.Sprintf(format, args...)})
}

// Task returns the invariants that a run breaks.
func Task(run Run) []Violation {
	j := &judge{Run: run}
	j.outcome()
	j.files()
	j.stream()
	j.writers()
	j.calls()
	j.effects()
	j.usage()
	return j.found
}

// Processes returns a violation for each command line that holds a marker.
func Processes(commandLines []string, markers ...string) (found []Violation) {
	for _, line := range commandLines {
		if slices.ContainsFunc(markers, func(marker string) bool { return strings.Contains(line, marker) }) {
			found = append(found, Violation{NoLeftovers, "the machine", line})
		}
	}
	return found
}

func (j *judge) outcome() {
	if state := j.Task.GetState(); state != harnessv1.TaskState_TASK_STATE_SUCCEEDED || !j.Task.GetResult().GetVerified() {
		j.breach(Finished, "it is %s, with no verified result: %v %v", state, j.Task.GetFailure(), j.Task.GetWaits())
	}
	if j.Copies != 1 {
		j.breach(Finished, "its request made %d tasks", j.Copies)
	}
}

func (j *judge) files() {
	if j.Patch != j.Undisturbed {
		j.breach(SameFiles, "got\n%s\nwant\n%s", j.Patch, j.Undisturbed)
	}
	got := addedLines(j.Patch)
	for line := range addedLines(j.Undisturbed) {
		if got[line] != 1 {
			j.breach(WorkspaceOnce, "%q was written %d times", line, got[line])
		}
	}
}

func addedLines(patch string) map[string]int {
	counts := map[string]int{}
	for line := range strings.Lines(patch) {
		if strings.HasPrefix(line, "+") && !strings.HasPrefix(line, "+++") {
			counts[strings.TrimSpace(line[1:])]++
		}
	}
	return counts
}

func (j *judge) stream() {
	if len(j.Streamed) != len(j.Listed) || int64(len(j.Listed)) != j.Task.GetLastSeq() {
		j.breach(Unbroken, "%d events were streamed, %d are listed, and the task counts %d", len(j.Streamed), len(j.Listed), j.Task.GetLastSeq())
	}
	for i, event := range j.Streamed {
		if event.GetSeq() != int64(i+1) {
			j.breach(Unbroken, "event %d of the stream has seq %d", i+1, event.GetSeq())
			return
		}
		if i < len(j.Listed) && !proto.Equal(event, j.Listed[i]) {
			j.breach(Unbroken, "%v was streamed, and %v is listed", event, j.Listed[i])
			return
		}
	}
}

// writers looks for the traces of two owners: an id out of turn, a step answered twice, or an epoch that goes back.
func (j *judge) writers() {
	newest, epochs, once := map[string]int{}, map[string]int64{}, map[string]bool{}
	for _, event := range j.Listed {
		stream, number, _ := strings.Cut(event.GetId(), "/")
		index, _ := strconv.Atoi(number)
		if before, seen := newest[stream]; seen && index != before+1 {
			j.breach(OneWriter, "%s follows %s/%d", event.GetId(), stream, before)
		}
		newest[stream] = index

		if kind := event.GetType(); kind == "model.reply" || kind == "step.end" || kind == "task.end" {
			key := fmt.Sprintf("%s of step %d of %s", kind, event.GetStep(), stream)
			if once[key] {
				j.breach(OneWriter, "there is a second %s", key)
			}
			once[key] = true
		}

		epoch := event.GetCheckpointRestore().GetEpoch()
		if parts := strings.Split(event.GetToolCall().GetCallId(), ":"); len(parts) == 5 {
			epoch, _ = strconv.ParseInt(parts[3], 10, 64)
		}
		if epoch != 0 && epoch < epochs[stream] {
			j.breach(OneWriter, "epoch %d wrote %s after epoch %d had taken over", epoch, event.GetId(), epochs[stream])
		}
		epochs[stream] = max(epochs[stream], epoch)
	}
}

func (j *judge) calls() {
	type tally struct{ calls, results int }
	tallies := map[string]tally{}
	for _, event := range j.Listed {
		if call := event.GetToolCall(); call != nil {
			tallies[call.GetCallId()] = tally{tallies[call.GetCallId()].calls + 1, tallies[call.GetCallId()].results}
		} else if result := event.GetToolResult(); result != nil {
			tallies[result.GetCallId()] = tally{tallies[result.GetCallId()].calls, tallies[result.GetCallId()].results + 1}
		}
	}
	for id, count := range tallies {
		if count != (tally{1, 1}) {
			j.breach(OneResult, "%s was made %d times and has %d results", id, count.calls, count.results)
		}
	}
}

// effectName is how a call's arguments name the effect that it has.
var effectName = regexp.MustCompile(`effect-[a-z]+`)

func (j *judge) effects() {
	stands := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(j.Effects)) {
		for _, act := range j.Effects[name] {
			if act == Do && stands[name] {
				j.breach(ExternalOnce, "%s received %v", name, j.Effects[name])
			}
			stands[name] = act == Do
		}
	}
	names := map[string]string{}
	for _, event := range j.Listed {
		if call := event.GetToolCall(); call != nil {
			names[call.GetCallId()] = effectName.FindString(call.GetArguments())
		}
		name := event.GetTaskPush().GetBranch()
		if result := event.GetToolResult(); result != nil && !result.GetIsError() {
			name = names[result.GetCallId()]
		}
		if name != "" && !stands[name] {
			j.breach(Truthful, "%s says that %s is done, and it received %v", event.GetId(), name, j.Effects[name])
		}
	}
}
