package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/sleep"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

const endKeyPrefix = "end:"

func (w *workers) AskModel(ctx context.Context, request *harnessv1.AskModelRequest) (*harnessv1.ModelReply, error) {
	question := request.GetQuestion()
	if question.GetKeep() == 0 && len(question.GetMessages()) == 0 {
		return nil, refuse.Invalid.Errorf("question has no messages")
	}
	if err := cmp.Or(checkKey(request.GetKey()), checkNotNegative("question.keep", question.GetKeep())); err != nil {
		return nil, err
	}
	answer, err := w.act(ctx, request.GetClaim(), &harnessv1.WorkerAction{Key: request.GetKey(), Action: &harnessv1.WorkerAction_AskModel{AskModel: question}})
	return answer.GetModelReply(), err
}

func (w *workers) CallTool(ctx context.Context, request *harnessv1.CallToolRequest) (*harnessv1.ToolResult, error) {
	call := request.GetCall()
	if call.GetName() == "" {
		return nil, refuse.Invalid.Errorf("call.name is empty: name one of the session's tools")
	}
	if err := cmp.Or(checkKey(request.GetKey()), checkName("call.name", call.GetName())); err != nil {
		return nil, err
	}
	answer, err := w.act(ctx, request.GetClaim(), &harnessv1.WorkerAction{Key: request.GetKey(), Action: &harnessv1.WorkerAction_CallTool{CallTool: call}})
	return answer.GetToolResult(), err
}

func (w *workers) EndHandoff(ctx context.Context, request *harnessv1.EndHandoffRequest) (*harnessv1.EndHandoffResponse, error) {
	end, key := request.GetEnd(), request.GetKey()
	if end.GetOutcome() == harnessv1.Outcome_OUTCOME_UNSPECIFIED {
		return nil, refuse.Invalid.Errorf("end.outcome is missing: use OUTCOME_DONE, OUTCOME_DELEGATED, OUTCOME_APPROVED, OUTCOME_REJECTED or OUTCOME_DECLINED")
	}
	if err := cmp.Or(checkName("key", key), checkText("end.summary", end.GetSummary()), checkSize("end", proto.Size(end), maxSpec, "bytes")); err != nil {
		return nil, err
	}
	if key == "" {
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(end)
		if err != nil {
			return nil, fmt.Errorf("encode the end: %w", err)
		}
		key = fmt.Sprintf("%.12x", sha256.Sum256(encoded))
	}
	// A session's next turn may well end with the same words.
	key = fmt.Sprintf("%s%d:%s", endKeyPrefix, request.GetClaim().GetFence(), key)
	_, err := w.act(ctx, request.GetClaim(), &harnessv1.WorkerAction{Key: key, Action: &harnessv1.WorkerAction_End{End: end}})
	return &harnessv1.EndHandoffResponse{}, err
}

func checkKey(key string) error {
	if key == "" || strings.HasPrefix(key, endKeyPrefix) {
		return refuse.Invalid.Errorf("key is empty or begins with %q: give each request of the session a key of its own", endKeyPrefix)
	}
	return checkName("key", key)
}

func (w *workers) sendAs(ctx context.Context, claim *harnessv1.Claim, key string, mail *mailv1.Mail) (int64, error) {
	seq, err := w.send(ctx, letter{task: claim.GetTaskId(), stream: claim.GetSession(), key: key, fence: claim.GetFence(), mail: mail})
	if code := status.Code(err); code == codes.FailedPrecondition || code == codes.NotFound {
		return 0, errClaimLost
	}
	return seq, err
}

// act mails an action to the session and returns the event that answers it. It keeps the claim while it waits.
func (w *workers) act(ctx context.Context, claim *harnessv1.Claim, action *harnessv1.WorkerAction) (*harnessv1.Event, error) {
	if err := checkClaim(claim); err != nil {
		return nil, err
	}
	changed := sleep.NewNotifier()
	stop, err := bus.OnEvents(w.NATS, claim.GetTaskId(), changed.Notify)
	if err != nil {
		return nil, err
	}
	defer stop()
	seq, err := w.sendAs(ctx, claim, "action:"+action.GetKey(), &mailv1.Mail{Body: &mailv1.Mail_WorkerAction{WorkerAction: action}})
	if err != nil {
		return nil, err
	}

	events, search := w.read(claim.GetTaskId(), claim.GetSession(), seq), answerSearch{action: action}
	var lost error
	for renewed := time.Now(); ; {
		page, err := events.next(ctx, 0)
		if err != nil {
			return nil, err
		}
		for _, event := range page.events {
			if found, err := search.isAnswer(event); found || err != nil {
				return event, err
			}
		}
		switch {
		case page.more:
		case search.ended != nil:
			return nil, search.ended
		case lost != nil:
			return nil, lost
		case time.Since(renewed) >= pollInterval:
			// Even if the claim is lost, one more read may find that the answer came first.
			lost, renewed = w.renew(ctx, claim), time.Now()
		default:
			if err := changed.Wait(ctx, pollInterval); err != nil {
				return nil, err
			}
		}
	}
}

// answerSearch goes through a session's events for the answer to one action.
type answerSearch struct {
	action *harnessv1.WorkerAction
	// begun is set once the session is acting on it.
	begun   bool
	failure *harnessv1.Failure
	// ended is set while the session is stopped with the action unanswered.
	ended error
}

func (s *answerSearch) isAnswer(event *harnessv1.Event) (bool, error) {
	isEnd := s.action.GetEnd() != nil
	switch payload := event.GetPayload().(type) {
	case *harnessv1.Event_WorkerAction:
		if payload.WorkerAction.GetKey() == s.action.GetKey() {
			if !proto.Equal(payload.WorkerAction, s.action) {
				return false, refuse.Reused.Errorf("key %q was used for a different request in this session: use a new key", s.action.GetKey())
			}
			s.begun = isEnd
		}
	case *harnessv1.Event_StepBegin:
		s.begun = s.begun && isEnd || payload.StepBegin.GetActionKey() == s.action.GetKey()
	case *harnessv1.Event_ModelReply:
		return s.begun && s.action.GetAskModel() != nil, nil
	case *harnessv1.Event_ToolResult:
		return s.begun && s.action.GetCallTool() != nil, nil
	case *harnessv1.Event_ErrorRaised:
		s.failure = payload.ErrorRaised.GetFailure()
	case *harnessv1.Event_ErrorHandled:
		if s.begun && !isEnd && payload.ErrorHandled.GetAction() == "fail" {
			return false, refuse.Kind{Code: codes.Aborted, Reason: cmp.Or(s.failure.GetReason(), "failed")}.Errorf("%s", s.failure.GetMessage())
		}
	case *harnessv1.Event_MessageUser:
		if s.begun && isEnd && payload.MessageUser.GetOrigin() == "harness" {
			return false, refuse.EndRefused.Errorf("%s", payload.MessageUser.GetMessage().GetText())
		}
	case *harnessv1.Event_SessionEnd:
		end := payload.SessionEnd
		outcome := strings.ToLower(strings.TrimPrefix(end.GetOutcome().String(), "OUTCOME_"))
		s.ended = refuse.ClaimLost.Errorf("the session ended (%s): claim another handoff", cmp.Or(end.GetFailure().GetMessage(), strings.TrimSpace(outcome+" "+end.GetMeter())))
		return s.begun && isEnd && closesTurn(end), nil
	case *harnessv1.Event_HandoffAccept:
		s.ended = nil
	}
	return false, nil
}
