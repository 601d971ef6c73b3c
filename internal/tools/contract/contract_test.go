package contract

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/tools/policy"
)

func bash(command string) *policy.Call { return &policy.Call{Tool: "bash", Command: command} }

func TestTheSkeletonIsValidHoweverItIsSaved(t *testing.T) {
	file := filepath.Join(t.TempDir(), "deploy"+Suffix)
	require.NoError(t, os.WriteFile(file, []byte("\ufeff"+Skeleton("deploy")+"\r\n"), 0o600))
	require.NoError(t, Check(file))
	set, err := Load(filepath.Dir(file))
	require.NoError(t, err)
	call := &policy.Call{Tool: "deploy"}
	c := set.Find(call)
	require.Equal(t, "deploy", c.Name)
	require.False(t, c.IsRepeatable(call))
	require.NoError(t, c.Verify(call, Outcome{}))
	require.ErrorContains(t, c.Verify(call, Outcome{ExitCode: 1}), "exit_code == 0 is false")
}

func TestMistakesAreNamed(t *testing.T) {
	const sound = "tool: a\nguarantee: {expression: 'true'}\n"
	for text, want := range map[string]string{
		"":                   "tool is missing",
		"tool: a":            "guarantee.expression is missing",
		sound + "rolback: x": `line 3: unknown key "rolback"; did you mean "rollback"?`,
		sound + "preconditions: {command: ! test -f lock}": `starts with "!"`,
		sound + "rollback: \"'\"":                          "rollback",
		sound + "when: stdout == ''":                       "when",
		sound + "preconditions: {files: [../x]}":           "inside the workspace",
		sound + "preconditions: {tree: same}":              "preconditions.tree",
	} {
		_, err := Parse("a"+Suffix, []byte(text))
		require.ErrorContains(t, err, want, text)
	}
}

func TestPreconditionsSayWhatChanged(t *testing.T) {
	p := Preconditions{Env: []string{"TARGET"}, Files: []string{"app"}, Tree: "unchanged"}
	world := World{Snapshot: "one", Getenv: func(string) string { return "staging" }, Exists: func(string) bool { return true }}
	start := p.Observe(world)
	require.Empty(t, p.Broken(world, start))
	world = World{Snapshot: "two", Getenv: func(string) string { return "live" }, Exists: func(string) bool { return false }}
	require.Equal(t, []string{
		"the variable TARGET has changed since the call started", "the file app is missing", "the tree is two and not one",
	}, p.Broken(world, start))
}

func TestGitPushCoversOnlyALonePushAndRepeatsOnlyAPlainOne(t *testing.T) {
	set, err := Load("")
	require.NoError(t, err)
	for command, repeatable := range map[string]bool{
		"git push": true, "git push -u origin main 2>&1": true, "git push -f origin main": false,
		"git push origin +main": false, "git push origin :old": false, "git push --mirror": false,
	} {
		require.Equal(t, repeatable, set.Find(bash(command)).IsRepeatable(bash(command)), command)
	}
	for _, command := range []string{"git push && ./notify", "git push $REMOTE", "git push -n", "git push --dry-run", "git pull"} {
		require.Nil(t, set.Find(bash(command)), command)
	}
}

func TestGitPushProbeSeesTheRemoteAndDoesNotChangeIt(t *testing.T) {
	set, err := Load("")
	require.NoError(t, err)
	dir := t.TempDir()
	sh := func(script string, args ...string) int {
		cmd := exec.Command("bash", append([]string{"-c", script, "bash"}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
		_ = cmd.Run() // the exit code is the answer
		return cmd.ProcessState.ExitCode()
	}
	probe := func(command string) int { return sh(set.Find(bash(command)).Guarantee.Probe, Words(bash(command))...) }
	const commit = "git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m x"
	require.Zero(t, sh("git init -q -b main . && git init -q --bare remote.git && "+commit))

	const push = "git push -q ./remote.git main"
	require.Equal(t, 1, probe(push))
	require.Equal(t, 1, probe(push), "the probe pushed")
	require.Zero(t, sh(push))
	require.Equal(t, 0, probe(push))
	require.Zero(t, sh(commit))
	require.Equal(t, 1, probe(push))
	require.Equal(t, 2, probe("git push ./missing.git main"))
}
