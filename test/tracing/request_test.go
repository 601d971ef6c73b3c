package tracing

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/insight/gather"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

// eventful is a coder whose conversation is rewritten in each way that one can be. It keeps the requests that it answers.
type eventful struct {
	mu       sync.Mutex
	asked    int
	answered []string
}

func (e *eventful) reply(r *scripted.Request) scripted.Reply {
	if r.Agent() != "coder" {
		return scripted.Text("The agent printed some numbers.")
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.asked++
	switch e.asked {
	case 2:
		return scripted.HTTPError(503, "overloaded")
	case 5:
		return scripted.HTTPError(400, "that tool result is not acceptable")
	case 8:
		return scripted.HTTPError(400, "This model's maximum context length is 8000 tokens.")
	}
	e.answered = append(e.answered, string(r.Body))
	if e.asked >= 11 {
		return scripted.Text("Done.")
	}
	return scripted.Bash(fmt.Sprintf(`seq %d 400; printf '你好 <\377>'`, e.asked)).And("ls", "{}").Thought("Thinking it over.").Saying("More numbers.")
}

func (e *eventful) take() (answered []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	answered, e.answered = e.answered, nil
	return answered
}

func TestEveryRequestIsRebuiltByteForByte(t *testing.T) {
	t.Parallel()
	coders, config := map[string]*eventful{}, "models:\n"
	for name, api := range map[string]string{"default": scripted.Chat, "responses": scripted.Responses, "messages": scripted.Messages} {
		coders[name] = &eventful{}
		config += fmt.Sprintf("  %s: {api: %s, base_url: %q, model: scripted, api_key_env: MODEL_KEY}\n", name, api, startModel(t, coders[name].reply).BaseURL(api))
	}
	s := start(t, fleet.Options{Config: config, Adjust: func(_ *fleet.Fleet, p *fleet.Process) {
		// The gateway has no key, and needs none.
		if p.Service == "orchestrator" {
			p.Env = append(p.Env, "MODEL_KEY=key")
		}
	}})
	check := func(id string, firstStep int, received []string) {
		t.Helper()
		require.NotEmpty(t, received)
		for i, want := range received {
			rebuilt, err := s.Client.Tasks.GetModelRequest(t.Context(), &harnessv1.GetModelRequestRequest{Id: id, Step: int32(firstStep + i)})
			require.NoError(t, err)
			require.Equal(t, want, rebuilt.GetBody(), "step %d", firstStep+i)
		}
		last := firstStep + len(received) - 1
		require.Equal(t, received[len(received)-1], s.cli("trace", id, "--request", fmt.Sprint(last)))
		_, err := s.Client.Tasks.GetModelRequest(t.Context(), &harnessv1.GetModelRequestRequest{Id: id, Step: int32(last + 1)})
		require.ErrorContains(t, err, "has no step")
	}

	ids := map[string]string{}
	for name := range coders {
		ids[name] = s.submit(&harnessv1.TaskSpec{Goal: "Count.", Pipeline: "solo", Model: name})
	}
	for name, id := range ids {
		task := s.finish(id, succeeded)
		received := coders[name].take()
		check(id, 1, received)
		for _, rewriting := range []string{"its result is withheld", "replaced by this summary"} {
			require.Contains(t, strings.Join(received, ""), rewriting, name)
		}
		trace, err := gather.Trace(t.Context(), s.Client.Tasks, task)
		require.NoError(t, err)
		require.Len(t, trace.Steps, len(received))
	}

	// A fork changes the model, and keeps its ancestor's cache key.
	fork, err := s.Client.Tasks.ForkTask(t.Context(), &harnessv1.ForkTaskRequest{Id: ids["messages"], Step: 3, Model: "responses", Instruction: "Stop."})
	require.NoError(t, err)
	s.finish(fork.GetId(), succeeded)
	received := coders["responses"].take()
	check(fork.GetId(), 4, received)
	require.Contains(t, received[0], ids["messages"])
}
