package executor_test

import (
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/config"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestGitSourcesAreOnlyThoseAllowedAndAPushHappensOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	sh := func(script string) string {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, string(output))
		return strings.TrimSpace(string(output))
	}
	head := sh(`git init -q -b main work; cd work; mkdir .pi-harness; echo 'limits: {}' > .pi-harness/harness.yaml; echo 'module m' > go.mod
		git add .; git -c user.name=t -c user.email=t@example.com commit -qm start
		for to in team/app.git team/frozen.git team-b/app.git other/app.git; do git clone -q --bare . ../$to; done; git rev-parse HEAD`)
	root := "file://" + dir
	r := newRig(t)
	r.config.Git = []config.GitRemote{
		{URL: root + "/team", Push: true}, {URL: root + "/team/frozen.git"}, {URL: root + "/other/", Tenants: []string{"someone-else"}},
	}
	s := r.session(r.executor(), nil)
	inspect := func(path string) (*executorv1.InspectResponse, error) {
		return s.on.Inspect(t.Context(), &executorv1.InspectRequest{
			Caller: s.caller(), Source: &harnessv1.Source{Git: &harnessv1.GitRemote{Url: root + path, Push: true}},
		})
	}
	for _, path := range []string{"/team-b/app.git", "/team/../other/app.git", "/team/%2e%2e/other/app.git", "/other/app.git", "/team/frozen.git", "/team/frozen", "/team/frozen.git/"} {
		_, err := inspect(path)
		require.Equal(t, codes.FailedPrecondition, status.Code(err), path)
		require.ErrorContains(t, err, "harness.yaml")
	}
	found, err := inspect("/team/app.git")
	require.NoError(t, err)
	require.Equal(t, head, found.Commit)
	require.Equal(t, "limits: {}\n", found.RepositoryConfig)
	require.Contains(t, found.TestCommand, "go test")

	s.snapshot = found.Snapshot
	s.ok("write", args{"path": "new", "content": "x"})
	push := func() (*executorv1.PushResponse, error) {
		return s.on.Push(t.Context(), &executorv1.PushRequest{
			Caller: s.caller(), Remote: &harnessv1.GitRemote{Url: root + "/team/app.git", Push: true},
			BaseCommit: head, BaseSnapshot: found.Snapshot, Snapshot: s.snapshot, Message: "Add new",
		})
	}
	sh("mv team/app.git away")
	_, err = push()
	require.Error(t, err)
	sh("mv away team/app.git")
	pushed, err := push()
	require.NoError(t, err)
	require.Equal(t, pushed.Commit, sh("git -C team/app.git rev-parse "+pushed.Branch))

	sh("git -C team/app.git branch -qD " + pushed.Branch)
	s.on = r.executor()
	again, err := push()
	require.NoError(t, err)
	require.Equal(t, pushed.Commit, again.Commit)
	require.Equal(t, "* main", sh("git -C team/app.git branch"))
}

func TestAnInterruptedGitPushIsRepeatedOnlyIfTheRemoteLacksIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	require.NoError(t, exec.Command(git, "init", "-q", "--bare", dir+"/app.git").Run())
	remote := httptest.NewServer(&cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=t"},
	})
	t.Cleanup(remote.Close)
	host := remote.Listener.Addr().String()
	r := newRig(t)
	r.config.Sandbox.Network = []string{host}
	s := r.session(r.executor(), nil)
	s.ok("bash", args{"command": "git init -q && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m x"})

	for _, want := range []string{"allowed this second one", "shows that it took effect"} {
		req := s.request("bash", args{"command": "git push " + remote.URL + "/app.git HEAD:refs/heads/main", "network": host})
		s.interrupt(req)
		result := s.send(req).GetResult()
		require.Contains(t, result.Output, want)
		require.False(t, result.IsError, result.Output)
		require.NotContains(t, result.Output, "could not confirm")
	}
}
