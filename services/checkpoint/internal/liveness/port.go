package liveness

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/piharness/pi-harness/internal/platform/sleep"
)

// A port is where a process listens for as long as it lives. One that took a connection and now refuses them shows
// that the process is gone, with no need to wait out the grace. A proxy or a firewall in between only leaves the wait.
type port struct {
	address string
	reached atomic.Bool
}

// findPort looks for it on the host that a call came from.
func findPort(call context.Context, number int32) *port {
	from, _ := peer.FromContext(call)
	if from == nil || number == 0 {
		return &port{}
	}
	host, _, err := net.SplitHostPort(from.Addr.String())
	if err != nil {
		return &port{}
	}
	p := &port{address: net.JoinHostPort(host, strconv.Itoa(int(number)))}
	go func() {
		ctx, cancel := context.WithTimeout(call, queryTimeout)
		defer cancel()
		p.reached.Store(p.probePort(ctx) == nil)
	}()
	return p
}

func (p *port) probePort(ctx context.Context) error {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", p.address)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// awaitClosed returns once the port refuses connections, or after the grace.
func (p *port) awaitClosed(grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	// A dying process's sockets close one by one, so the first knock can come too soon.
	for pause := time.Millisecond; ctx.Err() == nil; pause *= 2 {
		if p.reached.Load() && errors.Is(p.probePort(ctx), syscall.ECONNREFUSED) {
			return
		}
		sleep.For(ctx, pause)
	}
}
