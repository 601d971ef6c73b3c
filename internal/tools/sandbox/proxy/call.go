package proxy

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/net/netutil"
)

const (
	username       = "call"
	maxConnections = 256
	maxRefusals    = 5
)

var quiet = log.New(io.Discard, "", 0)

// Registries answers in place of package registries, which then need no grant.
type Registries interface {
	// Serves takes a HOST:PORT.
	Serves(host string) bool
	// ServeHTTP gets an absolute URL, or the path of a request that was made under Call.DirectURL.
	http.Handler
}

// Call serves one command, or with no grants all those of a workspace. Its password keeps other processes on the same
// loopback from using it.
type Call struct {
	proxy *Proxy
	// registries may be nil.
	registries Registries
	grants     []string
	address    string
	password   string
	ctx        context.Context
	stop       context.CancelFunc
	server     *http.Server
	// direct checks the addresses that it dials. viaUpstream dials only the operator's proxy.
	direct, viaUpstream *http.Transport

	reached atomic.Bool
	// awaited holds the requests that may have an effect, from when they are sent until their reply begins.
	awaited sync.Map

	mu      sync.Mutex
	refused []string
}

// Serve lets the clients of listener reach the granted hosts and the registries until Close.
func (p *Proxy) Serve(listener net.Listener, grants []string, registries Registries) *Call {
	c := &Call{proxy: p, registries: registries, grants: grants, address: listener.Addr().String(), password: rand.Text()}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.direct = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: p.roots}, DisableCompression: true, DialContext: p.dialChecked}
	c.viaUpstream = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: p.roots}, DisableCompression: true, Proxy: p.upstreamFor}
	c.server = c.newServer(c.handle)
	go func() { _ = c.server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	return c
}

func (c *Call) newServer(handler http.HandlerFunc) *http.Server {
	return &http.Server{Handler: handler, ErrorLog: quiet, BaseContext: func(net.Listener) context.Context { return c.ctx }}
}

// URL returns the address to use as a proxy.
func (c *Call) URL() string {
	return (&url.URL{Scheme: "http", User: url.UserPassword(username, c.password), Host: c.address}).String()
}

// DirectURL returns the address under which a client that uses no proxy reaches the registries.
func (c *Call) DirectURL() string { return "http://" + c.address + "/" + c.password }

// Env returns the variables that send a command's requests here, and make it trust the Bundle saved as bundleFile.
func (c *Call) Env(bundleFile string) map[string]string {
	env := map[string]string{"NODE_USE_ENV_PROXY": "1"}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		env[name] = c.URL()
	}
	// The command's loopback is its own, unless the operator's grant is for the executor's.
	local := slices.DeleteFunc([]string{"localhost", "127.0.0.1", "::1"}, func(host string) bool {
		return slices.ContainsFunc(c.grants, func(text string) bool { g, _ := parseGrant(text); return g.host == host })
	})
	env["NO_PROXY"], env["no_proxy"] = strings.Join(local, ","), strings.Join(local, ",")
	for _, name := range []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO",
	} {
		env[name] = bundleFile
	}
	return env
}

// Close ends every connection, and returns the first few hosts that were refused.
func (c *Call) Close() []string {
	c.stop()
	_ = c.server.Close()
	c.direct.CloseIdleConnections()
	c.viaUpstream.CloseIdleConnections()
	return c.TakeRefused()
}

// Reached reports whether a request or a tunnel got through to a granted host.
func (c *Call) Reached() bool { return c.reached.Load() }

// Unanswered reports whether a request that may have an effect was sent and got no reply. It cannot see into a tunnel.
func (c *Call) Unanswered() bool {
	for range c.awaited.Range {
		return true
	}
	return false
}

// TakeRefused returns the first few hosts that were refused since it was last called.
func (c *Call) TakeRefused() (hosts []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	hosts, c.refused = c.refused, nil
	return hosts
}

func (c *Call) handle(w http.ResponseWriter, r *http.Request) {
	password, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if c.registries != nil && subtle.ConstantTimeCompare([]byte(password), []byte(c.password)) == 1 {
		r.URL = &url.URL{Path: "/" + path}
		c.registries.ServeHTTP(w, r)
		return
	}
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), []byte(basic(username, c.password))) != 1 {
		w.Header().Set("Proxy-Authenticate", `Basic realm="sandbox"`)
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	}
	target := targetOf(r.URL)
	switch isGranted := granted(c.grants, target.address()); {
	case !isGranted && c.registries != nil && c.registries.Serves(target.address()):
		c.standIn(w, r, target)
	case !isGranted:
		c.fail(w, target, errNotGranted)
	case r.Method != http.MethodConnect:
		c.forward(w, r, r.URL.Scheme, target)
	case c.proxy.authorization(target, true) != "":
		c.intercept(w, target, func(w http.ResponseWriter, r *http.Request) { c.forward(w, r, "https", target) })
	default:
		c.connect(w, target)
	}
}

