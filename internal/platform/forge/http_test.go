package forge

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func get(t *testing.T, client *http.Client, url string) (string, http.Header, error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	response, err := client.Do(request)
	if err != nil {
		return "", nil, err
	}
	defer func() { _ = response.Body.Close() }()
	require.Equal(t, http.StatusOK, response.StatusCode)
	body, err := io.ReadAll(response.Body)
	return string(body), response.Header, err
}

func TestARepeatedRequestIsConditional(t *testing.T) {
	var version, counted atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tag := fmt.Sprintf(`"%d"`, version.Load())
		if r.Header.Get("If-None-Match") == tag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		counted.Add(1)
		w.Header().Set("ETag", tag)
		w.Header().Set("Link", "next")
		_, _ = io.WriteString(w, tag)
	}))
	defer server.Close()
	client := NewHTTPClient()
	for i := range int64(6) {
		version.Store(i / 3)
		body, header, err := get(t, client, server.URL)
		require.NoError(t, err)
		require.Equal(t, []string{fmt.Sprintf(`"%d"`, i/3), "next"}, []string{body, header.Get("Link")})
	}
	require.EqualValues(t, 2, counted.Load())
}

func TestRefusalsAndRateLimits(t *testing.T) {
	reset := fmt.Sprint(time.Now().Add(30 * time.Minute).Unix())
	for name, c := range map[string]struct {
		status  int
		headers []string
		body    string
		wait    time.Duration
	}{
		"no permission":     {403, []string{"X-RateLimit-Remaining", "12", "X-RateLimit-Reset", reset}, `{"message": "no access"}`, 0},
		"a proxy's page":    {502, nil, "<html>", 0},
		"retry after":       {429, []string{"Retry-After", "600"}, "", 10 * time.Minute},
		"GitHub's hourly":   {403, []string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", reset}, "", 30 * time.Minute},
		"GitHub's others":   {403, nil, `{"message": "You have exceeded a secondary rate limit"}`, time.Minute},
		"GitLab's":          {429, []string{"RateLimit-Remaining", "0", "RateLimit-Reset", reset}, "", 30 * time.Minute},
		"an unlikely delay": {429, []string{"Retry-After", "999999"}, "", time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				for i := 0; i < len(c.headers); i += 2 {
					w.Header().Set(c.headers[i], c.headers[i+1])
				}
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, c.body)
			}))
			defer server.Close()
			client, began := NewHTTPClient(), time.Now()
			_, _, _ = get(t, client, server.URL)
			_, _, err := get(t, client, server.URL)
			var refusal *Error
			require.ErrorAs(t, err, &refusal)
			require.NotContains(t, err.Error(), "<html>")
			if c.wait == 0 {
				require.Equal(t, c.status, Status(err))
				require.EqualValues(t, 2, requests.Load())
				return
			}
			require.Zero(t, Status(err))
			require.EqualValues(t, 1, requests.Load(), "nothing is sent during a rate limit")
			require.WithinDuration(t, began.Add(c.wait), refusal.RetryAt, c.wait/2)
		})
	}
}

func TestOfAHugeLogTheEndIsKept(t *testing.T) {
	kept, err := readEnd(strings.NewReader(strings.Repeat("x", 2*maxResponse) + "the end"))
	require.NoError(t, err)
	require.Len(t, kept, maxResponse+len("the end"))
	require.Equal(t, "xthe end", string(kept[maxResponse-1:]))
}
