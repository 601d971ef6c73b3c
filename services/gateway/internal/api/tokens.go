package api

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/piharness/pi-harness/internal/platform/version"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

type tokens struct {
	harnessv1.UnimplementedAccessServiceServer
	*Backend
}

func (t *tokens) GetServer(ctx context.Context, _ *harnessv1.GetServerRequest) (*harnessv1.GetServerResponse, error) {
	caller := access.Caller(ctx)
	live, err := t.Executors(ctx)
	stalls := t.Stalls.List(caller.GetTenant() == access.DefaultTenant && caller.GetRole() == access.Admin)
	// While the store is away, this call is how a client learns why.
	if err != nil && len(stalls) == 0 {
		return nil, err
	}
	server := &harnessv1.GetServerResponse{
		Version: version.String(), Token: caller, LocalSources: t.takesLocalSources(caller), Stalls: stalls,
		Pipelines: slices.Sorted(maps.Keys(t.Harness.Pipelines)), Models: slices.Sorted(maps.Keys(t.Harness.Models)),
	}
	for _, executor := range live {
		server.Executors = append(server.Executors, &harnessv1.ExecutorInfo{Name: executor.GetName(), Pool: executor.GetPool(), Sandbox: executor.GetSandbox()})
	}
	return server, nil
}

func (t *tokens) CreateToken(ctx context.Context, request *harnessv1.CreateTokenRequest) (*harnessv1.CreateTokenResponse, error) {
	now := time.Now()
	token := &harnessv1.Token{
		Id: newID(now), Name: request.GetName(), Role: request.GetRole(),
		Tenant: cmp.Or(request.GetTenant(), tenant(ctx)), CreateTime: timestamppb.New(now),
		Agents: request.GetAgents(), ExpireTime: request.GetExpireTime(),
	}
	switch {
	case token.GetTenant() != tenant(ctx) && !access.IsOperator(access.Caller(ctx)):
		return nil, refuse.Forbidden.Errorf("this token manages only tenant %q: use the server's admin token for another", tenant(ctx))
	case !idPattern().MatchString(token.GetTenant()):
		return nil, refuse.Invalid.Errorf("tenant takes up to 64 lowercase letters, digits, - and _, and begins with a letter or digit")
	case strings.TrimSpace(token.GetName()) == "":
		return nil, refuse.Invalid.Errorf("name is empty: the journal shows it beside what the token does")
	case !slices.Contains(access.Roles, token.GetRole()):
		return nil, refuse.Invalid.Errorf("role is %.100q: use one of %s", token.GetRole(), strings.Join(access.Roles, ", "))
	case token.GetRole() == access.Worker && (len(token.GetAgents()) == 0 || slices.Contains(token.GetAgents(), "")):
		return nil, refuse.Invalid.Errorf("a worker's token needs agents: name each that it may serve, or give %s for all", access.EveryAgent)
	case token.GetRole() != access.Worker && len(token.GetAgents()) > 0:
		return nil, refuse.Invalid.Errorf("agents is only for the role worker")
	}
	err := cmp.Or(checkName("name", token.GetName()), checkEach("agents", token.GetAgents(), checkName), checkExpiry(token, access.Caller(ctx), now))
	if err != nil {
		return nil, err
	}
	secret, hash := access.NewSecret()
	if _, err := t.Store.Tokens.PutToken(ctx, &checkpointv1.PutTokenRequest{Token: token, Hash: hash}); err != nil {
		return nil, err
	}
	t.Log.Info("token created", "token", token.GetId(), "tenant", token.GetTenant(), "role", token.GetRole(), "by", access.Caller(ctx).GetName())
	return &harnessv1.CreateTokenResponse{Token: token, Secret: secret}, nil
}

// checkExpiry keeps an admin whose token expires from making one that outlives it.
func checkExpiry(token, maker *harnessv1.Token, now time.Time) error {
	end, makersEnd := token.GetExpireTime(), maker.GetExpireTime()
	switch {
	case end != nil && (!end.IsValid() || !end.AsTime().After(now)):
		return refuse.Invalid.Errorf("expire_time is not in the future: give a later one, or none for a token that never expires")
	case makersEnd != nil && (end == nil || end.AsTime().After(makersEnd.AsTime())):
		return refuse.Forbidden.Errorf("this token expires at %s, and cannot make one that lasts longer: give an earlier expiry", makersEnd.AsTime().Format(time.RFC3339))
	}
	return nil
}

func (t *tokens) ListTokens(ctx context.Context, request *harnessv1.ListTokensRequest) (*harnessv1.ListTokensResponse, error) {
	if err := cmp.Or(checkNotNegative("page_size", request.GetPageSize()), checkName("page_token", request.GetPageToken())); err != nil {
		return nil, err
	}
	found, err := t.Store.Tokens.ListTokens(ctx, &checkpointv1.ListTokensRequest{
		Tenant: managedTenant(ctx), PageSize: request.GetPageSize(), FromId: request.GetPageToken(),
	})
	return &harnessv1.ListTokensResponse{Tokens: found.GetTokens(), NextPageToken: found.GetNextId()}, err
}

func (t *tokens) RevokeToken(ctx context.Context, request *harnessv1.RevokeTokenRequest) (*harnessv1.RevokeTokenResponse, error) {
	if err := checkName("id", request.GetId()); err != nil {
		return nil, err
	}
	managed, err := t.ListTokens(ctx, &harnessv1.ListTokensRequest{PageSize: 1, PageToken: request.GetId()})
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(managed.GetTokens(), func(token *harnessv1.Token) bool { return token.GetId() == request.GetId() }) {
		return nil, refuse.NotFound.Errorf("there is no token %.70q: `pi-harness token list` shows their ids", request.GetId())
	}
	if _, err := t.Store.Tokens.DeleteToken(ctx, &checkpointv1.DeleteTokenRequest{Tenant: managedTenant(ctx), Id: request.GetId()}); err != nil {
		return nil, err
	}
	t.Guard.Forget(request.GetId())
	t.Log.Info("token revoked", "token", request.GetId(), "by", access.Caller(ctx).GetName())
	return &harnessv1.RevokeTokenResponse{}, nil
}

// managedTenant is empty for the operator, which the store takes as every tenant.
func managedTenant(ctx context.Context) string {
	if access.IsOperator(access.Caller(ctx)) {
		return ""
	}
	return tenant(ctx)
}
