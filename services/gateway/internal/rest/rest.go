// Package rest serves the API as JSON over HTTP, and event streams as server-sent events.
//
// It is a client of the gRPC server, so that both meet the same roles, limits and metrics.
package rest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/api"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// bodyLimit is how long a request's body may take to arrive.
const bodyLimit = 2 * time.Minute

// The library keeps this option in a global, so a gateway that set it as it started would race with one that serves.
func init() { runtime.NewServeMux(runtime.SetQueryParameterParser(strictQuery{})) }

// Handler serves /v1/ by calling conn.
func Handler(ctx context.Context, conn *grpc.ClientConn) (http.Handler, error) {
	routes := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, strictJSON{&runtime.JSONPb{MarshalOptions: encoding}}),
		runtime.WithDisablePathLengthFallback(),
		runtime.WithDisableHTTPMethodOverride(),
		runtime.WithIncomingHeaderMatcher(func(name string) (string, bool) { return "traceparent", name == "Traceparent" }),
		runtime.WithOutgoingHeaderMatcher(func(string) (string, bool) { return "", false }),
		runtime.WithErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			WriteError(w, err)
		}),
		runtime.WithRoutingErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, code int) {
			writeStatus(w, code, noRoute(r))
		}),
	)
	err := errors.Join(
		harnessv1.RegisterTaskServiceHandler(ctx, routes, conn),
		harnessv1.RegisterBlobServiceHandler(ctx, routes, conn),
		harnessv1.RegisterAccessServiceHandler(ctx, routes, conn),
		harnessv1.RegisterWorkerServiceHandler(ctx, routes, conn),
		harnessv1.RegisterStorageServiceHandler(ctx, routes, conn),
		harnessv1.RegisterForgeServiceHandler(ctx, routes, conn),
	)
	tasks := harnessv1.NewTaskServiceClient(conn)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isText(r.URL) {
			WriteError(w, refuse.Invalid.Errorf("the address is not percent-encoded UTF-8"))
		} else if id, ok := streamed(r, "/events", "text/event-stream"); ok {
			serveEvents(w, r, tasks, id)
		} else if id, ok := streamed(r, "/diff", patchType); ok {
			servePatch(w, r, tasks, id)
		} else if err := readBody(w, r); err != nil {
			WriteError(w, err)
		} else {
			routes.ServeHTTP(w, r)
		}
	}), err
}

// streamed reports whether a request asks for a part of a task as a stream of that type, and for which task's.
func streamed(r *http.Request, part, mediaType string) (id string, ok bool) {
	id, underTasks := strings.CutPrefix(r.URL.Path, "/v1/tasks/")
	id, isPart := strings.CutSuffix(id, part)
	return id, underTasks && isPart && r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), mediaType)
}

// Marshal writes a message as the API does.
func Marshal(message proto.Message) ([]byte, error) { return encoding.Marshal(message) }

// AsCaller returns a context for gRPC calls with the request's token.
func AsCaller(r *http.Request) context.Context {
	return metadata.AppendToOutgoingContext(r.Context(), "authorization", r.Header.Get("Authorization"))
}

// RequireToken answers a request that has no valid token before any of its body is read.
func RequireToken(guard *access.Guard, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if err := guard.Authenticate(r.Context(), r.Header.Get("Authorization")); err != nil {
			WriteError(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// NotFound answers a request for a path that nothing serves.
func NotFound(w http.ResponseWriter, r *http.Request) { WriteError(w, noRoute(r)) }

func noRoute(r *http.Request) error {
	return refuse.NotFound.Errorf("the API has no %s %.200q: /openapi.json lists what it has", r.Method, r.URL.Path)
}

func isText(address *url.URL) bool {
	query, err := url.QueryUnescape(address.RawQuery)
	return err == nil && utf8.ValidString(query) && utf8.ValidString(address.Path)
}

func readBody(w http.ResponseWriter, r *http.Request) error {
	if r.ContentLength == 0 {
		return nil
	}
	tooLarge := func() error { return refuse.TooLarge.Errorf("the body is over the limit of %d bytes", api.MaxRequest) }
	if r.ContentLength > api.MaxRequest {
		return tooLarge()
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyLimit))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, api.MaxRequest))
	if errors.As(err, new(*http.MaxBytesError)) {
		return tooLarge()
	} else if err != nil {
		return refuse.Invalid.Errorf("the body did not arrive whole: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	r.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}
