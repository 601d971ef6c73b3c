package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

func TestWebhooksHearOfApprovalsAndEndings(t *testing.T) {
	t.Parallel()
	const secret = "the-notify-secret"
	var down atomic.Bool
	heard := map[string]chan map[string]any{"/json": make(chan map[string]any, 10), "/slack": make(chan map[string]any, 10), "/other": make(chan map[string]any, 10)}
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/json" {
			sent, signature, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Pi-Harness-Signature"), "t="), ",v1=")
			mac := hmac.New(sha256.New, []byte(secret))
			_, _ = fmt.Fprintf(mac, "%s.%s", sent, body)
			assert.Equal(t, fmt.Sprintf("%x", mac.Sum(nil)), signature)
		}
		var fields map[string]any
		assert.NoError(t, json.Unmarshal(body, &fields))
		heard[r.URL.Path] <- fields
	}))
	t.Cleanup(webhook.Close)
	settings := options(modes[1], t.TempDir(), sharedConfig()+fmt.Sprintf(`notify:
  ci: {webhook: %[1]s/json, secret_env: NOTIFY_SECRET, on: [task_succeeded]}
  team: {webhook_env: SLACK_URL, format: slack, console_url: "https://harness.example.com/"}
  other: {webhook: %[1]s/other, tenants: [someone-else]}
`, webhook.URL))
	settings.Env = []string{"NOTIFY_SECRET=" + secret, "SLACK_URL=" + webhook.URL + "/slack"}
	f, err := fleet.Start(t.Context(), settings)
	require.NoError(t, err)
	t.Cleanup(f.Stop)
	s := use(t, f)
	next := func(path string) map[string]any {
		select {
		case fields := <-heard[path]:
			return fields
		case <-time.After(patience):
			require.FailNow(t, "nothing came to "+path)
			return nil
		}
	}

	goal := "<!channel> ``` @all " + s.coding("touch ask-first")
	id := s.submit(&harnessv1.TaskSpec{Goal: goal, Pipeline: "solo", Acceptance: []string{"test -f ask-first"}})
	text := next("/slack")["text"].(string)
	require.Contains(t, text, "Task <https://harness.example.com/#/tasks/"+id+"|"+id+"> needs approval")
	require.Contains(t, text, "pi-harness approve "+id+" --wait "+s.reach(id, waiting).GetWaits()[0].GetId())
	require.NotRegexp(t, "<!channel>|@all", text)
	require.Equal(t, 2, strings.Count(text, "```"))

	// The ending outlasts an outage of the webhook, and the death of the orchestrator that was to send it.
	down.Store(true)
	s.cli("", 0, "approve", id)
	s.finish(id, succeeded)
	orchestrator := s.Of("orchestrator")[0]
	orchestrator.Kill()
	down.Store(false)
	require.NoError(t, orchestrator.Start(settings.Env...))
	ended := next("/json")
	require.Equal(t, []any{"task_succeeded", id, true, goal}, []any{ended["kind"], ended["task_id"], ended["verified"], ended["title"]})
	for strings.Contains(text, "needs approval") { // Delivery is at least once.
		text = next("/slack")["text"].(string)
	}
	require.Contains(t, text, "succeeded and is verified")
	require.Empty(t, heard["/other"])
}
