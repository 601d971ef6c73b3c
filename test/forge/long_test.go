//go:build long

package forge

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

func init() {
	moreScenarios = func(t *testing.T, r repository) {
		for _, scenario := range []struct {
			name string
			run  func(*testing.T, repository)
		}{
			{"an unverified result is a draft", anUnverifiedResult},
			{"three repairs at most", threeRepairs},
			{"text edited after the order", editedText},
			{"run --pr", runWithPR},
			{"an outage and a rate limit", anOutage},
			{"lost replies", lostReplies},
			{"a budget and an allow list", aBudget},
			{"a wrong token and an unknown repository", wrongSettings},
			{"a label by webhook", labelToTask},
			{"kills", kills},
		} {
			t.Run(scenario.name, func(t *testing.T) { scenario.run(t, r) })
		}
	}
}

func anUnverifiedResult(t *testing.T, r repository) {
	issue := r.OpenIssue(t, alice, "Add a tool", do("env | grep -vi proxy | grep -v :// > tool.py"))
	r.AssignBot(t, alice, issue)
	p := r.awaitPull(t, issue)
	require.True(t, p.Draft)
	require.Contains(t, p.Body, "Not verified")
	require.True(t, r.Statuses(t, p.Head)[0].Failed)
	environment := git(t, r.checkOut(t, p.Branch), "show", "HEAD:tool.py")
	require.Contains(t, environment, "PATH=")
	_, secrets := r.host.Credentials()
	for _, variable := range append(secrets, "HOOK_SECRET="+webhookSecret) {
		_, secret, _ := strings.Cut(variable, "=")
		require.NotContains(t, environment, secret)
	}

	r.Comment(t, bob, p.subject(), "@bot "+do("mv tool.py old.txt; rm old.txt; echo '# tool' > notes/tool.sh"))
	r.awaitComment(t, p.subject(), "I pushed")
	p = r.awaitPull(t, issue)
	require.False(t, p.Draft)
	require.NotContains(t, p.Body, "Not verified")

	r.Comment(t, bob, p.subject(), "@bot "+do("sleep 600"))
	r.awaitTask(t, issue, harnessv1.TaskState_TASK_STATE_RUNNING)
	r.Close(t, alice, p.subject())
	r.awaitTask(t, issue, cancelled)
}

func threeRepairs(t *testing.T, r repository) {
	issue := r.OpenIssue(t, alice, "Please the linter", "@bot "+write("linted", "first"))
	p := r.awaitPull(t, issue)
	for attempt := 1; attempt <= 4; attempt++ {
		r.SetStatus(t, p.Head, status{Name: "lint", Failed: true, Summary: write("linted", fmt.Sprint("attempt-", attempt))})
		if attempt < 4 {
			r.awaitComment(t, p.subject(), fmt.Sprintf("attempt %d of 3", attempt))
			p = r.awaitPull(t, issue)
		}
	}
	r.awaitComment(t, p.subject(), "CI is still failing")
	require.False(t, r.modelSaw("attempt-4"))
}

// unreachable stands for a forge that is down.
func unreachable(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.WriteHeader(http.StatusBadGateway)
}

func editedText(t *testing.T, r repository) {
	end := r.network.during(t, unreachable)
	issue := r.OpenIssue(t, stranger, "A harmless wish", write("wish", "harmless"))
	r.Label(t, alice, issue)
	// Forges keep time in whole seconds.
	time.Sleep(1100 * time.Millisecond)
	r.EditIssue(t, stranger, issue, write("wish", "swapped"))
	end()
	r.awaitComment(t, subject{Number: issue}, "This issue has changed")
	require.Empty(t, r.tasks(t, issue))
	require.False(t, r.modelSaw("swapped"))

	r.EditIssue(t, stranger, issue, write("wish", "restored"))
	r.Label(t, alice, issue)
	r.awaitPull(t, issue)
	require.True(t, r.modelSaw("restored"))
}

