package mcpstdio

import (
	"io"
	"os/exec"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/tools/hostcmd"
)

func TestMessagesAreReadFromAmongOtherOutput(t *testing.T) {
	const printed = `tracker 1.0\n[info] up\n[1]\n{"level":30}\n{ port: 1 }\nready{"jsonrpc":"2.0","id":1,"result":1}\r\n\n[{"jsonrpc":"2.0","id":2,"result":2},{"jsonrpc":"2.0","id":3,"result":3}]\n{"jsonrpc":"2.0","id":4,\n`
	conn, err := (&stdio{command: hostcmd.New(t.Context(), "", nil, "printf", printed)}).Connect(t.Context())
	require.NoError(t, err)
	var replies []*jsonrpc.Response
	for range 3 {
		message, err := conn.Read(t.Context())
		require.NoError(t, err)
		replies = append(replies, message.(*jsonrpc.Response))
	}
	for i, reply := range replies {
		assert.EqualValues(t, i+1, reply.ID.Raw())
		assert.EqualValues(t, []byte{'1' + byte(i)}, reply.Result)
	}
	_, err = conn.Read(t.Context())
	assert.ErrorContains(t, err, "damaged message")
	_, err = conn.Read(t.Context())
	assert.ErrorIs(t, err, io.EOF)
	assert.NoError(t, conn.Close())

	_, err = (&stdio{command: hostcmd.New(t.Context(), "", nil, "no-such-server")}).Connect(t.Context())
	assert.ErrorIs(t, err, exec.ErrNotFound)
}
