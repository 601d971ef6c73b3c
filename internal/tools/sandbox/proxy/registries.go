package proxy

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"time"
)

func (p *Proxy) makeRegistryTransports() {
	p.toConfigured = &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: p.roots}, ForceAttemptHTTP2: true,
		Proxy:       p.upstreamFor,
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
		// A mirror may fetch a large file before it answers.
		TLSHandshakeTimeout: dialTimeout, ResponseHeaderTimeout: 3 * time.Minute,
		MaxIdleConnsPerHost: 32, IdleConnTimeout: time.Minute,
	}
	p.toListed = p.toConfigured.Clone()
	p.toListed.Proxy = nil
	p.toListed.DialContext = p.dialChecked
}

// RegistryTransport returns the executor's own way to a package registry, with the operator's proxy, authorities and
// credentials. A host that is not configured was named by a registry's reply, and may not be this machine.
func (p *Proxy) RegistryTransport(configured bool) http.RoundTripper {
	return registryTransport{p, configured}
}

type registryTransport struct {
	*Proxy
	configured bool
}

func (t registryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	target := targetOf(request.URL)
	if header := t.authorization(target, request.URL.Scheme == "https"); header != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", header)
	}
	if t.configured {
		return t.toConfigured.RoundTrip(request)
	}
	// reachable lets these lead to this machine, since a grant would have spelled them out.
	if _, err := netip.ParseAddr(target.host); err == nil || target.host == "localhost" {
		return nil, errLiteralAddress
	}
	upstream, err := t.route(request.Context(), request.URL.Scheme, target)
	if err != nil {
		return nil, err
	}
	if upstream != nil {
		return t.toConfigured.RoundTrip(request)
	}
	return t.toListed.RoundTrip(request)
}

var errLiteralAddress = errors.New("a registry may send the executor to another host only by a public name")
