package api

import (
	"context"

	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// reader reads a task's events in order, page by page.
type reader struct {
	store        *journal.Client
	task, stream string
	// seq is that of the last event read.
	seq int64
	// replies holds each session's newest reply, where the arguments of its calls are stored.
	replies map[string]stepReply
}

type stepReply struct {
	step int32
	// whole is nil while the step has only begun.
	whole *harnessv1.ModelReply
}

// page is some events, and what the journal said about the rest.
type page struct {
	events []*harnessv1.Event
	more   bool
	state  harnessv1.TaskState
	// final means that no event will follow unless the task is resumed.
	final bool
}

func (b *Backend) read(task, stream string, afterSeq int64) *reader {
	return &reader{store: b.Store, task: task, stream: stream, seq: afterSeq, replies: map[string]stepReply{}}
}

// next returns at most limit events, or as many as the journal likes if limit is zero.
func (r *reader) next(ctx context.Context, limit int32) (page, error) {
	stored, err := r.store.Journal.ReadEvents(ctx, &checkpointv1.ReadEventsRequest{
		Tenant: tenant(ctx), TaskId: r.task, Stream: r.stream, AfterSeq: r.seq, Limit: limit,
	})
	if err != nil {
		return page{}, aboutTask(r.task, err)
	}
	read := page{more: stored.GetMore(), state: stored.GetState(), final: !stored.GetMore() && stored.GetState().Ended() && !stored.GetPipelineHasMail()}
	for _, one := range stored.GetEvents() {
		event, err := journal.Decode(r.task, one)
		if err != nil {
			return page{}, err
		}
		if reply := event.GetModelReply(); reply != nil {
			// Only the agent needs these bytes, which can be thirty times the reply's text.
			reply.Raw = nil
		}
		read.events, r.seq = append(read.events, event), event.GetSeq()
	}
	return read, nil
}

// fillArguments copies a tool call's arguments from the reply that made it. It has to see each event in turn.
func (r *reader) fillArguments(ctx context.Context, event *harnessv1.Event) error {
	r.noteReply(event)
	call := event.GetToolCall()
	if call == nil || call.GetArguments() != "" {
		return nil
	}
	// The reply came before the first event read: look back, further each time.
	for back, from := int64(32), event.GetSeq(); from > 0 && !r.hasReply(event); back *= 16 {
		from = max(0, event.GetSeq()-back)
		for earlier, err := range r.store.Events(ctx, tenant(ctx), r.task, event.GetSession(), from) {
			if err != nil {
				return aboutTask(r.task, err)
			}
			if earlier.GetSeq() >= event.GetSeq() {
				break
			}
			r.noteReply(earlier)
		}
	}
	if uses := r.replies[event.GetSession()].whole.GetMessage().GetToolUses(); r.hasReply(event) && uint(call.GetPosition()) < uint(len(uses)) {
		call.Arguments = uses[call.GetPosition()].GetArguments()
	}
	return nil
}

func (r *reader) noteReply(event *harnessv1.Event) {
	if event.GetModelReply() != nil || event.GetStepBegin() != nil {
		r.replies[event.GetSession()] = stepReply{event.GetStep(), event.GetModelReply()}
	}
}

func (r *reader) hasReply(event *harnessv1.Event) bool {
	reply, ok := r.replies[event.GetSession()]
	return ok && reply.step == event.GetStep()
}

func (r *reader) hasAnswered(session string, step int32) bool {
	reply := r.replies[session]
	return reply.step > step || reply.step == step && reply.whole != nil
}
