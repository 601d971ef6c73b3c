package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/platform/sleep"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

const (
	// TrustFor is how long a token is taken on trust before the store is asked about it again.
	TrustFor = 5 * time.Second

	secretPrefix = "pih_"
	lookupLimit  = 10 * time.Second
	// A flood of made-up tokens takes no more of the database than this.
	parallelLookups = 4
	// forgetAfter keeps the sessions of closed browsers from piling up.
	forgetAfter = time.Hour
)

type digest = [sha256.Size]byte

// Guard checks tokens, and limits the rate of each on this replica.
type Guard struct {
	store    checkpointv1.TokenStoreServiceClient
	rate     float64
	lookups  *semaphore.Weighted
	operator digest
	outage   func() error
	// peoplesRules identifies the settings under which people sign in through a provider.
	peoplesRules string

	mu    sync.RWMutex
	known map[digest]holder
}

type holder struct {
	token *harnessv1.Token
	// session is the id of the console session that stands for the token, if it is one.
	session string
	limiter *rate.Limiter
	checked time.Time
}

// NewGuard returns a guard that takes operatorSecret, unless it is empty, and the tokens in store.
// A rate of zero is no limit. outage makes the refusal of a token that cannot be checked because the store is away.
func NewGuard(store checkpointv1.TokenStoreServiceClient, operatorSecret string, requestsPerSecond float64, outage func() error) *Guard {
	g := &Guard{store: store, rate: requestsPerSecond, outage: outage, lookups: semaphore.NewWeighted(parallelLookups), known: map[digest]holder{}}
	operatorSecret = strings.TrimSpace(operatorSecret)
	if operatorSecret != "" {
		g.operator = sha256.Sum256([]byte(operatorSecret))
		g.known[g.operator] = holder{
			token:   &harnessv1.Token{Id: operatorID, Name: "admin", Tenant: DefaultTenant, Role: Admin},
			limiter: g.newLimiter(),
		}
	}
	return g
}

// NewSecret returns a secret and the hash to store. It is random, so a fast hash is enough.
func NewSecret() (secret string, hash []byte) {
	secret = secretPrefix + strings.ToLower(rand.Text())
	sum := sha256.Sum256([]byte(secret))
	return secret, sum[:]
}

// Admit returns a context that holds the caller, if its token may call method now.
func (g *Guard) Admit(ctx context.Context, method string) (context.Context, error) {
	if public[method] {
		return ctx, nil
	}
	caller, err := g.find(ctx, authorization(ctx))
	if err != nil {
		return nil, err
	}
	switch rule, listed := rules[method]; {
	case !listed:
		return nil, refuse.Forbidden.Errorf("no role may call %s", method)
	case !covers(caller.token.GetRole(), rule.role):
		return nil, refuse.Forbidden.Errorf("%s takes the role %s, and this token's is %s: ask an admin for another token", rule.deed, rule.role, caller.token.GetRole())
	case !caller.limiter.Allow():
		return nil, refuse.RateLimited.RetryAfter(time.Duration(float64(time.Second)/g.rate),
			fmt.Sprintf("this token is over its %g requests a second: slow down, or raise api.requests_per_second", g.rate))
	}
	return As(ctx, caller.token), nil
}

// Authenticate checks the value of an Authorization header.
func (g *Guard) Authenticate(ctx context.Context, header string) error {
	_, err := g.find(ctx, header)
	return err
}

// AwaitRevocation returns the refusal once an admitted call's token is revoked or expires, or nil when ctx ends.
func (g *Guard) AwaitRevocation(ctx context.Context) error {
	if ctx.Value(callerKey{}) == nil {
		return nil
	}
	for sleep.For(ctx, TrustFor) {
		if _, err := g.find(ctx, authorization(ctx)); status.Code(err) == codes.Unauthenticated {
			return err
		}
	}
	return nil
}

// Forget makes a revoked token or an ended session fail at once on this replica.
func (g *Guard) Forget(id string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.known, func(_ digest, h holder) bool { return h.session == id || h.token.GetId() == id && !IsOperator(h.token) })
}

func authorization(ctx context.Context) string {
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		return values[0]
	}
	return ""
}

var errUnknownToken = refuse.Unauthenticated.Errorf("this server does not know that token, or it was revoked or signed out: sign in again, or ask an admin for a new one")

func (g *Guard) find(ctx context.Context, header string) (holder, error) {
	found, err := g.identify(ctx, header)
	end := found.token.GetExpireTime()
	switch {
	case err != nil || end == nil || time.Now().Before(end.AsTime()):
		return found, err
	case found.session != "":
		return holder{}, refuse.Unauthenticated.Errorf("this session has expired: sign in again")
	}
	return holder{}, refuse.Unauthenticated.Errorf("this token expired at %s: ask an admin for a new one", end.AsTime().Format(time.RFC3339))
}

func (g *Guard) identify(ctx context.Context, header string) (holder, error) {
	scheme, secret, _ := strings.Cut(header, " ")
	secret = strings.TrimSpace(secret)
	if !strings.EqualFold(scheme, "Bearer") || secret == "" {
		return holder{}, refuse.Unauthenticated.Errorf("this needs a token: send `Authorization: Bearer TOKEN`, or set PI_HARNESS_TOKEN for the command line")
	}
	hash := sha256.Sum256([]byte(secret))
	g.mu.RLock()
	known, ok := g.known[hash]
	g.mu.RUnlock()
	if ok && (hash == g.operator || time.Since(known.checked) < TrustFor) {
		return known, nil
	}
	var stored *checkpointv1.FindTokenResponse
	if strings.HasPrefix(secret, secretPrefix) {
		var err error
		stored, err = g.lookUp(ctx, hash)
		if err != nil && status.Code(err) != codes.NotFound {
			return holder{}, g.outage()
		}
	}
	token, session := g.actingAs(stored)

	g.mu.Lock()
	defer g.mu.Unlock()
	if token == nil {
		delete(g.known, hash)
		return holder{}, errUnknownToken
	}
	limiter := g.known[hash].limiter
	if limiter == nil {
		maps.DeleteFunc(g.known, func(other digest, h holder) bool { return other != g.operator && time.Since(h.checked) > forgetAfter })
		limiter = g.limiterOf(token)
	}
	g.known[hash] = holder{token: token, session: session, limiter: limiter, checked: time.Now()}
	return g.known[hash], nil
}

// limiterOf makes a token and its sessions share one rate. The caller holds the lock.
func (g *Guard) limiterOf(token *harnessv1.Token) *rate.Limiter {
	for _, h := range g.known {
		if h.token.GetId() == token.GetId() {
			return h.limiter
		}
	}
	return g.newLimiter()
}

func (g *Guard) lookUp(ctx context.Context, hash digest) (*checkpointv1.FindTokenResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	if err := g.lookups.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer g.lookups.Release(1)
	return g.store.FindToken(ctx, &checkpointv1.FindTokenRequest{Hash: hash[:]})
}

func (g *Guard) newLimiter() *rate.Limiter {
	if g.rate <= 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(g.rate), max(1, int(2*g.rate)))
}
