// Package bus is everything that travels over NATS: the work queue, and hints that something changed.
//
// Postgres holds the truth, so any message may be lost or repeated. The checkpoint service republishes lost
// work, and whoever listens for a hint also polls slowly.
package bus

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// Connect returns a connection that never gives up. It does not wait for the server to be there.
func Connect(url string, options ...nats.Option) (*nats.Conn, error) {
	nc, err := nats.Connect(url, append([]nats.Option{
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(100 * time.Millisecond),
		nats.ReconnectJitter(50*time.Millisecond, 50*time.Millisecond),
		// The default of two minutes would leave a dead link unnoticed for six.
		nats.PingInterval(3 * time.Second),
	}, options...)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	return nc, nil
}

// token makes any name safe to use between the dots of a NATS subject. Plain names stay readable, and the rest are
// hashed.
func token(name string) string {
	special := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	}
	if name != "" && len(name) <= 64 && !strings.ContainsFunc(name, special) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return "~" + hex.EncodeToString(sum[:16])
}
