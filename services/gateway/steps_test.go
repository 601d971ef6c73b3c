package gateway_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestAStepIsFoundWithoutReadingTheWholeJournal(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	pipeline := r.own(task, journal.Pipeline)
	assign := func(session string, dispatch, firstStep int32) {
		pipeline.emit(0, &harnessv1.Event{Payload: &harnessv1.Event_HandoffRequest{
			HandoffRequest: &harnessv1.Assignment{Session: session, Dispatch: dispatch, FirstStep: firstStep},
		}})
	}
	report := func(session string, dispatch, lastStep int32) {
		pipeline.emit(0, &harnessv1.Event{Payload: &harnessv1.Event_HandoffReport{
			HandoffReport: &harnessv1.HandoffReport{Session: session, End: &harnessv1.SessionEnd{Dispatch: dispatch, LastStep: lastStep}},
		}})
	}
	ends := map[*stream]map[int32]int64{}
	work := func(s *stream, from, to int32) {
		for step := from; step <= to; step++ {
			s.step(step, "ls", "{}", "", "")
			now, err := r.admin.Tasks.GetTask(r.ctx, &harnessv1.GetTaskRequest{Id: task})
			require.NoError(t, err)
			ends[s][step] = now.GetLastSeq()
			s.emit(0, &harnessv1.Event{Payload: &harnessv1.Event_MessageUser{MessageUser: &harnessv1.MessageUser{}}})
		}
	}
	assign("coder-1", 1, 1)
	assign("coder-2", 1, 1)
	first, second := pipeline.session("coder-1"), pipeline.session("coder-2")
	ends[first], ends[second] = map[int32]int64{}, map[int32]int64{}
	// Reading this event fails.
	first.commit(&checkpointv1.Append{Events: [][]byte{{0xff}}})
	work(first, 1, 30)
	work(second, 1, 40)
	report("coder-2", 1, 40)
	work(first, 31, 50)
	// The session goes on under a second assignment, which the late answer to its first does not end.
	assign("coder-1", 2, 41)
	report("coder-1", 1, 50)
	work(first, 51, 70)
	// A stuck session is halted with the count of its earlier turn.
	pipeline.emit(0, &harnessv1.Event{Payload: &harnessv1.Event_HandoffReport{HandoffReport: &harnessv1.HandoffReport{
		Session: "coder-1", End: &harnessv1.SessionEnd{Dispatch: 2, LastStep: 50, Outcome: harnessv1.Outcome_OUTCOME_HALTED},
	}}})

	for s, steps := range map[*stream][]int32{first: {30, 31, 50, 51, 70}, second: {1, 20, 40}} {
		for _, step := range steps {
			request := &harnessv1.ForkTaskRequest{Id: task, Step: step}
			if step <= 40 {
				request.Session = s.id.GetName()
			}
			fork, err := r.admin.Tasks.ForkTask(r.ctx, request)
			require.NoError(t, err, "%v", request)
			assert.Equal(t, ends[s][step], fork.GetForkedFrom().GetSeq(), "%v", request)
		}
	}
	_, err := r.admin.Tasks.ForkTask(r.ctx, &harnessv1.ForkTaskRequest{Id: task, Step: 40})
	assert.ErrorContains(t, err, "coder-1, coder-2")
	_, err = r.admin.Tasks.GetModelRequest(r.ctx, &harnessv1.GetModelRequestRequest{Id: task, Step: 40})
	assert.ErrorContains(t, err, "coder-1, coder-2")
	_, err = r.admin.Tasks.ForkTask(r.ctx, &harnessv1.ForkTaskRequest{Id: task, Step: 71})
	assert.ErrorContains(t, err, "its last is 70")
}

func TestTheNewestFilesAreFoundFromTheJournalsEnd(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	pipeline := r.own(task, journal.Pipeline)
	writer, reader := pipeline.session("coder-1"), pipeline.session("coder-2")
	older, newer := r.files("a", "older"), r.files("a", "newer")
	pad := func(count int) {
		events := make([]*harnessv1.Event, count)
		for i := range events {
			events[i] = &harnessv1.Event{Payload: &harnessv1.Event_MessageUser{MessageUser: &harnessv1.MessageUser{}}}
		}
		writer.emit(0, events...)
	}
	// Reading this event fails.
	writer.commit(&checkpointv1.Append{Events: [][]byte{{0xff}}})
	pad(3900)
	reader.emit(1, &harnessv1.Event{Payload: &harnessv1.Event_StepBegin{StepBegin: &harnessv1.StepBegin{Snapshot: older}}})
	pad(200)
	writer.step(1, "write", "{}", older, newer)
	// The first look does not reach the beginning of this step, which changed nothing.
	reader.emit(1, &harnessv1.Event{Payload: &harnessv1.Event_CheckpointSave{CheckpointSave: &harnessv1.CheckpointSave{Snapshot: older}}})

	for session, want := range map[string]string{"": newer, "coder-2": older} {
		diff, err := r.admin.Tasks.GetDiff(r.ctx, &harnessv1.GetDiffRequest{Id: task, Session: session, SummaryOnly: true})
		require.NoError(t, err)
		assert.Equal(t, want, diff.GetSnapshot())
	}
}
