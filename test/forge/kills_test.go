//go:build long

package forge

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

var (
	issueCount = flag.Int("issues", 30, "how many issues go through the kills")
	killCount  = flag.Int("kills", 100, "how many processes are killed")
	seed       = flag.Uint64("seed", 1, "chooses the victims, and the webhooks that are dropped or doubled")
)

// A killer kills processes and starts them again.
type killer struct {
	*site
	mu     sync.Mutex
	random *rand.Rand
	killed map[string]int
	count  atomic.Int64
}

func (k *killer) choose(n int) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.random.IntN(n)
}

func (k *killer) kill(t *testing.T, why string, victims ...*fleet.Process) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, victim := range victims {
		victim.Kill()
		k.killed[why]++
		k.count.Add(1)
	}
	for _, victim := range victims {
		if err := victim.Start(); err != nil {
			t.Error(err)
		}
	}
}

// kills takes each issue to a pull request, and through a review with an inline comment.
func kills(t *testing.T, shared repository) {
	s := newSite(t, shared.host)
	r := s.newRepository(t, "chaos")
	s.start(t, fleet.Options{Replicas: map[string]int{"gateway": 2, "orchestrator": 2, "executor": 2, "checkpoint": 2}, Config: s.entry(r, "poll: 15s")})
	k := &killer{site: s, random: rand.New(rand.NewPCG(*seed, 0)), killed: map[string]int{}}
	s.network.copies.Store(new(func() int { return k.choose(3) }))
	// The worst moment is when the forge has made a write and the gateway has not heard so.
	s.network.during(t, func(w http.ResponseWriter, request *http.Request, forge http.Handler) {
		if request.Method != http.MethodPost || k.count.Load()+2 > int64(*killCount) || k.choose(15) != 0 {
			forge.ServeHTTP(w, request)
			return
		}
		forge.ServeHTTP(httptest.NewRecorder(), request)
		k.kill(t, "gateway, just after a write", s.Of("gateway")...)
	})

	issues := make([]int64, *issueCount)
	reviewed, answered := map[int64]pull{}, 0
	opened, lastProgress := 0, time.Now()
	// The work has three steps for each issue: opening it, reviewing its pull request, and being answered.
	for done := 0; answered < len(issues); time.Sleep(3 * time.Second) {
		for batch := min(opened+5, len(issues)); opened < batch; {
			issues[opened] = r.OpenIssue(t, alice, fmt.Sprint("Issue ", opened), write(fmt.Sprint("n", opened), "asked"))
			r.Label(t, alice, issues[opened])
			opened++
		}
		for _, p := range r.Pulls(t) {
			i := slices.IndexFunc(issues[:opened], func(issue int64) bool { return strings.Contains(p.Body, fmt.Sprintf("Closes #%d\n", issue)) })
			note := fmt.Sprint("n", i)
			if earlier, known := reviewed[p.Number]; !known {
				r.Review(t, bob, p.Number, write(note, "reviewed"), inlineComment{"notes/" + note + ".sh", 1, write(note, "inline")})
				reviewed[p.Number] = p
			} else if earlier.Open && p.Head != earlier.Head && len(r.said(t, p.subject(), "I pushed")) >= 2 {
				reviewed[p.Number] = pull{}
				answered++
			}
		}
		if now := opened + len(reviewed) + answered; now > done {
			done, lastProgress = now, time.Now()
		}
		require.Less(t, time.Since(lastProgress), patience, "%d pull requests, %d answered", len(reviewed), answered)
		// All the kills are made by the time that five sixths of the steps are.
		for int(k.count.Load()) < min(*killCount, *killCount*done*2/(5*len(issues))) {
			victim := s.Processes[k.choose(len(s.Processes))]
			k.kill(t, victim.Service, victim)
			time.Sleep(time.Duration(k.choose(1000)) * time.Millisecond)
		}
	}
	s.network.intercept.Store(nil)
	s.awaitStall(t, "")

	require.GreaterOrEqual(t, int(k.count.Load()), *killCount)
	require.Len(t, r.Pulls(t), len(issues))
	dir := r.checkOut(t, "main")
	for i, issue := range issues {
		task := r.awaitTask(t, issue, harnessv1.TaskState_TASK_STATE_SUCCEEDED)
		p := r.pullOf(t, task.GetId())
		require.Len(t, r.said(t, subject{Number: issue}, ""), 1)
		require.Len(t, r.said(t, p.subject(), ""), 2)
		require.ElementsMatch(t, []string{"# asked", "# reviewed", "# inline"}, strings.Split(git(t, dir, "show", fmt.Sprintf("origin/%s:notes/n%d.sh", p.Branch, i)), "\n"))
	}
	for _, gateway := range s.Of("gateway") {
		require.NotContains(t, gateway.Log(), "removing a second copy")
	}
	t.Logf("%d issues, %d pull requests and %d answered reviews through %d kills: %v", len(issues), len(reviewed), answered, k.count.Load(), k.killed)
}
