package workload

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// A Kind is what a task's steps call.
type Kind string

const (
	// Read reads a file.
	Read Kind = "read"
	// Workspace has a shell print a file and copy it over another.
	Workspace Kind = "workspace"
	// External has an MCP server return a file.
	External Kind = "external"
	// Nothing runs `true`, with an argument that differs so that the agent is not stopped for repeating itself.
	Nothing Kind = "nothing"
)

// ExternalTool is the MCP server's tool, as models see it.
const ExternalTool = "mcp__files__fetch"

func (k Kind) call(file int) (tool, arguments string) {
	switch k {
	case Workspace:
		return "bash", `{"command":"tee out.txt <` + Path(file) + `"}`
	case Nothing:
		return "bash", `{"command":"true ` + Path(file) + `"}`
	case External:
		return ExternalTool, `{"path":"` + Path(file) + `"}`
	}
	return "read", `{"path":"` + Path(file) + `"}`
}

// A Script says what the model does in one task: Steps replies with a call each, and then one with none.
type Script struct {
	Kind  Kind
	Steps int
	// Before, if set, runs before each reply, which waits for it. Steps count from zero.
	Before func(step int)
}

// A Request is one that the model was sent.
type Request struct {
	Time time.Time
	Step int
	// Replica is the sender's ReplicaHeader.
	Replica string
}

// Task is the model's record of one task.
type Task struct {
	Script
	number, firstText int

	mu       sync.Mutex
	requests []Request
	fault    error
}

const goalMark = "bench-task-"

// Goal is the text to submit.
func (t *Task) Goal() string {
	return fmt.Sprintf("Study the source files (%s%d).", goalMark, t.number)
}

func (t *Task) text(step int) int { return (t.firstText + step) % Texts }

// Requests returns those so far.
func (t *Task) Requests() []Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.requests)
}

// StepTimes returns the time from each request to the next.
func (t *Task) StepTimes() (times []time.Duration) {
	requests := t.Requests()
	for i := 1; i < len(requests); i++ {
		times = append(times, requests[i].Time.Sub(requests[i-1].Time))
	}
	return times
}

// Check fails unless the task reached its last step, and every request had the whole history and the right result.
func (t *Task) Check() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fault == nil && (len(t.requests) == 0 || t.requests[len(t.requests)-1].Step != t.Steps) {
		return fmt.Errorf("a task of %d steps ended after %d requests", t.Steps, len(t.requests))
	}
	return t.fault
}
