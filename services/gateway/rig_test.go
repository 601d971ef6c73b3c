package gateway_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/checkpoint/checkpointtest"
	"github.com/piharness/pi-harness/services/gateway"
)

const (
	adminToken = "the-operators-own-token"
	operator   = `
models:
  default: {api: openai-chat, base_url: "http://127.0.0.1:1/v1", model: scripted}
git:
  - {url: "https://git.example/team", tenants: [default]}
observability:
  trace_url: "https://traces.example/{trace_id}"
`
)

// rig is a gateway on a real checkpoint service. The test writes the journal in the orchestrator's place.
type rig struct {
	*checkpointtest.Fixture
	t       *testing.T
	ctx     context.Context
	address string
	admin   *piharness.Client
	stop    func()
	writer  *journal.Presence
}

func newRig(t *testing.T, options ...func(*gateway.Config)) *rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	r := &rig{Fixture: checkpointtest.Start(t), t: t, ctx: ctx}
	t.Cleanup(cancel)
	r.address, r.stop = r.gateway("127.0.0.1:0", options...)
	r.admin = r.dial(adminToken)
	return r
}

func (r *rig) gateway(address string, options ...func(*gateway.Config)) (string, func()) {
	harness, err := config.Parse("harness.yaml", []byte(operator))
	require.NoError(r.t, err)
	listener, err := net.Listen("tcp", address)
	require.NoError(r.t, err)
	cfg := gateway.Config{
		Harness: harness, Listener: listener, Links: r.Links, Checkpoint: r.Address, NATS: r.NATS, AdminToken: adminToken,
		Log: slog.New(slog.NewTextHandler(r.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	for _, option := range options {
		option(&cfg)
	}
	ctx, cancel := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(r.t, gateway.Run(ctx, cfg)) })
	stop := func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return listener.Addr().String(), stop
}

func (r *rig) dial(token string, options ...piharness.Option) *piharness.Client {
	client, err := piharness.Dial(r.address, token, options...)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = client.Close() })
	return client
}

func (r *rig) token(tenant, role string, agents ...string) *harnessv1.CreateTokenResponse {
	if role == "worker" && agents == nil {
		agents = []string{"*"}
	}
	created, err := r.admin.Access.CreateToken(r.ctx, &harnessv1.CreateTokenRequest{Name: tenant + "-" + role, Tenant: tenant, Role: role, Agents: agents})
	require.NoError(r.t, err)
	return created
}

func (r *rig) submit(spec *harnessv1.TaskSpec) string {
	task, err := r.admin.Tasks.CreateTask(r.ctx, spec)
	require.NoError(r.t, err)
	return task.GetId()
}

