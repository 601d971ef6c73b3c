//go:build linux

// Package acp tests other makers' agents, the real programs, under the harness. Only the model is scripted.
// Each runs in the sandbox, so it has an empty home, a made-up key and nothing but loopback.
package acp

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const patience = 2 * time.Minute

var (
	agentsFlag = flag.String("agents", "claude", "the agents to test, with commas between")
	tierFlag   = flag.String("tier", "auto", "the sandbox's tier")

	bin, tools string
	// realKey is the model's key, which only the orchestrator may know.
	realKey = "real-" + rand.Text()
	model   *scripted.Server
	billing *billingServer
	shared  *fleet.Fleet
)

func TestMain(m *testing.M) {
	flag.Parse()
	code, err := run(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	root, err := fleet.Root()
	if err != nil {
		return 0, err
	}
	tools, err = filepath.EvalSymlinks(filepath.Join(root, ".tools"))
	for _, name := range strings.Split(*agentsFlag, ",") {
		_, missing := os.Stat(filepath.Join(tools, "agents/bin", name))
		err = errors.Join(err, missing)
	}
	if err != nil {
		return 0, fmt.Errorf("run scripts/need-agents: %w", err)
	}
	bin, err = fleet.Build("test")
	if err != nil {
		return 0, err
	}
	model, err = scripted.Start(respond)
	if err != nil {
		return 0, err
	}
	defer model.Close()
	billing = startBilling()
	defer billing.Close()
	dir, err := os.MkdirTemp("", "acp")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	shared, err = fleet.Start(context.Background(), options(dir, "", nil))
	if err != nil {
		return 0, err
	}
	defer shared.Stop()
	return m.Run(), nil
}

func agentsPath() string {
	return "PATH=" + filepath.Join(tools, "agents/bin") + ":" + os.Getenv("PATH")
}

// options has a model for each protocol, named as its provider's are, since the agents adapt to the name.
func options(dir, more string, replicas map[string]int) fleet.Options {
	config := "models:\n"
	for api, name := range modelNames {
		config += fmt.Sprintf("  %s: {api: %[1]s, base_url: %q, model: %s, api_key_env: MODEL_SECRET, context_window: 1000000, price: {input: 1, output: 1}}\n",
			api, model.BaseURL(api), name)
	}
	config += fmt.Sprintf("  default: {api: %s, base_url: %q, model: scripted, price: {input: 1, output: 1}}\n", scripted.Chat, model.BaseURL(scripted.Chat))
	config += fmt.Sprintf(`limits: {tokens: 2000000000, cost_usd: 1000}
mcp: {billing: {url: %q}}
policy:
  rules:
    - {when: 'effect == "external" && args.id.startsWith("ask-")', action: ask, reason: it costs money}
sandbox:
  tier: %s
  read: [%q, %q]
`, billing.URL, *tierFlag, filepath.Join(tools, "agents"), filepath.Join(tools, "node22"))
	return fleet.Options{Bin: bin, Dir: dir, Config: config + more, Replicas: replicas, Env: []string{agentsPath(), "MODEL_SECRET=" + realKey}}
}

// site is one test's use of an installation, with one agent.
type site struct {
	*testing.T
	*fleet.Fleet
	dialect
}

// eachAgent runs a test for each chosen agent, or for those of them that are named.
func eachAgent(t *testing.T, test func(site), only ...string) {
	for _, name := range strings.Split(*agentsFlag, ",") {
		if len(only) == 0 || strings.Contains(strings.Join(only, " "), name) {
			t.Run(name, func(t *testing.T) { test(site{t, shared, dialects[name]}) })
		}
	}
}

// alone gives the test an installation of its own. More settings follow those of the sandbox.
func (s site) alone(more string, replicas map[string]int) site {
	f, err := fleet.Start(s.Context(), options(s.TempDir(), more, replicas))
	require.NoError(s, err)
	s.Cleanup(f.Stop)
	s.Fleet = f
	return s
}

// coder is a request's configuration that makes the agent the coder, with more of the coder's keys.
func (s site) coder(more string) string {
	return fmt.Sprintf("agents: {coder: {runtime: %s, model: %s, %s}}", s.name, s.api, more)
}

// submit starts the agent as a lone coder on a small repository, unless the spec says otherwise.
func (s site) submit(script *script, spec *harnessv1.TaskSpec) string {
	source, err := repository.Upload(s.Context(), s.Client, newRepository(s.T, map[string]string{"log.txt": "", "keep.txt": "kept\n"}))
	require.NoError(s, err)
	spec.Goal, spec.Source = "Follow "+script.tag+".", source
	if spec.Pipeline == "" {
		spec.Pipeline = "solo"
	}
	if spec.Config == "" {
		spec.Config = s.coder("")
	}
	task, err := s.Client.Submit(s.Context(), spec)
	require.NoError(s, err)
	return task.GetId()
}

// watch returns a task's events after a position, up to the first that until is true of, or else to its end.
func (s site) watch(id string, after int64, until func(*harnessv1.Event) bool) (events journal) {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	silence := time.AfterFunc(patience, cancel)
	defer silence.Stop()
	for item, err := range s.Client.Watch(ctx, id, after, false) {
		require.NoError(s, err, "%s", events)
		silence.Reset(patience)
		events = append(events, item.GetEvent())
		if until != nil && until(item.GetEvent()) {
			break
		}
	}
	return events
}

func (s site) ends(id string, state harnessv1.TaskState) (*harnessv1.Task, journal) {
	s.Helper()
	s.watch(id, 0, nil)
	task, err := s.Client.Wait(s.Context(), id)
	require.NoError(s, err)
	events := s.watch(id, 0, nil)
	require.Equal(s, state, task.GetState(), "%v\n%s", task.GetFailure(), events)
	return task, events
}

func (s site) succeeds(id string) (*harnessv1.Task, journal) {
	s.Helper()
	return s.ends(id, harnessv1.TaskState_TASK_STATE_SUCCEEDED)
}

// added returns the lines that a task's result adds, in order.
func (s site) added(id string) (lines []string) {
	var patch strings.Builder
	require.NoError(s, repository.WritePatch(s.Context(), s.Client, &harnessv1.GetDiffRequest{Id: id}, &patch))
	for line := range strings.Lines(patch.String()) {
		if strings.HasPrefix(line, "+") && !strings.HasPrefix(line, "+++") {
			lines = append(lines, strings.TrimSpace(line[1:]))
		}
	}
	return lines
}

type journal []*harnessv1.Event

func (j journal) of(kind string) (some journal) {
	for _, event := range j {
		if event.GetType() == kind {
			some = append(some, event)
		}
	}
	return some
}

func (j journal) String() (text string) {
	for _, event := range j[max(0, len(j)-60):] {
		detail := event.GetErrorRaised().GetFailure().GetMessage() + event.GetToolResult().GetOutput() + event.GetToolCall().GetTool() +
			event.GetModelReply().GetMessage().GetText() + event.GetWaitBegin().GetMessage()
		text += fmt.Sprintf("%s %s %d %.600s\n", event.GetTime().AsTime().Format("04:05.000"), event.GetType(), event.GetStep(), detail)
	}
	return text
}

func is(kind string) func(*harnessv1.Event) bool {
	return func(event *harnessv1.Event) bool { return event.GetType() == kind }
}

// execute requires a program's exit status, and returns all that it printed.
func execute(t *testing.T, dir string, env []string, status int, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env = dir, env
	output, err := command.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	require.Equal(t, status, command.ProcessState.ExitCode(), "%s", output)
	return string(output)
}

func newRepository(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	execute(t, dir, nil, 0, "sh", "-c", "git init -q -b main && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -q -m start")
	return dir
}
