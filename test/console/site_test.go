// Package console tests the web console in headless Chromium against a real server. Only the model is scripted.
package console

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const patience = 90 * time.Second

var (
	screenshots = flag.String("screenshots", "", "keep the tour's pictures in this folder")

	browser context.Context
	site    *fleet.Fleet
	model   *scripted.Server
	// scripts maps a part of a task's goal to its script.
	scripts sync.Map
)

func TestMain(m *testing.M) {
	code, err := runAll(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func runAll(m *testing.M) (int, error) {
	bin, err := fleet.Build("test")
	if err != nil {
		return 0, err
	}
	if model, err = scripted.Start(dispatch); err != nil {
		return 0, err
	}
	defer model.Close()
	dir, err := os.MkdirTemp("", "console")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	site, err = fleet.Start(context.Background(), fleet.Options{Bin: bin, Dir: dir, OneProcess: true, Config: model.Config(scripted.Chat) + `    price: {input: 3, output: 15}
policy:
  rules:
    - {when: 'command.contains("publish")', action: ask, reason: publishing needs a person}
`})
	if err != nil {
		return 0, err
	}
	defer site.Stop()
	var stop func()
	browser, stop, err = startBrowser()
	defer stop()
	if err != nil {
		return 0, err
	}
	return m.Run(), nil
}

func dispatch(r *scripted.Request) scripted.Reply {
	for part, script := range scripts.Range {
		if strings.Contains(r.Brief(), part.(string)) {
			return script.(scripted.Script)(r)
		}
	}
	return scripted.HTTPError(400, "no script for this task")
}

// scriptedGoal returns a new goal that the script answers.
func scriptedGoal(text string, script scripted.Script) string {
	tag := "[" + rand.Text()[:8] + "]"
	scripts.Store(tag, script)
	return text + " " + tag
}

func submit(t *testing.T, spec *harnessv1.TaskSpec) string {
	task, err := site.Client.Submit(t.Context(), spec)
	require.NoError(t, err)
	return task.GetId()
}

func finish(t *testing.T, id string) *harnessv1.Task {
	task, err := site.Client.Wait(t.Context(), id)
	require.NoError(t, err)
	return task
}

func command(f *fleet.Fleet, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(f.Bin, "pi-harness"), args...)
	cmd.Env = f.CLIEnv()
	return cmd
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return string(out)
}

func link(t *testing.T, f *fleet.Fleet, token string) string {
	cmd := command(f, "console", "--json")
	cmd.Env = append(cmd.Env, "PI_HARNESS_TOKEN="+token)
	var reply struct{ URL string }
	require.NoError(t, json.Unmarshal([]byte(output(t, cmd)), &reply))
	return reply.URL
}

func signedIn(t *testing.T, f *fleet.Fleet, token string) *tab {
	b := newTab(t)
	b.visit(link(t, f, token))
	b.see("h1", "Tasks")
	return b
}

// taskID is that of the page's task.
func (b *tab) taskID() string {
	b.await(`location.hash.startsWith("#/tasks/")`)
	return eval[string](b, `location.hash.split("/")[2]`)
}
