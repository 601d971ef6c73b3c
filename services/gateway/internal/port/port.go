// Package port shares one listening port between gRPC's own server and net/http.
//
// net/http can carry gRPC too, but more slowly. So a connection is given to gRPC whole if its first request is
// a gRPC call that no proxy forwarded. Any other goes to net/http, where both kinds of request may be mixed.
package port

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	firstBytesLimit = 10 * time.Second
	// Of HTTP/2 clients, only those of gRPC connect before they have something to ask.
	firstRequestLimit = time.Second
	maxSniffed        = 256 << 10
	frameHeader       = 9
)

// Split hands each of listener's connections to one of the two that it returns, until ctx ends or listener
// fails. It then closes listener, and the Accept of each fails. With a config, connections use TLS.
func Split(ctx context.Context, listener net.Listener, config *tls.Config) (grpc, http net.Listener) {
	if config != nil {
		config = config.Clone()
		config.NextProtos = []string{"h2", "http/1.1"}
		listener = tls.NewListener(listener, config)
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	forGRPC, forHTTP := newBranch(listener.Addr()), newBranch(listener.Addr())
	go func() {
		for {
			conn, err := listener.Accept()
			var passing interface{ Temporary() bool }
			switch {
			case err == nil:
				go route(conn, forGRPC, forHTTP)
			case errors.As(err, &passing) && passing.Temporary():
				time.Sleep(50 * time.Millisecond) // Out of file descriptors.
			default:
				forGRPC.close(err)
				forHTTP.close(err)
				return
			}
		}
	}()
	return forGRPC, forHTTP
}

func route(conn net.Conn, forGRPC, forHTTP *branch) {
	seen, isGRPC, err := sniff(conn)
	if err != nil || conn.SetDeadline(time.Time{}) != nil {
		_ = conn.Close()
		return
	}
	to := forHTTP
	if isGRPC {
		to = forGRPC
	}
	select {
	case to.conns <- &replaying{conn, seen}:
	case <-to.closed.Done():
		_ = conn.Close()
	}
}

// sniff returns what it read that the chosen server has to read again.
func sniff(conn net.Conn) (seen []byte, isGRPC bool, err error) {
	if err := conn.SetDeadline(time.Now().Add(firstBytesLimit)); err != nil {
		return nil, false, err
	}
	var read bytes.Buffer
	in := io.TeeReader(io.LimitReader(conn, maxSniffed), &read)
	// No HTTP/1 request is shorter than the first line of the preface.
	for _, expected := range []string{http2.ClientPreface[:14], http2.ClientPreface[14:]} {
		got := make([]byte, len(expected))
		if _, err := io.ReadFull(in, got); err != nil || string(got) != expected {
			return read.Bytes(), false, err
		}
	}

	// A gRPC client sends nothing until it has the server's settings. Empty ones commit to nothing.
	framer := http2.NewFramer(conn, in)
	framer.SetMaxReadFrameSize(16 << 10)
	framer.MaxHeaderListSize = 64 << 10
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	if err := errors.Join(framer.WriteSettings(), conn.SetReadDeadline(time.Now().Add(firstRequestLimit))); err != nil {
		return nil, false, err
	}
	for asked, ackEnd := false, 0; ; {
		frame, err := framer.ReadFrame()
		if err != nil {
			if !asked && errors.Is(err, os.ErrDeadlineExceeded) {
				return read.Bytes(), true, nil
			}
			return nil, false, err
		}
		switch frame := frame.(type) {
		case *http2.SettingsFrame:
			if frame.IsAck() {
				ackEnd = read.Len()
			}
		case *http2.MetaHeadersFrame:
			if !asked && isDirectGRPC(frame.Fields) {
				return read.Bytes(), true, nil
			}
			asked = true
			_ = conn.SetReadDeadline(time.Now().Add(firstBytesLimit))
		}
		if asked && ackEnd > 0 {
			// net/http, unlike gRPC, refuses the acknowledgement of settings that it did not send.
			return slices.Delete(read.Bytes(), ackEnd-frameHeader, ackEnd), false, nil
		}
	}
}

func isDirectGRPC(fields []hpack.HeaderField) (isGRPC bool) {
	for _, field := range fields {
		switch field.Name {
		case "content-type":
			isGRPC = strings.HasPrefix(field.Value, "application/grpc")
		case "via", "forwarded", "x-forwarded-for", "x-forwarded-proto":
			return false
		}
	}
	return isGRPC
}

type replaying struct {
	net.Conn
	seen []byte
}

func (r *replaying) Read(p []byte) (int, error) {
	if len(r.seen) == 0 {
		r.seen = nil
		return r.Conn.Read(p)
	}
	n := copy(p, r.seen)
	r.seen = r.seen[n:]
	return n, nil
}

type branch struct {
	address net.Addr
	conns   chan net.Conn
	closed  context.Context
	close   context.CancelCauseFunc
}

func newBranch(address net.Addr) *branch {
	closed, cancel := context.WithCancelCause(context.Background())
	return &branch{address, make(chan net.Conn), closed, cancel}
}

func (b *branch) Addr() net.Addr { return b.address }

func (b *branch) Close() error {
	b.close(net.ErrClosed)
	return nil
}

func (b *branch) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case <-b.closed.Done():
		return nil, context.Cause(b.closed)
	}
}