func (r *rig) request(method, path, token, body string, headers ...string) *http.Response {
	request, err := http.NewRequestWithContext(r.ctx, method, "http://"+r.address+path, strings.NewReader(body))
	require.NoError(r.t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// rest makes a call, and fails the test if the reply is not as the OpenAPI document describes.
func (r *rig) rest(method, path, token, body string, headers ...string) (int, map[string]any) {
	response := r.request(method, path, token, body, headers...)
	text, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	var reply map[string]any
	require.NoError(r.t, json.Unmarshal(text, &reply), "%s", text)
	assert.NoError(r.t, replySchema(r.t, method, path, response.StatusCode).Validate(any(reply)), "%s %s", method, path)
	return response.StatusCode, reply
}

func (r *rig) files(content ...string) string {
	editor := snapshot.NewEditor(r.admin.BlobStore(), "")
	for i := 0; i < len(content); i += 2 {
		editor.SetFile(content[i], 0o644, []byte(content[i+1]))
	}
	id, err := editor.Commit(r.ctx)
	require.NoError(r.t, err)
	return id
}

// stream is a stream that the test owns.
type stream struct {
	*rig
	id                         *checkpointv1.StreamId
	epoch, number, index, read int64
}

func (r *rig) own(task, name string) *stream {
	if r.writer == nil {
		var err error
		r.writer, err = r.Client.Attend(r.ctx, &checkpointv1.Process{Name: "writer"}, func(*checkpointv1.StreamId) {})
		require.NoError(r.t, err)
		r.t.Cleanup(r.writer.Leave)
	}
	id := &checkpointv1.StreamId{TaskId: task, Name: name}
	claim, err := r.Client.Journal.Claim(r.ctx, &checkpointv1.ClaimRequest{Stream: id, Incarnation: r.writer.Incarnation(), Key: rand.Text()})
	require.NoError(r.t, err)
	require.True(r.t, claim.GetClaimed())
	return &stream{rig: r, id: id, epoch: claim.GetEpoch(), index: claim.GetNextIndex()}
}

func (s *stream) session(name string) *stream {
	s.commit(&checkpointv1.Append{Mail: []*checkpointv1.Outgoing{{Stream: name, Queue: "coder", Mail: []byte{}}}})
	return s.own(s.id.GetTaskId(), name)
}

// assigned is session with the event by which a pipeline gives a session work, and by which its steps are found.
func (s *stream) assigned(name string) *stream {
	s.emit(0, &harnessv1.Event{Payload: &harnessv1.Event_HandoffRequest{HandoffRequest: &harnessv1.Assignment{Session: name, Dispatch: 1, FirstStep: 1}}})
	return s.session(name)
}

func (s *stream) commit(write *checkpointv1.Append) {
	s.number++
	write.Stream, write.Epoch, write.Number, write.Index, write.InboxRead = s.id, s.epoch, s.number, s.index, s.read
	s.index += int64(len(write.GetEvents()))
	_, err := s.Client.Append(s.ctx, write).Wait(s.ctx)
	require.NoError(s.t, err)
}

func (s *stream) emit(step int32, events ...*harnessv1.Event) {
	write := &checkpointv1.Append{}
	for _, event := range events {
		event.Step, event.Agent = step, "coder"
		data, err := journal.Encode(event)
		require.NoError(s.t, err)
		write.Events = append(write.Events, data)
	}
	s.commit(write)
}

// step writes the six events of a step that calls one tool.
func (s *stream) step(number int32, tool, arguments, before, after string) {
	reply := &harnessv1.ModelReply{Message: &harnessv1.Message{ToolUses: []*harnessv1.ToolUse{{Name: tool, Arguments: arguments}}}}
	s.emit(number,
		&harnessv1.Event{Payload: &harnessv1.Event_StepBegin{StepBegin: &harnessv1.StepBegin{Snapshot: before}}},
		&harnessv1.Event{Payload: &harnessv1.Event_ModelReply{ModelReply: reply}},
		&harnessv1.Event{Payload: &harnessv1.Event_ToolCall{ToolCall: &harnessv1.ToolCall{Tool: tool}}},
		&harnessv1.Event{Payload: &harnessv1.Event_ToolResult{ToolResult: &harnessv1.ToolResult{Tool: tool, Output: "one\ntwo"}}},
		&harnessv1.Event{Payload: &harnessv1.Event_CheckpointSave{CheckpointSave: &harnessv1.CheckpointSave{Snapshot: after}}},
		&harnessv1.Event{Payload: &harnessv1.Event_StepEnd{StepEnd: &harnessv1.StepEnd{}}},
	)
}

// inbox returns the new mail, which the next commit consumes.
func (s *stream) inbox() (mail []*mailv1.Mail) {
	found, err := s.Client.Journal.ReadInbox(s.ctx, &checkpointv1.ReadInboxRequest{Stream: s.id, AfterNumber: s.read})
	require.NoError(s.t, err)
	for _, letter := range found.GetInbox() {
		one := &mailv1.Mail{}
		require.NoError(s.t, proto.Unmarshal(letter.GetMail(), one))
		mail, s.read = append(mail, one), letter.GetNumber()
	}
	return mail
}

func (s *stream) become(state harnessv1.TaskState, waits ...*harnessv1.Wait) {
	s.inbox()
	s.commit(&checkpointv1.Append{Task: &harnessv1.Task{State: state, Waits: waits}})
}
