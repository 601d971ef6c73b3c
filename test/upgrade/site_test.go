package upgrade

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const patience = 4 * time.Minute

// site is one test's use of a one-process server.
type site struct {
	*require.Assertions
	*fleet.Fleet
	ctx context.Context
	// forks has the ids of the forks that are cases of their own, by name.
	forks map[string]string
}

func serve(t *testing.T, bin, dir string, recording bool) *fleet.Fleet {
	model, err := scripted.Start(script(recording))
	require.NoError(t, err)
	t.Cleanup(model.Close)
	f, err := fleet.Start(t.Context(), fleet.Options{Bin: bin, Dir: dir, Config: config(model, recording), OneProcess: true})
	require.NoError(t, err)
	t.Cleanup(f.Stop)
	return f
}

func use(t *testing.T, f *fleet.Fleet) *site {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return &site{Assertions: require.New(t), Fleet: f, ctx: ctx}
}

func (s *site) eventually(condition func() bool, what string) {
	for !condition() {
		s.NoError(s.ctx.Err(), what)
		time.Sleep(100 * time.Millisecond)
	}
}

// describe gives a task's state, its handoffs' phases and the kinds of its waits.
func (s *site) describe(id string) string {
	task, err := s.Client.Tasks.GetTask(context.WithoutCancel(s.ctx), &harnessv1.GetTaskRequest{Id: id})
	s.NoError(err)
	words := []string{strings.TrimPrefix(task.GetState().String(), "TASK_STATE_")}
	for _, handoff := range task.GetHandoffs() {
		words = append(words, handoff.GetPhase())
	}
	for _, wait := range task.GetWaits() {
		words = append(words, strings.TrimPrefix(wait.GetKind().String(), "WAIT_KIND_"))
	}
	return strings.Join(words, " ")
}

func (s *site) await(id, want string) {
	for s.describe(id) != want && s.ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	s.Equal(want, s.describe(id))
}

func (s *site) events(id string) (events []*harnessv1.Event) {
	for event, err := range s.Client.Journal(s.ctx, &harnessv1.ListEventsRequest{Id: id}) {
		s.NoError(err)
		events = append(events, event)
	}
	return events
}

func (s *site) awaitEvent(id, kind string) {
	s.eventually(func() bool {
		page, err := s.Client.Tasks.ListEvents(s.ctx, &harnessv1.ListEventsRequest{Id: id, Types: []string{kind}})
		s.NoError(err)
		return len(page.GetEvents()) > 0
	}, kind)
}

func (s *site) digest(events []*harnessv1.Event) string {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(&harnessv1.ListEventsResponse{Events: events})
	s.NoError(err)
	return fmt.Sprintf("%.8x", sha256.Sum256(encoded))
}

func (s *site) files(id string) string {
	diff, err := s.Client.Tasks.GetDiff(s.ctx, &harnessv1.GetDiffRequest{Id: id})
	s.NoError(err)
	var paths []string
	for _, change := range diff.GetChanges() {
		paths = append(paths, change.GetPath())
	}
	return strings.Join(paths, " ")
}

func (s *site) succeed(id string) {
	task, err := s.Client.Wait(s.ctx, id)
	s.NoError(err, s.describe(id))
	s.Equal("TASK_STATE_SUCCEEDED", task.GetState().String(), task.GetFailure().GetMessage())
}

func (s *site) expectFiles(id, want string) {
	s.succeed(id)
	s.Equal(want, s.files(id))
}

// expectResult requires that an external tool was called once, and says whether its outcome was lost.
func (s *site) expectResult(id, tool string, unknown bool) {
	s.succeed(id)
	var outcomes []bool
	for _, event := range s.events(id) {
		if result := event.GetToolResult(); result.GetTool() == tool {
			outcomes = append(outcomes, result.GetOutcomeUnknown())
		}
	}
	s.Equal([]bool{unknown}, outcomes)
}

func (s *site) fork(id string, step int32, instruction string) string {
	fork, err := s.Client.Tasks.ForkTask(s.ctx, &harnessv1.ForkTaskRequest{Id: id, Step: step, Instruction: instruction})
	s.NoError(err)
	return fork.GetId()
}

func (s *site) resume(id string) {
	_, err := s.Client.Tasks.ResumeTask(s.ctx, &harnessv1.ResumeTaskRequest{Id: id})
	s.NoError(err)
}

func (s *site) approve(id string) {
	_, err := s.Client.Tasks.ApproveTask(s.ctx, &harnessv1.DecideRequest{Id: id})
	s.NoError(err)
}
