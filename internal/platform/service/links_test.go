package service

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const replicaVariable = "SERVICE_TEST_REPLICA"

func newCredentials(t *testing.T) map[string]string {
	set, err := NewCredentials()
	require.NoError(t, err)
	return set
}

func TestMain(m *testing.M) {
	if os.Getenv(replicaVariable) != "" {
		noConfig := func(string) (struct{}, error) { return struct{}{}, nil }
		Main("checkpoint", noConfig, nil, func(ctx context.Context, env *Env, _ struct{}) error {
			server := env.Links.NewServer()
			checkpointv1.RegisterTokenStoreServiceServer(server, &echo{name: env.Name})
			return Serve(ctx, env.Listener, server)
		})
		return
	}
	goleak.VerifyTestMain(m)
}

// echo answers with its name. A request's tenant can ask for something else.
type echo struct {
	checkpointv1.UnimplementedTokenStoreServiceServer
	name    string
	entered chan struct{}
}

func (e *echo) ListTokens(ctx context.Context, request *checkpointv1.ListTokensRequest) (*checkpointv1.ListTokensResponse, error) {
	switch request.GetTenant() {
	case "slow":
		time.Sleep(2 * probesMissed * probeInterval)
	case "hang":
		close(e.entered)
		<-ctx.Done()
		return nil, ctx.Err()
	case "refuse":
		return nil, status.Error(codes.NotFound, "no")
	}
	request.Tenant = "changed by the server"
	return &checkpointv1.ListTokensResponse{Tokens: []*harnessv1.Token{{Name: e.name}}}, nil
}

func ask(t *testing.T, conn *grpc.ClientConn, what string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	request := &checkpointv1.ListTokensRequest{Tenant: what}
	reply, err := checkpointv1.NewTokenStoreServiceClient(conn).ListTokens(ctx, request)
	assert.Equal(t, what, request.GetTenant())
	if err != nil {
		return "", err
	}
	return reply.GetTokens()[0].GetName(), nil
}

func replica(t *testing.T, set map[string]string, name string) (*exec.Cmd, string) {
	process := exec.Command(os.Args[0], "--listen=127.0.0.1:0")
	process.Env = append(os.Environ(), replicaVariable+"=1", CredentialVariable+"="+set[Checkpoint]+"\n", "PI_HARNESS_NAME="+name)
	log, err := process.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, process.Start())
	t.Cleanup(func() { _, _ = process.Process.Kill(), process.Wait() })
	line, err := bufio.NewReader(log).ReadBytes('\n')
	require.NoError(t, err)
	var started struct{ Address string }
	require.NoError(t, json.Unmarshal(line, &started), "%s", line)
	return process, started.Address
}

func dial(t *testing.T, set map[string]string, address string) *grpc.ClientConn {
	links, err := OverNetwork(Gateway, set[Gateway])
	require.NoError(t, err)
	conn, err := links.Dial(address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestOnlyCredentialsOfTheSameSetGetThrough(t *testing.T) {
	t.Parallel()
	set := newCredentials(t)
	process, address := replica(t, set, "a")
	name, err := ask(t, dial(t, set, "dns:///"+strings.Replace(address, "127.0.0.1", "localhost", 1)), "")
	require.NoError(t, err)
	assert.Equal(t, "a", name)

	_, err = ask(t, dial(t, newCredentials(t), address), "")
	assert.ErrorContains(t, err, "from another set")
	for _, transport := range []credentials.TransportCredentials{insecure.NewCredentials(), credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})} {
		conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(transport))
		require.NoError(t, err)
		_, err = ask(t, conn, "")
		assert.Equal(t, codes.Unavailable, status.Code(err))
		require.NoError(t, conn.Close())
	}

	require.NoError(t, process.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, process.Wait())
}

func TestCallsMoveOffAReplicaThatIsKilledOrFrozen(t *testing.T) {
	t.Parallel()
	for _, fault := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(fault.String(), func(t *testing.T) {
			t.Parallel()
			set := newCredentials(t)
			victim, first := replica(t, set, "a")
			_, second := replica(t, set, "b")
			conn := dial(t, set, first+", "+second)
			for seen := map[string]bool{}; len(seen) < 2; {
				name, err := ask(t, conn, "")
				require.NoError(t, err)
				seen[name] = true
			}

			require.NoError(t, victim.Process.Signal(fault))
			began := time.Now()
			for inARow := 0; inARow < 10; inARow++ {
				if name, err := ask(t, conn, ""); name != "b" {
					require.Contains(t, []codes.Code{codes.OK, codes.Unavailable}, status.Code(err))
					inARow = 0
				}
			}
			// gRPC's own keepalive would take twenty seconds.
			assert.Less(t, time.Since(began), 15*time.Second)
			t.Log("moved after", time.Since(began))
		})
	}
}

func TestASlowCallIsNotTakenForAFrozenReplica(t *testing.T) {
	t.Parallel()
	set := newCredentials(t)
	_, address := replica(t, set, "a")
	_, err := ask(t, dial(t, set, address), "slow")
	assert.NoError(t, err)
}

func TestACallInProcessBehavesAsOverTheNetwork(t *testing.T) {
	links := InProcess()
	conn, err := links.Dial("echo")
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	_, err = ask(t, conn, "")
	assert.Equal(t, codes.Unavailable, status.Code(err))

	for _, life := range []string{"first", "second"} {
		server, service, served := links.NewServer(), &echo{name: life, entered: make(chan struct{})}, make(chan error)
		checkpointv1.RegisterTokenStoreServiceServer(server, service)
		go func() { served <- Serve(t.Context(), links.Listen("echo"), server) }()
		require.Eventually(t, func() bool { name, _ := ask(t, conn, ""); return name == life }, time.Minute, time.Millisecond)

		for what, want := range map[string]codes.Code{"refuse": codes.NotFound, "\xff": codes.Internal, strings.Repeat("x", MaxMessage): codes.ResourceExhausted} {
			_, err := ask(t, conn, what)
			assert.Equal(t, want, status.Code(err))
		}
		go func() { <-service.entered; server.Stop() }()
		_, err = ask(t, conn, "hang")
		assert.Equal(t, codes.Unavailable, status.Code(err))
		require.NoError(t, <-served)
	}
}

func TestAFlagWinsOverItsVariable(t *testing.T) {
	t.Setenv("PI_HARNESS_NAME", "from-variable")
	t.Setenv("PI_HARNESS_METRICS_LISTEN", "127.0.0.1:9")
	flags, err := parseFlags("gateway", []string{"--name=from-flag"}, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"from-flag", "127.0.0.1:9"}, []string{flags.name, flags.metricsListen})

	t.Setenv("PI_HARNESS_LOG_LEVEL", "loud")
	_, err = parseFlags("gateway", nil, nil)
	assert.ErrorContains(t, err, "PI_HARNESS_LOG_LEVEL")
}

func TestAServiceIsReadyOnlyWhileItServes(t *testing.T) {
	ctx, drain := context.WithCancel(t.Context())
	defer drain()
	port := &servedListener{Listener: InProcess().Listen("x")}
	expect := func(ready int) {
		assert.HTTPStatusCode(t, monitoring(ctx, port).ServeHTTP, "GET", "/readyz", nil, ready)
		assert.HTTPSuccess(t, monitoring(ctx, port).ServeHTTP, "GET", "/healthz", nil)
	}
	expect(http.StatusServiceUnavailable)
	require.NoError(t, port.Close())
	_, _ = port.Accept()
	expect(http.StatusOK)
	drain()
	expect(http.StatusServiceUnavailable)
}
