package session

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/core/history"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// What is done about a failure.
const (
	actionRetry    = "retry"
	actionCompact  = "compact"
	actionFallBack = "fallback"
	actionRepair   = history.ActionRepair
	actionIgnore   = "ignore"
	actionFail     = "fail"
)

const (
	// NoExecutor is the reason of a failure to find an executor in the task's pool.
	NoExecutor     = "no_executor"
	reasonTakeover = "takeover"

	// quickRetries is how often a transient failure is retried before the task is shown as waiting.
	quickRetries    = 3
	mostCompactions = 3
	// mostBrokenReplies bounds the replies in a row that break off after more than leastBrokenOutput tokens, since each is billed.
	mostBrokenReplies = 8
	leastBrokenOutput = 100
	creditRetry       = time.Minute
	executorRetry     = 2 * time.Second
	// mostAgentCrashes bounds the starts of an ACP agent with no progress between. Each waits agentRetry longer.
	mostAgentCrashes = 6
	agentRetry       = 250 * time.Millisecond
)

// trouble is what has gone wrong since the session last made progress.
type trouble struct {
	last          *harnessv1.Failure
	attempts      int32
	retryAt       time.Time
	fatal         *harnessv1.Failure
	compact       bool
	compactions   int
	fallBack      bool
	repaired      bool
	takeovers     int
	losses        int
	brokenReplies int
}

func (s *Session) applyRemedy(remedy *harnessv1.ErrorHandled) {
	switch remedy.GetAction() {
	case actionRetry:
		s.trouble.retryAt = remedy.GetRetryTime().AsTime()
	case actionCompact:
		s.trouble.compact = true
	case actionFallBack:
		s.trouble.fallBack = true
	case actionRepair:
		s.trouble.repaired = true
	case actionIgnore:
		s.steering.model, s.steering.compact = "", nil
	case actionFail:
		if s.open.asksForWorker() && s.trouble.last.GetClass() != harnessv1.FailureClass_FAILURE_CLASS_FATAL && s.trouble.last.GetReason() != TenantQuota {
			// The worker owns its conversation, so the remedy is its to find.
			s.open.answered = true
			return
		}
		s.trouble.fatal = s.trouble.last
	}
}

// TenantQuota is the reason of a failure that a tenant's monthly quota causes.
const TenantQuota = "quota_tenant"

// Failed takes the failure of an effect. jitter is a random number from 0 to 1.
func (s *Session) Failed(err *failure.Error, jitter float64) {
	attempt := s.trouble.attempts + 1
	if s.trouble.brokenReplies >= mostBrokenReplies && err.Reason == failure.ModelUnavailable {
		err = failure.New(failure.Fatal, err.Reason, "%d replies in a row broke off, and each may be billed. Look for a proxy that cuts long responses. The last: %s",
			s.trouble.brokenReplies, err.Message)
	}
	s.emit(&harnessv1.ErrorRaised{Failure: err.Proto(), Attempt: attempt})
	rejected := err.Reason == failure.ModelRejected || err.Reason == failure.ModelRefused
	anotherMayAnswer := slices.Contains([]string{failure.ModelCredit, failure.ModelNoQuota, failure.ModelRefused}, err.Reason)
	transient := err.Class == harnessv1.FailureClass_FAILURE_CLASS_TRANSIENT
	// A model that has never answered is more likely misconfigured than down.
	neverReached := err.Reason == failure.ModelUnreachable && s.Step <= 1 && s.usage.GetSteps() == 0
	rewrites := !s.runner().ownsConversation()
	backoff := failure.Backoff(int(attempt), err.RetryAfter, jitter)

	switch {
	case err.Reason == machine.ExecutorLost:
		s.stepBack("executor", s.trouble.losses, jitter)
	case err.Reason == failure.AgentCrashed && attempt < mostAgentCrashes:
		s.retryAfter(time.Duration(attempt-1)*agentRetry, harnessv1.WaitKind_WAIT_KIND_UNSPECIFIED, "")
	case err.Reason == failure.AgentCrashed:
		s.handle(actionFail)
	case err.Reason == NoExecutor:
		s.retryAfter(executorRetry, harnessv1.WaitKind_WAIT_KIND_EXECUTOR, err.Message)
	case err.Reason == failure.ExecutorFault:
		s.retryAfter(min(backoff, machine.LongestExecutorRetry), harnessv1.WaitKind_WAIT_KIND_EXECUTOR, err.Message)
	case err.Reason == failure.ContextOverflow && rewrites && s.trouble.compactions < mostCompactions:
		s.handle(actionCompact)
	case rejected && rewrites && !s.trouble.repaired && s.History.EndsInResults():
		s.handle(actionRepair)
	case transient && attempt <= quickRetries:
		s.retryAfter(backoff, harnessv1.WaitKind_WAIT_KIND_UNSPECIFIED, "")
	case s.canFallBack() && (transient || anotherMayAnswer):
		s.handle(actionFallBack)
	case err.Reason == failure.ModelCredit:
		s.retryAfter(max(creditRetry, err.RetryAfter), harnessv1.WaitKind_WAIT_KIND_PROVIDER, err.Message)
	case transient && !neverReached:
		s.retryAfter(backoff, harnessv1.WaitKind_WAIT_KIND_PROVIDER, err.Message)
	default:
		s.handle(actionFail)
	}
}

