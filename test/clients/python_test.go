package clients

import (
	"bufio"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	piharness "github.com/piharness/pi-harness/clients/go"
	gitrepo "github.com/piharness/pi-harness/clients/go/repository"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

func TestThePythonPackageInACleanEnvironment(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	execute(t, dir, nil, "python3", "-m", "venv", "venv")
	python := filepath.Join(dir, "venv/bin/python")
	execute(t, dir, nil, python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile", filepath.Join(root, "clients/python"))

	t.Run("runs a task and resumes its stream across a gateway restart", func(t *testing.T) {
		t.Parallel()
		f, err := fleet.Start(t.Context(), fleet.Options{Bin: bin, Dir: t.TempDir(), Config: harnessYAML(), Replicas: map[string]int{"gateway": 2}})
		require.NoError(t, err)
		t.Cleanup(f.Stop)
		repo := repository(t, `echo .env > .gitignore; echo key > .env; mkdir -p 'a b/é' a; echo deep > 'a b/é/f'; echo x > a/x; touch empty gone
			printf '#!/bin/sh\n' > run; chmod +x run; ln -s run link; seq 700000 > large`)
		execute(t, repo, nil, "sh", "-ec", "rm gone; echo new > untracked; echo key > prod.env")

		user := command(t, dir, f.CLIEnv(), python, "-I", program("follow_a_task.py"), repo)
		output, err := user.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, user.Start())
		lines := bufio.NewScanner(output)
		require.True(t, lines.Scan(), "the program prints its task's id once the first call is held")
		id := lines.Text()

		// The task moves on through another gateway while the program's is dead.
		gateways := f.Of("gateway")
		gateways[0].Kill()
		other, err := piharness.Dial(gateways[1].Address, f.Token)
		require.NoError(t, err)
		defer other.Close()
		_, err = other.Tasks.ApproveTask(t.Context(), &harnessv1.DecideRequest{Id: id})
		require.NoError(t, err)
		for item, err := range other.Watch(t.Context(), id, 0, false) {
			require.NoError(t, err)
			if item.GetEvent().GetToolResult() != nil {
				break
			}
		}
		require.NoError(t, gateways[0].Start())
		require.NoError(t, user.Wait())
		require.Equal(t, "one\ntwo\nblue\n", execute(t, repo, nil, "cat", "log", "said"))

		// The result's branch grows from the checkout's commit, by way of the uncommitted work.
		task, err := other.Wait(t.Context(), id)
		require.NoError(t, err)
		branch, err := gitrepo.Fetch(t.Context(), other, task, repo)
		require.NoError(t, err)
		require.Equal(t, execute(t, repo, nil, "git", "rev-parse", "HEAD"), execute(t, repo, nil, "git", "rev-parse", branch+"~2"))
		require.Equal(t, "D\tgone\nA\tuntracked\n", execute(t, repo, nil, "git", "diff", "--name-status", "HEAD", branch+"~1"))
	})

	t.Run("continues and syncs a task", func(t *testing.T) {
		t.Parallel()
		env := append(shared.CLIEnv(), "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
		execute(t, dir, env, python, "-I", program("follow_up.py"), repository(t, "echo start > log"))
	})

	t.Run("withholds the same files of credentials as the Go client", func(t *testing.T) {
		t.Parallel()
		repo := repository(t, "echo A=1 > ci.env; echo B=2 > old.env")
		execute(t, repo, nil, "sh", "-ec", `git mv old.env moved.env; mkdir deep; echo C=3 | tee .env .env.example env.py deep/ID_RSA.bak staged.env meant.env
			git add staged.env; git add -N meant.env; echo //npm.example.com/:_authToken=made-up > .npmrc
			echo '{"auths": {"example.com": {"auth": "made-up"}}}' > config.json
			printf -- '-----BEGIN %s KEY-----\n%s\n' PRIVATE "$(seq 100 | base64)" > deploy.txt`)
		output := execute(t, dir, shared.CLIEnv(), python, "-I", "-W", "ignore", "-c",
			"import sys, pi_harness; print(*sorted(pi_harness.Client().upload(sys.argv[1]).checkout.uncommitted))", repo)
		require.Equal(t, ".env.example env.py moved.env old.env\n", output)
		source, err := gitrepo.Upload(t.Context(), shared.Client, repo)
		require.NoError(t, err)
		require.ElementsMatch(t, strings.Fields(output), source.GetCheckout().GetUncommitted())
	})

	t.Run("acts as a worker", func(t *testing.T) {
		t.Parallel()
		execute(t, dir, tenantEnv(t), python, "-I", program("be_a_worker.py"))
	})
}

func TestTheOfficialPythonMCPClientDrivesATaskToItsEnd(t *testing.T) {
	t.Parallel()
	repo := repository(t, "echo start > log")
	branch := execute(t, repo, shared.CLIEnv(), filepath.Join(need(t, "python"), "python"), program("drive_over_mcp.py"), filepath.Join(bin, "pi-harness"))
	require.Equal(t, "start\nmore\ngreen\n", execute(t, repo, nil, "git", "show", branch+":log", branch+":said"))
	require.Empty(t, execute(t, repo, nil, "git", "status", "--porcelain"))
}
