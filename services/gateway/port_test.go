package gateway_test

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	piharness "github.com/piharness/pi-harness/clients/go"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway"
)

func TestOnePortServesEveryProtocol(t *testing.T) {
	lender := httptest.NewTLSServer(nil)
	certificates, trust := lender.TLS.Certificates, lender.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	lender.Close()

	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			var dial []piharness.Option
			r := newRig(t, func(cfg *gateway.Config) {
				if scheme == "https" {
					cfg.TLS, dial = &tls.Config{Certificates: certificates}, []piharness.Option{piharness.WithTLS(&tls.Config{RootCAs: trust})}
				}
			})
			direct, proxied := r.ctx, metadata.AppendToOutgoingContext(r.ctx, "x-forwarded-for", "192.0.2.1")
			_, err := r.dial(adminToken, dial...).Tasks.CreateTask(direct, &harnessv1.TaskSpec{Goal: "x"})
			require.NoError(t, err)
			_, err = r.dial(adminToken, dial...).Tasks.CreateTask(proxied, &harnessv1.TaskSpec{Goal: "x"})
			require.NoError(t, err)
			_, err = r.dial("wrong", dial...).Tasks.CreateTask(proxied, &harnessv1.TaskSpec{Goal: "x"})
			assert.Equal(t, "unauthenticated", piharness.Reason(err))

			for _, major := range []int{1, 2} {
				var protocols http.Protocols
				protocols.SetHTTP1(major == 1)
				protocols.SetHTTP2(major == 2)
				protocols.SetUnencryptedHTTP2(major == 2)
				transport := &http.Transport{Protocols: &protocols, TLSClientConfig: &tls.Config{RootCAs: trust}}
				for range 2 {
					body := strings.NewReader(`{"goal": "` + strings.Repeat("x", 200<<10) + `"}`)
					request, err := http.NewRequestWithContext(r.ctx, "POST", scheme+"://"+r.address+"/v1/tasks", body)
					require.NoError(t, err)
					request.Header.Set("Authorization", "Bearer "+adminToken)
					response, err := transport.RoundTrip(request)
					require.NoError(t, err)
					assert.Equal(t, []int{http.StatusOK, major}, []int{response.StatusCode, response.ProtoMajor})
					require.NoError(t, response.Body.Close())
				}
				transport.CloseIdleConnections()
			}
		})
	}
}

// net/http would hold back all calls after the 250th.
func TestOneConnectionCarriesManyCallsAtOnce(t *testing.T) {
	r := newRig(t)
	conn, err := grpc.NewClient(r.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	health := grpc_health_v1.NewHealthClient(conn)
	for range 400 {
		watch, err := health.Watch(r.ctx, new(grpc_health_v1.HealthCheckRequest))
		require.NoError(t, err)
		_, err = watch.Recv()
		require.NoError(t, err)
	}
}
