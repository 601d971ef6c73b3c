package console

import (
	"net/http"
	"strings"

	"github.com/piharness/pi-harness/services/gateway/internal/access"
)

// sessions trades a token for a session that the server can end.
type sessions struct{ guard *access.Guard }

func (s sessions) begin(r *http.Request) (any, error) {
	secret, err := s.guard.BeginSession(r.Context(), r.Header.Get("Authorization"))
	return map[string]string{"token": secret}, err
}

func (s sessions) end(r *http.Request) (any, error) {
	return struct{}{}, s.guard.EndSession(r.Context(), r.Header.Get("Authorization"))
}

func (s sessions) newLink(r *http.Request) (any, error) {
	code, err := s.guard.NewLink(r.Context(), r.Header.Get("Authorization"))
	// A fragment is sent to no server and no proxy.
	return map[string]string{"path": "/#sign-in=" + code}, err
}

// redeemLink takes the code as a bearer token, a header that another origin cannot send.
func (s sessions) redeemLink(r *http.Request) (any, error) {
	secret, err := s.guard.RedeemLink(r.Context(), strings.TrimSpace(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer")))
	return map[string]string{"token": secret}, err
}
