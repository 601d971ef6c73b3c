package model_test

import (
	"context"
	"crypto/sha256"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/model"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func failureOf(t *testing.T, c *model.Conversation) *failure.Error {
	t.Helper()
	_, err := c.Ask(t.Context(), nil)
	require.Error(t, err)
	return failure.Of(err)
}

func TestUnfinishedRepliesAreToldApart(t *testing.T) {
	call := scripted.Bash("rm x")
	eachAPI(t, func(t *testing.T, api string) {
		with := func(reply scripted.Reply, options ...scripted.Option) *model.Conversation {
			return converse(t, registry(t, serve(t, scripted.Steps(reply), options...).Config(api)), user("go"))
		}
		assert.Equal(t, failure.Transient, failureOf(t, with(call.CutOff())).Class)
		assert.Equal(t, failure.Transient, failureOf(t, with(call.Failing("boom"))).Class)
		assert.Equal(t, failure.ContextOverflow, failureOf(t, with(call, scripted.ContextWindow(5))).Reason)

		reply, err := with(call.AtLength()).Ask(t.Context(), nil)
		require.NoError(t, err)
		assert.Equal(t, harnessv1.StopReason_STOP_REASON_LENGTH, reply.StopReason)
	})
}

func TestRefusalsGetTheirClass(t *testing.T) {
	for _, c := range []struct {
		status       int
		header, body string
		reason       string
		wait         time.Duration
	}{
		{429, "Retry-After: 7", `{"error":{"message":"Rate limit reached: too many tokens. See platform/account/billing"}}`, failure.ModelRateLimited, 7 * time.Second},
		{429, "Retry-After-Ms: 250", ``, failure.ModelRateLimited, 250 * time.Millisecond},
		{429, "Retry-After: NaN", ``, failure.ModelRateLimited, 0},
		{429, "", `[{"error":{"message":"You exceeded your current quota. Please retry in 20s."}}]`, failure.ModelRateLimited, 0},
		{429, "", `{"error":{"type":"insufficient_quota","message":"x"}}`, failure.ModelCredit, 0},
		{429, "", `{"error":{"type":"rate_limit_error","message":"x","details":{"error_code":"enforced_spend_limit_reached"}}}`, failure.ModelCredit, 0},
		{400, "", `{"error":{"message":"Your credit balance is too low"}}`, failure.ModelCredit, 0},
		{402, "", ``, failure.ModelCredit, 0},
		{400, "", `[{"error":{"message":"API key not valid."}}]`, failure.ModelAuth, 0},
		{529, "", `{"error":{"type":"overloaded_error"}}`, failure.ModelUnavailable, 0},
		{502, "", `<html>Bad gateway</html>`, failure.ModelUnavailable, 0},
		{408, "", ``, failure.ModelUnavailable, 0},
		{400, "X-Should-Retry: true", ``, failure.ModelUnavailable, 0},
		{500, "X-Should-Retry: false", ``, failure.ModelRejected, 0},
		{400, "", `{"error":{"message":"Provider returned error","metadata":{"raw":"prompt is too long: 9 > 8"}}}`, failure.ContextOverflow, 0},
		{400, "", `{"error":{"code":"context_length_exceeded","message":"x"}}`, failure.ContextOverflow, 0},
		{500, "", `{"error":"the request exceeds the available context size"}`, failure.ContextOverflow, 0},
		{413, "", ``, failure.ContextOverflow, 0},
		{400, "", "bad \x1b[31m\xff", failure.ModelRejected, 0},
		{404, "", ``, failure.ModelRejected, 0},
		{501, "", ``, failure.ModelRejected, 0},
		{429, "", `[{"error":{"message":"Quota exceeded for metric: input_token_count, limit: 0, model: m. Please retry in 20s."}}]`, failure.ModelNoQuota, 0},
		{429, "", `{"error":{"message":"Rate limit reached. Limit 0.5, Used 1"}}`, failure.ModelRateLimited, 0},
		{429, "", `{"error":{"message":"Request too large for m on tokens per min (TPM): Limit 30000, Requested 50000.","code":"rate_limit_exceeded"}}`, failure.ContextOverflow, 0},
		{400, "", `{"error":{"code":"content_filter","message":"x"}}`, failure.ModelRefused, 0},
		{403, "", `{"error":{"message":"m requires moderation. Your input was flagged"}}`, failure.ModelRefused, 0},
		{403, "", `{"message":"no identity-based policy allows the action"}`, failure.ModelAuth, 0},
	} {
		f := failureOf(t, against(t, config.OpenAIChat, "", func(w http.ResponseWriter, _ *http.Request) {
			if name, value, ok := strings.Cut(c.header, ": "); ok {
				w.Header().Set(name, value)
			}
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		assert.Equal(t, c.reason, f.Reason, "%+v", c)
		assert.Equal(t, c.wait, f.RetryAfter, "%+v", c)
		assert.NotContains(t, f.Message, "\x1b")
	}
}

func TestKeyProblemsNameTheModelAndTheVariableButNeverTheKey(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		text := serve(t, scripted.Steps(scripted.Text("ok")), scripted.RequireKey("right-key")).Config(api) + "    api_key_env: MY_KEY\n"
		t.Setenv("MY_KEY", "")
		_, err := registry(t, text).Settings("default")
		assert.ErrorContains(t, err, `model "default" reads its key from MY_KEY, which is not set; export it`)

		t.Setenv("MY_KEY", "wrong-secret")
		f := failureOf(t, converse(t, registry(t, text), user("go")))
		assert.Equal(t, failure.Fatal, f.Class)
		assert.Regexp(t, `^model "default" .* refused the API key .*check the key in MY_KEY`, f.Message)
		assert.NotContains(t, f.Message, "wrong-secret")

		t.Setenv("MY_KEY", "right-key\n")
		work(t, converse(t, registry(t, text), user("go")), 1)
	})
}

func TestKeyGoesOnlyWhereItWasConfigured(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "ambient")
	t.Setenv("ANTHROPIC_API_KEY", "ambient")
	var seen scripted.Recorder
	server := serve(t, scripted.Steps(scripted.Text("ok")), scripted.Record(&seen))
	eachAPI(t, func(t *testing.T, api string) { work(t, converse(t, registry(t, server.Config(api)), user("go")), 1) })
	for _, r := range seen.Requests() {
		assert.Empty(t, r.Header.Get("Authorization")+r.Header.Get("X-Api-Key")+r.Header.Get("X-Goog-Api-Key"))
	}

	redirect := http.RedirectHandler(server.URL+"/v1/messages", http.StatusTemporaryRedirect)
	f := failureOf(t, against(t, config.AnthropicMessages, "api_key_env: ANTHROPIC_API_KEY", redirect.ServeHTTP))
	assert.Contains(t, f.Message, "redirects")
	assert.Len(t, seen.Requests(), 4)
}

