package gateway_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/platform/journal"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway"
)

// roles are in the order of the methods that they may call. What each may claim is in workers_test.go.
var roles = []string{"viewer", "worker", "submitter", "approver", "admin"}

// rule is what one method asks of its caller.
type rule struct {
	role, request string
	// foreign is what another tenant's admin gets for that request. With OK, the reply must not mention secrets.
	foreign codes.Code
}

func (r *rig) conn() *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+r.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// services asks the running server, so that a service that is added cannot be missed.
func (r *rig) services(conn *grpc.ClientConn, token string) ([]*grpc_reflection_v1.ServiceResponse, error) {
	ctx := metadata.AppendToOutgoingContext(r.ctx, "authorization", "Bearer "+token)
	stream, err := grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(ctx)
	require.NoError(r.t, err)
	_ = stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}})
	_ = stream.CloseSend()
	reply, err := stream.Recv()
	return reply.GetListServicesResponse().GetService(), err
}

func (r *rig) call(conn *grpc.ClientConn, method protoreflect.MethodDescriptor, token, body string) (string, error) {
	request, reply := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	require.NoError(r.t, protojson.Unmarshal([]byte(body), request))
	ctx := r.ctx
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	name := fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name())
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: method.IsStreamingServer()}, name)
	require.NoError(r.t, err)
	_ = stream.SendMsg(request)
	_ = stream.CloseSend()
	err = stream.RecvMsg(reply)
	return protojson.Format(reply), err
}

