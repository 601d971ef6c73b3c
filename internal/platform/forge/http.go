package forge

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"
)

const (
	requestLimit = time.Minute
	// Forges ask their clients to send few requests at once.
	parallelRequests = 4
	// maxResponse is above any page of JSON. Of a longer response, which is a log, the end is kept.
	maxResponse      = 16 << 20
	cachedResponses  = 4096
	maxCachedBytes   = 512 << 10
	defaultRateWait  = time.Minute
	longestRateWait  = time.Hour
	maxMessageLength = 300
)

// Error is a forge's refusal of a request.
type Error struct {
	Status  int
	Message string
	// RetryAt is set when the account is over a rate limit.
	RetryAt time.Time
}

func (e *Error) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", e.Status, http.StatusText(e.Status), e.Message), ": ")
}

// Status returns the HTTP status of a refusal. It is zero for a rate limit, and for any other error.
func Status(err error) int {
	refusal, ok := errors.AsType[*Error](err)
	if !ok || !refusal.RetryAt.IsZero() {
		return 0
	}
	return refusal.Status
}

// NewHTTPClient returns the client for one account. It repeats a GET with If-None-Match, since GitHub does not count
// a 304 against the rate limit. It returns any status from 400 up as an *Error, and once the account is over a rate
// limit it sends nothing until the limit ends.
func NewHTTPClient() *http.Client {
	cache, _ := lru.New[string, cached](cachedResponses) // It fails only for a size below one.
	return &http.Client{Timeout: requestLimit, Transport: &transport{cache: cache, slots: semaphore.NewWeighted(parallelRequests)}}
}

type transport struct {
	cache   *lru.Cache[string, cached]
	slots   *semaphore.Weighted
	limited atomic.Pointer[Error]
}

type cached struct {
	header http.Header
	body   []byte
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.slots.Acquire(request.Context(), 1); err != nil {
		return nil, err
	}
	defer t.slots.Release(1)
	if limit := t.limited.Load(); limit != nil && time.Now().Before(limit.RetryAt) {
		return nil, limit
	}
	key := request.Method + " " + request.URL.String() + " " + request.Header.Get("Accept")
	earlier, known := t.cache.Get(key)
	if known {
		request = request.Clone(request.Context())
		request.Header.Set("If-None-Match", earlier.header.Get("ETag"))
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, err := readEnd(response.Body)
	_ = response.Body.Close()
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode >= http.StatusBadRequest:
		refusal := &Error{Status: response.StatusCode, Message: messageOf(body)}
		if wait := rateLimitWait(response, refusal.Message); wait > 0 {
			refusal.RetryAt = time.Now().Add(min(wait, longestRateWait))
			t.limited.Store(refusal)
		}
		return nil, refusal
	case response.StatusCode == http.StatusNotModified && known:
		// The old headers have the links to further pages, and the new ones the state of the rate limit.
		fresh := response.Header
		response.StatusCode, response.Status, response.Header, body = http.StatusOK, "200 OK", earlier.header.Clone(), earlier.body
		for name, values := range fresh {
			if strings.Contains(name, "Ratelimit") {
				response.Header[name] = values
			}
		}
	case request.Method == http.MethodGet && response.StatusCode == http.StatusOK && response.Header.Get("ETag") != "" && len(body) <= maxCachedBytes:
		t.cache.Add(key, cached{response.Header.Clone(), body})
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, nil
}

// readEnd reads to the end, and returns the last maxResponse bytes at least.
func readEnd(from io.Reader) ([]byte, error) {
	var previous []byte
	for {
		part, err := io.ReadAll(io.LimitReader(from, maxResponse))
		if err != nil || len(part) < maxResponse {
			return append(previous, part...), err
		}
		previous = part
	}
}

// messageOf returns the reason that a JSON error gives. A proxy's page of HTML has none worth showing.
func messageOf(body []byte) string {
	var fields struct{ Message, Error, Errors json.RawMessage }
	if json.Unmarshal(body, &fields) != nil {
		return ""
	}
	var parts []string
	for _, raw := range []json.RawMessage{fields.Message, fields.Error, fields.Errors} {
		var text string
		if json.Unmarshal(raw, &text) != nil {
			text = string(raw)
		}
		parts = append(parts, strings.Fields(text)...)
	}
	return fmt.Sprintf("%.*s", maxMessageLength, strings.Join(parts, " "))
}

// rateLimitWait returns how long a refusal asks the client to wait, or zero if it is not about a rate limit.
func rateLimitWait(response *http.Response, message string) time.Duration {
	header := response.Header
	spent := cmp.Or(header.Get("X-RateLimit-Remaining"), header.Get("RateLimit-Remaining")) == "0"
	// GitHub gives 403 for a rate limit too.
	limited := response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusForbidden &&
		(spent || header.Get("Retry-After") != "" || strings.Contains(message, "rate limit"))
	if !limited {
		return 0
	}
	if seconds, err := strconv.Atoi(header.Get("Retry-After")); err == nil {
		return max(time.Duration(seconds)*time.Second, time.Second)
	}
	if reset, err := strconv.ParseInt(cmp.Or(header.Get("X-RateLimit-Reset"), header.Get("RateLimit-Reset")), 10, 64); err == nil && spent {
		return max(time.Until(time.Unix(reset, 0)), time.Second)
	}
	return defaultRateWait
}
