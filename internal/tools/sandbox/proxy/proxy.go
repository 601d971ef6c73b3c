// Package proxy is a command's only way to the network: an HTTP proxy that reaches only the hosts granted to one call,
// adds credentials that the command never sees, and hands requests for package registries to a stand-in.
package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/piharness/pi-harness/internal/core/config"
)

const dialTimeout = 30 * time.Second

// systemBundles are the places where systems keep their certificate authorities.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}

// Proxy holds what all calls share.
type Proxy struct {
	credentials []config.Credential
	authority   *authority
	bundle      []byte
	roots       *x509.CertPool
	upstream    func(*url.URL) (*url.URL, error)
	resolve     func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// toConfigured and toListed keep the connections to registries.
	toConfigured, toListed *http.Transport
}

// New reads the operator's certificate authorities, and this process's HTTP_PROXY, HTTPS_PROXY and NO_PROXY.
func New(settings config.Sandbox) (*Proxy, error) {
	p := &Proxy{
		credentials: settings.Credentials,
		roots:       x509.NewCertPool(),
		upstream:    httpproxy.FromEnvironment().ProxyFunc(),
		resolve:     net.DefaultResolver.LookupNetIP,
	}
	for _, file := range append([]string{os.Getenv("SSL_CERT_FILE")}, systemBundles...) {
		if text, err := os.ReadFile(file); err == nil {
			p.trust(text)
			break
		}
	}
	if settings.CAFile != "" {
		text, err := os.ReadFile(settings.CAFile)
		if err != nil {
			return nil, fmt.Errorf("read sandbox.ca_file: %w", err)
		}
		if !p.trust(text) {
			return nil, fmt.Errorf("sandbox.ca_file %s holds no PEM certificate", settings.CAFile)
		}
	}
	p.roots.AppendCertsFromPEM(p.bundle)
	p.makeRegistryTransports()
	var err error
	p.authority, err = newAuthority()
	if err != nil {
		return nil, err
	}
	p.bundle = append(p.bundle, p.Authority()...)
	return p, nil
}

// trust adds the certificates in text to the bundle, and leaves out any private key beside them.
func (p *Proxy) trust(text []byte) (found bool) {
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			p.bundle, found = append(p.bundle, pem.EncodeToMemory(block)...), true
		}
	}
	return found
}

// Bundle returns, as PEM, the certificate authorities that commands should trust.
func (p *Proxy) Bundle() []byte { return p.bundle }

// Authority returns, as PEM, the one that signs for the hosts that the proxy stands in for.
func (p *Proxy) Authority() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.authority.certificate.Raw})
}

// authorization returns the header for a host, or "". A secret goes out in the clear only to a port named for it.
func (p *Proxy) authorization(target grant, encrypted bool) string {
	for _, c := range p.credentials {
		g, ok := parseGrant(c.Host)
		secret := strings.TrimSpace(os.Getenv(c.SecretEnv))
		if !ok || secret == "" || !g.covers(target) || !encrypted && (g.port == "" || g.port == "443") {
			continue
		}
		if c.Username == "" {
			return "Bearer " + secret
		}
		return basic(c.Username, secret)
	}
	return ""
}

func basic(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

var errForbiddenAddress = errors.New("it resolves to this machine or to a link-local address")

// dialDirect connects to the very address that it checked, so that a second look-up cannot change the answer.
func (p *Proxy) dialDirect(ctx context.Context, target grant) (net.Conn, error) {
	addresses, err := p.resolve(ctx, "ip", target.host)
	if err != nil {
		return nil, err
	}
	own, err := ownAddresses()
	if err != nil {
		return nil, err
	}
	err = errForbiddenAddress
	for _, address := range addresses {
		if reachable(target.host, address, own) {
			var conn net.Conn
			dialer := net.Dialer{Timeout: dialTimeout / time.Duration(min(len(addresses), 6))}
			conn, err = dialer.DialContext(ctx, "tcp", net.JoinHostPort(address.String(), target.port))
			if err == nil {
				return conn, nil
			}
		}
	}
	return nil, err
}

// dialChecked is dialDirect as an http.Transport calls it.
func (p *Proxy) dialChecked(ctx context.Context, _, address string) (net.Conn, error) {
	target, _ := parseGrant(address)
	return p.dialDirect(ctx, target)
}

func (p *Proxy) upstreamFor(r *http.Request) (*url.URL, error) { return p.upstream(r.URL) }

// route returns the upstream proxy for a target, if it has one. That proxy resolves the name itself, so a name is
// refused here if it is seen to lead somewhere forbidden, and passed on if it cannot be resolved here.
func (p *Proxy) route(ctx context.Context, scheme string, target grant) (*url.URL, error) {
	upstream, err := p.upstream(&url.URL{Scheme: scheme, Host: target.address()})
	if upstream == nil {
		return nil, err
	}
	own, err := ownAddresses()
	addresses, _ := p.resolve(ctx, "ip", target.host)
	for _, address := range addresses {
		if !reachable(target.host, address, own) {
			return nil, errForbiddenAddress
		}
	}
	return upstream, err
}

// tunnel opens a stream to the target, through the upstream proxy if there is one.
func (p *Proxy) tunnel(ctx context.Context, target grant) (net.Conn, error) {
	upstream, err := p.route(ctx, "https", target)
	if err != nil {
		return nil, err
	}
	if upstream == nil {
		return p.dialDirect(ctx, target)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	var conn net.Conn
	switch address := targetOf(upstream).address(); upstream.Scheme {
	case "http":
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
	case "https":
		conn, err = (&tls.Dialer{Config: &tls.Config{RootCAs: p.roots}}).DialContext(ctx, "tcp", address)
	default:
		err = fmt.Errorf("the executor's proxy uses %s, and only http and https are supported", upstream.Scheme)
	}
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target.address()}, Host: target.address(), Header: http.Header{}}
	if password, _ := upstream.User.Password(); upstream.User != nil {
		request.Header.Set("Proxy-Authorization", basic(upstream.User.Username(), password))
	}
	reader := bufio.NewReader(conn)
	var response *http.Response
	err = request.Write(conn)
	if err == nil {
		response, err = http.ReadResponse(reader, request)
	}
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the executor's proxy answered %s", response.Status)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return bufferedConn{conn, reader}, nil
}

// bufferedConn is a connection of which some has been read ahead.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (g grant) address() string { return net.JoinHostPort(g.host, g.port) }

func targetOf(u *url.URL) grant {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	target, _ := parseGrant(net.JoinHostPort(u.Hostname(), port))
	return target
}
