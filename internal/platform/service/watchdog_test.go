package service

import (
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGivingUpOnASlowPeerDoesNotLookLikeDeath(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	links, err := OverNetwork(Gateway, newCredentials(t)[Gateway])
	require.NoError(t, err)
	conn, err := links.dialWatched(t.Context(), Checkpoint, listener.Addr().String())
	require.NoError(t, err)
	peer, err := listener.Accept()
	require.NoError(t, err)
	defer func() { _ = peer.Close() }()

	_, err = conn.Read(make([]byte, 1))
	require.Error(t, err)
	// This is how gRPC ends a connection that has failed.
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = conn.Write([]byte("goodbye"))
	require.NoError(t, conn.Close())

	require.NoError(t, peer.SetReadDeadline(time.Now().Add(probeInterval)))
	_, err = peer.Read(make([]byte, 1))
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
}
