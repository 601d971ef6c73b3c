package cli

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestAMistakeGetsOneMessageAndStartsNoServer(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = taken.Close() }()
	good, misspelt := filepath.Join(t.TempDir(), "good.yaml"), filepath.Join(t.TempDir(), "misspelt.yaml")
	model := "models:\n  default:\n    base_url: http://" + taken.Addr().String() + "/v1\n    model: scripted\n"
	s.write(good, model+"    api_key_env: MY_KEY\n")
	s.write(misspelt, model+"limitz:\n  tokens: 5\n")
	stale := filepath.Join(t.TempDir(), "result.patch")
	s.write(stale, "an earlier run's")
	keyed, remote := s.with("MY_KEY=key"), s.with("PI_HARNESS_SERVER="+taken.Addr().String())

	for _, mistake := range []struct {
		shell shell
		args  []string
		want  string
	}{
		{s, []string{"run", "goal"}, "no model is configured; set ANTHROPIC_API_KEY"},
		{s, []string{"run", "goal", "--config", good}, "MY_KEY"},
		{s, []string{"run", "goal", "--config", misspelt}, "line 5"},
		{s, []string{"run", "goal", "--config", "missing.yaml"}, "pi-harness init"},
		{keyed, []string{"run", "goal", "--config", good, "--pipeline", "sollo"}, "solo"},
		{keyed, []string{"run", "goal", "--config", good, "--repo", t.TempDir()}, "git init"},
		{s, []string{"run", "two", "words"}, "in quotes"},
		{s, []string{"run", " "}, "the goal is empty"},
		{s, []string{"run", "goal", "--push"}, "--push needs --git"},
		{s, []string{"run", "goal", "--acept", "true"}, "pi-harness run --help"},
		{s, []string{"run", "goal", "--ci", "--output", good}, "--output must be a folder"},
		{s, []string{"run", "goal", "--ci", "--output", filepath.Dir(stale)}, "no model is configured"},
		{s, []string{"fork", "id"}, `"step"`},
		{s, []string{"lsit"}, "list"},
		{s, []string{"server", "halt"}, "unknown command"},
		{s, []string{"list", "--state", "done"}, "succeeded"},
		{s, []string{"validate", misspelt}, "line 5"},
		{s, []string{"serve", "--listen", taken.Addr().String()}, "choose another address with --listen"},
		{remote, []string{"list"}, "PI_HARNESS_TOKEN is not"},
		{remote, []string{"run", "goal", "--config", good}, "has its own file"},
	} {
		got := mistake.shell.exits(exitUsage, mistake.args...)
		require.Contains(t, got.stderr, mistake.want)
		require.Len(t, regexp.MustCompile(`(?m)^pi-harness: `).FindAllString(got.stderr, -1), 1, got.stderr)
		require.Empty(t, got.stdout)
	}
	require.Regexp(t, `^:\d+\n$`, s.ok("__complete", "show", ""), "no server, so no ids")
	require.Contains(t, s.exits(exitFailed, "server", "status").stdout, "stopped")
	require.NoDirExists(t, s.home.Path("postgres"))
	require.NoFileExists(t, stale)
}

func TestInitWritesValidFilesAndReplacesNone(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.ok("init")
	s.ok("init", "--repo", ".")
	s.ok("contract", "init", "deploy")
	require.Equal(t, 2, strings.Count(s.ok("validate"), "is valid"))
	s.write(filepath.Join(s.dir, config.RepositoryFile), "pipelines: {our-own: {stages: [{agent: coder}]}}\n")
	require.Contains(t, s.ok("validate"), "our-own")
	require.Contains(t, s.ok("contract", "check"), "deploy.contract.yaml")

	s.write(s.home.ConfigPath(), "# mine\n")
	s.exits(exitUsage, "init")
	text, err := os.ReadFile(s.home.ConfigPath())
	require.NoError(t, err)
	require.Equal(t, "# mine\n", string(text))
}

func TestTheTemplatesExamplesWorkOnceUncommented(t *testing.T) {
	uncomment := func(template string) string {
		return regexp.MustCompile(`(?m)^# ([a-z]+:$|  )`).ReplaceAllString(template, "$1")
	}
	harness, err := config.Parse("the template", []byte(uncomment(operatorTemplate)))
	require.NoError(t, err)
	require.Len(t, harness.Policy.Rules, 1)
	require.Contains(t, uncomment(repositoryTemplate), "\nchecks:\n")
	require.NoError(t, harness.CheckRequest(&harnessv1.TaskSpec{Goal: "goal"}, uncomment(repositoryTemplate)))
}

func TestStepRanges(t *testing.T) {
	for text, want := range map[string][2]int32{"": {0, 0}, "4": {4, 4}, "3-9": {3, 9}, "3-": {3, 0}, "-9": {0, 9}} {
		var request harnessv1.ListEventsRequest
		require.NoError(t, parseSteps(text, &request))
		require.Equal(t, want, [2]int32{request.GetFromStep(), request.GetToStep()})
	}
	for _, text := range []string{"0", "9-3", "a", "1-2-3", "1..3", "99999999999"} {
		require.Error(t, parseSteps(text, &harnessv1.ListEventsRequest{}), text)
	}
}

func TestEveryCommandIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/cli.md")
	require.NoError(t, err)
	for _, command := range rootCommand(&app{}).Commands() {
		require.Contains(t, string(manual), "`"+command.Name())
	}
}
