// Package clients tests the Python package, the Go client, `pi-harness mcp` and `run --ci` from the outside, as their
// users' programs do. Those programs are in programs/. The model is scripted.
package clients

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

var (
	root, bin string
	model     *scripted.Server
	shared    *fleet.Fleet
)

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	root, err = fleet.Root()
	if err != nil {
		return 0, err
	}
	bin, err = fleet.Build("test")
	if err != nil {
		return 0, err
	}
	model, err = scripted.Start(script)
	if err != nil {
		return 0, err
	}
	defer model.Close()
	dir, err := os.MkdirTemp("", "clients")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	shared, err = fleet.Start(context.Background(), fleet.Options{Bin: bin, Dir: dir, Config: harnessYAML(), OneProcess: true})
	if err != nil {
		return 0, err
	}
	defer shared.Stop()
	return m.Run(), nil
}

func harnessYAML() string {
	return model.Config(scripted.Chat) + `
agents:
  stamper: {runtime: elsewhere, prompt: Stamp., writes: true, tools: [read, write]}
pipelines:
  stamp:
    stages: [{agent: stamper}]
policy:
  rules:
    - {when: 'tool == "bash" && args.command.contains("ask-first")', action: ask, reason: this needs a person}
`
}

// script is a coder that runs each "$ COMMAND" line of its goal, and then writes what it was steered to say into `said`.
func script(r *scripted.Request) scripted.Reply {
	var replies []scripted.Reply
	for line := range strings.Lines(r.Brief()) {
		if _, command, found := strings.Cut(line, "$ "); found {
			replies = append(replies, scripted.Bash(strings.TrimSpace(command)))
		}
	}
	if said, steered := strings.CutPrefix(r.LastUser(), "Say "); steered {
		replies = append(replies, scripted.Call("write", scripted.Args{"path": "said", "content": said + "\n"}))
	}
	return scripted.Steps(append(replies, scripted.Text("Scripted\u2028answer."))...)(r)
}

func command(t *testing.T, dir string, env []string, program string, args ...string) *exec.Cmd {
	// The program must be gone before the test binary's own time is up, which would leave it running.
	deadline, limited := t.Deadline()
	if !limited {
		deadline = time.Now().Add(time.Hour)
	}
	ctx, cancel := context.WithDeadline(t.Context(), deadline.Add(-20*time.Second))
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, env, t.Output()
	return cmd
}

func execute(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	output, err := command(t, dir, env, program, args...).Output()
	require.NoError(t, err, string(output))
	return string(output)
}

// need installs one of the project's Python environments, and returns its folder of programs.
func need(t *testing.T, name string) string {
	execute(t, root, nil, "scripts/need-clients", name)
	return filepath.Join(root, ".tools", name, "bin")
}

func program(name string) string { return filepath.Join(root, "test/clients/programs", name) }

// repository makes one whose first commit has what the shell script creates.
func repository(t *testing.T, script string) string {
	dir := t.TempDir()
	execute(t, dir, nil, "sh", "-ec", fmt.Sprintf("git init -q; %s; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm start", script))
	return dir
}

// tenantEnv points a program at the shared server, as the admin of a new tenant.
func tenantEnv(t *testing.T) []string {
	made, err := shared.Client.Access.CreateToken(t.Context(), &harnessv1.CreateTokenRequest{Name: "user", Tenant: strings.ToLower(rand.Text()), Role: "admin"})
	require.NoError(t, err)
	return append(shared.CLIEnv(), "PI_HARNESS_TOKEN="+made.GetSecret())
}
