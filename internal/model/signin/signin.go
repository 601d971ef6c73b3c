// Package signin gets the credentials of a model that has no fixed key: from a cloud's own sign-in, or from a command.
//
// Signing and token refresh are left to each cloud's SDK. Nothing is looked up until the first request.
package signin

import (
	"context"
	"sync"
	"time"
)

// timeout bounds one attempt to get credentials. It leaves time for a command that asks a person to approve.
const timeout = time.Minute

// A Token returns a bearer token or a key that is valid now. It is safe for concurrent use.
type Token func(ctx context.Context) (string, error)

// lazy calls load on first use, and again after a failure, since someone may have signed in since.
func lazy[T any](load func(context.Context) (T, error)) func(context.Context) (T, error) {
	var (
		mu     sync.Mutex
		value  T
		loaded bool
	)
	return func(ctx context.Context) (_ T, err error) {
		mu.Lock()
		defer mu.Unlock()
		if !loaded {
			value, err = load(ctx)
			loaded = err == nil
		}
		return value, err
	}
}
