//go:build long

package forge

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/test/fleet"
	"github.com/piharness/pi-harness/test/forge/standin"
)

// This makes the polls of a server's first hour, at the default of one in 30 s, but a second apart. The App's token is
// replaced twice, which is the most that an hour can hold, and each time every ETag changes.
func TestAnHourOfWatching100IdleRepositoriesTakesUnderATenthOfGitHubsLimit(t *testing.T) {
	const repositories, pollsInAnHour = 100, 120
	server := standin.StartGitHub(t, standin.GitHubOptions{})
	s := newSite(t, gitHubHost(server))
	var names []string
	for i := range repositories {
		names = append(names, server.NewRepo(fmt.Sprint("team/service-", i)).Name)
	}
	var mu sync.Mutex
	polls := map[string]int{}
	s.network.during(t, func(w http.ResponseWriter, r *http.Request, forge http.Handler) {
		forge.ServeHTTP(w, r)
		mu.Lock()
		defer mu.Unlock()
		polls[r.URL.Path]++
	})
	awaitPolls := func(count int) {
		eventually(t, fmt.Sprint(count, " polls of each repository"), func() bool {
			mu.Lock()
			defer mu.Unlock()
			return !slices.ContainsFunc(names, func(name string) bool { return polls["/api/v3/repos/"+name+"/issues"] < count })
		})
	}

	credentials, _ := s.host.Credentials()
	s.start(t, fleet.Options{Replicas: map[string]int{"gateway": 2},
		Config: fmt.Sprintf("  - {kind: github, url: %q, %s, poll: 1s, repositories: [%s]}\n", s.network.forgeURL, credentials, strings.Join(names, ", "))})
	for third := 1; third < 3; third++ {
		awaitPolls(third * pollsInAnHour / 3)
		server.ExpireTokens()
	}
	awaitPolls(pollsInAnHour)
	traffic := server.Traffic()
	t.Logf("%d requests counted against the limit of %d, and %d were answered with 304", traffic.Counted, standin.HourlyLimit, traffic.Free)
	require.Less(t, traffic.Counted, standin.HourlyLimit/10)
}

// No webhook arrives here, so polls alone find the review.
func TestGiteaIsAskedForReviewsNeitherAtEachPollNorBeforeEachAnswer(t *testing.T) {
	const threads, polls = 4, 5
	s := newSite(t, startGitea(t))
	s.network.copies.Store(new(func() int { return 0 }))
	r := s.newRepository(t, "service")
	var mu sync.Mutex
	var requests []string
	s.network.during(t, func(w http.ResponseWriter, request *http.Request, forge http.Handler) {
		mu.Lock()
		requests = append(requests, request.Method+" "+path.Base(request.URL.Path))
		mu.Unlock()
		forge.ServeHTTP(w, request)
	})
	// await returns the requests from now until one has come that many times.
	await := func(request string, count int) (heard string) {
		mu.Lock()
		requests = nil
		mu.Unlock()
		eventually(t, fmt.Sprint(count, " of ", request), func() bool {
			mu.Lock()
			defer mu.Unlock()
			heard = strings.Join(requests, "\n") + "\n"
			return strings.Count(heard, request+"\n") >= count
		})
		return heard
	}
	s.start(t, fleet.Options{OneProcess: true, Config: s.entry(r, "poll: 1s")})
	p := r.awaitPull(t, r.OpenIssue(t, alice, "Count", "@bot "+do("seq -f '# %g' 9 > notes/count.sh")))
	await("GET issues", 3)
	require.LessOrEqual(t, strings.Count(await(fmt.Sprint("GET ", p.Number), polls), "GET reviews"), 2)

	var inline []inlineComment
	for line := range int64(threads) {
		inline = append(inline, inlineComment{"notes/count.sh", line + 1, write("more", "text")})
	}
	r.Review(t, bob, p.Number, "@bot see each line", inline...)
	require.Contains(t, await("POST reviews", threads), strings.Repeat("POST reviews\n", threads))
}
