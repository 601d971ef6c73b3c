package piworker

import (
	"context"
	"fmt"
	"slices"
	"time"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/core/history"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	idlePoll  = 200 * time.Millisecond
	askFormat = "ask.%d.%d.%d.%d"
)

// delivered says how much a conversation holds of what was said to the session: the briefs up to a turn, and so many of
// each kind of steering. It is part of a question's key, which is how the next worker learns it.
type delivered struct {
	turn                int32
	messages, followUps int
}

func askKey(number int, h delivered) string {
	return fmt.Sprintf(askFormat, number, h.turn, h.messages, h.followUps)
}

// question is a request of Pi's agent loop, as against one for a summary.
type question struct {
	key          string
	number       int
	delivered    delivered
	system       string
	tools        []*harnessv1.ToolSpec
	conversation []*harnessv1.Message
}

// journal is a session as its events tell it. A running worker and a new one read it in the same way.
type journal struct {
	client  *piharness.Client
	request *harnessv1.ListEventsRequest

	// sent is the conversation that the server holds, which a question extends.
	sent history.History
	last question
	// answers has the replies and results since the last question, by key. A fork has these, but none of the keys.
	answers             map[string]*harnessv1.Event
	messages, followUps []*harnessv1.Steering
	running             string
	unfinished          int
}

func newJournal(client *piharness.Client, claim *harnessv1.Claim) *journal {
	request := &harnessv1.ListEventsRequest{Id: claim.GetTaskId(), Session: claim.GetSession()}
	return &journal{client: client, request: request, answers: map[string]*harnessv1.Event{}}
}

func (j *journal) catchUp(ctx context.Context) error {
	for event, err := range j.client.Journal(ctx, j.request) {
		if err != nil {
			return fmt.Errorf("read the session: %w", err)
		}
		j.apply(event)
	}
	return nil
}

// awaitIdle returns once every request that the session has accepted is answered.
func (j *journal) awaitIdle(ctx context.Context) error {
	for {
		if err := j.catchUp(ctx); err != nil || j.unfinished == 0 {
			return err
		}
		if !sleep.For(ctx, idlePoll) {
			return ctx.Err()
		}
	}
}

func (j *journal) apply(event *harnessv1.Event) {
	j.request.AfterSeq = event.GetSeq()
	j.sent.Apply(event)
	switch p := event.GetPayload().(type) {
	case *harnessv1.Event_WorkerAction:
		if p.WorkerAction.GetEnd() == nil {
			j.unfinished++
		}
	case *harnessv1.Event_StepBegin:
		j.running = p.StepBegin.GetActionKey()
		q := question{key: j.running, system: j.sent.System, tools: j.sent.Tools, conversation: slices.Clip(j.sent.Messages)}
		_, err := fmt.Sscanf(q.key, askFormat, &q.number, &q.delivered.turn, &q.delivered.messages, &q.delivered.followUps)
		// The keys of a question's calls and summaries begin with its own.
		if err == nil && q.key == askKey(q.number, q.delivered) {
			j.last = q
			clear(j.answers)
		}
	case *harnessv1.Event_ModelReply, *harnessv1.Event_ToolResult:
		j.answers[j.running] = event
	case *harnessv1.Event_StepEnd:
		j.unfinished--
	case *harnessv1.Event_SteeringQueued:
		switch said := p.SteeringQueued; said.GetMode() {
		case harnessv1.SteeringMode_STEERING_MODE_COMPACT:
		case harnessv1.SteeringMode_STEERING_MODE_FOLLOW_UP:
			j.followUps = append(j.followUps, said)
		default:
			j.messages = append(j.messages, said)
		}
	}
}
