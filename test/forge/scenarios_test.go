package forge

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const (
	succeeded = harnessv1.TaskState_TASK_STATE_SUCCEEDED
	cancelled = harnessv1.TaskState_TASK_STATE_CANCELLED
	waiting   = harnessv1.TaskState_TASK_STATE_WAITING
)

// moreScenarios has those of the long suite.
var moreScenarios = func(*testing.T, repository) {}

// runScenarios is what every kind of forge has to pass. It runs Pi-Harness as `serve`.
func runScenarios(t *testing.T, h host) {
	s := newSite(t, h)
	r := s.newRepository(t, "service")
	s.start(t, fleet.Options{OneProcess: true, Config: s.entry(r, "poll: 2s")})
	t.Run("together", func(t *testing.T) {
		for name, scenario := range map[string]func(*testing.T, repository){
			"from an issue to a merge":             fromAnIssueToAMerge,
			"a held call, and closing":             aHeldCallAndClosing,
			"a webhook with a bad signature fails": aBadSignature,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				scenario(t, r)
			})
		}
	})
	moreScenarios(t, r)
}

func fromAnIssueToAMerge(t *testing.T, r repository) {
	issue := r.OpenIssue(t, alice, "We need a greeting", write("greeting", "hello")+"\n\n<!-- "+write("greeting", "hidden")+" -->")
	thread := subject{Number: issue}
	r.Comment(t, stranger, thread, "@bot "+write("greeting", "intruder"))
	r.Comment(t, bob, thread, write("greeting", "welcome"))
	r.Label(t, alice, issue)

	p := r.awaitPull(t, issue)
	task := r.tasks(t, issue)[0]
	require.Equal(t, r.host.Kind()+":alice", task.GetSubmittedBy())
	require.Equal(t, []any{"Write the notes down", "main", false}, []any{p.Title, p.Base, p.Draft})
	require.Contains(t, p.Body, "Verified")
	require.Contains(t, p.Body, "` sh check.sh ` passed")
	require.Contains(t, p.Body, fmt.Sprint("Closes #", issue))
	require.Contains(t, p.Body, "Thanks")
	require.NotRegexp(t, "@bob|closes #1", p.Body)
	require.Equal(t, []status{{Name: "pi-harness", Summary: task.GetResult().GetVerdict()}}, r.Statuses(t, p.Head))
	require.Regexp(t, `https://console.example.com/#/tasks/`+task.GetId()+`.* tokens · \$`, r.awaitComment(t, thread, "Finished"))

	// A person's commit is kept, and the review's text and its thread are both answered.
	byAlice := r.push(t, p.Branch, map[string]string{"notes/by-hand.sh": "# by hand\n"})
	r.Comment(t, stranger, p.subject(), "@bot "+write("greeting", "intruder"))
	r.Review(t, bob, p.Number, write("greeting", "reviewed"), inlineComment{"notes/greeting.sh", 1, write("greeting", "inline")})
	answers := r.awaitComments(t, p.subject(), "I pushed", 2)
	require.ElementsMatch(t, []string{"", "notes/greeting.sh"}, []string{answers[0].Path, answers[1].Path})
	require.True(t, r.modelSaw("notes/greeting.sh, line 1"))

	// Only the check that passes on the base is repaired.
	head := r.pullOf(t, task.GetId()).Head
	base := git(t, r.checkOut(t, "main"), "rev-parse", "HEAD")
	r.SetStatus(t, base, status{Name: "broken", Failed: true})
	r.SetStatus(t, head, status{Name: "broken", Failed: true, Summary: write("greeting", "needless")})
	r.SetStatus(t, head, status{Name: "lint", Failed: true, Summary: write("greeting", "repaired")})
	require.Contains(t, r.awaitComment(t, p.subject(), "CI failed in ` lint `"), "I pushed")

	moved := r.push(t, "main", map[string]string{"notes/greeting.sh": "# from main\n"})
	require.Contains(t, r.awaitComment(t, p.subject(), "This conflicted"), "I pushed")

	r.Merge(t, alice, p.Number)
	r.awaitComment(t, thread, "Pull request (merged)")
	dir := r.checkOut(t, "main")
	git(t, dir, "merge-base", "--is-ancestor", byAlice, "HEAD")
	git(t, dir, "merge-base", "--is-ancestor", moved, r.pullOf(t, task.GetId()).Head)
	require.ElementsMatch(t, []string{"# hello", "# welcome", "# reviewed", "# inline", "# repaired", "# from main"},
		strings.Split(git(t, dir, "show", "HEAD:notes/greeting.sh"), "\n"))
	require.NotContains(t, git(t, dir, "log"), "closes #1")
	require.Len(t, r.tasks(t, issue), 1)
	require.Len(t, r.said(t, thread, ""), 1)
	require.Len(t, r.said(t, p.subject(), ""), 4)
}

func aHeldCallAndClosing(t *testing.T, r repository) {
	issue := r.OpenIssue(t, alice, "Ask before you act", "@bot "+do("touch ask-first; sleep 600"))
	thread := subject{Number: issue}
	reply := regexp.MustCompile("@bot approve [0-9a-f]+").FindString(r.awaitComment(t, thread, "needs approval"))
	r.Comment(t, stranger, thread, reply)
	r.Comment(t, bob, thread, "@bot approve")
	r.awaitComment(t, thread, "No held call has that code")
	r.awaitTask(t, issue, waiting)

	r.Comment(t, bob, thread, reply)
	task := r.awaitTask(t, issue, harnessv1.TaskState_TASK_STATE_RUNNING)
	events, err := r.Client.Tasks.ListEvents(t.Context(), &harnessv1.ListEventsRequest{Id: task.GetId(), Types: []string{"task.decide"}})
	require.NoError(t, err)
	require.Len(t, events.GetEvents(), 1)
	require.Equal(t, r.host.Kind()+":bob", events.GetEvents()[0].GetTaskDecide().GetBy())

	r.Close(t, alice, thread)
	r.awaitTask(t, issue, cancelled)
	r.awaitComment(t, thread, "Cancelled")
	require.Len(t, r.said(t, thread, ""), 3)
}

func aBadSignature(t *testing.T, r repository) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+r.Address()+"/webhooks/"+r.host.Kind(), strings.NewReader("{}"))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Gitea-Signature", strings.Repeat("0", 64))
	request.Header.Set("X-Hub-Signature-256", "sha256="+strings.Repeat("0", 64))
	request.Header.Set("X-Gitlab-Token", "wrong")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	require.Equal(t, http.StatusUnauthorized, response.StatusCode)
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Contains(t, string(text), "the signature does not match the webhook secret")
}
