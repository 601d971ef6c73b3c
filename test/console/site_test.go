// Package console tests the web console in a headless browser against a real server. Only the model is scripted.
package console

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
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
	inFirefox   = flag.Bool("firefox", false, "drive Firefox instead of Chromium")
	balanced    = flag.Bool("balanced", false, "reach the console through a proxy that alternates between two gateways")

	theBrowser browser
	site       *fleet.Fleet
	// front is the address at which browsers reach the site.
	front string
	// remotes is the folder of the git repositories that the site may read and push to.
	remotes string
	model   *scripted.Server
	// scripts maps a part of a task's goal to its script.
	scripts sync.Map
)

func TestMain(m *testing.M) {
	flag.Parse()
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
	remotes = filepath.Join(dir, "remotes")
	options := fleet.Options{Bin: bin, Dir: dir, OneProcess: !*balanced, Replicas: map[string]int{"gateway": 2}, Config: siteConfig()}
	if site, err = fleet.Start(context.Background(), options); err != nil {
		return 0, err
	}
	defer site.Stop()
	front = site.Address()
	if *balanced {
		var turn atomic.Int64
		balancer := httptest.NewServer(proxyTo(func() string { return site.Of("gateway")[turn.Add(1)%2].Address }))
		defer balancer.Close()
		front = balancer.Listener.Addr().String()
	}
	var stop func()
	if *inFirefox {
		theBrowser, stop, err = startFirefox(dir)
	} else {
		theBrowser, stop, err = startChromium()
	}
	defer stop()
	if err != nil {
		return 0, err
	}
	return m.Run(), nil
}

func siteConfig() string {
	return model.Config(scripted.Chat) + fmt.Sprintf(`    price: {input: 3, output: 15}
  caching: {api: %s, base_url: %q, model: scripted, price: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}}
  thinking: {api: %s, base_url: %q, model: scripted, price: {input: 2, output: 10}}
git:
  - {url: "file://%s", push: true}
policy:
  rules:
    - {when: 'command.contains("publish")', action: ask, reason: publishing needs a person}
`, scripted.Messages, model.BaseURL(scripted.Messages), scripted.Gemini, model.BaseURL(scripted.Gemini), remotes)
}

func proxyTo(address func() string) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:  func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: address()}) },
		ErrorLog: log.New(io.Discard, "", 0),
	}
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
	return strings.Replace(reply.URL, site.Address(), front, 1)
}

func signedIn(t *testing.T, f *fleet.Fleet, token string) *tab {
	b := newTab(t)
	b.visit(link(t, f, token))
	b.see("h1", "Tasks")
	return b
}

// showing opens a task's page, or the part of it that a path names.
func showing(t *testing.T, id string, path ...string) *tab {
	b := signedIn(t, site, site.Token)
	b.goTo(strings.Join(append([]string{"/tasks", id}, path...), "/"))
	return b
}

// remote makes a repository of these files, and returns it as a source, with a function that runs a script in it.
func remote(t *testing.T, files map[string]string) (*harnessv1.Source, func(script string) string) {
	dir := filepath.Join(remotes, strings.ToLower(rand.Text()[:8]))
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	sh := func(script string) string {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
		return output(t, cmd)
	}
	sh("git init -qb main; git config user.name test; git config user.email test@example.com; git add .; git commit -qm start")
	return &harnessv1.Source{Git: &harnessv1.GitRemote{Url: "file://" + dir, Push: true}}, sh
}

func cancelAtEnd(t *testing.T, id string) {
	t.Cleanup(func() {
		_, _ = site.Client.Tasks.CancelTask(context.Background(), &harnessv1.CancelTaskRequest{Id: id})
	})
}

// taskID is that of the page's task.
func (b *tab) taskID() string {
	b.await(`location.hash.startsWith("#/tasks/")`)
	return eval[string](b, `location.hash.split("/")[2]`)
}
