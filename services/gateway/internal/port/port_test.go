package port

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

type recorded struct {
	net.Conn
	in io.Reader
}

func (r recorded) Read(p []byte) (int, error)    { return r.in.Read(p) }
func (recorded) Write(p []byte) (int, error)     { return len(p), nil }
func (recorded) SetDeadline(time.Time) error     { return nil }
func (recorded) SetReadDeadline(time.Time) error { return nil }

func firstRequest(contentType string, acknowledge bool) []byte {
	var block bytes.Buffer
	_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: "content-type", Value: contentType})
	sent := bytes.NewBufferString(http2.ClientPreface)
	framer := http2.NewFramer(sent, nil)
	_ = framer.WriteSettings()
	_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true})
	if acknowledge {
		_ = framer.WriteSettingsAck()
	}
	_ = framer.WriteData(1, true, []byte("body"))
	return sent.Bytes()
}

func replay(sent []byte) (received []byte, isGRPC bool, err error) {
	conn := recorded{in: bytes.NewReader(sent)}
	seen, isGRPC, err := sniff(conn)
	if err == nil {
		received, err = io.ReadAll(&replaying{conn, seen})
	}
	return received, isGRPC, err
}

func TestOnlyGRPCConnectionsGoToGRPC(t *testing.T) {
	received, isGRPC, err := replay(firstRequest("application/json", true))
	require.NoError(t, err)
	require.False(t, isGRPC)
	require.Equal(t, firstRequest("application/json", false), received)

	_, isGRPC, err = replay(firstRequest("application/grpc+proto", true))
	require.NoError(t, err)
	require.True(t, isGRPC)
}

func FuzzSniffingLosesNothingButOneAcknowledgement(f *testing.F) {
	f.Add([]byte("GET / HTTP/1.0\r\n\r\n"))
	f.Add(firstRequest("application/grpc", true))
	f.Add(firstRequest("application/json", true))
	f.Fuzz(func(t *testing.T, sent []byte) {
		switch received, isGRPC, err := replay(sent); {
		case err != nil:
		case isGRPC || !bytes.HasPrefix(sent, []byte(http2.ClientPreface)):
			require.Equal(t, sent, received)
		default:
			require.Len(t, received, len(sent)-frameHeader)
		}
	})
}
