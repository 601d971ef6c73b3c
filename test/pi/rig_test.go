// Package pi tests `runtime: pi` and `export` with the real Pi, against the four services and a scripted model.
package pi

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const (
	patience = 5 * time.Minute
	modelKey = "scripted-model-key"
)

var (
	bin, nodePath, piPath string
	model                 *scripted.Server
	shared                *fleet.Fleet
	recorder              scripted.Recorder
	// scripts maps the tag in a task's goal to its script.
	scripts sync.Map
	tagged  = regexp.MustCompile(`\[case [A-Z0-9]+\]`)
)

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func run(m *testing.M) (int, error) {
	root, err := fleet.Root()
	if err != nil {
		return 0, err
	}
	if output, err := exec.Command(filepath.Join(root, "scripts/need-clients"), "pi").CombinedOutput(); err != nil {
		return 0, fmt.Errorf("install Pi: %w\n%s", err, output)
	}
	nodePath, piPath = filepath.Join(root, ".tools/node22/bin/node"), filepath.Join(root, "clients/pi/node_modules/.bin/pi")
	bin, err = fleet.Build("test")
	if err != nil {
		return 0, err
	}
	model, err = scripted.Start(dispatch, scripted.Record(&recorder), scripted.RequireKey(modelKey))
	if err != nil {
		return 0, err
	}
	defer model.Close()
	dir, err := os.MkdirTemp("", "pi")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	shared, err = fleet.Start(context.Background(), fleet.Options{Bin: bin, Dir: dir, Config: harnessYAML(), Env: environment()})
	if err != nil {
		return 0, err
	}
	defer shared.Stop()
	return m.Run(), nil
}

func environment() []string {
	return []string{"PI_HARNESS_PI=" + piPath, "PI_HARNESS_NODE=" + nodePath, "MODEL_KEY=" + modelKey}
}

func harnessYAML() string {
	return fmt.Sprintf(`
models:
  default: {api: openai-chat, base_url: %[1]q, model: scripted, api_key_env: MODEL_KEY}
  small: {api: openai-chat, base_url: %[1]q, model: scripted, api_key_env: MODEL_KEY, context_window: 16000, max_output_tokens: 1000}
  claude: {api: anthropic-messages, base_url: %[2]q, model: scripted, api_key_env: MODEL_KEY}
agents:
  coder: {runtime: pi}
policy:
  rules:
    - {when: 'tool == "bash" && args.command.contains("ask-first")', action: ask, reason: this needs a person}
`, model.BaseURL(scripted.Chat), model.BaseURL(scripted.Messages))
}

func dispatch(r *scripted.Request) scripted.Reply {
	script, found := scripts.Load(string(tagged.Find(r.Body)))
	if !found {
		return scripted.HTTPError(400, "no script for this task")
	}
	return script.(scripted.Script)(r)
}

type team = map[string]scripted.Script

// site is one test's tenant, which no other test's worker serves, and its one task.
type site struct {
	*testing.T
	*piharness.Client
	ctx     context.Context
	env     []string
	tag, id string
}

func newSite(t *testing.T) *site {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	tenant := strings.ToLower(rand.Text())
	token := func(role string, agents ...string) string {
		made, err := shared.Client.Access.CreateToken(ctx, &harnessv1.CreateTokenRequest{Name: role, Tenant: tenant, Role: role, Agents: agents})
		require.NoError(t, err)
		return made.GetSecret()
	}
	client, err := piharness.Dial(shared.Address(), token("approver"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return &site{T: t, Client: client, ctx: ctx, env: append(append(shared.CLIEnv(), environment()...), "PI_HARNESS_TOKEN="+token("worker", "*"))}
}

// startWorker runs `pi-harness worker pi`.
func (s *site) startWorker() *fleet.Process {
	// It listens nowhere, so it counts as started when the gateway does.
	worker := &fleet.Process{
		Name: "worker", Address: shared.Address(), LogPath: filepath.Join(s.TempDir(), "log"),
		Args: []string{filepath.Join(bin, "pi-harness"), "worker", "pi"}, Env: append(s.env, "TMPDIR="+s.TempDir()),
	}
	require.NoError(s, worker.Start())
	s.Cleanup(func() {
		worker.Terminate()
		if s.Failed() {
			s.Log(worker.Log())
		}
	})
	return worker
}

// piProcesses returns the ids of the Pi processes that a worker says it started, oldest first.
func (s *site) piProcesses(worker *fleet.Process) (pids []int) {
	for _, match := range regexp.MustCompile(`"msg":"started Pi".*"pid":(\d+)`).FindAllStringSubmatch(worker.Log(), -1) {
		pid, err := strconv.Atoi(match[1])
		require.NoError(s, err)
		pids = append(pids, pid)
	}
	return pids
}

// submit starts a task. A planner hands everything to the coder, and a reviewer approves, unless the team says otherwise.
func (s *site) submit(spec *harnessv1.TaskSpec, agents team) {
	s.tag = "[case " + rand.Text() + "]"
	all := team{
		"planner":  scripted.Steps(scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "Do it."})),
		"reviewer": scripted.Steps(scripted.Call("verdict", scripted.Args{"approve": true})),
	}
	for name, script := range agents {
		all[name] = script
	}
	scripts.Store(s.tag, scripted.ByAgent(all))
	spec.Goal = "Make the change " + s.tag
	task, err := s.Submit(s.ctx, spec)
	require.NoError(s, err)
	s.id = task.GetId()
}

func (s *site) finish(want harnessv1.TaskState) *harnessv1.Task {
	s.Helper()
	task, err := s.Wait(s.ctx, s.id)
	require.NoError(s, err)
	require.Equal(s, want.String(), task.GetState().String(), task.GetFailure().GetMessage())
	return task
}

// succeed returns the result's patch.
func (s *site) succeed() string {
	s.Helper()
	s.finish(harnessv1.TaskState_TASK_STATE_SUCCEEDED)
	diff, err := s.Tasks.GetDiff(s.ctx, &harnessv1.GetDiffRequest{Id: s.id})
	require.NoError(s, err)
	return string(diff.GetPatch())
}

func (s *site) requests(agent string) (requests []*scripted.Request) {
	for _, request := range recorder.From(agent) {
		if bytes.Contains(request.Body, []byte(s.tag)) {
			require.Empty(s, request.Refused)
			requests = append(requests, request)
		}
	}
	return requests
}

func (s *site) events(kind string) (events []*harnessv1.Event) {
	for event, err := range s.Journal(s.ctx, &harnessv1.ListEventsRequest{Id: s.id, Types: []string{kind}}) {
		require.NoError(s, err)
		events = append(events, event)
	}
	return events
}

// held waits until the task holds a call for approval.
func (s *site) held() {
	for item, err := range s.Watch(s.ctx, s.id, 0, false) {
		require.NoError(s, err)
		if waits := item.GetEvent().GetTaskWaits().GetWaits(); len(waits) > 0 && waits[0].GetTool() != "" {
			return
		}
	}
	s.Fatal("the task ended with no call held")
}

func (s *site) approve() {
	_, err := s.Tasks.ApproveTask(s.ctx, &harnessv1.DecideRequest{Id: s.id})
	require.NoError(s, err)
}

func (s *site) execute(dir string, env []string, program string, args ...string) string {
	s.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(s.ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, env, &stderr
	output, err := cmd.Output()
	require.NoError(s, err, stderr.String())
	return string(output)
}
