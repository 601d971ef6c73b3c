package gateway_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/protobuf/encoding/protojson"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/internal/platform/journal"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway"
)

func TestARequestIDMakesOneTask(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	r := newRig(t, func(cfg *gateway.Config) { cfg.Tracing = telemetry.New(spans) })
	const trace = "0af7651916cd43dd8448eb211c80319c"
	body := "\ufeff{\"goal\": \"修复 it\",\r\n \"request_id\": \"r1\", \"limits\": {\"tokens\": 5000}}\r\n"
	code, task := r.rest("POST", "/v1/tasks", adminToken, body,
		"Traceparent", "00-"+trace+"-b7ad6b7169203331-01", "Content-Type", "application/x-www-form-urlencoded")
	require.Equal(t, http.StatusOK, code, task)
	assert.Regexp(t, `^[0-9a-z]{16}$`, task["id"])
	assert.Subset(t, task, map[string]any{
		"state": "TASK_STATE_QUEUED", "goal": "修复 it", "submitted_by": "admin", "health": 100.0, "trace_url": "https://traces.example/" + trace,
	})

	_, again := r.rest("POST", "/v1/tasks", adminToken, strings.Replace(body, "{", `{"deadline": "2999-01-01T00:00:00Z", `, 1))
	assert.Equal(t, task["id"], again["id"])
	code, _ = r.rest("POST", "/v1/tasks", adminToken, `{"goal": "another", "request_id": "r1"}`)
	assert.Equal(t, http.StatusConflict, code)
	mail := r.own(task["id"].(string), journal.Pipeline).inbox()
	require.Len(t, mail, 1)
	assert.EqualValues(t, 5000, mail[0].GetSubmit().GetLimits().GetTokens())
	require.Len(t, spans.Ended(), 1)
	assert.Equal(t, trace, spans.Ended()[0].SpanContext().TraceID().String())
}

func TestBadRequestsAreRefusedByName(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	misconfigured := r.files(".pi-harness/harness.yaml", "pipelnes: {}\n")
	for _, c := range []struct {
		call, body string
		code       int
		mentions   string
	}{
		{"POST /v1/tasks", `{"goal": "x", "limits": {"tokns": 1}}`, 400, `unknown field "tokns"`},
		{"POST /v1/tasks", `{"goal": "x"} {}`, 400, "JSON"},
		{"POST /v1/tasks", "{\"goal\": \"\xb5\xc4\"}", 400, "UTF-8"},
		{"POST /v1/tasks", ``, 400, "goal is empty"},
		{"POST /v1/tasks", `{"goal": "a\u0000"}`, 400, "NUL"},
		{"POST /v1/tasks", `{"goal": "` + strings.Repeat("x", 256<<10+1) + `"}`, 413, "goal has"},
		{"POST /v1/tasks", `{"goal": "x", "pipeline": "sol"}`, 400, "solo"},
		{"POST /v1/tasks", `{"goal": "x", "model": "absent"}`, 400, "absent"},
		{"POST /v1/tasks", `{"goal": "x", "limits": {"duration": "soon"}}`, 400, "duration"},
		{"POST /v1/tasks", `{"goal": "x", "labels": {"a=b": "c"}}`, 400, "label"},
		{"POST /v1/tasks", `{"goal": "x", "source": {"snapshot": "zz"}}`, 400, "hex"},
		{"POST /v1/tasks", `{"goal": "x", "source": {"snapshot": "` + strings.Repeat("a", 64) + `"}}`, 400, "upload"},
		{"POST /v1/tasks", `{"goal": "x", "source": {"snapshot": "` + misconfigured + `"}}`, 400, "pipelnes"},
		{"POST /v1/tasks", `{"goal": "x", "source": {"local": {"path": "/x"}}}`, 403, "source.local"},
		{"POST /v1/tasks", `{"goal": "x", "source": {"git": {"url": "https://git.example/team-b/x"}}}`, 403, "does not allow"},
		{"POST /v1/tasks", `{"goal": "x", "source": {"git": {"url": "https://git.example/team/../x"}}}`, 403, "does not allow"},
		{"POST /v1/tasks", `{"goal": "x", "source": {"git": {"url": "https://git.example/team/x", "push": true}}}`, 403, "push"},
		{"POST /v1/tasks/" + task + ":steer", `{}`, 400, "text is empty"},
		{"POST /v1/tasks/" + task + ":steer", `{"text": "x", "session": "ghost"}`, 404, "ghost"},
		{"POST /v1/tasks/" + task + ":steer", `{"model": "absent"}`, 400, "absent"},
		{"POST /v1/tasks/" + task + ":fork", `{"step": 3}`, 404, "not finished a step"},
		{"POST /v1/tasks/" + task + ":approve", ``, 409, "no approval"},
		{"POST /v1/tasks/" + task + ":resume", ``, 409, "QUEUED"},
		{"DELETE /v1/tasks/" + task, ``, 409, "cancel it"},
		{"GET /v1/tasks?state=RUNNING", ``, 400, `"state"`},
		{"GET /v1/tasks?page_size=-1", ``, 400, "page_size"},
		{"GET /v1/tasks?page_token=%21", ``, 400, "page token"},
		{"GET /v1/tasks/%00", ``, 404, "no task"},
		{"GET /v1/tasks/%ff", ``, 400, "UTF-8"},
		{"GET /v1/tasks/" + task + "/events?types=tool.cal", ``, 400, "tool.call"},
		{"POST /v1/blobs:get", `{"hashes": ["AAAA"]}`, 400, "SHA-256"},
		{"POST /v1/tokens", `{"name": "x", "role": "root"}`, 400, "viewer"},
		{"PUT /v1/tasks", ``, 405, "PUT"},
		{"GET /v1/nothing", ``, 404, "/v1/nothing"},
	} {
		method, path, _ := strings.Cut(c.call, " ")
		code, reply := r.rest(method, path, adminToken, c.body)
		assert.Equal(t, c.code, code, "%s %.80s", c.call, c.body)
		assert.Contains(t, reply["message"], c.mentions)
		assert.Contains(t, fmt.Sprint(reply["details"]), "reason:", c.call)
	}
	code, _ := r.rest("POST", "/v1/blobs:put", adminToken, strings.Repeat(" ", 16<<20+1), "Expect", "100-continue")
	assert.Equal(t, http.StatusRequestEntityTooLarge, code)
	_, listed := r.rest("GET", "/v1/tasks", adminToken, "")
	assert.Len(t, listed["tasks"], 1)
}

