package gateway_test

import (
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestASignInLinkWorksOnceAtAnyGatewayAndNotForLong(t *testing.T) {
	r := newRig(t)
	viewer := r.token("default", "viewer")
	post := func(path, bearer string) (reply struct{ Path, Token, Message string }) {
		require.NoError(t, json.NewDecoder(r.request("POST", "/console/api/"+path, bearer, "").Body).Decode(&reply))
		return reply
	}
	newCode := func() string { return strings.TrimPrefix(post("links", viewer.GetSecret()).Path, "/#sign-in=") }
	code, revoked := newCode(), newCode()
	assert.False(t, r.works(code), "a code is no token")
	assert.Len(t, r.listTokens(), 1, "links are not listed")

	r.address, _ = r.gateway("127.0.0.1:0")
	session := post("sign-in", code).Token
	assert.True(t, r.works(session))
	assert.Equal(t, http.StatusForbidden, r.request("POST", "/v1/tasks", session, `{"goal": "x"}`).StatusCode)

	old, hash := proto.CloneOf(viewer.GetToken()), sha256.Sum256([]byte("old"))
	old.Id, old.CreateTime = "link-old", timestamppb.New(time.Now().Add(-16*time.Minute))
	_, err := r.Client.Tokens.PutToken(r.ctx, &checkpointv1.PutTokenRequest{Token: old, Hash: hash[:], SessionOf: viewer.GetToken().GetId()})
	require.NoError(t, err)
	for _, bad := range []string{code, "old", "", session, viewer.GetSecret(), adminToken} {
		assert.Contains(t, post("sign-in", bad).Message, "used or has expired")
	}
	_, err = r.admin.Access.RevokeToken(r.ctx, &harnessv1.RevokeTokenRequest{Id: viewer.GetToken().GetId()})
	require.NoError(t, err)
	assert.Contains(t, post("sign-in", revoked).Message, "used or has expired")
}
