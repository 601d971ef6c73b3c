package pi

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	piextension "github.com/piharness/pi-harness/clients/pi"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

func TestTheOneProcessServerRunsPiInEveryRole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	server, err := fleet.Start(s.ctx, fleet.Options{Bin: bin, Dir: t.TempDir(), Config: harnessYAML(), Env: environment(), OneProcess: true})
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	s.Client = server.Client

	s.submit(&harnessv1.TaskSpec{Config: "agents: {planner: {runtime: pi}, reviewer: {runtime: pi}}", Acceptance: []string{"test -f a"}}, team{
		"planner": scripted.Steps(
			scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "Lost."}).And("handoff", scripted.Args{"to": "nobody", "spec": "Do it."}),
			scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "Write a.", "context_refs": []string{"1"}}),
		),
		"coder": scripted.Steps(
			scripted.Call("context", scripted.Args{"ref": "planner-1:1"}), scripted.Text("Done, I claim."),
			scripted.Bash("echo first > a"), scripted.Text("Done."),
			scripted.Call("edit", scripted.Args{"path": "a", "oldText": "first", "newText": "second"}), scripted.Text("Done again."),
		),
		"reviewer": func(r *scripted.Request) scripted.Reply {
			switch {
			case r.Step() == 0:
				return scripted.Text("I have doubts.")
			case r.Last().Role == scripted.User:
				return scripted.Call("read", scripted.Args{"path": "a"})
			}
			return scripted.Call("verdict", scripted.Args{"approve": strings.Contains(r.LastResult(), "second"), "comments": "Say second."})
		},
	})
	require.Contains(s, s.succeed(), "\n+second\n")
	for _, agent := range []string{"planner", "coder", "reviewer"} {
		require.Contains(s, s.requests(agent)[0].System, "running inside pi")
	}
	require.Contains(s, s.requests("planner")[1].LastResult(), `there is no agent "nobody"`)
	coder := s.requests("coder")
	require.Len(s, coder, 6)
	require.Contains(s, coder[1].LastResult(), "Lost.")
	require.Contains(s, coder[2].Last().Text, "test -f a")
	require.Contains(s, coder[4].Last().Text, "Say second.")
	require.Contains(s, s.requests("reviewer")[1].Last().Text, "verdict")
}

func TestPiRunsNoToolOfItsOwnAndHoldsNoSecret(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	worker, outside := s.startWorker(), t.TempDir()
	secret := filepath.Join(outside, "secret")
	require.NoError(s, os.WriteFile(secret, []byte("not for agents"), 0o600))
	attempts := scripted.Call("write", scripted.Args{"path": filepath.Join(outside, "written"), "content": "x"}).
		And("read", scripted.Args{"path": secret}).
		And("powershell", scripted.Args{"command": "exit"}).
		And("codemode", scripted.Args{"code": "1"}).
		And("ls", `{"path": `)
	s.submit(&harnessv1.TaskSpec{Pipeline: "solo"}, team{"coder": scripted.Steps(
		attempts, scripted.Bash("echo ask-first"), scripted.Call("decline", scripted.Args{"reason": "Nothing works."}),
	)})
	s.held()
	if runtime.GOOS == "linux" {
		variables, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", s.piProcesses(worker)[0]))
		require.NoError(s, err)
		require.Regexp(s, "^\x00*HOME=[^\x00]*\x00TMPDIR=[^\x00]*\x00$", string(variables))
	}
	s.approve()
	require.Contains(s, s.finish(harnessv1.TaskState_TASK_STATE_FAILED).GetFailure().GetMessage(), "Nothing works.")

	require.NoFileExists(s, filepath.Join(outside, "written"))
	after := s.requests("coder")[1]
	require.False(s, after.Mentions("not for agents"))
	require.True(s, after.Mentions("powershell not found") && after.Mentions("codemode not found"))
	var refused []string
	for _, event := range s.events("tool.result") {
		if result := event.GetToolResult(); result.GetIsError() {
			refused = append(refused, result.GetTool())
		}
	}
	require.Equal(s, []string{"write", "read", "ls"}, refused)
	require.NotContains(s, after.System, "pi-coding-agent")
}

func TestWithoutPiACommandSaysWhatToInstall(t *testing.T) {
	t.Parallel()
	home, repo := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(home, "harness.yaml"), []byte(harnessYAML()), 0o600))
	require.NoError(t, exec.Command("git", "init", "-q", repo).Run())
	for _, args := range [][]string{{"worker", "pi"}, {"run", "Anything.", "--repo", repo}} {
		cmd := exec.Command(filepath.Join(bin, "pi-harness"), args...)
		cmd.Env = append(append(fleet.CleanEnv(), environment()...), "PI_HARNESS_HOME="+home, "PI_HARNESS_PI="+filepath.Join(home, "pi"))
		output, _ := cmd.CombinedOutput()
		require.Equal(t, 2, cmd.ProcessState.ExitCode(), string(output))
		require.Contains(t, string(output), "npm install -g --ignore-scripts @earendil-works/pi-coding-agent@"+piextension.Version)
	}
}

func TestStockPiContinuesAnExportedSession(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startWorker()
	s.submit(&harnessv1.TaskSpec{Acceptance: []string{"test -f a"}}, team{
		"coder": scripted.Steps(scripted.Bash("echo 'naïve\u2028text' | tee a").Saying("Writing."), scripted.Text("Done.")),
		"":      func(*scripted.Request) scripted.Reply { return scripted.Text("Stock Pi went on.") },
	})
	s.succeed()
	dir, settings := t.TempDir(), t.TempDir()
	provider := fmt.Sprintf(`{"providers": {"scripted": {"baseUrl": %q, "api": "openai-completions", "apiKey": %q, "models": [{"id": "scripted"}]}}}`,
		model.BaseURL(scripted.Chat), modelKey)
	require.NoError(s, os.WriteFile(filepath.Join(settings, "models.json"), []byte(provider), 0o600))

	for _, session := range []struct{ flag, result string }{{"", "naïve\u2028text"}, {"planner-1", "Recorded."}} {
		file := filepath.Join(dir, session.flag+"session.jsonl")
		exported := s.execute(dir, s.env, filepath.Join(bin, "pi-harness"), "export", s.id, "--session", session.flag)
		require.NoError(s, os.WriteFile(file, []byte(exported), 0o600))
		output := s.execute(dir, []string{"HOME=" + dir}, nodePath, piPath, "--offline", "--agent-dir", settings, "--model", "scripted/scripted", "--session", file, "-p", "Go on.")
		require.Equal(s, "Stock Pi went on.", strings.TrimSpace(output))

		requests := s.requests("")
		continued := requests[len(requests)-1]
		require.Contains(s, continued.Brief(), s.tag)
		require.Contains(s, continued.LastResult(), session.result)
		require.Equal(s, "Go on.", continued.Last().Text)
	}
}
