package cli

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
)

// asProgram makes the test binary act as pi-harness, for the tests and for the server that a command starts.
const asProgram = "CLI_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		os.Exit(Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
	os.Exit(m.Run())
}

// shell is a user's shell, with a data folder of its own, in a repository with one commit.
type shell struct {
	*testing.T
	home local.Home
	dir  string
	env  []string
}

type outcome struct {
	status         int
	stdout, stderr string
}

func newShell(t *testing.T) shell {
	root := t.TempDir()
	s := shell{T: t, home: local.Home(filepath.Join(root, "data")), dir: filepath.Join(root, "repo")}
	s.env = []string{
		asProgram + "=1", "PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(root, "home"), local.HomeVariable + "=" + string(s.home),
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.invalid", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.invalid",
		// The race detector otherwise sleeps for a second at each exit.
		"GORACE=atexit_sleep_ms=0",
	}
	t.Cleanup(func() {
		_, err := s.home.Stop(context.Background())
		require.NoError(t, err)
	})
	s.write(filepath.Join(s.dir, "README"), "hello\n")
	s.git("init", "--quiet", "--initial-branch=main")
	s.git("add", ".")
	s.git("commit", "--quiet", "--message=first")
	return s
}

func (s shell) with(variables ...string) shell {
	s.env = append(s.env[:len(s.env):len(s.env)], variables...)
	return s
}

func (s shell) write(path, text string) {
	require.NoError(s, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(s, os.WriteFile(path, []byte(text), 0o600))
}

func (s shell) git(args ...string) string {
	git := exec.Command("git", args...)
	git.Dir, git.Env = s.dir, s.env
	output, err := git.CombinedOutput()
	require.NoError(s, err, "%s", output)
	return string(output)
}

func (s shell) command(args ...string) *exec.Cmd {
	program, err := os.Executable()
	require.NoError(s, err)
	command := exec.CommandContext(s.Context(), program, args...)
	command.Dir, command.Env = s.dir, s.env
	return command
}

// start runs a command in the background. Calling wait gives its outcome.
func (s shell) start(args ...string) (process *os.Process, wait func() outcome) {
	var stdout, stderr bytes.Buffer
	command := s.command(args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	require.NoError(s, command.Start())
	return command.Process, func() outcome {
		_ = command.Wait()
		return outcome{command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	}
}

// exits runs a command that must end with the given status.
func (s shell) exits(status int, args ...string) outcome {
	s.Helper()
	_, wait := s.start(args...)
	got := wait()
	require.Equal(s, status, got.status, "pi-harness %s\n%s%s", strings.Join(args, " "), got.stdout, got.stderr)
	return got
}

// ok runs a command that must succeed, and returns its standard output.
func (s shell) ok(args ...string) string {
	s.Helper()
	return s.exits(0, args...).stdout
}