func TestARepositoryCanDefineThePipelineThatATaskNames(t *testing.T) {
	r := newRig(t)
	own := r.files(".pi-harness/harness.yaml", "pipelines:\n  own:\n    stages: [{agent: coder}]\n")
	r.submit(&harnessv1.TaskSpec{Goal: "x", Pipeline: "own", Source: &harnessv1.Source{Snapshot: own}})
	r.submit(&harnessv1.TaskSpec{Goal: "x", Pipeline: "own", Source: &harnessv1.Source{Git: &harnessv1.GitRemote{Url: "https://git.example/team/x.git"}}})
	_, err := r.admin.Tasks.CreateTask(r.ctx, &harnessv1.TaskSpec{Goal: "x", Pipeline: "own"})
	assert.Equal(t, "configuration", piharness.Reason(err))
}

func TestControlBecomesMailAndReturnsItsEffect(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	pipeline := r.own(task, journal.Pipeline)
	approval := func(id string) *harnessv1.Wait {
		return &harnessv1.Wait{Id: id, Kind: harnessv1.WaitKind_WAIT_KIND_APPROVAL}
	}
	const running, waiting, paused = harnessv1.TaskState_TASK_STATE_RUNNING, harnessv1.TaskState_TASK_STATE_WAITING, harnessv1.TaskState_TASK_STATE_PAUSED
	for _, c := range []struct {
		state            harnessv1.TaskState
		waits            []*harnessv1.Wait
		verb, body, mail string
	}{
		{running, nil, "cancel", ``, `{"haltTask": {"state": "TASK_STATE_CANCELLED", "by": "admin"}}`},
		{running, nil, "pause", ``, `{"haltTask": {"state": "TASK_STATE_PAUSED", "by": "admin"}}`},
		{paused, nil, "resume", `{"limits": {"steps": 9}}`, `{"resume": {"limits": {"steps": "9"}, "by": "admin"}}`},
		{running, nil, "steer", `{"text": "hi", "request_id": "s"}`, `{"steer": {"text": "hi"}}`},
		{running, nil, "steer", `{"text": "hi", "request_id": "s"}`, ``},
		{waiting, []*harnessv1.Wait{approval("a")}, "approve", ``, `{"decide": {"waitId": "a", "approved": true, "by": "admin"}}`},
		{waiting, []*harnessv1.Wait{approval("a"), approval("b")}, "reject", `{"wait_id": "b"}`, `{"decide": {"waitId": "b", "by": "admin"}}`},
	} {
		pipeline.become(c.state, c.waits...)
		replied := make(chan int, 1)
		go func() {
			code, _ := r.rest("POST", "/v1/tasks/"+task+":"+c.verb, adminToken, c.body)
			replied <- code
		}()
		mail := pipeline.inbox()
		for len(mail) == 0 && len(replied) == 0 {
			mail = pipeline.inbox()
		}
		mail = append(mail, pipeline.inbox()...)
		pipeline.commit(&checkpointv1.Append{})
		require.Equal(t, http.StatusOK, <-replied, c.verb)
		if c.mail == "" {
			assert.Empty(t, mail)
		} else if assert.Len(t, mail, 1, c.verb) {
			assert.JSONEq(t, c.mail, protojson.Format(mail[0]))
		}
	}

	_, err := r.admin.Tasks.ApproveTask(r.ctx, &harnessv1.DecideRequest{Id: task})
	assert.ErrorContains(t, err, "one of a, b")
	_, err = r.admin.Tasks.ApproveTask(r.ctx, &harnessv1.DecideRequest{Id: task, WaitId: "stale"})
	assert.Equal(t, "wrong_state", piharness.Reason(err))
	pipeline.become(harnessv1.TaskState_TASK_STATE_SUCCEEDED)
	for _, verb := range []string{"cancel", "pause", "resume", "steer", "approve"} {
		code, _ := r.rest("POST", "/v1/tasks/"+task+":"+verb, adminToken, "")
		assert.Equal(t, http.StatusConflict, code, verb)
	}
	assert.Empty(t, pipeline.inbox())
	for _, want := range []int{http.StatusOK, http.StatusNotFound} {
		code, _ := r.rest("DELETE", "/v1/tasks/"+task, adminToken, "")
		assert.Equal(t, want, code)
	}
}

