package forge

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/test/fleet"
)

// A network stands between Pi-Harness and a forge, in both directions.
type network struct {
	// forgeURL is where Pi-Harness finds the forge, and hookURL is where the forge sends webhooks.
	forgeURL, hookURL string
	gateways          atomic.Pointer[[]*fleet.Process]

	// intercept, if set, handles the requests to the forge's API. Git's always pass.
	intercept atomic.Pointer[interceptor]
	// copies, if set, says how many times a webhook is delivered.
	copies     atomic.Pointer[func() int]
	deliveries atomic.Int64
}

type interceptor func(w http.ResponseWriter, r *http.Request, forge http.Handler)

func newNetwork(t *testing.T, h host) *network {
	n := new(network)
	target, err := url.Parse(h.URL())
	require.NoError(t, err)
	forge := httputil.NewSingleHostReverseProxy(target)
	forge.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := n.intercept.Load(); intercept != nil && !strings.Contains(r.URL.Path, ".git/") {
			(*intercept)(w, r, forge)
		} else {
			forge.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	relay := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { n.relay(r, "/webhooks/"+h.Kind()) }))
	t.Cleanup(relay.Close)
	n.forgeURL, n.hookURL = proxy.URL, relay.URL
	return n
}

func (n *network) deliverTo(gateways []*fleet.Process) { n.gateways.Store(&gateways) }

// relay gives deliveries to the gateways in turn. One for a gateway that is down is lost.
func (n *network) relay(delivery *http.Request, path string) {
	body, err := io.ReadAll(delivery.Body)
	gateways, count := n.gateways.Load(), 1
	if err != nil || gateways == nil {
		return
	}
	if copies := n.copies.Load(); copies != nil {
		count = (*copies)()
	}
	for range count {
		gateway := (*gateways)[int(n.deliveries.Add(1))%len(*gateways)]
		request, _ := http.NewRequestWithContext(delivery.Context(), http.MethodPost, "http://"+gateway.Address+path, bytes.NewReader(body))
		request.Header = delivery.Header.Clone()
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}
}

// during intercepts requests to the forge until the returned function is called, or the test ends.
func (n *network) during(t *testing.T, intercept interceptor) (end func()) {
	n.intercept.Store(&intercept)
	end = func() { n.intercept.Store(nil) }
	t.Cleanup(end)
	return end
}