// RetriesQuickly reports whether a model's failure is sure to be met by asking the same model again.
func (s *Session) RetriesQuickly(err *failure.Error) bool {
	return err.Class == failure.Transient && s.trouble.attempts < quickRetries && s.trouble.brokenReplies+1 < mostBrokenReplies
}

func (s *Session) canFallBack() bool {
	fallback := s.Agent.GetFallbackModel()
	return s.Start != nil && fallback != "" && fallback != s.Model.GetName() && !s.trouble.fallBack
}

// Switched takes the settings of the model to use from now on, or the reason why there are none.
func (s *Session) Switched(settings *harnessv1.ModelSettings, err *failure.Error) {
	switch {
	case err == nil:
		s.emit(&harnessv1.ModelChange{Model: settings})
	case s.steering.model != "":
		s.emit(&harnessv1.ErrorRaised{Failure: err.Proto(), Attempt: s.trouble.attempts})
		s.handle(actionIgnore)
	default:
		s.Abandon(err.Proto())
	}
}

// Abandon ends the turn with a failure that nothing here can remedy.
func (s *Session) Abandon(cause *harnessv1.Failure) {
	s.emit(&harnessv1.ErrorRaised{Failure: cause, Attempt: s.trouble.attempts + 1})
	s.handle(actionFail)
}

// TakenOver takes the news that the session's last owner died holding it.
func (s *Session) TakenOver(jitter float64) {
	if s.Assignment == nil || s.Ended != nil {
		return
	}
	s.emit(&harnessv1.CheckpointRestore{Snapshot: s.Snapshot, Reason: reasonTakeover, Epoch: s.Epoch})
	s.stepBack("orchestrator", s.trouble.takeovers, jitter)
}

func (s *Session) stepBack(service string, crashes int, jitter float64) {
	switch delay, loop := machine.AfterCrashes(service, crashes, jitter); {
	case loop != nil:
		s.Abandon(loop)
	case delay > 0:
		s.retryAfter(delay, harnessv1.WaitKind_WAIT_KIND_UNSPECIFIED, "")
	}
}

func (s *Session) handle(action string) { s.emit(&harnessv1.ErrorHandled{Action: action}) }

func (s *Session) retryAfter(delay time.Duration, shownAs harnessv1.WaitKind, why string) {
	s.emit(&harnessv1.ErrorHandled{Action: actionRetry, RetryTime: timestamppb.New(s.Now.Add(delay))})
	if shownAs != harnessv1.WaitKind_WAIT_KIND_UNSPECIFIED && s.wait == nil {
		s.beginWait(&harnessv1.Wait{Kind: shownAs, Message: why})
	}
}

// retrying reports whether the session's wait ends by trying again rather than by mail.
func (s *Session) retrying() bool {
	kind := s.wait.GetKind()
	return kind == harnessv1.WaitKind_WAIT_KIND_PROVIDER || kind == harnessv1.WaitKind_WAIT_KIND_EXECUTOR
}

func (s *Session) recovered() {
	if s.retrying() {
		s.endWait(nil)
	}
}
