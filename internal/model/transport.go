package model

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

// newTransport is used with no http.Client around it, so a redirect never takes a key to another address.
func newTransport() *http.Transport {
	dialer := &net.Dialer{Timeout: 15 * time.Second, KeepAlive: 30 * time.Second}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return directConn{conn}, nil
		},
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		TLSHandshakeTimeout: 15 * time.Second,
		// Every session comes back for its next step, so each keeps a connection.
		MaxIdleConnsPerHost: 2048,
		IdleConnTimeout:     90 * time.Second,
		// Compression would hold deltas back.
		DisableCompression: true,
	}
}

// A requestBody sends a conversation's bytes from where they lie.
type requestBody struct{ net.Buffers }

func (*requestBody) Close() error { return nil }

// A directConn writes a requestBody with one system call, where net/http would copy it out 32 KiB at a time.
type directConn struct{ net.Conn }

func (c directConn) ReadFrom(r io.Reader) (int64, error) {
	source := r
	if limited, ok := r.(*io.LimitedReader); ok {
		// The limit is the Content-Length, which is the whole body.
		source = limited.R
	}
	if body, ok := source.(*requestBody); ok {
		return body.WriteTo(c.Conn)
	}
	return io.Copy(c.Conn, r)
}
