//go:build recordings

package model_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/failure"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// PI_HARNESS_STREAMS names a folder of response bodies recorded from real providers, and their INDEX.tsv.
func TestRecordingsDecodeAndReplay(t *testing.T) {
	dir := os.Getenv("PI_HARNESS_STREAMS")
	require.NotEmpty(t, dir, "set PI_HARNESS_STREAMS to the folder of recordings")
	index, err := os.ReadFile(filepath.Join(dir, "INDEX.tsv"))
	require.NoError(t, err)
	lines := strings.Split(strings.TrimSpace(string(index)), "\n")
	files, err := filepath.Glob(filepath.Join(dir, "*.sse"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	require.Len(t, lines, len(files)+1)

	// Input, output and cache-read tokens, as worked out from the recordings whose counts are unusual.
	usage := map[string][]int64{
		"chat-xai-usage.sse":            {1, 222, 290},
		"chat-deepseek.sse":             {19, 83, 320},
		"chat-groq-kimi-ids.sse":        {201, 58, 0},
		"messages-compaction-cache.sse": {281, 91, 55096},
	}
	reasons := map[string]string{
		"responses-quota-error.sse": failure.ModelCredit,
		"chat-groq-error.sse":       failure.ModelUnavailable,
		"chat-openrouter-error.sse": failure.ModelRejected,
	}
	for _, line := range lines[1:] {
		row := map[string]string{}
		for i, cell := range strings.Split(line, "\t") {
			row[strings.Split(lines[0], "\t")[i]] = cell
		}
		t.Run(row["file"], func(t *testing.T) {
			body, err := os.ReadFile(filepath.Join(dir, row["file"]))
			require.NoError(t, err)
			c := against(t, row["wire_format"], "", answering(string(body)))
			reply, err := c.Ask(t.Context(), nil)
			if row["expected_end"] == "error" {
				require.Error(t, err)
				if want, ok := reasons[row["file"]]; ok {
					assert.Equal(t, want, failure.Of(err).Reason)
				}
				return
			}
			require.NoError(t, err)

			got := []map[string]any{}
			for _, use := range reply.Message.ToolUses {
				got = append(got, map[string]any{"id": use.Id, "name": use.Name, "arguments": json.RawMessage(use.Arguments)})
			}
			assert.JSONEq(t, row["expected_tool_calls"], jsonOf(t, got))
			assert.Equal(t, len(got) > 0, reply.StopReason == harnessv1.StopReason_STOP_REASON_TOOL_USE)
			if want, ok := usage[row["file"]]; ok {
				assert.Equal(t, want, []int64{reply.Usage.InputTokens, reply.Usage.OutputTokens, reply.Usage.CacheReadTokens})
			}

			c.Append(reply.Message)
			var request any
			require.NoError(t, json.Unmarshal(c.Request(), &request))
			sent := map[string]string{}
			gatherReasoning(request, "", sent)
			received := recordedReasoning(t, string(body))
			t.Logf("%d kinds of reasoning", len(received))
			assert.Equal(t, received, sent)
		})
	}
}

func jsonOf(t *testing.T, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

// recordedReasoning finds a recording's reasoning without the adapters' help.
func recordedReasoning(t *testing.T, body string) map[string]string {
	found := map[string]string{}
	for line := range strings.Lines(body) {
		data, ok := strings.CutPrefix(line, "data:")
		if !ok || strings.Contains(data, "[DONE]") {
			continue
		}
		var event map[string]any
		require.NoError(t, json.Unmarshal([]byte(data), &event))
		// The Responses protocol repeats its items, and only the finished one counts.
		if kind, _ := event["type"].(string); !strings.HasPrefix(kind, "response.") || kind == "response.output_item.done" {
			gatherReasoning(event, "", found)
		}
	}
	return found
}

// gatherReasoning joins, in order, the strings under each key that holds reasoning.
func gatherReasoning(value any, parent string, into map[string]string) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			gatherReasoning(item, parent, into)
		}
	case map[string]any:
		for key, child := range v {
			text, _ := child.(string)
			switch key {
			case "text":
				if parent != "reasoning_details" && parent != "summary" {
					continue
				}
				fallthrough
			case "thinking", "signature", "data", "encrypted_content", "reasoning_content":
				if text != "" {
					into[key] += text
				}
			}
			gatherReasoning(child, key, into)
		}
	}
}
