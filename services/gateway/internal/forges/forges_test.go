package forges

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/forge"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// test/forge has the scenarios against a real forge. These tests cover the rules that need none.

func watcherFor(login string) *watcher {
	w := &watcher{repository: &repository{account: new(account)}}
	w.login.Store(&login)
	return w
}

func TestAMentionIsTheWholeNameInOnesOwnWords(t *testing.T) {
	w := watcherFor("Helper[bot]")
	for _, body := range []string{"@helper", "Over to @HELPER.", "(@helper) please", "**@helper**, go", "a\r\n@helper: go", "> quoted\n\n@helper go", "@helper[bot] go"} {
		assert.True(t, w.mentions(body), body)
	}
	for _, body := range []string{"@helpers", "@helper-2", "@helper.other", "@helper/team", "me@helper", "https://a.test/@helper", "`@helper`", "> @helper go", "<!-- @helper -->"} {
		assert.False(t, w.mentions(body), body)
	}
}

func TestOnlyAPlainAnswerIsADecision(t *testing.T) {
	w := watcherFor("bot")
	for body, want := range map[string]decision{
		"@bot approve 0a1b2c3d":                   {true, "0a1b2c3d", ""},
		"> Reply with…\n\n@Bot APPROVE 0A1B2C3D.": {true, "0a1b2c3d", ""},
		"`@bot approve 0a1b2c3d`":                 {true, "0a1b2c3d", ""},
		"@bot reject 0a1b2c3d: too risky":         {false, "0a1b2c3d", "too risky"},
		"@bot approve":                            {approve: true},
	} {
		got, found := w.decisionIn(body)
		assert.True(t, found, body)
		assert.Equal(t, want, got, body)
	}
	for _, body := range []string{"@bot reject empty names", "Do not say @bot approve 0a1b2c3d", "> @bot approve 0a1b2c3d", "`@bot approve 0a1b2c3d` would be a mistake"} {
		_, found := w.decisionIn(body)
		assert.False(t, found, body)
	}
}

func TestOnlyTheAccountsOwnMarkersCount(t *testing.T) {
	w, mark := watcherFor("bot"), marker("progress", 1)
	assert.Equal(t, mark, w.markerOf(forge.Comment{Author: "Bot", Body: "Working.\n\n" + mark + "\r\n"}))
	assert.Empty(t, w.markerOf(forge.Comment{Author: "mallory", Body: mark}))
	assert.Empty(t, w.markerOf(forge.Comment{Author: "bot", Body: "> " + mark + "\n\nI share this account."}))
}

func TestSpendingCountsInItsMonthAndOutlivesTheTask(t *testing.T) {
	january, february := time.Date(2027, 1, 31, 23, 0, 0, 0, time.UTC), time.Date(2027, 2, 1, 1, 0, 0, 0, time.UTC)
	used := func(dollars int64) *harnessv1.Task {
		return &harnessv1.Task{Usage: &harnessv1.Usage{CostUsd: float64(dollars), InputTokens: 10 * dollars}}
	}
	jobs := map[string]*job{"old": {}, "continued": {}}
	jobs["old"].Spending.note(used(5), january)
	jobs["continued"].Spending.note(used(2), january)
	assert.Equal(t, config.Budget{CostUSD: 7, Tokens: 70}, spent(jobs, january))
	jobs["continued"].Spending.note(used(3), february)
	jobs["continued"].Spending.note(nil, february)
	assert.Equal(t, config.Budget{CostUSD: 1, Tokens: 10}, spent(jobs, february))
}

func TestALongThreadFitsAGoalAndKeepsItsEnd(t *testing.T) {
	thread := make([]forge.Comment, 20)
	for i := range thread {
		thread[i].Body = strings.Repeat("é", 20_000)
	}
	goal := goalText(forge.Issue{Title: "Title", Body: strings.Repeat("é", 200_000)}, append(thread, forge.Comment{Author: "alice", Body: "the last word"}))
	assert.Less(t, len(goal), 256<<10)
	assert.True(t, strings.HasPrefix(goal, "Title\n") && strings.HasSuffix(goal, "alice wrote:\nthe last word"))
	assert.Contains(t, goal, "Earlier comments are left out")
}

func TestATaskThatBorrowsACheckoutCannotHaveAPullRequest(t *testing.T) {
	r := &repository{Forge: config.Forge{URL: "https://git.example.com"}, name: "team/service"}
	source := &harnessv1.Source{Git: &harnessv1.GitRemote{Url: r.id()}, Local: &harnessv1.LocalHost{Path: "/home/alice/service"}}
	pull, err := (&Service{repositories: []*repository{r}}).describe(t.Context(), &harnessv1.Task{Spec: &harnessv1.TaskSpec{Source: source}})
	assert.NoError(t, err)
	assert.Equal(t, harnessv1.PullRequestState_PULL_REQUEST_STATE_UNAVAILABLE, pull.GetState())
	assert.Contains(t, pull.GetProblem(), "source.local")
}

func TestAFailureOfTheInstallationIsNotPublished(t *testing.T) {
	private := &harnessv1.Failure{Class: harnessv1.FailureClass_FAILURE_CLASS_FATAL, Reason: "model_auth", Message: "https://models.internal refused the key"}
	assert.NotContains(t, failureText(private), "models.internal")
	assert.Contains(t, failureText(private), "model_auth")
	assert.Equal(t, "TestAdd fails", failureText(&harnessv1.Failure{Class: harnessv1.FailureClass_FAILURE_CLASS_LOGIC, Message: "TestAdd fails"}))
}

func TestRevisitsLetNewWorkGoFirstButNotForEver(t *testing.T) {
	a := newAgenda()
	overdue, recent := chore{revisit: forge.Ref{Number: 1, Pull: true}}, chore{revisit: forge.Ref{Number: 2, Pull: true}}
	issue := chore{read: forge.Ref{Number: 3}}
	a.add(overdue, -revisitsYield-time.Minute)
	a.add(recent, -time.Minute)
	a.add(issue, 0)
	a.add(chore{}, time.Minute)
	for _, want := range []chore{overdue, issue, recent} {
		got, wait := a.takeDue()
		assert.Equal(t, want, got)
		assert.LessOrEqual(t, wait, time.Duration(0))
	}
	_, wait := a.takeDue()
	assert.Positive(t, wait)
}
