package model

import (
	"net"
	"net/http"
	"time"
)

// newTransport is used with no http.Client around it, so a redirect never takes a key to another address.
func newTransport() *http.Transport {
	dialer := &net.Dialer{Timeout: 15 * time.Second, KeepAlive: 30 * time.Second}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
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
