package gateway_test

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway"
)

func (r *rig) listTokens() []*harnessv1.Token {
	listed, err := r.admin.Access.ListTokens(r.ctx, &harnessv1.ListTokensRequest{})
	require.NoError(r.t, err)
	return listed.GetTokens()
}

func (r *rig) works(token string) bool {
	return r.request("GET", "/v1/tasks", token, "").StatusCode == http.StatusOK
}

func (r *rig) signIn(token string) string {
	response := r.request("POST", "/console/api/session", token, "")
	require.Equal(r.t, http.StatusOK, response.StatusCode)
	var session struct{ Token string }
	require.NoError(r.t, json.NewDecoder(response.Body).Decode(&session))
	return session.Token
}

func TestATokenAndItsSessionsStopWhenItExpires(t *testing.T) {
	r := newRig(t)
	end := time.Now().Add(4 * time.Second)
	made, err := r.admin.Access.CreateToken(r.ctx, &harnessv1.CreateTokenRequest{Name: "temporary", Role: "admin", ExpireTime: timestamppb.New(end)})
	require.NoError(t, err)
	temporary, session := r.dial(made.GetSecret()), r.signIn(made.GetSecret())
	for _, later := range []*timestamppb.Timestamp{nil, timestamppb.New(end.Add(time.Second))} {
		_, err = temporary.Access.CreateToken(r.ctx, &harnessv1.CreateTokenRequest{Name: "heir", Role: "admin", ExpireTime: later})
		assert.Equal(t, codes.PermissionDenied, status.Code(err))
	}
	assert.True(t, r.works(session))

	time.Sleep(time.Until(end))
	_, err = temporary.Tasks.ListTasks(r.ctx, &harnessv1.ListTasksRequest{})
	assert.Equal(t, codes.Unauthenticated, status.Code(err))
	assert.ErrorContains(t, err, "expired")
	assert.False(t, r.works(session))
}

func TestATokenThatMakesNoSenseIsRefused(t *testing.T) {
	r := newRig(t)
	for want, request := range map[string]*harnessv1.CreateTokenRequest{
		"not in the future":        {Role: "viewer", ExpireTime: timestamppb.Now()},
		"needs agents":             {Role: "worker"},
		"only for the role worker": {Role: "submitter", Agents: []string{"*"}},
	} {
		request.Name = "x"
		_, err := r.admin.Access.CreateToken(r.ctx, request)
		assert.ErrorContains(t, err, want)
	}
}

func TestTheListShowsWhenATokenWasLastUsed(t *testing.T) {
	r := newRig(t)
	used, readOnly := r.token("default", "viewer").GetSecret(), r.token("default", "viewer").GetSecret()
	require.True(t, r.works(used))
	listed := r.listTokens()
	assert.WithinDuration(t, time.Now(), listed[0].GetLastUseTime().AsTime(), time.Minute)
	assert.Nil(t, listed[1].GetLastUseTime())

	r.sql(`CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE TRIGGER no_room BEFORE UPDATE ON tokens EXECUTE FUNCTION no_room()`)
	assert.True(t, r.works(readOnly), "a use that cannot be recorded is still allowed")
}

func TestASessionEndsOnTheServerWithASignOutOrWithItsToken(t *testing.T) {
	r := newRig(t)
	token := r.token("default", "viewer")
	first, second, operators := r.signIn(token.GetSecret()), r.signIn(token.GetSecret()), r.signIn(adminToken)
	assert.Len(t, r.listTokens(), 1)
	assert.Equal(t, http.StatusForbidden, r.request("POST", "/console/api/session", first, "").StatusCode)
	assert.Equal(t, http.StatusForbidden, r.request("GET", "/v1/tokens", first, "").StatusCode)

	for _, secret := range []string{first, token.GetSecret()} {
		require.Equal(t, http.StatusOK, r.request("DELETE", "/console/api/session", secret, "").StatusCode)
	}
	assert.Equal(t, []bool{false, true, true}, []bool{r.works(first), r.works(second), r.works(token.GetSecret())})
	_, err := r.admin.Access.RevokeToken(r.ctx, &harnessv1.RevokeTokenRequest{Id: token.GetToken().GetId()})
	require.NoError(t, err)
	assert.False(t, r.works(second))

	r.address, _ = r.gateway("127.0.0.1:0")
	assert.Equal(t, []bool{false, false, true}, []bool{r.works(first), r.works(second), r.works(operators)}, "on another gateway")
	r.address, _ = r.gateway("127.0.0.1:0", func(cfg *gateway.Config) { cfg.AdminToken = "a-new-admin-token" })
	assert.False(t, r.works(operators))
}

func TestTokensAreListedInPages(t *testing.T) {
	r := newRig(t)
	var made, listed []string
	for range 3 {
		made = append(made, r.token("default", "viewer").GetToken().GetId())
	}
	request := &harnessv1.ListTokensRequest{PageSize: 2}
	for _, size := range []int{2, 1} {
		page, err := r.admin.Access.ListTokens(r.ctx, request)
		require.NoError(t, err)
		require.Len(t, page.GetTokens(), size)
		for _, token := range page.GetTokens() {
			listed = append(listed, token.GetId())
		}
		request.PageToken = page.GetNextPageToken()
	}
	assert.ElementsMatch(t, made, listed)
	assert.Empty(t, request.GetPageToken())
}
