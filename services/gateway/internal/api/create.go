package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

func (t *tasks) CreateTask(ctx context.Context, spec *harnessv1.TaskSpec) (*harnessv1.Task, error) {
	if err := cmp.Or(checkSpec(spec), t.checkSource(ctx, spec.GetSource())); err != nil {
		return nil, err
	}
	if spec.GetAllowPackages() && !access.MayApprove(access.Caller(ctx)) {
		return nil, refuse.Forbidden.Errorf("allow_packages approves packages in advance, so it needs the approver role: leave it out")
	}
	repositoryConfig, err := t.repositoryConfig(ctx, spec.GetSource().GetSnapshot())
	if err != nil {
		return nil, err
	}
	// A git source's own file is read only after the clone, so it may yet define the pipeline that is named.
	checked := spec
	if _, known := t.Harness.Pipelines[spec.GetPipeline()]; !known && spec.GetSource().GetGit() != nil {
		checked = proto.CloneOf(spec)
		checked.Pipeline, checked.Config = "", ""
	}
	if spec.GetSource().GetGit() != nil {
		checked = t.Harness.WithoutUnknownAgents(checked)
	}
	if err := t.Harness.CheckRequest(checked, repositoryConfig); err != nil {
		return nil, refuse.Configuration.Errorf("%v", err)
	}
	task := &harnessv1.Task{Spec: spec, Pipeline: spec.GetPipeline(), BaseSnapshot: spec.GetSource().GetSnapshot()}
	return t.create(ctx, "submit_task", task, &mailv1.Mail{Body: &mailv1.Mail_Submit{Submit: spec}})
}

func checkSpec(spec *harnessv1.TaskSpec) error {
	if strings.TrimSpace(spec.GetGoal()) == "" {
		return refuse.Invalid.Errorf("goal is empty: say what the agents should do")
	}
	if spec.GetDeadline() != nil && !spec.GetDeadline().IsValid() {
		return refuse.Invalid.Errorf("deadline is not a valid time")
	}
	return cmp.Or(
		checkText("goal", spec.GetGoal()), checkText("config", spec.GetConfig()), checkText("suite", spec.GetSuite()),
		checkEach("acceptance", spec.GetAcceptance(), checkText), checkEach("protect", spec.GetProtect(), checkText),
		checkName("request_id", spec.GetRequestId()), checkName("pipeline", spec.GetPipeline()),
		checkName("model", spec.GetModel()), checkName("pool", spec.GetPool()), checkLabels(spec.GetLabels()),
		checkEach("agents", spec.GetAgents(), checkName),
		checkSize("the task", proto.Size(spec), maxSpec, "bytes"),
	)
}

// repositoryConfig also shows that the snapshot is there, and pins it until the task does.
func (t *tasks) repositoryConfig(ctx context.Context, id string) (string, error) {
	if id == "" {
		return "", nil
	}
	root, err := snapshotHash(id)
	if err != nil {
		return "", err
	}
	missing, err := t.Store.Blobs(tenant(ctx)).FindMissing(ctx, [][]byte{root})
	if err != nil {
		return "", err
	}
	var text []byte
	if len(missing) == 0 {
		text, err = snapshot.ReadFile(ctx, t.files(ctx), id, config.RepositoryFile, maxText)
	}
	switch {
	case len(missing) > 0 || status.Code(err) == codes.NotFound:
		return "", refuse.Invalid.Errorf("source.snapshot %s is not on the server: upload its blobs first", id)
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	}
	return string(text), err
}

// create stores a task that has its spec, unless the spec's request id has made the same one before.
func (t *tasks) create(ctx context.Context, operation string, task *harnessv1.Task, mail ...*mailv1.Mail) (*harnessv1.Task, error) {
	now, caller := time.Now(), access.Caller(ctx)
	request := &checkpointv1.CreateTaskRequest{Task: task, RequestId: task.GetSpec().GetRequestId()}
	if sent := metadata.ValueFromIncomingContext(ctx, "traceparent"); len(sent) > 0 && telemetry.TraceID(sent[0]) != "" {
		request.CallerTraceparent = telemetry.Traceparent(telemetry.Under(ctx, sent[0]))
	}
	request.Traceparent = t.Tracing.NewRoot(request.GetCallerTraceparent())
	task.Id, task.State, task.Goal = newID(now), harnessv1.TaskState_TASK_STATE_QUEUED, task.GetSpec().GetGoal()
	task.Tenant, task.SubmittedBy = caller.GetTenant(), caller.GetName()
	task.CreateTime, task.TraceId = timestamppb.New(now), telemetry.TraceID(request.GetTraceparent())
	for _, one := range mail {
		encoded, err := proto.Marshal(one)
		if err != nil {
			return nil, fmt.Errorf("encode mail: %w", err)
		}
		request.Mail = append(request.Mail, encoded)
	}

	created, err := t.Store.Journal.CreateTask(ctx, request)
	if err != nil {
		return nil, err
	}
	stored := created.GetTask()
	if stored.GetId() == task.GetId() {
		_, span := t.Tracing.Tracer("gateway").Start(telemetry.Under(ctx, request.GetTraceparent()), operation,
			trace.WithTimestamp(now), trace.WithSpanKind(trace.SpanKindServer),
			trace.WithAttributes(telemetry.TaskID.String(task.GetId()), telemetry.Tenant.String(task.GetTenant())))
		span.End()
		t.Log.Info("task created", "task", task.GetId(), "trace_id", task.GetTraceId(), "tenant", task.GetTenant(), "by", caller.GetName())
	} else if !proto.Equal(asked(stored), asked(task)) {
		return nil, refuse.Reused.Errorf("request_id %q made task %s from a different request: use a new request_id", request.GetRequestId(), stored.GetId())
	}
	return t.describe(stored), nil
}

// asked leaves out what differs when the same command is run again: its deadline and its shell's toolchain.
func asked(task *harnessv1.Task) *harnessv1.Task {
	spec := proto.CloneOf(task.GetSpec())
	spec.Deadline, spec.Source = nil, cmp.Or(spec.GetSource(), &harnessv1.Source{})
	spec.Source.Local = nil
	return &harnessv1.Task{Spec: spec, ForkedFrom: task.GetForkedFrom()}
}

// The alphabet is in ASCII order and has no i, l, o or u.
var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// newID returns 16 characters that sort by time: 42 bits of milliseconds, then 38 random ones.
func newID(now time.Time) string {
	var id [10]byte
	_, _ = rand.Read(id[:])
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMilli())<<22|binary.BigEndian.Uint64(id[:])&(1<<22-1))
	return idEncoding.EncodeToString(id[:])
}
