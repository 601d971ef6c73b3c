package orchestrator_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/config"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint/checkpointtest"
	"github.com/piharness/pi-harness/services/orchestrator"
	"github.com/piharness/pi-harness/services/orchestrator/internal/lease"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

func TestATaskWhoseReplayPanicsCanBeCancelledAndDeleted(t *testing.T) {
	ctx, store := t.Context(), checkpointtest.Start(t)
	journal := store.Client.Journal
	pipeline := &checkpointv1.StreamId{TaskId: "t", Name: machine.Pipeline}
	presence, err := store.Client.Attend(ctx, &checkpointv1.Process{Name: "writer"}, nil)
	require.NoError(t, err)
	defer presence.Leave()
	_, err = journal.CreateTask(ctx, &checkpointv1.CreateTaskRequest{Task: &harnessv1.Task{Id: "t", Tenant: "acme"}, Mail: [][]byte{{}}})
	require.NoError(t, err)
	write := func(stream string, task *harnessv1.Task, mail []machine.Letter, payloads ...proto.Message) {
		held, err := lease.Claim(ctx, store.Client, &checkpointv1.StreamId{TaskId: "t", Name: stream}, presence.Incarnation())
		require.NoError(t, err)
		held.Mail()
		out := machine.Output{Mail: mail}
		for _, payload := range payloads {
			out.Events = append(out.Events, machine.EventOf(payload))
		}
		held.Write(out, task)
		require.NoError(t, held.Park(time.Time{}))
	}
	// Neither machine can apply these: a merge into a handoff that was never planned, and the result of no call.
	running := &harnessv1.Task{State: harnessv1.TaskState_TASK_STATE_RUNNING, Handoffs: []*harnessv1.HandoffStatus{{Agent: "coder", Session: "coder-1"}}}
	write(machine.Pipeline, running, []machine.Letter{{Stream: "coder-1", Queue: "coder", Mail: &mailv1.Mail{}}}, &harnessv1.HandoffMerge{HandoffId: "h1"})
	write("coder-1", nil, nil, &harnessv1.HandoffAccept{Assignment: &harnessv1.Assignment{HandoffId: "h1", Dispatch: 3}}, &harnessv1.ToolResult{})

	stopped := make(chan error)
	go func() {
		stopped <- orchestrator.Run(ctx, orchestrator.Config{
			Name: "orchestrator", Harness: &config.Config{}, Log: slog.New(slog.DiscardHandler), Links: store.Links, Checkpoint: store.Address, NATS: store.NATS,
		})
	}()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	cancel, err := proto.Marshal(&mailv1.Mail{Body: &mailv1.Mail_HaltTask{HaltTask: &harnessv1.TaskHalt{State: harnessv1.TaskState_TASK_STATE_CANCELLED}}})
	require.NoError(t, err)
	_, err = journal.Send(ctx, &checkpointv1.SendRequest{Tenant: "acme", Stream: pipeline, Mail: cancel})
	require.NoError(t, err)

	// The session's report is what a pipeline that can be replayed would wait for.
	var unread *checkpointv1.ReadInboxResponse
	require.Eventually(t, func() bool {
		unread, err = journal.ReadInbox(ctx, &checkpointv1.ReadInboxRequest{Stream: pipeline})
		return err == nil && len(unread.GetInbox()) == 2
	}, time.Minute, 20*time.Millisecond)
	report := &mailv1.Mail{}
	require.NoError(t, proto.Unmarshal(unread.GetInbox()[1].GetMail(), report))
	assert.Equal(t, harnessv1.Outcome_OUTCOME_HALTED, report.GetReport().GetEnd().GetOutcome())
	assert.EqualValues(t, 3, report.GetReport().GetEnd().GetDispatch())

	found, err := journal.GetTask(ctx, &checkpointv1.GetTaskRequest{Tenant: "acme", Id: "t"})
	require.NoError(t, err)
	assert.Equal(t, harnessv1.TaskState_TASK_STATE_CANCELLED, found.GetTask().GetState())
	_, err = journal.DeleteTask(ctx, &checkpointv1.DeleteTaskRequest{Tenant: "acme", Id: "t"})
	require.NoError(t, err)
}
