//go:build sdks

package model_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/scripted"
)

// An sdkCheck returns a command that fails if the request does not fit an SDK's types.
type sdkCheck func(t *testing.T, request []byte) *exec.Cmd

// sdks is the folder into which `make agent-sdks` installs them.
func sdks(t *testing.T) string {
	dir := os.Getenv("PI_HARNESS_SDKS")
	require.NotEmpty(t, dir, "run `make agent-sdks`")
	return dir
}

func inPython(script string, arguments ...string) sdkCheck {
	return func(t *testing.T, request []byte) *exec.Cmd {
		command := exec.CommandContext(t.Context(), filepath.Join(sdks(t), "bin/python"), append([]string{"testdata/" + script}, arguments...)...)
		command.Stdin = bytes.NewReader(request)
		return command
	}
}

// inDeepSeeksTypes compiles the request as TypeScript. DeepSeek has no SDK, but its own agent's adapter declares the wire format.
func inDeepSeeksTypes(t *testing.T, request []byte) *exec.Cmd {
	modules, source := filepath.Join(sdks(t), "node_modules"), filepath.Join(t.TempDir(), "request.ts")
	text := fmt.Sprintf("import type { WireRequest } from %q;\nexport const request: WireRequest = %s;\n",
		filepath.Join(modules, "@deepseek-ai/dsh-llm-deepseek/lib/types/types"), request)
	require.NoError(t, os.WriteFile(source, []byte(text), 0o600))
	return exec.CommandContext(t.Context(), filepath.Join(modules, ".bin/tsc"), "--noEmit", "--strict", "--skipLibCheck", "--lib", "es2022", source)
}

func TestEachDefaultModelsRequestsFitItsSDKsTypes(t *testing.T) {
	for name, c := range map[string]struct {
		key   string
		check sdkCheck
		// api is set where the model is not asked over its default protocol.
		api string
	}{
		"anthropic":  {key: "ANTHROPIC_API_KEY", check: inPython("check_request.py", "anthropic")},
		"openai":     {key: "OPENAI_API_KEY", check: inPython("check_request.py", "openai-responses")},
		"openrouter": {key: "OPENROUTER_API_KEY", check: inPython("check_request.py", "openrouter")},
		"gemini":     {key: "GEMINI_API_KEY", check: inPython("check_gemini.py"), api: config.Gemini},
		"deepseek":   {key: "DEEPSEEK_API_KEY", check: inDeepSeeksTypes},
		"xai":        {key: "XAI_API_KEY", check: inPython("check_xai.py")},
		// These two tell their users to call their chat endpoints with OpenAI's SDK. Google adds one field to it.
		"gemini in OpenAI's SDK": {key: "GEMINI_API_KEY", check: inPython("check_request.py", "openai-chat", "extra_content"), api: config.OpenAIChat},
		"xai in OpenAI's SDK":    {key: "XAI_API_KEY", check: inPython("check_request.py", "openai-chat")},
	} {
		t.Run(name, func(t *testing.T) {
			withoutKeys(t)
			t.Setenv(c.key, "k")
			m := config.Default().Models["default"]
			if c.api != "" {
				m.API = c.api
			}
			// The history comes from the scripted model under the same id, so that its reasoning is sent back.
			reply := scripted.Call("read", scripted.Args{"path": "a"}).And("read", "{").Saying("Looking.")
			if m.API != config.OpenAIChat || name == "deepseek" {
				reply = reply.Thought("Hmm.")
			}
			standIn := strings.Replace(serve(t, scripted.Steps(reply, scripted.Text("Done."))).Config(m.API), "model: scripted", "model: "+m.Model, 1)
			history := append(work(t, converse(t, registry(t, standIn), user("go")), 2, user("go")), user("And this?"))
			history[len(history)-1].Images = append(history[len(history)-1].Images, png)

			var request []byte
			for _, reasoning := range []string{"", "minimal", "medium", "max"} {
				settings := fmt.Sprintf("models: {default: {api: %s, base_url: %q, model: %s, reasoning: %q}}", m.API, m.BaseURL, m.Model, reasoning)
				request = converse(t, registry(t, settings), history...).Request()
				output, err := c.check(t, request).CombinedOutput()
				require.NoError(t, err, "%s\n%s", output, request)
			}
			output, err := c.check(t, bytes.Replace(request, []byte(`"role":"user"`), []byte(`"role":"user","made_up":1`), 1)).CombinedOutput()
			require.Error(t, err, "the check has to be able to fail")
			require.Contains(t, string(output), "made_up")
		})
	}
}