func runWithPR(t *testing.T, r repository) {
	dir := r.checkOut(t, "main")
	output, exit := r.cli(t, dir, "run", "--pr", "--pipeline", "solo", write("terminal", "typed"))
	require.Zero(t, exit, output)
	task := regexp.MustCompile(`Task (\w+)`).FindStringSubmatch(output)[1]
	p := r.pullOf(t, task)
	require.Regexp(t, fmt.Sprintf(`Pull request +http\S+/%d\n`, p.Number), output)
	again, err := r.Client.Forges.OpenPullRequest(t.Context(), &harnessv1.OpenPullRequestRequest{Id: task})
	require.NoError(t, err)
	require.Equal(t, p.Number, again.GetNumber())
	r.Review(t, bob, p.Number, write("terminal", "reviewed"))
	r.awaitComment(t, p.subject(), "I pushed")
	stored, err := r.Client.Tasks.GetTask(t.Context(), &harnessv1.GetTaskRequest{Id: task})
	require.NoError(t, err)
	require.Nil(t, stored.GetSpec().GetSource().GetLocal(), "reviewers must not reach the checkout")

	// The console's button asks for one after the task, which did not push, has ended.
	output, exit = r.cli(t, dir, "run", "--git", r.network.forgeURL+"/"+r.Name(), "--pipeline", "solo", write("button", "clicked"))
	require.Zero(t, exit, output)
	task = regexp.MustCompile(`Task (\w+)`).FindStringSubmatch(output)[1]
	eventually(t, "the pull request", func() bool {
		asked, err := r.Client.Forges.OpenPullRequest(t.Context(), &harnessv1.OpenPullRequestRequest{Id: task})
		require.NoError(t, err)
		return asked.GetState() == harnessv1.PullRequestState_PULL_REQUEST_STATE_OPEN
	})
	require.Contains(t, r.pullOf(t, task).Body, "Verified")

	output, exit = r.cli(t, dir, "run", "--pr", "--include", ".env", "anything")
	require.Equal(t, 2, exit)
	require.Contains(t, output, "--include cannot go with --pr")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes", "first.sh"), []byte("# edited\n"), 0o644))
	output, exit = r.cli(t, dir, "run", "--pr", "anything")
	require.Equal(t, 2, exit)
	require.Contains(t, output, "you have work that is not there")
}

func (s *site) awaitStall(t *testing.T, text string) {
	eventually(t, "the stalls to be "+text, func() bool {
		server, err := s.Client.Access.GetServer(t.Context(), &harnessv1.GetServerRequest{})
		require.NoError(t, err)
		return text == "" && len(server.GetStalls()) == 0 || text != "" && strings.Contains(fmt.Sprint(server.GetStalls()), text)
	})
}

