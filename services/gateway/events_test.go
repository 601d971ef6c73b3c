package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/journal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestPagesOfAnySizeGiveEachEventOnceWithItsArguments(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	coder := r.own(task, journal.Pipeline).session("coder-1")
	for step, tool := range []string{"read", "bash", "read"} {
		coder.step(int32(step+1), tool, fmt.Sprint(step+1), "", "")
	}
	for size := range int32(5) {
		request, seq := &harnessv1.ListEventsRequest{Id: task, PageSize: size}, int64(0)
		for more := true; more; {
			page, err := r.admin.Tasks.ListEvents(r.ctx, request)
			require.NoError(t, err)
			for _, event := range page.GetEvents() {
				seq++
				require.Equal(t, seq, event.GetSeq())
				if call := event.GetToolCall(); call != nil {
					assert.Equal(t, fmt.Sprint(event.GetStep()), call.GetArguments())
				}
			}
			more, request.AfterSeq = page.GetMore(), page.GetNextAfterSeq()
		}
		assert.EqualValues(t, 18, seq)
	}
	for query, want := range map[string]int{
		"tool=read": 4, "types=tool.call&types=step.end": 6, "from_step=2&to_step=2": 6, "agent=planner": 0, "session=coder-1&after_seq=16": 2,
	} {
		_, page := r.rest("GET", "/v1/tasks/"+task+"/events?"+query, adminToken, "")
		assert.Len(t, page["events"], want, query)
		assert.Subset(t, page, map[string]any{"more": false, "next_after_seq": "18"})
	}
}

func TestAPageFitsADefaultGRPCClient(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	coder := r.own(task, journal.Pipeline).session("coder-1")
	for step := range int32(4) {
		coder.step(step+1, "write", strings.Repeat("x", 700<<10), "", "")
	}
	page, err := r.admin.Tasks.ListEvents(r.ctx, &harnessv1.ListEventsRequest{Id: task})
	require.NoError(t, err)
	assert.True(t, page.GetMore())
	assert.Less(t, proto.Size(page), 4<<20)
}

func TestAnEventStreamResumesFollowsAndEnds(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	pipeline := r.own(task, journal.Pipeline)
	coder := pipeline.session("coder-1")
	coder.step(1, "ls", "first", "", "")
	open := func(last string) *http.Response {
		return r.request("GET", "/v1/tasks/"+task+"/events?previews=true", adminToken, "", "Accept", "text/event-stream", "Last-Event-ID", last)
	}
	response := open("2")
	require.Equal(t, "text/event-stream", response.Header.Get("Content-Type"))
	lines := bufio.NewScanner(response.Body)
	next := func() (field, data string) {
		for lines.Scan() {
			field = lines.Text()
			if field != "" && field[0] != ':' && lines.Scan() {
				return field, lines.Text()
			}
		}
		require.NoError(t, lines.Err())
		return "", ""
	}
	expect := func(from, to int) (all string) {
		for seq := from; seq <= to; seq++ {
			field, data := next()
			require.Equal(t, fmt.Sprint("id: ", seq), field)
			all += data
		}
		return all
	}
	assert.Regexp(t, `"arguments": ?"first"`, expect(3, 6))

	bus.PublishPreview(r.NATS, task, &harnessv1.Preview{Session: "coder-1", Step: 1, Text: "late"})
	bus.PublishPreview(r.NATS, task, &harnessv1.Preview{Session: "coder-1", Step: 2, Text: "fresh\n\nid: 99"})
	field, data := next()
	assert.Equal(t, "event: preview", field)
	assert.Contains(t, data, `fresh\n\nid: 99`)

	coder.step(2, "ls", "{}", "", "")
	pipeline.become(harnessv1.TaskState_TASK_STATE_SUCCEEDED)
	expect(7, 12)
	field, _ = next()
	assert.Empty(t, field)
	assert.Equal(t, http.StatusNoContent, open("12").StatusCode)
	assert.Equal(t, http.StatusBadRequest, open("twelve").StatusCode)
}

func TestAWatchOutlivesAGatewayAndWaitsForAResume(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	pipeline := r.own(task, journal.Pipeline)
	coder := pipeline.session("coder-1")
	coder.step(1, "ls", "{}", "", "")
	pipeline.become(harnessv1.TaskState_TASK_STATE_FAILED)
	_, err := r.admin.Tasks.ResumeTask(r.ctx, &harnessv1.ResumeTaskRequest{Id: task})
	require.NoError(t, err)
	sse := r.request("GET", "/v1/tasks/"+task+"/events", adminToken, "", "Accept", "text/event-stream")

	var seq int64
	for item, err := range r.admin.Watch(r.ctx, task, 0, false) {
		require.NoError(t, err)
		seq++
		require.Equal(t, seq, item.GetEvent().GetSeq())
		if seq == 6 {
			r.stop()
			_, err := io.ReadAll(sse.Body)
			require.NoError(t, err, "the stream was cut instead of ended")
			coder.step(2, "ls", "{}", "", "")
			pipeline.become(harnessv1.TaskState_TASK_STATE_SUCCEEDED)
			time.Sleep(50 * time.Millisecond) // Some reconnections fail first.
			r.gateway(r.address)
		}
	}
	assert.EqualValues(t, 12, seq)
}

func TestAWaitPassesOverAnEndThatIsBeingResumed(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	pipeline := r.own(task, journal.Pipeline)
	pipeline.become(harnessv1.TaskState_TASK_STATE_FAILED)
	failed, err := r.admin.Wait(r.ctx, task)
	require.NoError(t, err)
	assert.Equal(t, harnessv1.TaskState_TASK_STATE_FAILED, failed.GetState())

	_, err = r.admin.Tasks.ResumeTask(r.ctx, &harnessv1.ResumeTaskRequest{Id: task})
	require.NoError(t, err)
	waited := make(chan *harnessv1.Task)
	go func() {
		ended, err := r.admin.Wait(r.ctx, task)
		assert.NoError(t, err)
		waited <- ended
	}()
	_, reply := r.rest("GET", "/v1/tasks/"+task+"/wait?seconds=1", adminToken, "")
	assert.Equal(t, false, reply["ended"])
	pipeline.become(harnessv1.TaskState_TASK_STATE_SUCCEEDED)
	assert.Equal(t, harnessv1.TaskState_TASK_STATE_SUCCEEDED, (<-waited).GetState())
}
