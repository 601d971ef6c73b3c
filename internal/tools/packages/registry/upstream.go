package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	// listingLifetime is short so that a version that was just published is found.
	listingLifetime = time.Minute
	// maxListing has room for npm's largest listings, which are near 100 MB.
	maxListing = 256 << 20
)

// resource is something to fetch from a registry. Its URL is built here, or comes from that registry's own listing.
type resource struct {
	url, accept string
	// immutable is set for a release's files, which are never fetched twice.
	immutable bool
}

// statusError is a registry's refusal. Its body is dropped, since it might echo a credential.
type statusError struct {
	host   string
	status int
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("%s answered %d %s", e.host, e.status, http.StatusText(e.status))
	if e.status == http.StatusUnauthorized || e.status == http.StatusForbidden {
		text += " (the executor's credentials for it are missing or wrong)"
	}
	return text
}

var errNotFound = &statusError{"the registry", http.StatusNotFound}

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.status
	}
	return http.StatusBadGateway
}

func isNotFound(err error) bool {
	return statusOf(err) == http.StatusNotFound || statusOf(err) == http.StatusGone
}

// isFinal reports whether asking again would get the same refusal.
func isFinal(err error) bool {
	return statusOf(err) < http.StatusInternalServerError && statusOf(err) != http.StatusTooManyRequests
}

// upstream fetches from the real registries, through the cache.
type upstream struct {
	settings  *Settings
	transport func(configured bool) http.RoundTripper
	cache     Cache
}

// RoundTrip adds the credential for each request's own address, so that none follows a redirect to another.
func (u *upstream) RoundTrip(request *http.Request) (*http.Response, error) {
	configured := u.settings.configured(originOf(request.URL))
	if header := u.settings.authorization(request.URL); header != "" && (configured || request.URL.Scheme == "https") {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", header)
	}
	return u.transport(configured).RoundTrip(request)
}

// open returns a resource's content, which is cached once it has been read to its end.
func (u *upstream) open(ctx context.Context, r resource) (*content, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)
	if err != nil {
		return nil, errNotFound
	}
	key := u.cache.key(r.url, r.accept, u.settings.authorization(request.URL))
	cached := u.cache.open(key)
	if cached != nil && r.immutable {
		u.cache.touch(key)
		return cached, nil
	}
	if cached != nil && time.Since(cached.stored) < listingLifetime {
		return cached, nil
	}
	request.Header.Set("User-Agent", "pi-harness")
	if r.accept != "" {
		request.Header.Set("Accept", r.accept)
	}
	if cached != nil && cached.ETag != "" {
		request.Header.Set("If-None-Match", cached.ETag)
	}
	response, err := (&http.Client{Transport: u}).Do(request)
	var failed *url.Error
	switch {
	case errors.As(err, &failed):
		// Its own text has the whole URL, which may be a signed one.
		err = fmt.Errorf("%s cannot be reached: %w", request.URL.Host, failed.Err)
	case response.StatusCode == http.StatusOK:
		cached.close()
		return u.cache.store(key, response), nil
	default:
		_ = response.Body.Close()
		err = &statusError{request.URL.Host, response.StatusCode}
	}
	switch {
	case cached != nil && statusOf(err) == http.StatusNotModified:
		u.cache.touch(key)
		return cached, nil
	case cached != nil && !isFinal(err):
		return cached, nil // An old listing is better than none.
	}
	cached.close()
	return nil, err
}

// read returns all of a listing, and its media type.
func (u *upstream) read(ctx context.Context, r resource) ([]byte, string, error) {
	c, err := u.open(ctx, r)
	if err != nil {
		return nil, "", err
	}
	defer c.close()
	text, err := io.ReadAll(io.LimitReader(c, maxListing+1))
	if len(text) > maxListing {
		return nil, "", &statusError{hostOf(r.url), http.StatusRequestEntityTooLarge}
	}
	return text, c.Type, err
}
