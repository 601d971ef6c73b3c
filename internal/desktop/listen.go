package desktop

import (
	"bufio"
	"bytes"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/piharness/pi-harness/internal/desktop/jsonrpc"
	"github.com/piharness/pi-harness/internal/desktop/system"
)

const (
	// greetingLimit is how long a stranger may take to show a token.
	greetingLimit     = 10 * time.Second
	maxTCPConnections = 256
)

func (d *daemon) openSocket() (func(context.Context), error) {
	listener, err := system.Listen(Socket(d.Settings), d.Users)
	return d.accept(listener, func(conn net.Conn, _ *bufio.Reader) (string, error) {
		user, err := system.Peer(conn)
		if err == nil && user != d.owner && !slices.Contains(d.Users, user) {
			err = fmt.Errorf("user %s is neither this daemon's owner nor under `users` in its desktop.yaml", user)
		}
		return "user " + user, err
	}), err
}

func (d *daemon) openTCP() (func(context.Context), error) {
	if d.TCP.Listen == "" {
		return nil, nil
	}
	token, err := d.Token(d.TCP.TokenFile)
	if err != nil {
		return nil, fmt.Errorf("tcp: %w", err)
	}
	certificate, err := tls.LoadX509KeyPair(d.Path(d.TCP.CertFile), d.Path(d.TCP.KeyFile))
	if err != nil {
		return nil, fmt.Errorf("tcp: read the certificate: %w", err)
	}
	listener, err := net.Listen("tcp", d.TCP.Listen)
	if err != nil {
		return nil, err
	}
	secure := tls.NewListener(netutil.LimitListener(listener, maxTCPConnections), &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate}})
	return d.accept(secure, func(conn net.Conn, in *bufio.Reader) (_ string, err error) {
		if subtle.ConstantTimeCompare([]byte(peekToken(in)), []byte(token)) != 1 {
			err = errors.New("the first message must be session/hello, with the daemon's token")
		}
		return "tcp " + conn.RemoteAddr().String(), err
	}), nil
}

// peekToken finds the token in a first message or an HTTP request, and leaves that unread.
func peekToken(in *bufio.Reader) string {
	end := "\n"
	if isHTTP(in) {
		end = "\r\n\r\n"
	}
	var start []byte
	for !bytes.Contains(start, []byte(end)) {
		if _, err := in.Peek(len(start) + 1); err != nil {
			return ""
		}
		start, _ = in.Peek(in.Buffered())
	}
	if request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(start))); err == nil {
		return strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
	}
	line, _, _ := bytes.Cut(start, []byte(end))
	var greeting hello
	if requests, _ := jsonrpc.Parse(line); requests[0].Method == helloMethod {
		_ = json.Unmarshal(requests[0].Params, &greeting) // then there is no token
	}
	return greeting.Token
}

// isHTTP looks at one byte, since a line of JSON may have no more.
func isHTTP(in *bufio.Reader) bool {
	first, _ := in.Peek(1)
	return string(first) == "G"
}

// accept serves each connection that admit gives a name and no error.
func (d *daemon) accept(listener net.Listener, admit func(net.Conn, *bufio.Reader) (peer string, err error)) func(context.Context) {
	return func(ctx context.Context) {
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		var connections sync.WaitGroup
		defer connections.Wait()
		for {
			conn, err := listener.Accept()
			if err != nil && ctx.Err() != nil {
				return
			} else if err != nil {
				d.log.Warn("cannot accept a connection", "error", err)
				time.Sleep(time.Second)
				continue
			}
			connections.Go(func() {
				defer func() { _ = conn.Close() }()
				// The grace lets cancelled calls be answered.
				defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, func() { _ = conn.Close() }) })()
				in := bufio.NewReaderSize(conn, 32<<10)
				_ = conn.SetDeadline(time.Now().Add(greetingLimit))
				if peer, err := admit(conn, in); err != nil {
					d.refuse(conn, in, peer, err)
				} else {
					_ = conn.SetDeadline(time.Time{})
					d.serve(ctx, conn, in, peer)
				}
			})
		}
	}
}

func (d *daemon) refuse(conn net.Conn, in *bufio.Reader, peer string, why error) {
	refusal := &jsonrpc.Error{Code: jsonrpc.NotAllowed, Message: why.Error()}
	// It goes to the daemon's own log, so that strangers cannot push calls out of the audit log.
	d.log.Warn("a connection was refused", "peer", peer, "error", why)
	if isHTTP(in) {
		respond(conn, http.StatusForbidden, refusal)
	} else {
		_, _ = conn.Write(append(jsonrpc.Response(json.RawMessage("null"), nil, refusal), '\n'))
	}
}

func (d *daemon) serve(ctx context.Context, conn net.Conn, in *bufio.Reader, peer string) {
	d.connections.Add(1)
	defer d.connections.Add(-1)
	if !isHTTP(in) {
		jsonrpc.Serve(ctx, conn, in, (&session{daemon: d, caller: caller{Peer: peer}}).handle)
		return
	}
	if request, err := http.ReadRequest(bufio.NewReader(io.LimitReader(in, 32<<10))); err == nil && request.URL.Path == "/healthz" {
		respond(conn, http.StatusOK, d.health())
	} else {
		respond(conn, http.StatusNotFound, jsonrpc.Error{Code: jsonrpc.MethodNotFound, Message: "only GET /healthz is served over HTTP"})
	}
}

func respond(conn net.Conn, status int, value any) {
	body, _ := json.Marshal(value) // plain structs
	body = append(body, '\n')
	_ = (&http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}).Write(conn)
}
