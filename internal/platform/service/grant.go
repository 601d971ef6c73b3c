package service

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

// An executor runs untrusted code, so its credential alone reaches no tenant's data. Each request from an orchestrator
// carries a grant: the tenant, the task and the time, signed with a key that executors lack. The executor shows it to the
// checkpoint service to use that tenant's blobs, and that task's ledger and desktop.

const (
	grantHeader = "pi-harness-grant"
	// grantTrusted is how long a grant is taken on its signature alone, which keeps the database off a step's path.
	// A longer command still has to store its result, so an older grant holds for as long as its task has not ended.
	grantTrusted = 10 * time.Minute
)

type grant struct {
	tenant, task string
	issued       time.Time
	// text is the grant as it travels.
	text string
}

func signGrant(key []byte, tenant, task string, now time.Time) string {
	// Whole minutes keep the text the same from one request to the next, so that HTTP/2 sends it once.
	issued := strconv.FormatInt(now.Truncate(time.Minute).Unix(), 10)
	signed := url.QueryEscape(tenant) + "/" + url.QueryEscape(task) + "/" + issued
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(signed))
	return signed + "/" + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// readGrant does not check the signature.
func readGrant(text string) (_ grant, ok bool) {
	parts := strings.Split(text, "/")
	if len(parts) != 4 {
		return grant{}, false
	}
	tenant, tenantErr := url.QueryUnescape(parts[0])
	task, taskErr := url.QueryUnescape(parts[1])
	issued, timeErr := strconv.ParseInt(parts[2], 10, 64)
	return grant{tenant, task, time.Unix(issued, 0), text}, tenantErr == nil && taskErr == nil && timeErr == nil
}

func (g grant) signedWith(key []byte) bool {
	return len(key) > 0 && hmac.Equal([]byte(g.text), []byte(signGrant(key, g.tenant, g.task, g.issued)))
}

// scope is the data that a request touches. An empty field matches whatever the grant has there. At least one field is
// set.
type scope struct{ tenant, task string }

func (s scope) coveredBy(g grant) bool {
	return s != scope{} && (s.tenant == "" || s.tenant == g.tenant) && (s.task == "" || s.task == g.task)
}

// scopesOf returns what an executor needs grants for, to make a request of the checkpoint service.
func scopesOf(request any) (scopes []scope) {
	switch request := request.(type) {
	case *checkpointv1.RecordRequest:
		for _, entry := range request.GetEntries() {
			stream := entry.GetClaim().GetStream()
			if entry.GetFinish() != nil {
				stream = entry.GetFinish().GetStream()
			}
			scopes = append(scopes, scope{task: stream.GetTaskId()})
		}
	case *checkpointv1.AskDesktopRequest:
		scopes = []scope{{request.GetTenant(), request.GetTaskId()}}
	case interface{ GetTenant() string }:
		scopes = []scope{{tenant: request.GetTenant()}}
	}
	return scopes
}

var errNoGrant = status.Error(codes.PermissionDenied, "this executor has no grant for that tenant or task: it is not serving it")

// checkGrants wants one grant for each of the request's scopes, in the same order.
func (s *Server) checkGrants(ctx context.Context, request any) error {
	scopes, shown := scopesOf(request), metadata.ValueFromIncomingContext(ctx, grantHeader)
	if len(shown) < len(scopes) {
		return errNoGrant
	}
	for i, needed := range scopes {
		g, ok := readGrant(shown[i])
		if !ok || !g.signedWith(s.links.grantKey) || !needed.coveredBy(g) {
			return errNoGrant
		}
		if time.Since(g.issued) < grantTrusted {
			continue
		}
		if s.TaskIsOpen == nil {
			return errNoGrant
		}
		open, err := s.TaskIsOpen(ctx, g.tenant, g.task)
		if err != nil {
			return err
		}
		if !open {
			return errNoGrant
		}
	}
	return nil
}

// granting makes a connection to an executor send a grant with each request.
func (l *Links) granting() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			if request, ok := request.(interface{ GetCaller() *executorv1.Caller }); ok {
				ctx = metadata.AppendToOutgoingContext(ctx, grantHeader, l.grantFor(request.GetCaller()))
			}
			return invoke(ctx, method, request, reply, conn, opts...)
		}),
		grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := open(ctx, desc, conn, method, opts...)
			return grantingStream{stream, l}, err
		}),
	}
}

func (l *Links) grantFor(caller *executorv1.Caller) string {
	return signGrant(l.grantKey, caller.GetTenant(), caller.GetTaskId(), time.Now())
}

type grantingStream struct {
	grpc.ClientStream
	links *Links
}

func (s grantingStream) SendMsg(message any) error {
	if request, ok := message.(*executorv1.RunAgentRequest); ok {
		request.Grant = s.links.grantFor(request.GetCaller())
	}
	return s.ClientStream.SendMsg(message)
}
