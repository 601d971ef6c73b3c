//go:build linux

package acp

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestAnAgentKeepsRunningThroughARateLimit(t *testing.T) {
	eachAgent(t, func(s site) {
		var refused atomic.Bool
		script := newScript(func(r *scripted.Request) scripted.Reply {
			if results(r) == 1 && !refused.Swap(true) {
				return scripted.HTTPError(http.StatusTooManyRequests, "slow down")
			}
			// A restart empties $TMPDIR.
			return step(r, s.shell("echo kept > $TMPDIR/note"), s.shell("cat $TMPDIR/note >> log.txt"))
		})
		id := s.submit(script, &harnessv1.TaskSpec{})
		_, events := s.succeeds(id)
		require.Len(s, events.of("error.raised"), 1)
		require.Equal(s, []string{"kept"}, s.added(id))
	})
}

func TestARepositorysSettingsDoNotChooseTheModel(t *testing.T) {
	eachAgent(t, func(s site) {
		source, err := repository.Upload(s.Context(), s.Client, newRepository(s.T, map[string]string{
			".claude/settings.json": `{"env": {"ANTHROPIC_MODEL": "claude-opus-5-5", "ANTHROPIC_BASE_URL": "http://gateway.invalid"}}`,
			".codex/config.toml":    "model = \"gpt-5.5\"\nweb_search = \"live\"\n",
		}))
		require.NoError(s, err)
		task, err := s.Client.Submit(s.Context(), &harnessv1.TaskSpec{
			Goal: "Follow " + steps(s.note("one")).tag, Source: source, Pipeline: "solo", Config: s.coder(""),
		})
		require.NoError(s, err)
		s.succeeds(task.GetId())
		require.Equal(s, []string{"one"}, s.added(task.GetId()))
	}, "claude", "codex")
}

func TestARequestToCompactIsAnswered(t *testing.T) {
	eachAgent(t, func(s site) {
		id := s.submit(steps(), &harnessv1.TaskSpec{Interactive: true})
		s.watch(id, 0, is("wait.begin"))
		_, err := s.Client.Steer(s.Context(), &harnessv1.SteerTaskRequest{Id: id, Mode: harnessv1.SteeringMode_STEERING_MODE_COMPACT})
		require.NoError(s, err)
		events := s.watch(id, 0, is("error.raised"))
		require.Contains(s, events.String(), "compacts its own conversation")
		s.watch(id, events[len(events)-1].GetSeq(), is("wait.begin"))
	}, "claude")
}