func anOutage(t *testing.T, r repository) {
	r.network.during(t, unreachable)
	issue := r.OpenIssue(t, alice, "Written in an outage", "@bot "+write("outage", "waited"))
	r.awaitStall(t, "a forge is not answering")

	var limitEnds atomic.Pointer[time.Time]
	var early atomic.Int64
	r.network.during(t, func(w http.ResponseWriter, request *http.Request, forge http.Handler) {
		first := limitEnds.CompareAndSwap(nil, new(time.Now().Add(5*time.Second)))
		if time.Now().After(*limitEnds.Load()) {
			forge.ServeHTTP(w, request)
			return
		}
		if !first {
			early.Add(1)
		}
		w.Header().Set("Retry-After", "5")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	r.awaitStall(t, "rate limit")
	r.awaitPull(t, issue)
	r.awaitStall(t, "")
	require.Zero(t, early.Load(), "requests were sent during the rate limit")
}

// lostReplies lets the forge carry out each kind of write, and tells Pi-Harness that it failed.
func lostReplies(t *testing.T, r repository) {
	var writes atomic.Int64
	r.network.during(t, func(w http.ResponseWriter, request *http.Request, forge http.Handler) {
		isNews := request.Method == http.MethodPost && !regexp.MustCompile(`/statuses/|/app/|/graphql$`).MatchString(request.URL.Path)
		if !isNews {
			forge.ServeHTTP(w, request)
			return
		}
		writes.Add(1)
		forge.ServeHTTP(httptest.NewRecorder(), request)
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	issue := r.OpenIssue(t, alice, "Replies get lost", "@bot "+write("lost", "first"))
	p := r.awaitPull(t, issue)
	r.Review(t, bob, p.Number, write("lost", "second"), inlineComment{"notes/lost.sh", 1, write("lost", "third")})
	r.awaitComments(t, p.subject(), "I pushed", 2)
	r.awaitStall(t, "")
	require.EqualValues(t, 4, writes.Load(), "a progress comment, a pull request and two answers")
}

// aBudget runs as four services.
func aBudget(t *testing.T, shared repository) {
	s := newSite(t, shared.host)
	r := s.newRepository(t, "frugal")
	s.start(t, fleet.Options{Config: s.entry(r, "poll: 2s, allow: ['@Bob'], budget: {tokens: 1}")})
	ignored := r.OpenIssue(t, alice, "Alice can write, and is not listed", "@bot "+write("ignored", "ignored"))
	r.Label(t, alice, ignored)
	first := r.OpenIssue(t, bob, "Spend it all", do("sleep 5; echo '# spent' > notes/spent.sh"))
	r.Label(t, bob, first)
	r.awaitTask(t, first, harnessv1.TaskState_TASK_STATE_PAUSED)
	second := r.OpenIssue(t, bob, "Nothing is left", write("later", "later"))
	r.Label(t, bob, second)
	for _, issue := range []int64{first, second} {
		r.awaitComment(t, subject{Number: issue}, "has used its monthly budget")
	}
	require.Empty(t, r.tasks(t, second))

	require.NoError(t, os.WriteFile(s.ConfigPath(), []byte(strings.Replace(s.Config, "tokens: 1}", "tokens: 1000000}", 1)), 0o600))
	gateway := s.Of("gateway")[0]
	gateway.Terminate()
	require.NoError(t, gateway.Start())
	r.awaitPull(t, first)
	r.awaitPull(t, second)
	require.Empty(t, r.tasks(t, ignored))
}

func wrongSettings(t *testing.T, shared repository) {
	s := newSite(t, shared.host)
	unknown := strings.Replace(s.entry(shared, ""), shared.Name(), shared.Name()+"-unknown", 1)
	wrong := fmt.Sprintf("  - {kind: %s, url: %q, token_env: WRONG_TOKEN, repositories: [%s]}\n", s.host.Kind(), s.network.forgeURL, shared.Name())
	s.start(t, fleet.Options{OneProcess: true, Config: unknown + wrong, Env: []string{"WRONG_TOKEN=made-up"}})
	for _, cause := range []string{"refused the credential in WRONG_TOKEN", "has no repository " + shared.Name() + "-unknown"} {
		s.awaitStall(t, cause)
		output, exit := s.cli(t, "", "doctor")
		require.Equal(t, 1, exit)
		require.Contains(t, output, cause)
	}
}

// labelToTask logs the time from a label to its task. With a poll an hour apart, only a webhook can start one.
func labelToTask(t *testing.T, shared repository) {
	s := newSite(t, shared.host)
	r := s.newRepository(t, "prompt")
	s.start(t, fleet.Options{Replicas: map[string]int{"gateway": 2}, Config: s.entry(r, "poll: 1h")})
	var delays []time.Duration
	for i := range 10 {
		issue := r.OpenIssue(t, alice, fmt.Sprint("Quickly ", i), "There is nothing to do.")
		labelled := time.Now()
		r.Label(t, alice, issue)
		delays = append(delays, r.awaitTask(t, issue, succeeded).GetCreateTime().AsTime().Sub(labelled).Round(time.Millisecond))
		r.awaitComment(t, subject{Number: issue}, "Finished with no change")
	}
	slices.Sort(delays)
	t.Logf("from a label to its task: median %s, longest %s", delays[len(delays)/2], delays[len(delays)-1])
}