func TestUnreachableServerIsNamed(t *testing.T) {
	server := serve(t, nil)
	server.Close()
	f := failureOf(t, converse(t, registry(t, server.Config(scripted.Chat)), user("go")))
	assert.Equal(t, failure.ModelUnreachable, f.Reason)
	assert.Regexp(t, `^model "default" \(scripted at `+server.URL+`\) is unreachable .*refused.*base_url`, f.Message)
}

func TestSilenceAndCancellingEndTheRequest(t *testing.T) {
	gone := make(chan struct{}, 2)
	stall := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, events(`{"choices":[{"delta":{"content":"a"}}]}`))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		gone <- struct{}{}
	}
	ctx, cancel := context.WithCancel(t.Context())
	_, err := against(t, config.OpenAIChat, "", stall).Ask(ctx, func(string, string) { cancel() })
	assert.ErrorIs(t, err, context.Canceled)
	<-gone

	f := failureOf(t, against(t, config.OpenAIChat, "idle_timeout: 50ms", stall))
	assert.Equal(t, failure.Transient, f.Class)
	assert.Contains(t, f.Message, "sent nothing for 50ms")
}

func TestSessionsShareOneLimitAndItsConnections(t *testing.T) {
	var running, over, connections atomic.Int32
	server := httptest.NewUnstartedServer(scripted.Handler(func(*scripted.Request) scripted.Reply {
		if running.Add(1) > 2 {
			over.Add(1)
		}
		defer running.Add(-1)
		time.Sleep(2 * time.Millisecond)
		return scripted.Text("ok")
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	r := registry(t, "models: {default: {model: m, concurrency: 2, base_url: '"+server.URL+"'}}")
	var wg sync.WaitGroup
	for range 40 {
		c := converse(t, r, user("go"))
		wg.Go(func() {
			_, err := c.Ask(t.Context(), nil)
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	assert.Zero(t, over.Load())
	assert.Less(t, connections.Load(), int32(20))
}

func TestSessionsBackOffTogether(t *testing.T) {
	var asked atomic.Int32
	limitedOnce := func(header, value string) *model.Registry {
		asked.Store(0)
		return registry(t, serve(t, func(*scripted.Request) scripted.Reply {
			if asked.Add(1) == 1 {
				return scripted.HTTPError(http.StatusTooManyRequests, "slow down", header, value)
			}
			return scripted.Text("ok")
		}).Config(scripted.Chat))
	}
	r, start := limitedOnce("Retry-After-Ms", "200"), time.Now()
	assert.Equal(t, failure.ModelRateLimited, failureOf(t, converse(t, r, user("one"))).Reason)
	work(t, converse(t, r, user("two")), 1)
	assert.GreaterOrEqual(t, time.Since(start), 200*time.Millisecond)

	r = limitedOnce("Retry-After", time.Now().Add(10*time.Minute).UTC().Format(http.TimeFormat))
	assert.Equal(t, failure.ModelRateLimited, failureOf(t, converse(t, r, user("one"))).Reason)
	assert.Greater(t, failureOf(t, converse(t, r, user("two"))).RetryAfter, 5*time.Minute)
	assert.EqualValues(t, 1, asked.Load(), "a long pause goes back to the caller without a request")
}

// longConversation has 500 KB of history and a server that only swallows it.
func longConversation(t testing.TB) *model.Conversation {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, events(chatStop, "[DONE]"))
	}))
	t.Cleanup(server.Close)
	c := converse(t, registry(t, "models: {default: {model: m, base_url: '"+server.URL+"'}}"))
	for range 500 {
		c.Append(user(strings.Repeat("a \"line\"\n\t", 100)))
	}
	return c
}

func TestAskingDoesNotCopyTheHistory(t *testing.T) {
	c := longConversation(t)
	// A collection takes the encoding, which the next test covers.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	c.Request()
	const asks = 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range asks {
		_, err := c.Ask(t.Context(), nil)
		require.NoError(t, err)
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, int(after.TotalAlloc-before.TotalAlloc)/asks, len(c.Request())/10)
}

func TestASessionThatWaitsHoldsItsHistoryOnce(t *testing.T) {
	received, answer := make(chan []byte), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hash := sha256.New()
		_, _ = io.Copy(hash, r.Body)
		received <- hash.Sum(nil)
		<-answer
		_, _ = io.WriteString(w, events(chatStop, "[DONE]"))
	}))
	defer server.Close()
	c := converse(t, registry(t, "models: {default: {model: m, base_url: '"+server.URL+"'}}"))
	const size = 8 << 20
	for i := range 1000 {
		c.Append(user(strings.Repeat("a", size/1000+i%7)))
	}
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := live()
	var asking sync.WaitGroup
	asking.Go(func() {
		_, err := c.Ask(t.Context(), nil)
		assert.NoError(t, err)
	})
	sent := <-received
	assert.Eventually(t, func() bool { return live()-before < size/8 }, time.Minute, time.Millisecond)
	close(answer)
	asking.Wait()
	again := sha256.Sum256(c.Request())
	assert.Equal(t, sent, again[:], "it is encoded again to the same bytes")
}

func BenchmarkAskWithLongHistory(b *testing.B) {
	c := longConversation(b)
	b.ReportAllocs()
	for b.Loop() {
		_, err := c.Ask(b.Context(), nil)
		require.NoError(b, err)
	}
}

func BenchmarkEncodingALongHistoryAgain(b *testing.B) {
	c := longConversation(b)
	for b.Loop() {
		b.StopTimer()
		runtime.GC()
		b.StartTimer()
		c.Request()
	}
}
