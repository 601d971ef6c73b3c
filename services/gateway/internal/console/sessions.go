package console

import (
	"net/http"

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
