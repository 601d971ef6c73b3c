package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
)

func TestGrantsCoverOnlyWhatTheyName(t *testing.T) {
	grants := []string{"a.test", "b.test:8443", "*.c.test"}
	for _, host := range []string{"a.test", " A.Test. ", "a.test:443", "b.test:8443", "x.c.test", "y.x.c.test:80", "*.c.test"} {
		assert.NoError(t, Check(grants, []string{host}), host)
	}
	for _, host := range []string{"", "*", "a.test:22", "x.a.test", "*.a.test", "b.test", "c.test", "xc.test", "x/.c.test", "a.test@x.test", "a.test:0"} {
		assert.ErrorContains(t, Check(grants, []string{host}), "sandbox.network allows", host)
	}
}

func FuzzAGrantCoversOnlyItsDomain(f *testing.F) {
	f.Add("x.c.test:443")
	f.Add("[::1%.c.test]:80")
	f.Fuzz(func(t *testing.T, text string) {
		if asked, _ := parseGrant(text); granted([]string{"*.c.test"}, text) {
			require.Regexp(t, `^[*a-z0-9_.-]+\.c\.test$`, asked.host)
		}
	})
}

// This only asks the rule. Nothing is dialled.
func TestOnlyALiteralGrantLeadsToThisMachineAndNoneToLinkLocal(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	for address, want := range map[string][2]bool{
		"192.0.2.2": {true, true}, "192.0.2.1": {false, true}, "127.0.0.2": {false, true}, "::ffff:127.0.0.1": {false, true},
		"169.254.7.7": {}, "fe80::7": {}, "0.0.0.0": {},
	} {
		ip := netip.MustParseAddr(address)
		assert.Equal(t, want, [2]bool{reachable("a.test", ip, own), reachable(address, ip, own)}, address)
	}
}

// newProxy resolves every name to the loopback, and has no upstream whatever the environment says.
func newProxy(t *testing.T, settings config.Sandbox) *Proxy {
	p, err := New(settings)
	require.NoError(t, err)
	p.upstream = func(*url.URL) (*url.URL, error) { return nil, nil }
	p.resolve = func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	return p
}

func serve(t *testing.T, p *Proxy, grants ...string) (*Call, *url.URL) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	call := p.Serve(listener, grants, nil)
	t.Cleanup(func() { call.Close() })
	address, err := url.Parse(call.Env("")["http_proxy"])
	require.NoError(t, err)
	return call, address
}

// get returns the status and body, or the error.
func get(via *url.URL, address string) string {
	transport := &http.Transport{Proxy: http.ProxyURL(via), DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	response, err := (&http.Client{Transport: transport}).Get(address)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.Status, " ", string(body))
}

func TestAGrantedNameThatResolvesHereIsRefused(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	literal := server.Listener.Addr().String()
	name := strings.Replace(literal, "127.0.0.1", "a.test", 1)
	call, via := serve(t, newProxy(t, config.Sandbox{}), name, literal)

	assert.Contains(t, get(via, "http://"+name), "Forbidden")
	assert.Contains(t, get(via, "https://"+name), "Forbidden")
	assert.Contains(t, get(&url.URL{Scheme: "http", Host: via.Host}, server.URL), "407")
	assert.Zero(t, requests.Load())
	assert.Contains(t, get(via, server.URL), "200")
	assert.Equal(t, []string{name}, call.Close())
}

func TestRequestsGoThroughTheUpstreamProxy(t *testing.T) {
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	for _, server := range []*httptest.Server{httptest.NewServer(hello), httptest.NewTLSServer(hello)} {
		defer server.Close()
		host := server.Listener.Addr().String()
		for want, upstreamGrant := range map[string]string{"hello": host, "Forbidden|Bad Gateway": "other.test"} {
			_, upstream := serve(t, newProxy(t, config.Sandbox{}), upstreamGrant)
			p := newProxy(t, config.Sandbox{})
			p.upstream = func(*url.URL) (*url.URL, error) { return upstream, nil }
			_, via := serve(t, p, host)
			assert.Regexp(t, want, get(via, server.URL))
		}
	}
}

func TestASecretGoesInTheClearOnlyToAPortNamedForIt(t *testing.T) {
	t.Setenv("TOKEN", "s")
	p := newProxy(t, config.Sandbox{Credentials: []config.Credential{
		{Host: "a.test", SecretEnv: "TOKEN"}, {Host: "b.test:8080", Username: "u", SecretEnv: "TOKEN"},
	}})
	assert.Equal(t, "Bearer s", p.authorization(grant{"a.test", "443"}, true))
	assert.Equal(t, "Basic dTpz", p.authorization(grant{"b.test", "8080"}, false))
	assert.Empty(t, p.authorization(grant{"a.test", "80"}, false))
	assert.Empty(t, p.authorization(grant{"a.test", "443"}, false))
	assert.Empty(t, p.authorization(grant{"c.test", "443"}, true))
}
