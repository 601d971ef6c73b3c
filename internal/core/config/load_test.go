package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/yamlfile"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	local  = "models:\n  default:\n    base_url: http://127.0.0.1:8080/v1\n    model: qwen3-coder\n"
	priced = local + "    price: {input: 1, output: 2}\n"
)

func parse(t testing.TB, text string) *config.Config {
	t.Helper()
	c, err := config.Parse("harness.yaml", []byte(text))
	require.NoError(t, err)
	return c
}

func withoutKeys(t *testing.T) {
	for _, name := range config.Default().Variables() {
		t.Setenv(name, "")
	}
}

func TestMistakesNameTheirLineAndTheNextStep(t *testing.T) {
	for text, want := range map[string]string{
		local + "    api_key_evn: K":                                           `harness.yaml line 5: unknown key "api_key_evn" in models.default; did you mean "api_key_env"?`,
		"\nlimts: {}":                                                          `line 2: unknown key "limts"; did you mean "limits"?`,
		"limits:\n  tokens: lots":                                              "line 2: limits.tokens must be a number",
		"limits:\n  tokens: -1":                                                "line 2: limits.tokens must not be negative",
		"limits:\n  cost_usd: .nan":                                            "line 2: limits.cost_usd must be a number",
		"limits:\n  duration: 90":                                              "line 2: limits.duration must be a duration",
		"limits: {}\nlimits: {}":                                               "line 2: limits is given twice",
		"setup: a\n---\nsetup: b":                                              "second YAML document",
		"limits:\n\ttokens: 1":                                                 "not valid YAML (line 2",
		"checks:\n  acceptance: go test":                                       "line 2: checks.acceptance must be a list",
		"checks:\n  acceptance:\n  - ! grep -q TODO x":                         `line 3: checks.acceptance[0] starts with "!"`,
		"checks:\n  acceptance:\n  - !grep -q TODO x":                          `line 3: checks.acceptance[0] starts with "!"`,
		"checks:\n  acceptance: ['']":                                          "empty command",
		"setup: echo ${NO_SUCH_VARIABLE}":                                      "line 1: setup needs the variable NO_SUCH_VARIABLE",
		local + "    api: openai-caht":                                         `line 5: models.default.api is "openai-caht"; did you mean "openai-chat"?`,
		local + "    api_key_env: sk-secret":                                   "name of an environment variable, such as MY_KEY, not its value",
		"models:\n  a:\n    model: m":                                          "line 2: models.a.base_url must be an address",
		local + "agents:\n  coder:\n    model: fastest":                        `line 7: agents.coder.model names the model "fastest"`,
		"agents:\n  coder:\n    tools: [raed]":                                 `did you mean "read"?`,
		"policy:\n  rules:\n  - when: tool ==":                                 "line 3: policy.rules[0].when",
		"pipelines:\n  p:\n    stages:\n    - agent: codr":                     `line 4: pipelines.p.stages[0].agent names the unknown agent "codr"; did you mean "coder"?`,
		"pipelines: {p: {stages: [{agent: coder, id: a, after: [a]}]}}":        "a -> a is a cycle",
		"tools: {t: {command: x, effect: workspace, network: [example.test]}}": "needs `effect: external`",
		"checks: {suite: é, acceptance: [é, &a ! false]}":                      `checks.acceptance[1] starts with "!"`,
		"sla: fast":                              `write it as "95% in 300s"`,
		"setup: caf\xe9":                         "save it as UTF-8",
		"s\x00e\x00":                             "save it as UTF-8",
		"tools: {t: {parameters: &a {x: *a}}}":   "too many values or nests too deeply",
		strings.Repeat("#", yamlfile.MaxBytes+1): "larger than 1 MiB",
	} {
		_, err := config.Parse("harness.yaml", []byte(text))
		assert.ErrorContains(t, err, want, "%.80s", text)
	}
}

func TestFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	text := local + "agents:\n  coder:\n    prompt: |\n      Écris en 中文.\n      Bien.\n"
	variants := []string{"\uFEFF" + text, strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r")}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(variants[1])
		require.NoError(t, err)
		variants = append(variants, wide)
	}
	for _, variant := range variants {
		assert.Equal(t, parse(t, text), parse(t, variant))
	}
}

