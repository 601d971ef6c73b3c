package journal

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

var (
	payload   = (*harnessv1.Event)(nil).ProtoReflect().Descriptor().Oneofs().ByName("payload")
	typeNames = func() map[protoreflect.FieldNumber]string {
		names := map[protoreflect.FieldNumber]string{}
		for i := range payload.Fields().Len() {
			field := payload.Fields().Get(i)
			names[field.Number()] = strings.Replace(string(field.Name()), "_", ".", 1)
		}
		return names
	}()
)

// TypeOf returns an event's type, such as "tool.call". It is empty for an event with no known payload.
func TypeOf(event *harnessv1.Event) string {
	field := event.ProtoReflect().WhichOneof(payload)
	if field == nil {
		return ""
	}
	return typeNames[field.Number()]
}

// Types returns every event type, sorted.
func Types() []string { return slices.Sorted(maps.Values(typeNames)) }

// Encode returns an event as it is stored: without the fields that Decode fills in.
func Encode(event *harnessv1.Event) ([]byte, error) {
	data, err := proto.Marshal(&harnessv1.Event{
		Time: event.Time, Agent: event.Agent, Step: event.Step, Parent: event.Parent, Payload: event.Payload, Routing: event.Routing,
	})
	if err != nil {
		return nil, fmt.Errorf("encode a %s event: %w", TypeOf(event), err)
	}
	return data, nil
}

// Decode returns a stored event with its seq, type, task_id, session and id.
func Decode(taskID string, stored *checkpointv1.StoredEvent) (*harnessv1.Event, error) {
	event := new(harnessv1.Event)
	if err := proto.Unmarshal(stored.Data, event); err != nil {
		return nil, fmt.Errorf("decode event %d of task %s: %w", stored.Seq, taskID, err)
	}
	event.Seq, event.Type, event.TaskId = stored.Seq, TypeOf(event), taskID
	event.Id = stored.Stream + "/" + strconv.FormatInt(stored.Index, 10)
	if stored.Stream != Pipeline {
		event.Session = stored.Stream
	}
	return event, nil
}
