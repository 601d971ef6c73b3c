// Package hooks runs the operator's commands before and after tool and model calls.
//
// Hooks run in the order listed, and each sees what the one before rewrote. One that fails blocks the call.
package hooks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/shorten"
	"github.com/piharness/pi-harness/internal/tools/hostcmd"
	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

// The points at which hooks run.
const (
	BeforeTool  = "before_tool"
	AfterTool   = "after_tool"
	BeforeModel = "before_model"
	AfterModel  = "after_model"
)

const (
	defaultTimeout = 30 * time.Second
	maxAnswer      = 4 << 20
)

// Event is what a hook reads.
type Event struct {
	Point   string `json:"point"`
	Tenant  string `json:"tenant"`
	Task    string `json:"task"`
	Session string `json:"session"`
	Agent   string `json:"agent"`

	CallID       string          `json:"call_id,omitempty"`
	Tool         string          `json:"tool,omitempty"`
	Arguments    json.RawMessage `json:"arguments,omitempty"`
	Output       *string         `json:"output,omitempty"`
	IsError      *bool           `json:"is_error,omitempty"`
	FilesChanged []string        `json:"files_changed,omitempty"`

	Role      string     `json:"role,omitempty"`
	Text      *string    `json:"text,omitempty"`
	ToolCalls []ToolCall `json:"tool_calls,omitempty"`
	// Add holds the texts that hooks have added before a model call.
	Add []string `json:"add,omitempty"`
}

// NewEvent returns an event that names the caller.
func NewEvent(point string, caller *executorv1.Caller) *Event {
	return &Event{Point: point, Tenant: caller.GetTenant(), Task: caller.GetTaskId(), Session: caller.GetStream(), Agent: caller.GetAgent()}
}

// ToolCall is a call in a model's reply.
type ToolCall struct {
	Tool      string `json:"tool"`
	Arguments string `json:"arguments"`
}

type answer struct {
	Block     *string         `json:"block"`
	Arguments json.RawMessage `json:"arguments"`
	Output    *string         `json:"output"`
	IsError   *bool           `json:"is_error"`
	Text      *string         `json:"text"`
	Add       *string         `json:"add"`
}

// Set is the configured hooks, which run in Dir.
type Set struct {
	Hooks []config.Hook
	Dir   string
}

func applies(hook config.Hook, point, toolName string) bool {
	return hook.On == point && (toolName == "" || len(hook.Tools) == 0 || policy.Lists(hook.Tools, toolName))
}

// Has reports whether any hook runs at a point. For a model's points the tool is "".
func (s Set) Has(point, toolName string) bool {
	return slices.ContainsFunc(s.Hooks, func(hook config.Hook) bool { return applies(hook, point, toolName) })
}

// Run passes the event through its hooks, which change it in place, and says why it is blocked if it is.
// The error is ctx's.
func (s Set) Run(ctx context.Context, event *Event) (blocked string, err error) {
	for i, hook := range s.Hooks {
		if !applies(hook, event.Point, event.Tool) {
			continue
		}
		a, err := s.ask(ctx, hook, event)
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		if err == nil && a.Block != nil {
			return cmp.Or(*a.Block, fmt.Sprintf("hook %d blocked it", i+1)), nil
		}
		if err == nil {
			err = event.apply(a)
		}
		if err != nil {
			return fmt.Sprintf("hook %d (%s) failed: %v", i+1, hook.On, err), nil
		}
	}
	return "", nil
}

func (e *Event) apply(a answer) error {
	if a.Arguments != nil && e.Point != BeforeTool || (a.Output != nil || a.IsError != nil) && e.Point != AfterTool ||
		a.Add != nil && e.Point != BeforeModel || a.Text != nil && e.Point != AfterModel {
		return errors.New("its answer has a key that means nothing at this point")
	}
	if a.Arguments != nil {
		e.Arguments = a.Arguments
	}
	if a.Add != nil {
		e.Add = append(e.Add, *a.Add)
	}
	e.Output, e.IsError, e.Text = cmp.Or(a.Output, e.Output), cmp.Or(a.IsError, e.IsError), cmp.Or(a.Text, e.Text)
	return nil
}

func (s Set) ask(ctx context.Context, hook config.Hook, event *Event) (answer, error) {
	input, err := json.Marshal(event)
	if err != nil {
		return answer{}, err
	}
	timeout := cmp.Or(hook.Timeout, defaultTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stdout := shorten.Buffer{Limit: maxAnswer, Refusal: fmt.Errorf("its answer is over %d MB", maxAnswer>>20)}
	var stderr tool.Tail
	cmd := hostcmd.New(ctx, cmp.Or(hook.Extension, s.Dir), nil, "/bin/sh", "-c", hook.Command)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(input, '\n')), &stdout, &stderr
	wait, err := hostcmd.Start(cmd)
	if err == nil {
		err = wait()
	}
	if ctx.Err() != nil {
		return answer{}, fmt.Errorf("it took more than %s", timeout)
	} else if err != nil {
		said, _ := stderr.Text(tool.Masker{})
		return answer{}, errors.New(strings.TrimSuffix(fmt.Sprintf("%v: %s", err, strings.TrimSpace(said)), ": "))
	}
	var a answer
	if len(bytes.TrimSpace(stdout.Kept)) == 0 {
		return a, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(stdout.Kept))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&a); err != nil {
		return a, fmt.Errorf("its answer is not the JSON expected: %w", err)
	}
	if len(bytes.TrimSpace(stdout.Kept[decoder.InputOffset():])) > 0 {
		return a, errors.New("its answer goes on after the first JSON object")
	}
	return a, nil
}
