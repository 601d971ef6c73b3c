// Package failure decides, in one place, what class an error has and so what is done about it.
//
// A transient failure is retried with backoff. A resource failure is remedied or waited out. A logic failure is never
// retried: it goes to the model or to the delegating agent. A fatal one ends the task.
package failure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// The classes, under short names.
const (
	Transient = harnessv1.FailureClass_FAILURE_CLASS_TRANSIENT
	Resource  = harnessv1.FailureClass_FAILURE_CLASS_RESOURCE
	Logic     = harnessv1.FailureClass_FAILURE_CLASS_LOGIC
	Fatal     = harnessv1.FailureClass_FAILURE_CLASS_FATAL
)

// Reasons are stable: clients and metrics match on them.
const (
	ModelAuth        = "model_auth"
	ModelUnreachable = "model_unreachable"
	ModelUnavailable = "model_unavailable"
	ModelRateLimited = "model_rate_limited"
	ModelCredit      = "model_credit"
	ModelRejected    = "model_rejected"
	ModelRefused     = "model_refused"
	ModelNoQuota     = "model_no_quota"
	ContextOverflow  = "context_overflow"
	Configuration    = "configuration"
	Interrupted      = "interrupted"
	Unavailable      = "service_unavailable"
	ExecutorFault    = "executor_fault"
	AgentCrashed     = "agent_crashed"
	GitUnavailable   = "git_unavailable"
	Exhausted        = "resource_exhausted"
	Refused          = "refused"
	Internal         = "internal"
)

// Error is a failure whose class is known.
type Error struct {
	Class  harnessv1.FailureClass
	Reason string
	// Message gives a person the cause and the next step.
	Message string
	// RetryAfter is the delay that the server asked for, if it did.
	RetryAfter time.Duration
}

// New makes a failure with a formatted message.
func New(class harnessv1.FailureClass, reason, format string, args ...any) *Error {
	return &Error{Class: class, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Proto is the failure as the journal stores it.
func (e *Error) Proto() *harnessv1.Failure {
	if e == nil {
		return nil
	}
	return &harnessv1.Failure{Class: e.Class, Reason: e.Reason, Message: strings.ToValidUTF8(e.Message, "\uFFFD")}
}

// Status is a transient failure as a service returns it. Its detail tells the caller that the service is alive and only
// this request failed, which the code UNAVAILABLE alone does not.
func (e *Error) Status() error {
	known := e.Proto()
	detailed, _ := status.New(codes.Unavailable, known.GetMessage()).WithDetails(known) // Its text is valid, so it encodes.
	return detailed.Err()
}

// Of classifies any error, and returns nil for nil. An error that nothing here recognises is fatal,
// so that a bug is reported instead of retried for ever.
func Of(err error) *Error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if s, ok := status.FromError(err); ok {
		class, reason := ofCode(s.Code())
		for _, detail := range s.Details() {
			if known, ok := detail.(*harnessv1.Failure); ok {
				class, reason = known.GetClass(), known.GetReason()
			}
		}
		return &Error{Class: class, Reason: reason, Message: s.Message()}
	}
	class, reason := Fatal, Internal
	_, network := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		class, reason = Transient, Interrupted
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.ENOMEM), errors.Is(err, syscall.EMFILE):
		class, reason = Resource, Exhausted
	case network, errors.Is(err, io.ErrUnexpectedEOF):
		class, reason = Transient, Unavailable
	}
	return &Error{Class: class, Reason: reason, Message: err.Error()}
}

func ofCode(code codes.Code) (harnessv1.FailureClass, string) {
	switch code {
	case codes.Unavailable, codes.Aborted:
		return Transient, Unavailable
	case codes.Canceled, codes.DeadlineExceeded:
		return Transient, Interrupted
	case codes.ResourceExhausted:
		return Resource, Exhausted
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition, codes.OutOfRange, codes.PermissionDenied:
		return Logic, Refused
	default:
		return Fatal, Internal
	}
}

const (
	longestBackoff = time.Minute
	// A mistaken header must not park a task for days; asking again each hour costs nothing.
	longestRetryAfter = time.Hour
)

// Backoff is the wait after the given failed attempt, counted from 1: 1, 2, 4 s and so on up to a minute,
// or retryAfter if that is longer. jitter, from 0 to 1, adds up to a quarter.
func Backoff(attempt int, retryAfter time.Duration, jitter float64) time.Duration {
	wait := min(time.Second<<min(max(attempt-1, 0), 6), longestBackoff)
	wait = max(wait, min(retryAfter, longestRetryAfter))
	return wait + time.Duration(float64(wait)*min(max(jitter, 0), 1)/4)
}
