package store

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/piharness/pi-harness/internal/platform/telemetry"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	defaultPageTasks = 50
	maxPageTasks     = 1000
	taskColumns      = `key, state, origin, summary, last_seq, pruned_before_seq, updated_at, estimated_requests, ` + usageColumns
)

// CreateTask stores a task, or returns the one that its request id or its id already names.
func (s *Store) CreateTask(ctx context.Context, request *checkpointv1.CreateTaskRequest) (*checkpointv1.CreateTaskResponse, error) {
	task, fork := request.Task, request.Task.GetForkedFrom()
	if err := checkNames("the task's id", task.GetId(), "the tenant", task.GetTenant()); err != nil {
		return nil, err
	}
	if fork != nil && (fork.TaskId == "" || fork.Seq < 0) {
		return nil, invalid("a fork needs a task and a seq that is not negative")
	}
	row := taskRow{
		state: harnessv1.TaskState_TASK_STATE_QUEUED, lastSeq: fork.GetSeq(), updated: time.Now(),
		usage: cmp.Or(proto.CloneOf(task.Usage), new(harnessv1.Usage)),
	}
	row.usage.ToolCalls = nil
	origin := &harnessv1.Task{
		Id: task.Id, Tenant: task.Tenant, Spec: task.Spec, SubmittedBy: task.SubmittedBy, ForkedFrom: fork,
		CreateTime: cmp.Or(task.CreateTime, timestamppb.New(row.updated)),
		TraceId:    cmp.Or(task.TraceId, telemetry.TraceID(request.Traceparent)),
	}
	var err error
	row.origin, err = packMessage(origin)
	if err != nil {
		return nil, err
	}
	row.summary, err = packSummary(task)
	if err != nil {
		return nil, err
	}

	var outcome, foundID string
	w := &write{
		task: task.Id, sql: `SELECT * FROM create_task($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)`,
		args: []any{
			task.Id, task.Tenant, keyHash(request.RequestId), labelHashes(task.Spec.GetLabels()), request.Traceparent,
			request.CallerTraceparent, row.origin, row.summary, request.Mail,
			snapshotHashes(task.Spec.GetSource().GetSnapshot(), task.BaseSnapshot),
			tokenCounts(row.usage), row.usage.CostUsd, row.usage.Unpriced, orNil(fork.GetTaskId()), fork.GetSeq(), task.SubmittedBy,
		},
	}
	w.into = []any{&outcome, &foundID, &w.signals}
	if fork == nil {
		err = s.commit(ctx, w)
	} else {
		// A fork locks its parent, out of a batch's order.
		err = asStatus(ctx, s.transact([]*write{w}))
	}
	if err != nil {
		return nil, err
	}

	response := &checkpointv1.CreateTaskResponse{Created: outcome != "earlier"}
	switch outcome {
	case "created":
		response.Task, err = row.task()
	case "conflict":
		err = status.Errorf(codes.AlreadyExists, "the id %q is taken", task.Id)
	case "no parent":
		err = noSuchTask(fork.TaskId)
	case "past the end":
		err = invalid("task %s has no event %d to fork at", fork.TaskId, fork.Seq)
	case "pruned":
		err = status.Errorf(codes.FailedPrecondition, "the files of that step of task %s have been pruned: fork from its last step", fork.TaskId)
	default:
		response.Task, err = s.readTask(ctx, task.Tenant, foundID)
	}
	if err != nil {
		return nil, err
	}
	return response, nil
}

// GetTask returns one of the tenant's tasks.
func (s *Store) GetTask(ctx context.Context, request *checkpointv1.GetTaskRequest) (*checkpointv1.GetTaskResponse, error) {
	task, err := s.readTask(ctx, request.Tenant, request.Id)
	if err != nil {
		return nil, err
	}
	return &checkpointv1.GetTaskResponse{Task: task}, nil
}

