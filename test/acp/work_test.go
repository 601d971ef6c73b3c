//go:build linux

package acp

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestAnAgentDeliversAVerifiedBranch(t *testing.T) {
	eachAgent(t, func(s site) {
		dir := newRepository(s.T, map[string]string{"answer.txt": "41\n"})
		// Its first try fails the check, so it has to resume its conversation for a second turn.
		script := newScript(func(r *scripted.Request) scripted.Reply {
			if results(r) == 1 && !r.Mentions("Forty-three it is.") {
				return scripted.Text("Forty-three it is.")
			}
			return step(r, s.shell("echo 43 > answer.txt"), s.shell("echo 42 > answer.txt"))
		})
		cli := func(args ...string) string {
			return execute(s.T, dir, append(s.CLIEnv(), agentsPath()), 0, filepath.Join(bin, "pi-harness"), args...)
		}
		output := cli("run", "Follow "+script.tag, "--pipeline", "solo", "--agent", s.name, "--model", s.api, "--accept", "grep -qx 42 answer.txt")
		branch := strings.TrimSpace(execute(s.T, dir, nil, 0, "git", "branch", "--list", "--format=%(refname:short)", "pi-harness/*"))
		require.Equal(s, "42\n", execute(s.T, dir, nil, 0, "git", "show", branch+":answer.txt"), output)

		id := strings.TrimPrefix(branch, "pi-harness/")
		task, events := s.succeeds(id)
		require.True(s, task.GetResult().GetVerified())
		require.Empty(s, events.of("error.raised"), events.String())
		require.Len(s, script.seen(), 4)
		require.Equal(s, []string{"answer.txt"}, events.of("tool.result")[0].GetToolResult().GetFilesChanged())
		require.Contains(s, cli("trace", id), "echo 42 > answer.txt")

		var journaled int64
		for _, event := range events {
			for _, usage := range []*harnessv1.Usage{event.GetModelReply().GetUsage(), event.GetModelSide().GetReply().GetUsage(), event.GetModelIncomplete().GetUsage()} {
				journaled += usage.GetInputTokens()
			}
		}
		require.Positive(s, journaled)
		require.Equal(s, journaled, task.GetUsage().GetInputTokens(), "every request is billed, titles too")
	})
}

func TestAnAgentPlansAndReviews(t *testing.T) {
	eachAgent(t, func(s site) {
		script := newScript(func(r *scripted.Request) scripted.Reply {
			switch {
			case r.Mentions("You are the planner"):
				return step(r, s.shell("cat keep.txt"), s.harness("handoff", scripted.Args{"to": "coder", "spec": "Write a line."}))
			case r.Mentions("You are the reviewer"):
				return step(r, s.harness("verdict", scripted.Args{"approve": true, "comments": "It is right."}))
			}
			return step(r, scripted.Bash("echo planned >> log.txt"))
		})
		id := s.submit(script, &harnessv1.TaskSpec{
			Pipeline: "plan-code-review", Acceptance: []string{"grep -q planned log.txt"},
			Config: fmt.Sprintf("agents: {planner: {runtime: %s, model: %s}, reviewer: {runtime: %[1]s, model: %s}}", s.name, s.api),
		})
		task, events := s.succeeds(id)
		require.True(s, task.GetResult().GetVerified())
		var outcomes []harnessv1.Outcome
		for _, event := range events.of("session.end") {
			outcomes = append(outcomes, event.GetSessionEnd().GetOutcome())
		}
		require.Equal(s, []harnessv1.Outcome{harnessv1.Outcome_OUTCOME_DELEGATED, harnessv1.Outcome_OUTCOME_DONE, harnessv1.Outcome_OUTCOME_APPROVED}, outcomes, events.String())
		require.Len(s, script.seen(), 5, "no request follows a call that ends the turn")
	})
}

func TestACostLimitStopsAnAgentThatNeverSeesTheKey(t *testing.T) {
	eachAgent(t, func(s site) {
		script := newScript(func(r *scripted.Request) scripted.Reply {
			search := fmt.Sprintf("echo step %d; env; cat /proc/*/environ | tr '\\0' '\\n'; grep -Rhs real- $HOME", results(r))
			// Written to a file too, where nothing masks it.
			return s.shell("("+search+") 2>/dev/null | grep -a 'real-\\|pi-harness-\\|^step' | sort -u | tee -a log.txt").Using(20_000, 10)
		})
		id := s.submit(script, &harnessv1.TaskSpec{Limits: &harnessv1.Limits{CostUsd: 0.05}})
		task, events := s.ends(id, harnessv1.TaskState_TASK_STATE_FAILED)
		require.Contains(s, task.GetFailure().GetMessage(), "its limit of $0.05")
		require.Len(s, script.seen(), 3)
		require.InDelta(s, 0.06, task.GetUsage().GetCostUsd(), 0.005)

		var stored []byte
		for _, event := range events {
			encoded, err := proto.Marshal(event)
			require.NoError(s, err)
			save := event.GetCheckpointSave()
			stored = append(append(append(stored, encoded...), s.contents(save.GetSnapshot())...), s.contents(save.GetAgent().GetSnapshot())...)
		}
		require.Contains(s, string(stored), "step 2")
		require.NotContains(s, string(stored), realKey)
		for _, request := range script.seen() {
			require.NotContains(s, string(request.Body), realKey)
		}
	})
}

// contents joins all the files of a snapshot.
func (s site) contents(id string) (all []byte) {
	files, err := snapshot.Diff(s.Context(), s.Client.BlobStore(), "", id)
	require.NoError(s, err)
	var entries []*snapshot.Entry
	for _, file := range files {
		entries = append(entries, file.New)
	}
	require.NoError(s, snapshot.ReadAll(s.Context(), s.Client.BlobStore(), entries, func(_ int, data []byte) error {
		all = append(all, data...)
		return nil
	}))
	return all
}
