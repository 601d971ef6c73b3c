package console

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

const (
	linkLife = 15 * time.Minute
	// mostLinks bounds the unused links of one token.
	mostLinks = 100
)

// links trades a token for a code that works once, so that a link left in a history or a log is worth nothing.
// Codes live in this process alone.
type links struct {
	mu     sync.Mutex
	byCode map[[sha256.Size]byte]link
}

type link struct {
	token   string
	expires time.Time
}

func newLinks() *links { return &links{byCode: map[[sha256.Size]byte]link{}} }

func bearer(r *http.Request) string {
	_, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.TrimSpace(secret)
}

func (l *links) issue(r *http.Request) (any, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.byCode, func(_ [sha256.Size]byte, old link) bool { return time.Now().After(old.expires) })
	token, unused := bearer(r), 0
	for _, other := range l.byCode {
		if other.token == token {
			unused++
		}
	}
	if unused >= mostLinks {
		return nil, refuse.RateLimited.Errorf("this token has %d unused sign-in links: use one, or wait for them to expire", unused)
	}
	code := strings.ToLower(rand.Text())
	l.byCode[sha256.Sum256([]byte(code))] = link{token, time.Now().Add(linkLife)}
	// A fragment is sent to no server and no proxy.
	return map[string]string{"path": "/#sign-in=" + code}, nil
}

// redeem takes the code as a bearer token, a header that another origin cannot send.
func (l *links) redeem(r *http.Request) (any, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	code := sha256.Sum256([]byte(bearer(r)))
	found := l.byCode[code]
	delete(l.byCode, code)
	if time.Now().After(found.expires) {
		return nil, refuse.Unauthenticated.Errorf("that link has been used or has expired: run `pi-harness console` for a new one, or enter a token")
	}
	return map[string]string{"token": found.token}, nil
}
