// Package piharness is the Go client of Pi-Harness.
//
// It holds the generated gRPC clients, and adds what takes more than one call: following a task across
// reconnections, moving blobs in batches, and serving handoffs as a worker.
package piharness

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const maxMessage = 64 << 20

// Client talks to one server with one token. It is safe for concurrent use.
type Client struct {
	Tasks   harnessv1.TaskServiceClient
	Blobs   harnessv1.BlobServiceClient
	Access  harnessv1.AccessServiceClient
	Workers harnessv1.WorkerServiceClient
	Storage harnessv1.StorageServiceClient
	Forges  harnessv1.ForgeServiceClient
	// Desktops is for the desktop daemon.
	Desktops harnessv1.DesktopServiceClient

	conn     *grpc.ClientConn
	settings settings
}

type settings struct {
	tls     *tls.Config
	dial    []grpc.DialOption
	onRetry func(error)
}

// Option changes how Dial connects.
type Option func(*settings)

// WithTLS connects with TLS, configured by config.
func WithTLS(config *tls.Config) Option { return func(s *settings) { s.tls = config } }

// WithDialOptions passes options on to gRPC.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(s *settings) { s.dial = append(s.dial, options...) }
}

// OnRetry calls f with each error that the client is about to wait out, such as a server that is restarting.
func OnRetry(f func(error)) Option { return func(s *settings) { s.onRetry = f } }

// Dial returns a client that connects when first used. An empty token sends none.
//
// The server is https://HOST[:PORT], http://HOST[:PORT] or HOST:PORT. The last uses TLS unless the host is
// loopback, so a token crosses a network in the clear only where http:// asks for that.
func Dial(server, token string, options ...Option) (*Client, error) {
	client := &Client{}
	for _, option := range options {
		option(&client.settings)
	}
	address, secure, err := parseServer(server)
	if err != nil {
		return nil, err
	}
	transport := insecure.NewCredentials()
	if secure || client.settings.tls != nil {
		transport = credentials.NewTLS(client.settings.tls)
	}
	client.conn, err = grpc.NewClient("passthrough:///"+address, append([]grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(bearer(strings.TrimSpace(token))),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithStaticStreamWindowSize(8 << 20),
		grpc.WithStaticConnWindowSize(16 << 20),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 10 * time.Second,
		}),
	}, client.settings.dial...)...)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", server, err)
	}
	client.Tasks = harnessv1.NewTaskServiceClient(client.conn)
	client.Blobs = harnessv1.NewBlobServiceClient(client.conn)
	client.Access = harnessv1.NewAccessServiceClient(client.conn)
	client.Workers = harnessv1.NewWorkerServiceClient(client.conn)
	client.Storage = harnessv1.NewStorageServiceClient(client.conn)
	client.Forges = harnessv1.NewForgeServiceClient(client.conn)
	client.Desktops = harnessv1.NewDesktopServiceClient(client.conn)
	return client, nil
}

// Close ends every call in progress.
func (c *Client) Close() error { return c.conn.Close() }

// BaseURL returns the URL of a server that is named as for Dial. REST and the web console are under it.
func BaseURL(server string) (string, error) {
	address, secure, err := parseServer(server)
	if secure {
		return "https://" + address, err
	}
	return "http://" + address, err
}

func parseServer(server string) (address string, secure bool, err error) {
	text := strings.TrimSpace(server)
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	parsed, err := url.Parse(text)
	if err == nil && parsed.Hostname() != "" && strings.Trim(parsed.Path, "/") == "" {
		host, port := parsed.Hostname(), parsed.Port()
		usual, known := map[string]string{"": "7420", "http": "80", "https": "443"}[parsed.Scheme]
		if known {
			loopback := host == "localhost" || net.ParseIP(host).IsLoopback()
			return net.JoinHostPort(host, cmp.Or(port, usual)), parsed.Scheme == "https" || parsed.Scheme == "" && !loopback, nil
		}
	}
	return "", false, fmt.Errorf("%q is not a server's address: use https://HOST, http://HOST:PORT or HOST:PORT", server)
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if b == "" {
		return nil, nil
	}
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
