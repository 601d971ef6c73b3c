package model

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/config"
)

// Whatever a server sends, the result is an error or a reply that can be stored and sent back.
func FuzzStream(f *testing.F) {
	f.Add([]byte("data: {\"choices\":[{\"delta\":{\"content\":\"\xff\\ud83d\",\"reasoning_details\":[{\"type\":\"reasoning.text\",\"text\":\"a\"}],\"tool_calls\":[{\"index\":0,\"function\":{\"name\":\"f\",\"arguments\":\"{\"},\"extra_content\":{}}]},\"finish_reason\":\"stop\"}]}\n\n"))
	f.Add([]byte(`data: {"type":"content_block_start","content_block":{"type":"thinking","signature":"s"}}

data: {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","input":{}}}

data: {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":-1}}

data: {"type":"message_stop"}`))
	f.Add([]byte(`data: {"type":"response.completed","response":{"output":[{"type":"reasoning","encrypted_content":"e"},{"type":"message","content":[{"text":"a"}]}]}}`))
	cfg := &config.Config{Models: map[string]config.Model{}}
	for api := range protocols {
		cfg.Models[api] = config.Model{API: api, BaseURL: "http://localhost", Model: "m"}
	}
	registry := NewRegistry(cfg)
	f.Fuzz(func(t *testing.T, stream []byte) {
		for api, protocol := range protocols {
			decoder := protocol.decoder()
			if readEvents(bytes.NewReader(stream), func(data []byte) (bool, error) { return decoder.event(data, func(string, string) {}) }) != nil {
				continue
			}
			d := decoder.reply()
			if d == nil {
				continue
			}
			settings, err := registry.Settings(api)
			require.NoError(t, err)
			c, err := registry.NewConversation(settings, "", nil, "")
			require.NoError(t, err)
			reply, err := c.finish(d)
			if err != nil {
				continue
			}
			_, err = proto.Marshal(reply)
			require.NoError(t, err)
			c.Append(reply.Message)
			require.True(t, json.Valid(c.Request()), "%s", c.Request())
		}
	})
}