// TaskIsOpen reports whether the tenant has the task, and it has not ended.
func (s *Store) TaskIsOpen(ctx context.Context, tenant, id string) (open bool, err error) {
	err = s.pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM named_tasks WHERE id = $1 AND tenant = $2 AND ended_at IS NULL)`, id, tenant).Scan(&open)
	return open, asStatus(ctx, err)
}

func (s *Store) readTask(ctx context.Context, tenant, id string) (*harnessv1.Task, error) {
	row, err := scanTask(s.pool.QueryRow(ctx,
		`SELECT `+taskColumns+` FROM named_tasks WHERE id = $1 AND tenant = $2`, id, tenant))
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, noSuchTask(id)
	} else if err != nil {
		return nil, asStatus(ctx, err)
	}
	return row.task()
}

// newestKeys selects up to $5 tasks of tenant $1 that are in the states $2, come before the key $3 and have the labels $4.
// Each state's newest tasks come straight off the index.
const newestKeys = `
	SELECT newest.key FROM (SELECT DISTINCT unnest($2::integer[])) wanted (state), LATERAL (
		SELECT key FROM tasks
		WHERE state > 0 AND state = wanted.state AND tenant = $1 AND key < $3 AND ($4::bytea[] IS NULL OR labels @> $4)
		ORDER BY key DESC LIMIT $5) newest
	ORDER BY 1 DESC LIMIT $5`

// ListTasks returns the tenant's tasks, newest first.
func (s *Store) ListTasks(ctx context.Context, request *checkpointv1.ListTasksRequest) (*checkpointv1.ListTasksResponse, error) {
	before, err := strconv.ParseInt(cmp.Or(request.PageToken, "1000000000000"), 36, 64)
	if err != nil {
		return nil, invalid("the page token is not one that a listing returned")
	}
	size := min(int(request.PageSize), maxPageTasks)
	if size <= 0 {
		size = defaultPageTasks
	}
	var states []int32
	for _, state := range request.States {
		states = append(states, int32(state))
	}
	if len(states) == 0 {
		states = slices.Collect(maps.Keys(harnessv1.TaskState_name))
	}
	// The plan is made afresh, for these very labels.
	keys, args := newestKeys, []any{pgx.QueryExecModeCacheDescribe, request.Tenant, states, before, labelHashes(request.Labels), size + 1}
	if request.Search != "" {
		found, err := s.searchKeys(ctx, request, states, before, size+1)
		if err != nil {
			return nil, asStatus(ctx, err)
		}
		keys, args = `SELECT unnest($1::bigint[]) AS key`, []any{found}
	}
	rows, _ := s.pool.Query(ctx, `SELECT `+taskColumns+` FROM (`+keys+`) page JOIN tasks USING (key) JOIN heads ON task = key ORDER BY key DESC`, args...)
	defer rows.Close()

	page, bytes := new(checkpointv1.ListTasksResponse), 0
	for rows.Next() {
		row, err := scanTask(rows)
		if err != nil {
			return nil, asStatus(ctx, err)
		}
		task, err := row.task()
		if err != nil {
			return nil, err
		}
		bytes += proto.Size(task)
		if len(page.Tasks) == size || bytes > maxPageBytes && len(page.Tasks) > 0 {
			page.NextPageToken = strconv.FormatInt(before, 36)
			break
		}
		page.Tasks, before = append(page.Tasks, task), row.key
	}
	if err := rows.Err(); err != nil {
		return nil, asStatus(ctx, err)
	}
	return page, nil
}

// taskRow is a task as it is stored.
type taskRow struct {
	key, lastSeq, prunedBefore int64
	state                      harnessv1.TaskState
	origin, summary            []byte
	updated                    time.Time
	usage                      *harnessv1.Usage
}

func scanTask(row pgx.Row) (taskRow, error) {
	r := taskRow{usage: new(harnessv1.Usage)}
	err := row.Scan(append([]any{&r.key, (*int32)(&r.state), &r.origin, &r.summary, &r.lastSeq, &r.prunedBefore, &r.updated, &r.usage.EstimatedRequests}, usageFields(r.usage)...)...)
	return r, err
}

func (r taskRow) task() (*harnessv1.Task, error) {
	task := new(harnessv1.Task)
	for _, half := range [][]byte{r.origin, r.summary} {
		data, err := unpack(half)
		if err != nil || (proto.UnmarshalOptions{Merge: true}).Unmarshal(data, task) != nil {
			return nil, errDamaged
		}
	}
	task.State, task.LastSeq, task.Usage, task.UpdateTime = r.state, r.lastSeq, r.usage, timestamppb.New(r.updated)
	task.PrunedBeforeSeq = r.prunedBefore
	task.Goal, task.Pipeline = cmp.Or(task.Goal, task.Spec.GetGoal()), cmp.Or(task.Pipeline, task.Spec.GetPipeline())
	return task, nil
}

// packSummary leaves out the fields that the service keeps for itself.
func packSummary(task *harnessv1.Task) ([]byte, error) {
	summary := proto.CloneOf(task)
	if summary.Goal == summary.Spec.GetGoal() {
		summary.Goal = ""
	}
	summary.Id, summary.Tenant, summary.SubmittedBy, summary.TraceId, summary.LastSeq = "", "", "", "", 0
	summary.Spec, summary.CreateTime, summary.UpdateTime, summary.ForkedFrom, summary.Usage = nil, nil, nil, nil, nil
	return packMessage(summary)
}

func packMessage(message proto.Message) ([]byte, error) {
	data, err := proto.Marshal(message)
	if err != nil {
		return nil, invalid("the task cannot be stored: %v", err)
	}
	return pack(data), nil
}

func labelHashes(labels map[string]string) (hashes [][]byte) {
	for name, value := range labels {
		hashes = append(hashes, keyHash(strconv.Quote(name)+value))
	}
	return hashes
}