func TestEveryMethodChecksTokenRoleAndTenant(t *testing.T) {
	r := newRig(t)
	root := r.files("a", "private")
	sum := sha256.Sum256([]byte("private"))
	task, victim, hash := r.submit(&harnessv1.TaskSpec{Goal: "private"}), r.token("default", "viewer").GetToken().GetId(), base64.StdEncoding.EncodeToString(sum[:])
	session := r.own(task, journal.Pipeline).session("coder-1")
	session.step(1, "ls", "{}", root, root)
	session.commit(&checkpointv1.Append{Offer: new("stamper")})
	claimed, err := r.admin.Workers.ClaimHandoff(r.ctx, &harnessv1.ClaimHandoffRequest{Agents: []string{"stamper"}})
	require.NoError(t, err)
	id, claim := fmt.Sprintf(`"id": %q`, task), `"claim": `+protojson.Format(claimed.GetClaim())

	rules := map[string]rule{
		"CreateTask":       {"submitter", `"goal": "x", "source": {"snapshot": "` + root + `"}`, codes.InvalidArgument},
		"GetTask":          {"viewer", id, codes.NotFound},
		"WaitTask":         {"viewer", id, codes.NotFound},
		"ListTasks":        {"viewer", ``, codes.OK},
		"DeleteTask":       {"admin", id, codes.NotFound},
		"CancelTask":       {"submitter", id, codes.NotFound},
		"PauseTask":        {"submitter", id, codes.NotFound},
		"ResumeTask":       {"submitter", id, codes.NotFound},
		"SteerTask":        {"submitter", id + `, "text": "x"`, codes.NotFound},
		"ApproveTask":      {"approver", id, codes.NotFound},
		"RejectTask":       {"approver", id, codes.NotFound},
		"ForkTask":         {"submitter", id + `, "step": 1`, codes.NotFound},
		"ContinueTask":     {"submitter", id + `, "text": "x"`, codes.NotFound},
		"SyncTask":         {"submitter", id, codes.NotFound},
		"ListEvents":       {"viewer", id, codes.NotFound},
		"WatchEvents":      {"viewer", id, codes.NotFound},
		"GetDiff":          {"viewer", id, codes.NotFound},
		"GetFileDiff":      {"viewer", id, codes.NotFound},
		"StreamPatch":      {"viewer", id, codes.NotFound},
		"GetModelRequest":  {"viewer", id, codes.NotFound},
		"FindMissingBlobs": {"submitter", `"hashes": ["` + hash + `"]`, codes.OK},
		"PutBlobs":         {"submitter", `"blobs": [{"hash": "` + hash + `", "data": "AAAA"}]`, codes.InvalidArgument},
		"BuildSnapshot":    {"submitter", `"snapshot": "` + root + `", "files": [{"name": "Yg==", "kind": "ENTRY_KIND_FILE"}]`, codes.NotFound},
		"GetBlobs":         {"viewer", `"hashes": ["` + hash + `"]`, codes.NotFound},
		"GetStorage":       {"admin", ``, codes.OK},
		"PruneTask":        {"admin", id, codes.NotFound},
		"GetServer":        {"viewer", ``, codes.OK},
		"CreateToken":      {"admin", `"name": "x", "role": "admin", "tenant": "default"`, codes.PermissionDenied},
		"ListTokens":       {"admin", ``, codes.OK},
		"RevokeToken":      {"admin", `"id": "` + victim + `"`, codes.NotFound},
		"OpenPullRequest":  {"submitter", id, codes.NotFound},
		"GetPullRequest":   {"viewer", id, codes.NotFound},
		"ListRepositories": {"viewer", ``, codes.OK},
		// A real request would wait. TestOffersStayInTheirTenant makes one.
		"ClaimHandoff": {"worker", ``, codes.InvalidArgument},
		"Heartbeat":    {"worker", claim, codes.FailedPrecondition},
		"AskModel":     {"worker", claim + `, "key": "k", "question": {"keep": 1}`, codes.FailedPrecondition},
		"CallTool":     {"worker", claim + `, "key": "k", "call": {"name": "ls"}`, codes.FailedPrecondition},
		"EndHandoff":   {"worker", claim + `, "end": {"outcome": "OUTCOME_DONE"}`, codes.FailedPrecondition},

		"AttachDesktop": {"submitter", ``, codes.OK},
		"AnswerDesktop": {"submitter", `"id": "x"`, codes.OK},
	}
	grpcOnly := []string{"AttachDesktop", "AnswerDesktop"}
	routes := map[string][2]string{"WatchEvents": {"GET", "/v1/tasks/{id}/events"}, "StreamPatch": {"GET", "/v1/tasks/{id}/diff"}}
	api, err := document()
	require.NoError(t, err)
	for path, operations := range api.Paths {
		for verb, operation := range operations {
			routes[operation.OperationID] = [2]string{strings.ToUpper(verb), path}
		}
	}
	require.Len(t, routes, len(rules)-len(grpcOnly))
	foreigner, secrets := r.token("other", "admin").GetSecret(), map[string]string{}
	for _, role := range roles {
		secrets[role] = r.token("third", role).GetSecret()
	}

	conn, checked := r.conn(), 0
	services, err := r.services(conn, adminToken)
	require.NoError(t, err)
	for _, service := range services {
		if strings.HasPrefix(service.GetName(), "grpc.health.") || strings.HasPrefix(service.GetName(), "grpc.reflection.") {
			continue
		}
		descriptor, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.GetName()))
		require.NoError(t, err)
		methods := descriptor.(protoreflect.ServiceDescriptor).Methods()
		for i := range methods.Len() {
			name := string(methods.Get(i).Name())
			rule, listed := rules[name]
			require.True(t, listed, "%s is missing from this table", name)
			checked++
			try := func(token, body string) (codes.Code, string) {
				overGRPC, err := r.call(conn, methods.Get(i), token, "{"+body+"}")
				if slices.Contains(grpcOnly, name) {
					return status.Code(err), overGRPC
				}
				verb, path := routes[name][0], strings.Replace(routes[name][1], "{id}", map[bool]string{false: task, true: victim}[name == "RevokeToken"], 1)
				_, overREST := r.rest(verb, path, token, "{"+body+"}", "Accept", map[string]string{"WatchEvents": "text/event-stream", "StreamPatch": "text/x-diff"}[name])
				code, _ := overREST["code"].(float64)
				assert.Equal(t, status.Code(err), codes.Code(code), "%s differs over REST: %v", name, overREST)
				return status.Code(err), overGRPC + fmt.Sprint(overREST)
			}
			for _, token := range []string{"", "wrong", "pih_wrong"} {
				code, _ := try(token, rule.request)
				assert.Equal(t, codes.Unauthenticated, code, "%s with the token %q", name, token)
			}
			for rank, role := range roles {
				code, reply := try(secrets[role], "")
				if code == codes.PermissionDenied {
					assert.NotContains(t, reply, name, "a refusal names what the user tried, and not the call")
				}
				assert.Equal(t, rank < slices.Index(roles, rule.role), code == codes.PermissionDenied, "%s as %s gave %s", name, role, code)
			}
			code, reply := try(foreigner, rule.request)
			assert.Equal(t, rule.foreign, code, "%s from another tenant", name)
			if code == codes.OK {
				assert.NotRegexp(t, task+"|"+victim+"|private", reply, name)
				assert.Equal(t, name == "FindMissingBlobs", strings.Contains(reply, hash), name)
			}
		}
	}
	assert.Equal(t, len(rules), checked)
}

func TestOffersStayInTheirTenant(t *testing.T) {
	r := newRig(t)
	other := r.dial(r.token("other", "admin").GetSecret())
	first := r.submit(&harnessv1.TaskSpec{Goal: "older"})
	second, err := other.Tasks.CreateTask(r.ctx, &harnessv1.TaskSpec{Goal: "newer"})
	require.NoError(t, err)
	for _, task := range []string{first, second.GetId()} {
		r.own(task, journal.Pipeline).session("coder-1").commit(&checkpointv1.Append{Offer: new("stamper")})
	}
	claimed, err := other.Workers.ClaimHandoff(r.ctx, &harnessv1.ClaimHandoffRequest{Agents: []string{"stamper"}})
	require.NoError(t, err)
	assert.Equal(t, second.GetId(), claimed.GetClaim().GetTaskId())

	unfenced := &harnessv1.CallToolRequest{Claim: &harnessv1.Claim{TaskId: first, Session: "coder-1"}, Key: "k", Call: &harnessv1.ToolUse{Name: "ls"}}
	_, err = r.admin.Workers.CallTool(r.ctx, unfenced)
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
}

