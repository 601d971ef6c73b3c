package liveness

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/peer"
)

func TestOnlyAPortThatClosedCutsTheGraceShort(t *testing.T) {
	const grace = 100 * time.Millisecond
	waited := func(p *port, grace time.Duration) time.Duration {
		began := time.Now()
		p.awaitClosed(grace)
		return time.Since(began)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	call, number := peer.NewContext(t.Context(), &peer.Peer{Addr: listener.Addr()}), int32(listener.Addr().(*net.TCPAddr).Port)
	p := findPort(call, number)
	require.Eventually(t, p.reached.Load, time.Minute, time.Millisecond)
	require.GreaterOrEqual(t, waited(p, grace), grace, "the process is only cut off")

	require.NoError(t, listener.Close())
	require.Less(t, waited(p, time.Minute), time.Minute/2)
	require.GreaterOrEqual(t, waited(findPort(call, number), grace), grace, "it was never open, as behind a proxy")
	require.GreaterOrEqual(t, waited(findPort(call, 0), grace), grace, "the process named none")
}
