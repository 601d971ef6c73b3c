package api

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
)

type storage struct {
	harnessv1.UnimplementedStorageServiceServer
	*tasks
}

func (s *storage) GetStorage(ctx context.Context, _ *harnessv1.GetStorageRequest) (*harnessv1.Storage, error) {
	room, err := s.Store.Measure(ctx, tenant(ctx))
	if err == nil && !access.IsOperator(access.Caller(ctx)) {
		room.DatabaseBytes = 0
	}
	return room, err
}

func (s *storage) PruneTask(ctx context.Context, request *harnessv1.PruneTaskRequest) (*harnessv1.PruneTaskResponse, error) {
	task, err := s.get(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	if !task.GetState().Ended() {
		return nil, wrongState(task, "only a task that has ended can be pruned")
	}
	middle := middleSnapshots{current: map[string]string{}, leftAt: map[string]int64{}, needed: map[string]bool{}}
	for event, err := range s.Store.Events(ctx, tenant(ctx), task.GetId(), "", 0) {
		if err == nil {
			err = middle.read(event)
		}
		if err != nil {
			return nil, aboutTask(task.GetId(), err)
		}
	}
	unpin := &checkpointv1.UnpinRequest{Tenant: tenant(ctx), TaskId: task.GetId(), LastSeq: task.GetLastSeq()}
	unpin.Snapshots, unpin.BeforeSeq = middle.list()
	unpinned, err := s.Store.BlobStore.Unpin(ctx, unpin)
	return &harnessv1.PruneTaskResponse{Snapshots: unpinned.GetUnpinned()}, aboutTask(task.GetId(), err)
}

// middleSnapshots finds, in a journal, the snapshots that sessions only passed through.
type middleSnapshots struct {
	// current has each session's snapshot, and leftAt the seq at which a session last moved on from each other one.
	current map[string]string
	leftAt  map[string]int64
	needed  map[string]bool
}

var snapshotID = lazyregexp.New(`[0-9a-f]{64,}`)

func (m *middleSnapshots) read(event *harnessv1.Event) error {
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_StepBegin:
		m.move(event, payload.StepBegin.GetSnapshot())
	case *harnessv1.Event_ToolResult:
		m.move(event, payload.ToolResult.GetSnapshot())
	case *harnessv1.Event_CheckpointSave, *harnessv1.Event_CheckpointRestore:
	default:
		// Whatever else names a snapshot keeps it. Searching the bytes also covers events that are added later.
		encoded, err := proto.Marshal(event)
		if err != nil {
			return err
		}
		for _, digits := range snapshotID().FindAll(encoded, -1) {
			// The tag or the length beside an id can look like one more digit.
			for start := 0; start+64 <= min(len(digits), 72); start++ {
				m.needed[string(digits[start:start+64])] = true
			}
		}
	}
	return nil
}

func (m *middleSnapshots) move(event *harnessv1.Event, snapshot string) {
	before := m.current[event.GetSession()]
	if snapshot == "" || snapshot == before {
		return
	}
	if before != "" {
		m.leftAt[before] = event.GetSeq()
	}
	m.current[event.GetSession()] = snapshot
}

// list returns the snapshots, and the seq from which no session has any of them.
func (m *middleSnapshots) list() (snapshots []string, unusedFrom int64) {
	last := slices.Collect(maps.Values(m.current))
	for snapshot, seq := range m.leftAt {
		if !m.needed[snapshot] && !slices.Contains(last, snapshot) {
			snapshots, unusedFrom = append(snapshots, snapshot), max(unusedFrom, seq)
		}
	}
	return snapshots, unusedFrom
}
