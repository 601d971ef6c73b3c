package piworker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/pisession"
	"github.com/piharness/pi-harness/internal/core/ending"
	"github.com/piharness/pi-harness/internal/core/failure"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// mostReminders bounds how often a model is told that it has not finished properly.
const mostReminders = 3

// turn answers one Pi's requests.
type turn struct {
	job       *piharness.Job
	journal   *journal
	tools     []*harnessv1.ToolSpec
	delivered delivered
	// recorded is the reply that Pi gets to its first question, when the journal already has one.
	recorded *harnessv1.ModelReply

	// These describe the newest question: its reply or failure, and how its calls end the turn.
	reply   *harnessv1.ModelReply
	failure error
	end     *harnessv1.WorkerEnd

	reminders int
	ended     bool
}

func newTurn(job *piharness.Job, journal *journal) *turn {
	t := &turn{job: job, journal: journal, tools: journal.last.tools, delivered: journal.last.delivered, recorded: journal.answers[journal.last.key].GetModelReply()}
	if t.tools == nil {
		t.tools = slices.Concat(job.Session.GetTools(), ending.Tools(job.Assignment.GetDelegates(), job.Session.GetAgent().GetReviews()))
	}
	return t
}

func (t *turn) answer(ctx context.Context, r *request) (any, error) {
	switch r.Kind {
	case "setup":
		return t.setup(), nil
	case "next":
		return t.next(ctx)
	case "ask":
		return t.ask(ctx, r)
	case "summarise":
		return t.summarise(ctx, r)
	case "call":
		return t.call(ctx, r)
	}
	return nil, fmt.Errorf("the extension made a request of the unknown kind %q", r.Kind)
}

func (t *turn) setup() any {
	var tools []map[string]any
	for _, tool := range t.tools {
		parameters := tool.GetParameters()
		if ending.IsTool(tool.GetName()) {
			// These calls stand or fall together, so Pi must not refuse one by itself.
			parameters = `{"type": "object"}`
		}
		tools = append(tools, map[string]any{"name": tool.GetName(), "description": tool.GetDescription(), "parameters": json.RawMessage(parameters)})
	}
	model := t.journal.sent.Model
	return map[string]any{"tools": tools, "contextWindow": model.GetContextWindow(), "maxTokens": cmp.Or(model.GetMaxOutputTokens(), 16384)}
}

func (t *turn) ask(ctx context.Context, r *request) (pisession.Message, error) {
	switch {
	case t.end != nil:
		return noReply(pisession.StopAborted, "The turn has ended."), nil
	case t.recorded != nil:
		t.reply, t.recorded = t.recorded, nil
		return pisession.Assistant(t.reply, modelID), nil
	}
	system := cmp.Or(t.journal.last.system, t.job.Session.GetSystemPrompt()+"\n\n"+r.System)
	t.reply, t.failure = t.askModel(ctx, askKey(t.journal.last.number+1, t.delivered), system, t.tools, r.Messages)
	return inPiForm(t.reply, t.failure)
}

func (t *turn) summarise(ctx context.Context, r *request) (pisession.Message, error) {
	if t.end != nil {
		return noReply(pisession.StopAborted, "The turn has ended."), nil
	}
	hash := sha256.New()
	for _, message := range pisession.Conversation(r.Messages) {
		hash.Write([]byte(message.GetText()))
	}
	return inPiForm(t.askModel(ctx, fmt.Sprintf("%s.summary.%.8x", t.journal.last.key, hash.Sum(nil)), r.System, nil, r.Messages))
}

// askModel sends only what the server's conversation lacks. The rest stays as the model wrote it, signed reasoning included.
func (t *turn) askModel(ctx context.Context, key, system string, tools []*harnessv1.ToolSpec, messages []pisession.Message) (*harnessv1.ModelReply, error) {
	if reply := t.journal.answers[key].GetModelReply(); reply != nil {
		return reply, nil
	}
	conversation := pisession.Conversation(messages)
	question := &harnessv1.ModelQuestion{Messages: conversation, SystemPrompt: &system, Tools: tools}
	if sent := &t.journal.sent; sent.System == system {
		keep := pisession.SharedPrefix(sent.Messages, conversation)
		question = &harnessv1.ModelQuestion{Keep: int32(keep), Messages: conversation[keep:]}
	}
	reply, err := t.job.AskModelOnce(ctx, key, question)
	return reply, cmp.Or(t.journal.catchUp(ctx), err)
}

// inPiForm hands a failure of the model to Pi, which compacts after an overflow. Other errors end the job.
func inPiForm(reply *harnessv1.ModelReply, err error) (pisession.Message, error) {
	switch {
	case err == nil:
		return pisession.Assistant(reply, modelID), nil
	case piharness.Reason(err) == failure.ContextOverflow:
		return noReply(pisession.StopError, "context_length_exceeded"), nil
	case status.Code(err) == codes.Aborted:
		return noReply(pisession.StopError, status.Convert(err).Message()), nil
	}
	return pisession.Message{}, err
}

func noReply(reason, why string) pisession.Message {
	message := pisession.Assistant(nil, modelID)
	message.StopReason, message.ErrorMessage = reason, why
	return message
}

