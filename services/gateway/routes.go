package gateway

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/api"
	"github.com/piharness/pi-harness/services/gateway/internal/console"
	"github.com/piharness/pi-harness/services/gateway/internal/oidc"
	"github.com/piharness/pi-harness/services/gateway/internal/openapi"
	"github.com/piharness/pi-harness/services/gateway/internal/rest"
)

// routes lists everything that is served over plain HTTP. self reaches this gateway's own gRPC API.
func routes(ctx context.Context, backend *api.Backend, self *grpc.ClientConn) (http.Handler, error) {
	restAPI, err := rest.Handler(ctx, self)
	if err != nil {
		return nil, err
	}
	provider, err := oidc.New(backend.Harness.OIDC)
	if err != nil {
		return nil, err
	}
	backend.Guard.AdmitPeople(provider.Rules())
	signIn := console.OIDCHandler(backend.Guard, provider, backend.Log)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.Handle("GET /readyz", readiness(backend))
	mux.Handle("GET /metrics", rest.RequireToken(backend.Guard, promhttp.Handler()))
	mux.Handle("GET /openapi.json", rest.RequireToken(backend.Guard, http.HandlerFunc(openapi.Serve)))
	mux.Handle("POST /webhooks/{kind}", backend.Forges)
	mux.Handle("/v1/", rest.RequireToken(backend.Guard, restAPI))
	mux.Handle("/console/api/oidc", signIn)
	mux.Handle("/console/api/oidc/", signIn)
	// Every other path is the web console's.
	mux.Handle("/", console.Handler(backend.Guard, self))
	return mux, nil
}

// readiness fails while no task can go on, and lists the stalls either way. It needs no token, so it gives no details.
func readiness(backend *api.Backend) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if backend.Draining.Err() != nil {
			http.Error(w, "stopping", http.StatusServiceUnavailable)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		_, err := backend.Executors(ctx)
		stalls := backend.Stalls.List(false)
		var causes []string
		for _, stall := range stalls {
			causes = append(causes, stall.GetMessage())
		}
		switch {
		case slices.ContainsFunc(stalls, (*harnessv1.Stall).GetTotal):
			http.Error(w, strings.Join(causes, "\n"), http.StatusServiceUnavailable)
		case err != nil:
			http.Error(w, "the checkpoint service or its database is not answering", http.StatusServiceUnavailable)
		default:
			_, _ = io.WriteString(w, strings.Join(append([]string{"ok"}, causes...), "\n")+"\n")
		}
	}
}

// withGRPC lets gRPC calls share a port, and a connection, with other requests.
func withGRPC(calls *grpc.Server, other http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
			calls.ServeHTTP(w, r)
		} else {
			other.ServeHTTP(w, r)
		}
	})
}
