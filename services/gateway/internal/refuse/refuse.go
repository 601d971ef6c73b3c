// Package refuse makes the errors that callers of the API see. Each has a status code, a stable reason, and a
// message that names the cause and the next step.
package refuse

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Kind is one way of refusing.
type Kind struct {
	Code   codes.Code
	Reason string
}

// Every kind. docs/api.md lists them.
var (
	Invalid         = Kind{codes.InvalidArgument, "invalid_request"}
	Configuration   = Kind{codes.InvalidArgument, "configuration"}
	TooLarge        = Kind{codes.InvalidArgument, "too_large"}
	EndRefused      = Kind{codes.InvalidArgument, "end_refused"}
	Unauthenticated = Kind{codes.Unauthenticated, "unauthenticated"}
	Forbidden       = Kind{codes.PermissionDenied, "forbidden"}
	NotFound        = Kind{codes.NotFound, "not_found"}
	Reused          = Kind{codes.AlreadyExists, "id_reused"}
	WrongState      = Kind{codes.FailedPrecondition, "wrong_state"}
	ClaimLost       = Kind{codes.FailedPrecondition, "claim_lost"}
	RateLimited     = Kind{codes.ResourceExhausted, "rate_limited"}
	Unavailable     = Kind{codes.Unavailable, "unavailable"}
	Internal        = Kind{codes.Internal, "internal"}
)

// Errorf returns an error of this kind.
func (k Kind) Errorf(format string, args ...any) error {
	return k.with(fmt.Sprintf(format, args...))
}

// RetryAfter returns an error of this kind that says when to try again.
func (k Kind) RetryAfter(delay time.Duration, message string) error {
	return k.with(message, &errdetails.RetryInfo{RetryDelay: durationpb.New(delay)})
}

func (k Kind) with(message string, details ...protoadapt.MessageV1) error {
	details = append(details, &errdetails.ErrorInfo{Reason: k.Reason, Domain: "pi-harness"})
	refusal, err := status.New(k.Code, strings.ToValidUTF8(message, "?")).WithDetails(details...)
	if err != nil {
		return err
	}
	return refusal.Err()
}
