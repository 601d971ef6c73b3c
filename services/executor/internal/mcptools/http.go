package mcptools

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
)

// delivery records what became of one call's HTTP requests, which says whether the server can have acted on it.
type delivery struct {
	// mayHaveRun is set by any request that was neither refused nor unsent.
	mayHaveRun atomic.Bool
	refused    atomic.Bool
	// sessionGone is how a server says that it has restarted, or has dropped an idle session.
	sessionGone atomic.Bool
	// broke is set by an HTTP failure, after which the server may still be working on the call.
	broke atomic.Bool
}

type deliveryKey struct{}

func withDelivery(ctx context.Context) (context.Context, *delivery) {
	d := &delivery{}
	return context.WithValue(ctx, deliveryKey{}, d), d
}

func (d *delivery) neverRan() bool { return d.refused.Load() && !d.mayHaveRun.Load() }

func newHTTPClient(endpoint string, headers map[string]string) *http.Client {
	return &http.Client{
		Transport: serverTransport{endpoint, headers},
		// A redirect would carry the headers' secrets to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type serverTransport struct {
	endpoint string
	headers  map[string]string
}

func (t serverTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// On the older transport the server names the address for messages.
	if configured, err := url.Parse(t.endpoint); err != nil || configured.Host != request.URL.Host || configured.Scheme != request.URL.Scheme {
		return nil, errors.New("it asked for messages to be sent to another host")
	}
	request = request.Clone(request.Context())
	for name, value := range t.headers {
		request.Header.Set(name, value)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	d, isCall := request.Context().Value(deliveryKey{}).(*delivery)
	if !isCall {
		return response, err
	}
	failure, _ := errors.AsType[*net.OpError](err)
	switch {
	case failure != nil && failure.Op == "dial":
		d.refused.Store(true)
	case err == nil && response.StatusCode/100 == 4 && response.StatusCode != http.StatusRequestTimeout:
		d.refused.Store(true)
		d.sessionGone.Store(response.StatusCode == http.StatusNotFound && request.Header.Get("Mcp-Session-Id") != "")
	default:
		d.mayHaveRun.Store(true)
		if err != nil || response.StatusCode/100 != 2 {
			d.broke.Store(true)
		}
	}
	return response, err
}
