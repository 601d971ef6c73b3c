// Package agent tests the built-in agent and its terminal on real processes, with the model scripted.
package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const (
	window   = 32000
	patience = 3 * time.Minute
)

var (
	bin    string
	model  *scripted.Server
	shared *fleet.Fleet
	// scripts maps a tag in a conversation's first message to its test's script.
	scripts sync.Map
	tagged  = regexp.MustCompile(`case-[A-Z0-9]+`)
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
	model, err = scripted.Start(func(r *scripted.Request) scripted.Reply {
		if script, found := scripts.Load(tagged.FindString(r.Brief())); found {
			return script.(scripted.Script)(r)
		}
		return scripted.HTTPError(400, "no script for this conversation")
	}, scripted.ContextWindow(window))
	if err != nil {
		return 0, err
	}
	defer model.Close()
	dir, err := os.MkdirTemp("", "agent")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	shared, err = fleet.Start(context.Background(), fleet.Options{Bin: bin, Dir: dir, Config: configuration()})
	if err != nil {
		return 0, err
	}
	defer shared.Stop()
	return m.Run(), nil
}

// configuration has a model for each protocol, named after it. The default speaks Anthropic's.
func configuration() string {
	text := "models:\n"
	for name, api := range map[string]string{"default": scripted.Messages, scripted.Messages: scripted.Messages, scripted.Chat: scripted.Chat, scripted.Responses: scripted.Responses} {
		text += fmt.Sprintf("  %s: {api: %s, base_url: %q, model: scripted, context_window: %d, max_output_tokens: 2000}\n", name, api, model.BaseURL(api), window)
	}
	return text + `limits: {tokens: 200000000}
policy:
  rules:
    - {when: 'tool == "bash" && args.command.contains("ask-first")', action: ask, reason: this needs a person}
    - {when: 'tool == "read" && args.path.contains("ask-first")', action: ask, reason: this needs a person}
`
}

// site is one test's use of an installation.
type site struct {
	*testing.T
	*fleet.Fleet
}

func ownFleet(t *testing.T, config string, replicas map[string]int) site {
	f, err := fleet.Start(t.Context(), fleet.Options{Bin: bin, Dir: t.TempDir(), Config: config, Replicas: replicas})
	require.NoError(t, err)
	t.Cleanup(f.Stop)
	return site{t, f}
}

// tag returns a word that makes the scripted model answer a conversation with script.
func tag(script scripted.Script) string {
	word := "case-" + rand.Text()[:8]
	scripts.Store(word, script)
	return word
}

func (s site) submit(spec *harnessv1.TaskSpec) string {
	spec.Pipeline = "solo"
	task, err := s.Client.Submit(s.Context(), spec)
	require.NoError(s, err)
	return task.GetId()
}

// watch returns a task's events up to the first that until is true of, or else to its end.
func (s site) watch(id string, until func(*harnessv1.Event) bool) (events journal) {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	silence := time.AfterFunc(patience, cancel)
	defer silence.Stop()
	for item, err := range s.Client.Watch(ctx, id, 0, false) {
		require.NoError(s, err)
		silence.Reset(patience)
		events = append(events, item.GetEvent())
		if until != nil && until(item.GetEvent()) {
			break
		}
	}
	return events
}

// succeeds returns the journal of a task that must succeed.
func (s site) succeeds(id string) journal {
	s.Helper()
	events := s.watch(id, nil)
	end := events[len(events)-1].GetTaskEnd()
	require.NotNil(s, end.GetResult(), "%v", end)
	return events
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

func (j journal) results() (results []*harnessv1.ToolResult) {
	for _, event := range j.of("tool.result") {
		results = append(results, event.GetToolResult())
	}
	return results
}

func write(t *testing.T, dir string, files map[string]string) {
	for path, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, path), []byte(content), 0o700))
	}
}

func read(t *testing.T, dir, path string) string {
	text, err := os.ReadFile(filepath.Join(dir, path))
	require.NoError(t, err)
	return string(text)
}

// execute requires a program's exit status, and returns all that it printed.
func execute(t *testing.T, dir string, env []string, status int, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience) // Clean-ups run commands too.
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

func repository(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	write(t, dir, files)
	execute(t, dir, nil, 0, "sh", "-c", "git init -q -b main && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -q -m start")
	return dir
}
