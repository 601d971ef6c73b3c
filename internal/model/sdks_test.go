//go:build sdks

package model_test

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/scripted"
)

// PI_HARNESS_SDK_PYTHON names a Python that has the SDKs in testdata/requirements.txt.
func TestEachDefaultModelsRequestsFitItsSDKsTypes(t *testing.T) {
	python := os.Getenv("PI_HARNESS_SDK_PYTHON")
	require.NotEmpty(t, python, "run `make agent-sdks`")
	check := func(sdk string, request []byte, extensions ...string) (string, error) {
		command := exec.CommandContext(t.Context(), python, append([]string{"testdata/check_request.py", sdk}, extensions...)...)
		command.Stdin = bytes.NewReader(request)
		output, err := command.CombinedOutput()
		return string(output), err
	}
	for key, c := range map[string]struct {
		sdk string
		// extensions are the fields that a provider adds to the OpenAI SDK, which it tells its users to use.
		extensions []string
	}{
		"ANTHROPIC_API_KEY":  {"anthropic", nil},
		"OPENAI_API_KEY":     {"openai-responses", nil},
		"OPENROUTER_API_KEY": {"openrouter", nil},
		"GEMINI_API_KEY":     {"openai-chat", []string{"extra_content"}},
		"DEEPSEEK_API_KEY":   {"openai-chat", []string{"reasoning_content"}},
		"XAI_API_KEY":        {"openai-chat", nil},
	} {
		t.Run(key, func(t *testing.T) {
			withoutKeys(t)
			t.Setenv(key, "k")
			m := config.Default().Models["default"]
			// The history comes from the scripted model under the same id, so that its reasoning is sent back.
			reply := scripted.Call("read", scripted.Args{"path": "a"}).And("read", "{").Saying("Looking.")
			if m.API != config.OpenAIChat || key == "DEEPSEEK_API_KEY" {
				reply = reply.Thought("Hmm.")
			}
			standIn := strings.Replace(serve(t, scripted.Steps(reply, scripted.Text("Done."))).Config(m.API), "model: scripted", "model: "+m.Model, 1)
			history := append(work(t, converse(t, registry(t, standIn), user("go")), 2, user("go")), user("And this?"))
			history[len(history)-1].Images = append(history[len(history)-1].Images, png)

			for _, text := range []string{"", "models: {default: {base_url: '" + m.BaseURL + "', model: " + m.Model + ", reasoning: minimal}}"} {
				request := converse(t, registry(t, text), history...).Request()
				output, err := check(c.sdk, request, c.extensions...)
				require.NoError(t, err, "%s\n%s", output, request)

				_, err = check(c.sdk, bytes.Replace(request, []byte(`"role":"user"`), []byte(`"role":"user","made_up":1`), 1), c.extensions...)
				require.Error(t, err, "the check has to be able to fail")
			}
		})
	}
}