func TestOnlyHealthChecksNeedNoToken(t *testing.T) {
	r := newRig(t)
	for path, public := range map[string]bool{"/healthz": true, "/readyz": true, "/metrics": false, "/openapi.json": false} {
		assert.Equal(t, public, r.request("GET", path, "", "").StatusCode == http.StatusOK, path)
		assert.Equal(t, http.StatusOK, r.request("GET", path, adminToken, "").StatusCode, path)
	}
	conn := r.conn()
	_, err := grpc_health_v1.NewHealthClient(conn).Check(r.ctx, &grpc_health_v1.HealthCheckRequest{})
	assert.NoError(t, err)
	_, err = r.services(conn, "wrong")
	assert.Equal(t, codes.Unauthenticated, status.Code(err))
	metrics, err := io.ReadAll(r.request("GET", "/metrics", adminToken, "").Body)
	require.NoError(t, err)
	assert.Contains(t, string(metrics), `pi_harness_gateway_requests_total{code="OK",method="Check"}`)

	r.Stop()
	assert.Equal(t, http.StatusServiceUnavailable, r.request("GET", "/readyz", "", "").StatusCode)
	assert.Equal(t, http.StatusOK, r.request("GET", "/healthz", "", "").StatusCode)
}

func TestARevokedTokenStopsWorkingAndItsWatchEnds(t *testing.T) {
	r := newRig(t)
	task, token := r.submit(&harnessv1.TaskSpec{Goal: "x"}), r.token("default", "viewer")
	viewer := r.dial(token.GetSecret())
	watch, err := viewer.Tasks.WatchEvents(r.ctx, &harnessv1.WatchEventsRequest{Id: task})
	require.NoError(t, err)
	header, _ := watch.Header()
	require.NotNil(t, header)

	code, _ := r.rest("DELETE", "/v1/tokens/"+token.GetToken().GetId(), adminToken, "")
	require.Equal(t, http.StatusOK, code)
	_, err = viewer.Tasks.GetTask(r.ctx, &harnessv1.GetTaskRequest{Id: task})
	assert.Equal(t, codes.Unauthenticated, status.Code(err))
	_, err = watch.Recv()
	assert.Equal(t, codes.Unauthenticated, status.Code(err))
}

func TestAStoredAdminOfTheDefaultTenantManagesNoOther(t *testing.T) {
	r := newRig(t)
	r.token("other", "viewer")
	admin := r.dial(r.token("default", "admin").GetSecret())
	_, err := admin.Access.CreateToken(r.ctx, &harnessv1.CreateTokenRequest{Name: "x", Role: "admin", Tenant: "other"})
	assert.Equal(t, codes.PermissionDenied, status.Code(err))
	for client, want := range map[*piharness.Client]int{admin: 1, r.admin: 2} {
		listed, err := client.Access.ListTokens(r.ctx, &harnessv1.ListTokensRequest{})
		require.NoError(t, err)
		assert.Len(t, listed.GetTokens(), want)
	}
}

func TestEachTokenHasItsOwnRate(t *testing.T) {
	r := newRig(t, func(cfg *gateway.Config) { cfg.Harness.API.RequestsPerSecond = 0.001 })
	viewer := r.token("default", "viewer").GetSecret()
	limited := r.request("GET", "/v1/tasks", adminToken, "")
	assert.Equal(t, http.StatusTooManyRequests, limited.StatusCode)
	assert.Equal(t, "1000", limited.Header.Get("Retry-After"))
	assert.Equal(t, http.StatusOK, r.request("GET", "/v1/tasks", viewer, "").StatusCode)
}

func TestLocalSourcesAreForTheOperatorsAdmins(t *testing.T) {
	r := newRig(t, func(cfg *gateway.Config) { cfg.LocalSources = true })
	spec := &harnessv1.TaskSpec{Goal: "x", Source: &harnessv1.Source{Local: &harnessv1.LocalHost{Path: "/home/me/repo"}}}
	task := r.submit(spec)
	r.own(task, journal.Pipeline).session("coder-1").step(1, "ls", "{}", "", "")
	approver := r.dial(r.token("default", "approver").GetSecret())
	for _, client := range []*piharness.Client{approver, r.dial(r.token("other", "admin").GetSecret())} {
		_, err := client.Tasks.CreateTask(r.ctx, spec)
		assert.Equal(t, codes.PermissionDenied, status.Code(err))
	}
	_, err := approver.Tasks.ForkTask(r.ctx, &harnessv1.ForkTaskRequest{Id: task, Step: 1})
	assert.Equal(t, codes.PermissionDenied, status.Code(err))
}
