// Package e2e tests `pi-harness eval` and `pi-harness differential` against the four services as real processes.
// Only the model is scripted.
package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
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
	"github.com/piharness/pi-harness/test/fleet"
)

const patience = 6 * time.Minute

var (
	servers  *fleet.Fleet
	recorder scripted.Recorder
	// scripts maps a tag in a request's first message to its test's script.
	scripts sync.Map
	tagged  = regexp.MustCompile(`case-[A-Z0-9]{26}`)
)

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func run(m *testing.M) (int, error) {
	bin, err := fleet.Build("test")
	if err != nil {
		return 0, err
	}
	model, err := scripted.Start(func(r *scripted.Request) scripted.Reply {
		if script, found := scripts.Load(tagged.FindString(r.Brief())); found {
			return script.(scripted.Script)(r)
		}
		return scripted.HTTPError(400, "no script for this task")
	}, scripted.Record(&recorder))
	if err != nil {
		return 0, err
	}
	defer model.Close()
	dir, err := os.MkdirTemp("", "eval")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	config := model.Config(scripted.Chat) + "    price: {input: 1, output: 5}\n"
	servers, err = fleet.Start(context.Background(), fleet.Options{Bin: bin, Dir: dir, Config: config})
	if err != nil {
		return 0, err
	}
	defer servers.Stop()
	return m.Run(), nil
}

// site is one test's folder and script. A goal that holds its tag is answered by that script.
type site struct {
	*testing.T
	dir, tag string
}

func newSite(t *testing.T, script scripted.Script) *site {
	t.Parallel()
	s := &site{T: t, dir: t.TempDir(), tag: "case-" + rand.Text()}
	scripts.Store(s.tag, script)
	return s
}

// write puts the site's tag in the place of TAG.
func (s *site) write(files map[string]string) {
	for path, text := range files {
		path = filepath.Join(s.dir, path)
		require.NoError(s, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(s, os.WriteFile(path, []byte(strings.ReplaceAll(text, "TAG", s.tag)), 0o644))
	}
}

func (s *site) read(path string) string {
	text, err := os.ReadFile(filepath.Join(s.dir, path))
	require.NoError(s, err)
	return string(text)
}

func (s *site) requests() (requests []*scripted.Request) {
	for _, request := range recorder.Requests() {
		if strings.Contains(request.Brief(), s.tag) {
			requests = append(requests, request)
		}
	}
	return requests
}

type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

func (s *site) start(program string, args ...string) *process {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	s.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, program, args...)}
	p.Dir, p.Stdout, p.Stderr = s.dir, &p.stdout, &p.stderr
	p.Env = append(servers.CLIEnv(), "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
	require.NoError(s, p.Start())
	return p
}

func (s *site) exits(p *process, status int) *process {
	s.Helper()
	if err := p.Wait(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(s, err)
	}
	require.Equal(s, status, p.ProcessState.ExitCode(), p.stdout.String()+p.stderr.String())
	return p
}

func (s *site) startCLI(args ...string) *process {
	return s.start(filepath.Join(servers.Bin, "pi-harness"), args...)
}

func (s *site) cli(status int, args ...string) *process {
	s.Helper()
	p := s.exits(s.startCLI(args...), status)
	s.Log(p.stderr.String() + p.stdout.String())
	return p
}

func (s *site) sh(script string) string {
	s.Helper()
	return s.exits(s.start("bash", "-euo", "pipefail", "-c", script), 0).stdout.String()
}

func (s *site) await(signal <-chan struct{}) {
	s.Helper()
	select {
	case <-signal:
	case <-time.After(patience):
		s.Fatal("the model was never asked")
	}
}

func decode[T any](s *site, text string) (value T) {
	require.NoError(s, json.Unmarshal([]byte(text), &value), text)
	return value
}
