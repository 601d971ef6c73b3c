// Package e2e tests the product as its users meet it: real processes, Postgres, NATS, sandboxes and git, with only the
// model scripted. Each test runs against the one-process server and against the four binaries.
package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const (
	succeeded = harnessv1.TaskState_TASK_STATE_SUCCEEDED
	failed    = harnessv1.TaskState_TASK_STATE_FAILED
	cancelled = harnessv1.TaskState_TASK_STATE_CANCELLED
	paused    = harnessv1.TaskState_TASK_STATE_PAUSED
	waiting   = harnessv1.TaskState_TASK_STATE_WAITING

	patience = 4 * time.Minute
)

var (
	bin      string
	model    *scripted.Server
	recorder scripted.Recorder
	// scripts maps a tag in a task's goal to its test's script.
	scripts sync.Map
	tagged  = regexp.MustCompile(`\[case [A-Z0-9]+\]`)
	shared  = map[string]*fleet.Fleet{}
	modes   = []string{"one process", "four services"}
)

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	bin, err = fleet.Build("test")
	if err != nil {
		return 0, err
	}
	model, err = scripted.Start(dispatch, scripted.Record(&recorder))
	if err != nil {
		return 0, err
	}
	defer model.Close()
	for _, mode := range modes {
		dir, err := os.MkdirTemp("", "e2e")
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(dir)
		shared[mode], err = fleet.Start(context.Background(), options(mode, dir, sharedConfig()))
		if err != nil {
			return 0, err
		}
		defer shared[mode].Stop()
	}
	return m.Run(), nil
}

func options(mode, dir, config string) fleet.Options {
	return fleet.Options{Bin: bin, Dir: dir, Config: config, OneProcess: mode == modes[0], Replicas: map[string]int{"executor": 2}}
}

func sharedConfig() string {
	return model.Config(scripted.Chat) + fmt.Sprintf(`    price: {input: 1, output: 1}
  claude: {api: anthropic-messages, base_url: %q, model: scripted}
agents:
  remote: {runtime: elsewhere, prompt: Work., writes: true, tools: [read, write, bash]}
  nobody: {runtime: elsewhere, writes: true, tools: [read]}
  formatter: {runtime: go, writes: true, tools: [bash]}
pipelines:
  format:
    stages: [{agent: formatter}]
  outsourced:
    stages: [{agent: remote}, {agent: reviewer}]
  unserved:
    stages: [{agent: nobody, timeout: 2s}]
policy:
  rules:
    - {when: 'tool == "bash" && args.command.contains("ask-first")', action: ask, reason: this needs a person}
`, model.BaseURL(scripted.Messages))
}

func dispatch(r *scripted.Request) scripted.Reply {
	script, found := scripts.Load(tagged.FindString(r.Brief()))
	if !found {
		return scripted.HTTPError(400, "no script for this task")
	}
	return script.(scripted.Script)(r)
}

// site is one test's use of an installation.
type site struct {
	*testing.T
	*fleet.Fleet
	tag string
}

func inBothModes(t *testing.T, test func(*site)) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) { test(use(t, shared[mode])) })
	}
}

// ownFleet starts an installation that the test may break.
func ownFleet(t *testing.T, mode, config string) *site {
	f, err := fleet.Start(t.Context(), options(mode, t.TempDir(), config))
	require.NoError(t, err)
	t.Cleanup(f.Stop)
	return use(t, f)
}

func use(t *testing.T, f *fleet.Fleet) *site {
	t.Cleanup(func() {
		if t.Failed() && testing.Verbose() {
			t.Log(f.Logs())
		}
	})
	return &site{T: t, Fleet: f}
}

type team = map[string]scripted.Script

// goal returns a goal that the scripted model answers with these agents. A planner hands everything to one coder,
// and a reviewer approves, unless the test says otherwise.
func (s *site) goal(agents team) string {
	s.tag = "[case " + rand.Text() + "]"
	all := team{
		"planner":  scripted.Steps(scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "Do it."}), scripted.Text("I have no other plan.")),
		"reviewer": scripted.Steps(scripted.Call("verdict", scripted.Args{"approve": true})),
	}
	for name, script := range agents {
		all[name] = script
	}
	scripts.Store(s.tag, scripted.ByAgent(all))
	return "Make the change " + s.tag
}