// standIn gives a request for target to the registries, whatever host its headers name.
func (c *Call) standIn(w http.ResponseWriter, r *http.Request, target grant) {
	if r.Method != http.MethodConnect {
		c.registries.ServeHTTP(w, r)
		return
	}
	// Some clients tunnel plain HTTP too.
	c.intercept(w, target, func(w http.ResponseWriter, r *http.Request) {
		r.URL.Scheme, r.URL.Host = "https", target.address()
		if r.TLS == nil {
			r.URL.Scheme = "http"
		}
		c.registries.ServeHTTP(w, r)
	})
}

var errNotGranted = errors.New("this call has no grant for it")

func (c *Call) fail(w http.ResponseWriter, target grant, err error) {
	status := http.StatusBadGateway
	if errors.Is(err, errNotGranted) || errors.Is(err, errForbiddenAddress) {
		status = http.StatusForbidden
		c.mu.Lock()
		if len(c.refused) < maxRefusals && !slices.Contains(c.refused, target.address()) {
			c.refused = append(c.refused, target.address())
		}
		c.mu.Unlock()
	}
	http.Error(w, fmt.Sprintf("The sandbox did not reach %s: %v.", target.address(), err), status)
}

// forward sends a request to target, whatever host its headers name.
func (c *Call) forward(w http.ResponseWriter, r *http.Request, scheme string, target grant) {
	if r.Method == http.MethodTrace {
		http.Error(w, "TRACE would echo credentials.", http.StatusMethodNotAllowed)
		return
	}
	upstream, err := c.proxy.route(r.Context(), scheme, target)
	if err != nil {
		c.fail(w, target, err)
		return
	}
	transport := c.direct
	if upstream != nil {
		transport = c.viaUpstream
	}
	trace := &httptrace.ClientTrace{WroteHeaders: func() {
		c.reached.Store(true)
		if !slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions}, r.Method) {
			c.awaited.Store(r, nil)
		}
	}}
	(&httputil.ReverseProxy{
		Transport: transport, ErrorLog: quiet,
		ModifyResponse: func(*http.Response) error {
			c.awaited.Delete(r)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { c.fail(w, target, err) },
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = scheme, target.address()
			r.Out.Host = strings.TrimSuffix(target.address(), map[string]string{"http": ":80", "https": ":443"}[scheme])
			if header := c.proxy.authorization(target, scheme == "https"); header != "" {
				r.Out.Header.Set("Authorization", header)
			}
		},
	}).ServeHTTP(w, r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
}

// accept takes over the connection of a CONNECT request, and lets use have it until the call ends.
func (c *Call) accept(w http.ResponseWriter, use func(bufferedConn)) {
	conn, buffer, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(c.ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"); err == nil {
		use(bufferedConn{conn, buffer.Reader})
	}
}

func (c *Call) connect(w http.ResponseWriter, target grant) {
	remote, err := c.proxy.tunnel(c.ctx, target)
	if err != nil {
		c.fail(w, target, err)
		return
	}
	defer func() { _ = remote.Close() }()
	c.reached.Store(true)
	c.accept(w, func(client bufferedConn) {
		go func() {
			_, _ = io.Copy(remote, client)
			_ = remote.Close()
		}()
		_, _ = io.Copy(client, remote)
	})
}

// intercept ends the command's TLS here, which is the only way to read its requests or add a header to them.
func (c *Call) intercept(w http.ResponseWriter, target grant, handler http.HandlerFunc) {
	const tlsHandshake = 0x16
	c.accept(w, func(client bufferedConn) {
		listener := &oneConnection{done: make(chan struct{}), conn: client}
		if first, err := client.reader.Peek(1); err != nil || first[0] == tlsHandshake {
			listener.conn = tls.Server(client, &tls.Config{
				GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.proxy.authority.issue(target.host) },
			})
		}
		server := c.newServer(handler)
		server.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				close(listener.done)
			}
		}
		_ = server.Serve(listener)
	})
}

// oneConnection is a listener that yields one connection, and fails once that is done.
type oneConnection struct {
	conn  net.Conn
	taken bool
	done  chan struct{}
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if !l.taken {
		l.taken = true
		return l.conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConnection) Close() error   { return nil }
func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }
