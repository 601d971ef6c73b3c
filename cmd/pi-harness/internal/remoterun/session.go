package remoterun

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const maxOutput = 256 << 20

// Session is a procedure's workspace and model.
type Session struct {
	job      *piharness.Job
	store    snapshot.Store
	requests int
}

// key numbers the requests, so that a procedure that starts again is given the recorded answers.
func (s *Session) key() string {
	s.requests++
	return fmt.Sprint("request-", s.requests)
}

// Shell runs a command in the sandbox. One that fails or passes the timeout is a result. One that is refused, or
// whose outcome is lost, is an error. A timeout of zero is the operator's.
func (s *Session) Shell(ctx context.Context, command string, timeout time.Duration) (*harnessv1.ToolResult, error) {
	arguments, err := json.Marshal(struct {
		Command string  `json:"command"`
		Timeout float64 `json:"timeout,omitempty"`
	}{command, timeout.Seconds()})
	if err != nil {
		return nil, err
	}
	result, err := s.job.CallToolOnce(ctx, s.key(), &harnessv1.ToolUse{Name: "bash", Arguments: string(arguments)})
	if err == nil && (result.GetDenied() || result.GetOutcomeUnknown()) {
		err = fmt.Errorf("a command did not run: %s", result.GetOutput())
	}
	return result, err
}

// must runs a command that has to succeed.
func (s *Session) must(ctx context.Context, command string) (*harnessv1.ToolResult, error) {
	result, err := s.Shell(ctx, command, 0)
	if err == nil && result.GetIsError() {
		err = fmt.Errorf("a command failed: %s", strings.TrimSpace(result.GetOutput()))
	}
	return result, err
}

// Output runs a command that has to succeed, and returns its standard output. That comes through a file of the
// snapshot, because a tool's result is cut short.
func (s *Session) Output(ctx context.Context, command string) ([]byte, error) {
	file := fmt.Sprintf("%s/output-%d", Folder, s.requests)
	result, err := s.must(ctx, "(\n"+command+"\n) >"+file)
	if err != nil {
		return nil, err
	}
	return snapshot.ReadFile(ctx, s.store, result.GetSnapshot(), file, maxOutput)
}

// Ask sends a whole conversation to the task's model, with no tools, and returns the reply.
func (s *Session) Ask(ctx context.Context, system string, messages []*harnessv1.Message) (*harnessv1.Message, error) {
	reply, err := s.job.AskModelOnce(ctx, s.key(), &harnessv1.ModelQuestion{SystemPrompt: &system, Messages: messages})
	return reply.GetMessage(), err
}

// Model is the provider's id for the task's model.
func (s *Session) Model() string { return s.job.Session.GetModel().GetModel() }
