package workload_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/model"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestOnlyTheWholeWorkCounts(t *testing.T) {
	corpus, err := workload.LoadCorpus()
	require.NoError(t, err)
	// Enough for a history that is longer than the model's buffer.
	const steps = 120
	for name, c := range map[string]struct {
		result  func(step int) string
		dropped bool
		stopAt  int
		want    string
	}{
		"all of it":        {result: func(i int) string { return corpus.Files[i] }, stopAt: steps},
		"another file":     {result: func(i int) string { return corpus.Files[i+1] }, stopAt: steps, want: "wrong result"},
		"part of the file": {result: func(i int) string { return corpus.Files[i][:1000] }, stopAt: steps, want: "wrong result"},
		"no history":       {result: func(i int) string { return corpus.Files[i] }, dropped: true, stopAt: steps, want: "bytes of history"},
		"too few steps":    {result: func(i int) string { return corpus.Files[i] }, stopAt: steps - 1, want: "ended after"},
	} {
		t.Run(name, func(t *testing.T) {
			server, err := workload.StartModel(corpus)
			require.NoError(t, err)
			defer server.Close()
			cfg, err := config.Parse("harness.yaml", []byte("models: {default: {model: scripted, base_url: '"+server.URL()+"'}}"))
			require.NoError(t, err)
			models := model.NewRegistry(cfg)
			defer models.Close()
			settings, err := models.Settings("default")
			require.NoError(t, err)
			begin := func() *model.Conversation {
				conversation, err := models.NewConversation(settings, "", nil, "")
				require.NoError(t, err)
				return conversation
			}

			task, conversation := server.Expect(workload.Script{Kind: workload.Read, Steps: steps}), begin()
			conversation.Append(&harnessv1.Message{Role: harnessv1.Role_ROLE_USER, Text: task.Goal()})
			for step := 0; ; step++ {
				reply, err := conversation.Ask(t.Context(), nil)
				if err != nil || step == c.stopAt {
					break
				}
				require.Equal(t, corpus.Replies[step], reply.Message.Text)
				require.True(t, strings.Contains(reply.Message.ToolUses[0].Arguments, workload.Path(step)))
				if c.dropped {
					conversation = begin()
				}
				conversation.Append(reply.Message, &harnessv1.Message{Role: harnessv1.Role_ROLE_TOOL, ToolUseId: reply.Message.ToolUses[0].Id, Text: c.result(step)})
			}
			if c.want == "" {
				require.NoError(t, task.Check())
				require.Len(t, task.StepTimes(), steps)
			} else {
				require.ErrorContains(t, task.Check(), c.want)
			}
		})
	}
}
