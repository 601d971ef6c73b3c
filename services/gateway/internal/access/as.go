package access

import (
	"context"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// As returns a context for a call that the gateway makes itself, for someone whom it has checked in another way.
func As(ctx context.Context, caller *harnessv1.Token) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}