func (t *turn) call(ctx context.Context, r *request) (any, error) {
	uses := t.reply.GetMessage().GetToolUses()
	position := slices.IndexFunc(uses, func(use *harnessv1.ToolUse) bool { return use.GetId() == r.ID })
	if position < 0 {
		return nil, fmt.Errorf("the model never made the call %q that Pi asks for", r.ID)
	}
	result, err := t.run(ctx, position, r.Arguments)
	if err != nil {
		return nil, err
	}
	steering := pisession.Content{}
	// Next to an ending, steering waits for the decision on whether the turn goes on.
	if !slices.ContainsFunc(uses, t.ends) {
		steering = t.undelivered(false)
	}
	return map[string]any{"content": pisession.ContentOf(result.GetOutput(), result.GetImages()), "isError": result.GetIsError(), "steering": steering}, nil
}

func (t *turn) ends(use *harnessv1.ToolUse) bool {
	return ending.IsTool(use.GetName()) && slices.ContainsFunc(t.tools, func(tool *harnessv1.ToolSpec) bool { return tool.GetName() == use.GetName() })
}

// run carries out one call of the newest reply, with the arguments as Pi has checked and coerced them.
func (t *turn) run(ctx context.Context, position int, arguments json.RawMessage) (result *harnessv1.ToolResult, err error) {
	uses := t.reply.GetMessage().GetToolUses()
	use := uses[position]
	if t.ends(use) {
		endings := slices.DeleteFunc(slices.Clone(uses), func(use *harnessv1.ToolUse) bool { return !t.ends(use) })
		t.end, err = ending.Read(endings, t.job.Assignment.GetDelegates())
		if err != nil {
			return &harnessv1.ToolResult{Output: err.Error(), IsError: true}, nil
		}
		return &harnessv1.ToolResult{Output: ending.Recorded}, nil
	}
	key := fmt.Sprintf("%s.call.%d", t.journal.last.key, position)
	if result := t.journal.answers[key].GetToolResult(); result != nil {
		return result, nil
	}
	// Pi was given no arguments in place of malformed ones, and the tool must not run on those.
	if pisession.IsObject(use.GetArguments()) {
		use = &harnessv1.ToolUse{Id: use.GetId(), Name: use.GetName(), Arguments: string(arguments)}
	}
	result, err = t.job.CallToolOnce(ctx, key, use)
	if err != nil {
		return nil, err
	}
	return result, t.journal.catchUp(ctx)
}

// undelivered returns what was said to the session and is not yet in Pi's conversation, and counts it as delivered.
func (t *turn) undelivered(followUps bool) pisession.Content {
	content := pisession.Content{}
	if assignment := t.job.Assignment; t.delivered.turn < assignment.GetTurn() {
		content, t.delivered.turn = pisession.ContentOf(assignment.GetBrief(), nil), assignment.GetTurn()
	}
	take := func(queue []*harnessv1.Steering, taken *int) {
		for ; *taken < len(queue); *taken++ {
			content = append(content, pisession.ContentOf(queue[*taken].GetText(), queue[*taken].GetImages())...)
		}
	}
	take(t.journal.messages, &t.delivered.messages)
	if followUps && len(content) == 0 {
		take(t.journal.followUps, &t.delivered.followUps)
	}
	return content
}

// next tells a Pi that has just started, or has come to rest, what to go on with. If there is nothing, it ends the turn.
func (t *turn) next(ctx context.Context) (pisession.Content, error) {
	switch {
	case t.failure != nil:
		return nil, errors.New("the model request failed: " + status.Convert(t.failure).Message())
	case t.recorded != nil:
		return pisession.Content{}, nil
	case t.reply == nil:
		return t.undelivered(false), nil
	}
	end := t.end
	t.end = nil
	if err := t.journal.catchUp(ctx); err != nil {
		return nil, err
	}
	if content := t.undelivered(true); len(content) > 0 {
		return content, nil
	}
	objection, err := t.finish(ctx, end)
	t.ended = err == nil && objection == ""
	if t.ended || err != nil {
		return nil, err
	}
	t.reminders++
	if t.reminders > mostReminders {
		return nil, errors.New("the model did not finish properly. It was told: " + objection)
	}
	return pisession.ContentOf(objection, nil), nil
}

// finish ends the turn as the last reply's calls said, or else with its text. It returns what the model is told if that cannot stand.
func (t *turn) finish(ctx context.Context, end *harnessv1.WorkerEnd) (objection string, err error) {
	text, flaw := t.reply.GetMessage().GetText(), ending.Flaw(t.reply, t.tools)
	switch {
	case end != nil:
		end.Summary = cmp.Or(end.GetSummary(), text)
	case flaw != "":
		return flaw, nil
	case t.reply.GetStopReason() == harnessv1.StopReason_STOP_REASON_REFUSAL:
		end = &harnessv1.WorkerEnd{Outcome: harnessv1.Outcome_OUTCOME_DECLINED, Summary: "The model refused. " + cmp.Or(t.reply.GetStopDetails(), text)}
	case t.reply.GetStopReason() == harnessv1.StopReason_STOP_REASON_LENGTH:
		return ending.CutOff, nil
	case t.job.Session.GetAgent().GetReviews():
		return ending.NoVerdict, nil
	default:
		end = &harnessv1.WorkerEnd{Outcome: harnessv1.Outcome_OUTCOME_DONE, Summary: text}
	}
	err = t.job.End(ctx, end)
	if piharness.Reason(err) == "end_refused" {
		return status.Convert(err).Message(), nil
	}
	return "", err
}