func TestAResumeCannotCapTheCostOfAnUnpricedTask(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	pipeline := r.own(task, journal.Pipeline)
	pipeline.commit(&checkpointv1.Append{Spent: &harnessv1.Usage{Steps: 1, Unpriced: true}})
	pipeline.become(harnessv1.TaskState_TASK_STATE_FAILED)
	_, err := r.admin.Tasks.ResumeTask(r.ctx, &harnessv1.ResumeTaskRequest{Id: task, Limits: &harnessv1.Limits{CostUsd: 1}})
	assert.ErrorContains(t, err, "no known price")
	assert.Empty(t, pipeline.inbox())
}

func TestAForkSharesEventsUpToItsStep(t *testing.T) {
	r := newRig(t)
	task := r.submit(&harnessv1.TaskSpec{Goal: "x", RequestId: "parent"})
	pipeline := r.own(task, journal.Pipeline)
	pipeline.assigned("coder-1").step(1, "ls", "{}", "", "")
	second := pipeline.assigned("coder-2")
	second.step(1, "ls", "{}", "", "")
	second.step(2, "ls", "{}", "", "")

	_, err := r.admin.Tasks.ForkTask(r.ctx, &harnessv1.ForkTaskRequest{Id: task, Step: 1})
	assert.ErrorContains(t, err, "coder-1, coder-2")
	_, err = r.admin.Tasks.ForkTask(r.ctx, &harnessv1.ForkTaskRequest{Id: task, Step: 3})
	assert.ErrorContains(t, err, "its last is 2")
	request := &harnessv1.ForkTaskRequest{Id: task, Step: 1, Session: "coder-2", Instruction: "differently", RequestId: "fork"}
	fork, err := r.admin.Tasks.ForkTask(r.ctx, request)
	require.NoError(t, err)
	again, err := r.admin.Tasks.ForkTask(r.ctx, request)
	require.NoError(t, err)
	assert.Equal(t, fork.GetId(), again.GetId())

	events, err := r.admin.Tasks.ListEvents(r.ctx, &harnessv1.ListEventsRequest{Id: fork.GetId()})
	require.NoError(t, err)
	assert.Len(t, events.GetEvents(), 14)
	mail := r.own(fork.GetId(), journal.Pipeline).inbox()
	require.Len(t, mail, 2)
	assert.EqualValues(t, 14, mail[0].GetResume().GetFork().GetSeq())
	assert.JSONEq(t, `{"text": "differently", "session": "coder-2", "instruction": true}`, protojson.Format(mail[1].GetSteer()))
}

