package console

import (
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/oidc"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// OIDCHandler serves /console/api/oidc, which trades a provider's answer for a session. provider may be nil.
func OIDCHandler(guard *access.Guard, provider *oidc.Provider, log *slog.Logger) http.Handler {
	mux := http.NewServeMux()
	if provider == nil {
		mux.Handle("GET /console/api/oidc", answer(func(*http.Request) (any, error) { return struct{}{}, nil }))
		return mux
	}
	mux.Handle("GET /console/api/oidc", answer(func(*http.Request) (any, error) { return map[string]string{"name": provider.Name()}, nil }))
	mux.Handle("POST /console/api/oidc/begin", answer(func(r *http.Request) (any, error) { return provider.Begin(r.Context()) }))
	mux.Handle("POST /console/api/oidc/finish", answer(people{guard, provider, log}.signIn))
	return mux
}

type people struct {
	guard    *access.Guard
	provider *oidc.Provider
	log      *slog.Logger
}

// signIn returns a session or, to a person who has several tenants and has chosen none, the list of them.
func (p people) signIn(r *http.Request) (any, error) {
	var request struct {
		oidc.Answer
		Tenant string `json:"tenant"`
	}
	if err := json.NewDecoder(io.LimitReader(r.Body, 64<<10)).Decode(&request); err != nil {
		return nil, refuse.Invalid.Errorf("that is not a provider's answer to a sign-in: %v", err)
	}
	person, err := p.provider.Finish(r.Context(), request.Answer)
	if err != nil {
		p.log.Warn("sign-in refused", "error", err)
		return nil, err
	}
	tenant, tenants := request.Tenant, slices.Sorted(maps.Keys(person.Roles))
	if tenant == "" && len(tenants) == 1 {
		tenant = tenants[0]
	}
	if !slices.Contains(tenants, tenant) {
		return map[string][]string{"tenants": tenants}, nil
	}
	as := &harnessv1.Token{Name: person.Name, Tenant: tenant, Role: person.Roles[tenant]}
	secret, err := p.guard.BeginPersonsSession(r.Context(), person.Subject, as)
	if err != nil {
		return nil, err
	}
	p.log.Info("person signed in", "name", as.GetName(), "subject", person.Subject, "tenant", tenant, "role", as.GetRole())
	return map[string]string{"token": secret}, nil
}