// coding is a goal whose coder runs each command and then finishes.
func (s *site) coding(commands ...string) string {
	var replies []scripted.Reply
	for _, command := range commands {
		replies = append(replies, scripted.Bash(command))
	}
	return s.goal(team{"coder": scripted.Steps(append(replies, scripted.Text("Done."))...)})
}

// requests returns what the newest goal's agent has asked of the model.
func (s *site) requests(agent string) (requests []*scripted.Request) {
	for _, request := range recorder.From(agent) {
		if strings.Contains(request.Brief(), s.tag) {
			requests = append(requests, request)
		}
	}
	return requests
}

func (s *site) ctx() context.Context {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	s.Cleanup(cancel)
	return ctx
}

func (s *site) submit(spec *harnessv1.TaskSpec) string {
	task, err := s.Client.Submit(s.ctx(), spec)
	require.NoError(s, err)
	return task.GetId()
}

func (s *site) finish(id string, want harnessv1.TaskState) *harnessv1.Task {
	s.Helper()
	task, err := s.Client.Wait(s.ctx(), id)
	require.NoError(s, err)
	require.Equal(s, want.String(), task.GetState().String(), task.GetFailure().GetMessage())
	return task
}

func (s *site) reach(id string, want harnessv1.TaskState) (task *harnessv1.Task) {
	s.Helper()
	require.Eventually(s, func() bool {
		task, _ = s.Client.Tasks.GetTask(s.Context(), &harnessv1.GetTaskRequest{Id: id})
		return task.GetState() == want
	}, patience, 20*time.Millisecond)
	return task
}

// events returns a finished task's journal.
func (s *site) events(id string) (events []*harnessv1.Event) {
	for item, err := range s.Client.Watch(s.ctx(), id, 0, false) {
		require.NoError(s, err)
		events = append(events, item.GetEvent())
	}
	return events
}

func (s *site) patch(id string) string {
	diff, err := s.Client.Tasks.GetDiff(s.ctx(), &harnessv1.GetDiffRequest{Id: id})
	require.NoError(s, err)
	return string(diff.GetPatch())
}

type outcome struct {
	stdout, all string
	status      int
}

func execute(t *testing.T, dir string, env []string, program string, args ...string) outcome {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience) // Clean-ups run commands too.
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, env, &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return outcome{stdout: stdout.String(), all: stdout.String() + stderr.String(), status: cmd.ProcessState.ExitCode()}
}

// cli runs pi-harness in a folder and requires its exit status.
// notVerified is the exit status of a run that delivers work with no proof.
const notVerified = 4

func (s *site) cli(dir string, status int, args ...string) outcome {
	s.Helper()
	result := execute(s.T, dir, s.CLIEnv(), filepath.Join(bin, "pi-harness"), args...)
	require.Equal(s, status, result.status, result.all)
	return result
}

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	env := append(fleet.CleanEnv(), "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
	result := execute(t, dir, env, "bash", "-euo", "pipefail", "-c", script)
	require.Zero(t, result.status, result.all)
	return result.stdout
}

// repository makes one with these files in its first commit.
func repository(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for path, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, path), []byte(content), 0o644))
	}
	sh(t, dir, "git init -q -b main && git add -A && git commit -q --allow-empty -m start")
	return dir
}

func resultBranch(t *testing.T, dir string) string {
	return strings.TrimSpace(sh(t, dir, "git for-each-ref --format='%(refname:short)' refs/heads/pi-harness/"))
}

// running counts the processes whose command line is exactly this.
func running(t *testing.T, commandLine string) int {
	count := 0
	for line := range strings.Lines(sh(t, "", "ps -A -o args=")) {
		if strings.TrimSpace(line) == commandLine {
			count++
		}
	}
	return count
}

// uniqueSleep returns a long sleep that no other process on the machine is likely to be running.
func uniqueSleep(seconds int) string {
	return fmt.Sprintf("sleep %d.%09d", seconds, time.Now().Nanosecond()/1000)
}
