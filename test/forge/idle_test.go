//go:build long

package forge

import (
	"fmt"
	"net/http"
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
