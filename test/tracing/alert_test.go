package tracing

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

type alert struct {
	ID, Kind, Session, Reason, Message, Intent string
	TaskID                                     string `json:"task_id"`
	Step                                       *insight.Step
}

// delivery is a call of the webhook, which waits for the test to give it a status.
type delivery struct {
	body, signature string
	at              time.Time
	status          chan int
}

func TestAlertsReachAFileAndASignedWebhookThroughOutagesAndCrashes(t *testing.T) {
	t.Parallel()
	const secret = "the-webhook-secret"
	deliveries := make(chan delivery, 100)
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		call := delivery{string(body), r.Header.Get("Pi-Harness-Signature"), time.Now(), make(chan int, 1)}
		deliveries <- call
		select {
		case status := <-call.status:
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(webhook.Close)
	file := filepath.Join(t.TempDir(), "alerts.jsonl")
	require.NoError(t, os.WriteFile(file, []byte(`{"torn`), 0o600))
	model := startModel(t, scripted.Steps(scripted.Bash("touch broken").Saying("This should be fine."), scripted.HTTPError(401, "the key is revoked")))
	s := start(t, fleet.Options{Env: []string{"HOOK_SECRET=" + secret}, Config: model.Config(scripted.Chat) + fmt.Sprintf(`
checks:
  invariants: [{command: test ! -e broken, every_steps: 1}]
observability:
  export_on_alert: {file: %q, webhook: %q, secret_env: HOOK_SECRET}
`, file, webhook.URL+"/path-is-secret")})
	id := s.submit(&harnessv1.TaskSpec{Goal: "Break it.", Pipeline: "solo"})
	s.finish(id, failed)

	// The file does not wait for the webhook.
	var lines []string
	require.Eventually(t, func() bool {
		text, _ := os.ReadFile(file)
		lines = strings.Split(strings.TrimSpace(string(text)), "\n")[1:]
		return len(lines) >= 3
	}, patience, poll)
	alerts := make([]alert, 3)
	for i, kind := range []string{"invariant_broken", "step_failed", "task_failed"} {
		require.NoError(t, json.Unmarshal([]byte(lines[i]), &alerts[i]))
		require.Equal(t, []string{kind, id}, []string{alerts[i].Kind, alerts[i].TaskID})
	}
	require.Contains(t, alerts[0].Message, "test ! -e broken")
	require.Equal(t, []string{"bash touch broken", "This should be fine."}, []string{alerts[0].Intent, alerts[0].Step.Words})
	require.Equal(t, []string{"broken"}, alerts[0].Step.Calls[0].FilesChanged)
	require.Equal(t, []any{"model_auth", int32(2)}, []any{alerts[1].Reason, alerts[1].Step.Number})

	next := func(want alert) delivery {
		t.Helper()
		call := receive(t, deliveries)
		require.Contains(t, call.body, want.ID)
		var sent int64
		var signature []byte
		_, err := fmt.Sscanf(call.signature, "t=%d,v1=%x", &sent, &signature)
		require.NoError(t, err)
		mac := hmac.New(sha256.New, []byte(secret))
		_, _ = fmt.Fprintf(mac, "%d.%s", sent, call.body)
		require.Equal(t, mac.Sum(nil), signature)
		return call
	}
	orchestrator := s.Of("orchestrator")[0]
	// It dies with the first alert on its way and unanswered.
	next(alerts[0])
	orchestrator.Kill()
	for len(deliveries) > 0 {
		<-deliveries
	}
	require.NoError(t, orchestrator.Start())
	next(alerts[0]).status <- http.StatusOK
	for _, refusal := range []int{http.StatusServiceUnavailable, http.StatusFound} {
		call := next(alerts[1])
		refused := time.Now()
		call.status <- refusal
		again := next(alerts[1])
		require.GreaterOrEqual(t, again.at.Sub(refused), 900*time.Millisecond, "a refused alert was sent again with no rest")
		deliveries <- again
	}
	next(alerts[1]).status <- http.StatusNoContent
	next(alerts[2]).status <- http.StatusOK
	require.Eventually(t, func() bool { return strings.Contains(s.metrics(), "\npi_harness_streams_owned 0\n") }, patience, poll)
	require.Empty(t, deliveries)
	require.NotContains(t, orchestrator.Log(), "path-is-secret")
}
