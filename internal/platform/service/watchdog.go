package service

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// A frozen process's kernel keeps its connections open, and gRPC's keepalive takes ten seconds at the least
// to notice. So a connection that has gone quiet has its peer probed on a second connection, and is given up if
// the probes go unanswered. It takes several, so that a pause of this process is not blamed on the peer.
const (
	probeInterval = 400 * time.Millisecond
	probesMissed  = 4
)

// linger is how long an abandoned connection stays open without traffic. Its peer may be only slow, and would take a
// closed connection as proof that this process is dead. After this long, either a new connection has replaced it, or
// the peer has already expired this process for missing its heartbeats.
const linger = 30 * time.Second

type watchedConn struct {
	net.Conn
	heard   atomic.Bool
	givenUp atomic.Bool
	stop    context.CancelFunc
}

func (l *Links) dialWatched(ctx context.Context, service, address string) (net.Conn, error) {
	raw, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	probes, err := grpc.NewClient("passthrough:///"+raw.RemoteAddr().String(),
		grpc.WithTransportCredentials(l.tls), grpc.WithAuthority(service), grpc.WithNoProxy())
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	watching, stop := context.WithCancel(context.Background())
	conn := &watchedConn{Conn: raw, stop: stop}
	go conn.watch(watching, probes)
	return conn, nil
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.heard.Store(true)
	return n, err
}

func (c *watchedConn) Write(p []byte) (int, error) {
	if c.givenUp.Load() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *watchedConn) Close() error {
	c.stop()
	if c.givenUp.Load() {
		return nil
	}
	return c.Conn.Close()
}

func (c *watchedConn) watch(ctx context.Context, probes *grpc.ClientConn) {
	defer func() { _ = probes.Close() }()
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for missed := 0; missed < probesMissed; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if c.heard.Swap(false) || answers(ctx, probes) {
			missed = 0
		} else {
			missed++
		}
	}
	c.givenUp.Store(true)
	_ = c.SetDeadline(time.Now())
	time.AfterFunc(linger, func() { _ = c.Conn.Close() })
}

// answers counts a refused connection as a sign of life: a peer that is draining refuses probes while it finishes its
// calls.
func answers(ctx context.Context, probes *grpc.ClientConn) bool {
	ctx, cancel := context.WithTimeout(ctx, probeInterval)
	defer cancel()
	_, err := grpc_health_v1.NewHealthClient(probes).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	return status.Code(err) != codes.DeadlineExceeded
}