func TestDiffShowsTheDeliverableAtAnyStep(t *testing.T) {
	r := newRig(t)
	base := r.files(".gitignore", "*.log\n", "a", "1\n")
	one := r.files(".gitignore", "*.log\n", "a", "2\n", "junk.log", "x")
	two := r.files(".gitignore", "*.log\n", "a", "2\n", "big", strings.Repeat("line of text\n", 300_000))
	task := r.submit(&harnessv1.TaskSpec{Goal: "x", Source: &harnessv1.Source{Snapshot: base}})
	pipeline := r.own(task, journal.Pipeline)
	coder := pipeline.assigned("coder-1")
	coder.step(1, "edit", "{}", base, one)
	coder.step(2, "write", "{}", one, two)
	pipeline.assigned("reader-1").step(3, "ls", "{}", base, base)

	for query, want := range map[string][]any{"": {"a", "big"}, "step=1": {"a"}, "step=2&step_only=true": {"big"}, "session=reader-1": nil} {
		code, diff := r.rest("GET", "/v1/tasks/"+task+"/diff?"+query, adminToken, "")
		require.Equal(t, http.StatusOK, code, diff)
		var paths []any
		for _, change := range diff["changes"].([]any) {
			paths = append(paths, change.(map[string]any)["path"])
		}
		assert.Equal(t, want, paths, query)
		assert.Equal(t, strings.Contains(fmt.Sprint(want), "big"), diff["patch_omitted"], query)
	}
	paged := &harnessv1.GetDiffRequest{Id: task, PageSize: 1}
	diff, err := r.admin.Tasks.GetDiff(r.ctx, paged)
	require.NoError(t, err)
	assert.Len(t, diff.GetChanges(), 1)
	diff, err = repository.WholeDiff(r.ctx, r.admin, paged)
	require.NoError(t, err)
	require.Len(t, diff.GetChanges(), 2)
	assert.Equal(t, "big", diff.GetChanges()[1].GetPath())

	diff, err = r.admin.Tasks.GetDiff(r.ctx, &harnessv1.GetDiffRequest{Id: task, Step: 1})
	require.NoError(t, err)
	assert.Contains(t, string(diff.GetPatch()), "-1\n+2\n")

	for query, size := range map[string]int{"step=1": len(diff.GetPatch()), "session=reader-1": 0, "": 4_200_000} {
		request, err := http.NewRequestWithContext(r.ctx, "GET", "http://"+r.address+"/v1/tasks/"+task+"/diff?"+query, nil)
		require.NoError(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + adminToken}, "Accept": {"text/x-diff"}}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		patch, err := io.ReadAll(response.Body)
		require.NoError(t, errors.Join(err, response.Body.Close()))
		assert.Equal(t, "text/x-diff", response.Header.Get("Content-Type"))
		assert.Equal(t, size > 0, bytes.HasPrefix(patch, diff.GetPatch()), query)
		assert.InDelta(t, size, len(patch), float64(size)/1000, query)
	}
}

func TestTasksAreListedByStateAndLabel(t *testing.T) {
	r := newRig(t)
	older := r.submit(&harnessv1.TaskSpec{Goal: "x", Labels: map[string]string{"team": "a=b"}})
	newer := r.submit(&harnessv1.TaskSpec{Goal: "y"})
	r.own(newer, journal.Pipeline).become(harnessv1.TaskState_TASK_STATE_RUNNING)
	for query, want := range map[string]string{"states=running": newer, "states=TASK_STATE_QUEUED": older, "labels=team%3Da%3Db": older, "page_size=1": newer} {
		_, page := r.rest("GET", "/v1/tasks?"+query, adminToken, "")
		require.Len(t, page["tasks"], 1, query)
		assert.Equal(t, want, page["tasks"].([]any)[0].(map[string]any)["id"], query)
	}
}