func TestVariablesFillValuesAndNeverStructure(t *testing.T) {
	value := "x\"\nhooks: [{on: before_tool, command: y}] # ${TOKENS}"
	t.Setenv("ODD", value)
	t.Setenv("TOKENS", "500")
	c := parse(t, "# ${IN_A_COMMENT}\nsetup: ${ODD}\nlimits: {tokens: ${TOKENS}, duration: ${UNSET_A:-7d}}\nchecks: {suite: 'echo $HOME $${HOME}${UNSET_B:-}'}")
	assert.Equal(t, value, c.Setup)
	assert.Empty(t, c.Hooks)
	assert.Equal(t, config.Limits{Tokens: 500, Duration: 7 * 24 * time.Hour, CostUSD: 20, CallsPerTool: 2000}, c.Limits)
	assert.Equal(t, "echo $HOME ${HOME}", c.Checks.Suite)
	assert.Subset(t, c.Variables(), []string{"ODD", "TOKENS", "UNSET_A", "ANTHROPIC_API_KEY"})
}

func TestLoadsWithoutAnyServicesSecrets(t *testing.T) {
	path := filepath.Join(t.TempDir(), "harness.yaml")
	text := "models:\n  default:\n    api: openai-chat\n    base_url: ${UNSET_URL}\n    model: m\n    api_key_env: UNSET_KEY\n" +
		"mcp:\n  docs:\n    command: [x]\n    env:\n      TOKEN: ${UNSET_TOKEN}\n"
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	c, err := config.Load(path)
	require.NoError(t, err)
	assert.Equal(t, filepath.Dir(path), c.Dir)
	assert.Equal(t, "UNSET_URL", c.Models["default"].UnsetVariable)
	assert.Empty(t, c.Models["default"].BaseURL, "an unset address must not fall back to a hosted provider")
}

func TestMergeKeysShareSettings(t *testing.T) {
	c := parse(t, "models:\n  a: &a {base_url: 'http://localhost', model: one}\n  b: {model: two, <<: *a}")
	assert.Equal(t, []string{"http://localhost", "two"}, []string{c.Models["b"].BaseURL, c.Models["b"].Model})
}

func TestUsualKeyIsEnough(t *testing.T) {
	for _, key := range []string{"ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY", "DEEPSEEK_API_KEY", "XAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY"} {
		withoutKeys(t)
		t.Setenv(key, "k")
		c, err := config.Load("")
		require.NoError(t, err)
		m := c.Models["default"]
		assert.Equal(t, key, m.APIKeyEnv)
		require.NotNil(t, m.Price, key)
		assert.False(t, m.Price.Assumed, key)
		assert.True(t, 0 < m.Price.CacheRead && m.Price.CacheRead < m.Price.Input && m.Price.Input <= m.Price.CacheWrite, "%s: %+v", key, m.Price)
	}

	withoutKeys(t)
	t.Setenv("OPENAI_API_KEY", "k")
	t.Setenv("OPENAI_BASE_URL", "http://localhost:1/v1/")
	m := config.Default().Models["default"]
	assert.Equal(t, []string{config.OpenAIResponses, "http://localhost:1/v1"}, []string{m.API, m.BaseURL})
	t.Setenv("OPENAI_MODEL", "qwen3-coder")
	t.Setenv("ANTHROPIC_AUTH_TOKEN", "k")
	m = config.Default().Models["default"]
	assert.Equal(t, []string{config.OpenAIChat, "OPENAI_API_KEY"}, []string{m.API, m.APIKeyEnv})
	assert.Empty(t, parse(t, local).Models["default"].APIKeyEnv)
}

// Any text gives a message or a plan that can be stored, as the operator's file and as a repository's.
func FuzzParse(f *testing.F) {
	f.Add([]byte(priced + "setup: ${A:-b}\ntools: {t: {command: x, parameters: {a: [1, null, true]}}}"))
	f.Add([]byte("agents: {a: &x {tools: [read], answer_schema: {minimum: -1}}, b: {<<: *x}}\npipelines: {p: {stages: [{agent: a, after: []}]}}"))
	f.Add([]byte("\xff\xfes\x00e\x00t\x00u\x00p\x00:\x00"))
	operator := parse(f, priced)
	f.Fuzz(func(t *testing.T, text []byte) {
		check := func(plan *harnessv1.Plan, err error) {
			if err != nil {
				require.True(t, utf8.ValidString(err.Error()))
				return
			}
			_, err = proto.Marshal(plan)
			require.NoError(t, err)
		}
		check(operator.Plan(&harnessv1.TaskSpec{}, string(text)))
		if c, err := config.Parse("f", text); err == nil {
			check(c.Plan(&harnessv1.TaskSpec{}, ""))
		}
	})
}
