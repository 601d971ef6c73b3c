package agent

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

var (
	steps = flag.Int("steps", 100, "the length of the long session")
	kills = flag.Int("kills", 2, "how often its orchestrator is killed in a step")
)

// marathon is the model of a long session. It checks each request against the one before, and kills the asker now and then.
type marathon struct {
	site
	check string

	mu       sync.Mutex
	previous []json.RawMessage
	// summarised is set from a request for a summary until the next step's request.
	summarised                  bool
	summaries, rewrites, killed int
	nextKill                    int
}

func (m *marathon) answer(r *scripted.Request) scripted.Reply {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Agent() == "summariser" {
		m.summarised, m.summaries = true, m.summaries+1
		if m.summaries == 1 {
			m.kill(r)
		}
		return scripted.Text(fmt.Sprint("Summary ", m.summaries))
	}
	done, newest := 0, scripted.Message{}
	for _, message := range r.Messages {
		if message.Role == scripted.Assistant {
			newest = message
			_, _ = fmt.Sscanf(message.Text, "Step %d", &done)
		}
	}
	assert.Contains(m, r.Brief(), m.check, "the contract stays word for word")
	grown := len(r.Items) >= len(m.previous) && slices.EqualFunc(m.previous, r.Items[:len(m.previous)], func(a, b json.RawMessage) bool { return bytes.Equal(a, b) })
	if !grown {
		m.rewrites++
		assert.True(m, m.summarised, "the request after step %d does not begin with the one before", done)
	} else if r.API == scripted.Messages && done > 0 && len(r.Items) > len(m.previous) {
		assert.Equal(m, fmt.Sprint("Thinking of ", done), newest.Thinking)
	}
	m.previous, m.summarised = r.Items, false
	if done >= m.nextKill && done < *steps {
		m.nextKill += *steps / *kills
		m.kill(r)
	}
	step := done + 1
	reply := scripted.Call("read", scripted.Args{"path": "notes", "limit": 100 + step})
	switch {
	case step == 1:
		reply = scripted.Call("write", scripted.Args{"path": "notes", "content": strings.Repeat("Some notes, 还有一些中文。\n", 60)})
	case step > *steps:
		reply = scripted.Reply{}
	case step%10 == 0:
		reply = scripted.Bash(fmt.Sprintf("echo %d >> log", step))
	}
	return reply.Saying(fmt.Sprint("Step ", step)).Thought(fmt.Sprint("Thinking of ", step))
}

// kill kills and restarts the orchestrators in turn, until it has hit the one that made the request.
func (m *marathon) kill(r *scripted.Request) {
	for _, orchestrator := range m.Of("orchestrator") {
		if r.Context.Err() == nil {
			orchestrator.Kill()
			assert.NoError(m, orchestrator.Start())
		}
	}
	m.killed++
}

func TestALongSessionInASmallWindowSurvivesCrashesWithItsPrefixIntact(t *testing.T) {
	t.Parallel()
	s := ownFleet(t, configuration(), map[string]int{"orchestrator": 2})
	for _, api := range []string{scripted.Messages, scripted.Chat, scripted.Responses} {
		t.Run(api, func(t *testing.T) {
			m := &marathon{site: site{t, s.Fleet}, check: fmt.Sprintf("seq 10 10 %d | cmp - log", *steps), nextKill: *steps / *kills / 2}
			events := m.succeeds(m.submit(&harnessv1.TaskSpec{Goal: "Keep a log " + tag(m.answer), Model: api, Acceptance: []string{m.check}}))

			m.mu.Lock()
			defer m.mu.Unlock()
			assert.Empty(t, events.of("error.raised"), "the server refused nothing")
			assert.Len(t, events.of("model.reply"), *steps+1)
			compactions := len(events.of("context.compact"))
			require.Positive(t, compactions)
			assert.Equal(t, compactions, m.rewrites)
			assert.Equal(t, *kills+1, m.killed)
			assert.GreaterOrEqual(t, len(events.of("checkpoint.restore")), m.killed)
			assert.GreaterOrEqual(t, len(events.of("model.incomplete")), 1, "requests that were lost in the crashes are counted")
			assert.LessOrEqual(t, len(events.of("model.incomplete")), len(events.of("checkpoint.restore")))
			t.Logf("%d steps, %d compactions, %d kills, %d takeovers", *steps, compactions, m.killed, len(events.of("checkpoint.restore")))
		})
	}
}
