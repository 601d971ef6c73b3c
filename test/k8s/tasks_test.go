//go:build k8s

package k8s

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	repository       = "http://fixture:8080/git/sample.git"
	fetchFromFixture = "curl -s -m 20 -o /dev/null -w '%{http_code}' http://fixture:8080/effects"
)

// goalToRun has the scripted coder run one script.
func goalToRun(name, script string) string { return fmt.Sprintf("[%s run `%s`]", name, script) }

func pushedSource() *harnessv1.Source {
	return &harnessv1.Source{Git: &harnessv1.GitRemote{Url: repository, Push: true}}
}

// finish waits for a task, which has to succeed with its checks passed.
func (in *installation) finish(t *testing.T, id string) *harnessv1.Task {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	task, err := in.Wait(ctx, id)
	if err != nil {
		task, _ = in.Tasks.GetTask(t.Context(), &harnessv1.GetTaskRequest{Id: id})
	}
	require.Equal(t, harnessv1.TaskState_TASK_STATE_SUCCEEDED, task.GetState(), "%v\n%v", err, task)
	require.True(t, task.GetResult().GetVerified())
	return task
}

func (in *installation) complete(t *testing.T, spec *harnessv1.TaskSpec) *harnessv1.Task {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	task, err := in.Submit(ctx, spec)
	require.NoError(t, err)
	return in.finish(t, task.GetId())
}

func (in *installation) events(t *testing.T, id string) (events []*harnessv1.Event) {
	for item, err := range in.Watch(t.Context(), id, 0, false) {
		require.NoError(t, err)
		events = append(events, item.GetEvent())
	}
	return events
}

// output returns what a script prints when a coder of that pool runs it.
func (in *installation) output(t *testing.T, pool, script string) string {
	task := in.complete(t, &harnessv1.TaskSpec{Goal: goalToRun("output", "touch done; "+script), Pipeline: "solo", Pool: pool, Acceptance: []string{"test -e done"}})
	for _, event := range in.events(t, task.GetId()) {
		if result := event.GetToolResult(); result != nil {
			return strings.TrimSpace(result.GetOutput())
		}
	}
	require.FailNow(t, "the task called no tool")
	return ""
}

// traceOf waits until Jaeger has spans of all four services and all three agents, each with its parent.
func traceOf(t *testing.T, task *harnessv1.Task) (text string) {
	jaeger := pods(t, "jaeger")[0]
	var found struct {
		Data []struct {
			Spans []struct {
				SpanID, OperationName, ProcessID string
				References                       []struct{ SpanID string }
			}
			Processes map[string]struct{ ServiceName string }
		}
	}
	eventually(t, func(c *assert.CollectT) {
		before := text
		text = fromPod(c, jaeger, "16686", "/api/traces/"+task.GetTraceId())
		require.Len(c, text, len(before), "spans are still arriving")
		require.NoError(c, json.Unmarshal([]byte(text), &found))
		require.Len(c, found.Data, 1)
		seen := map[string]bool{}
		for _, span := range found.Data[0].Spans {
			service := strings.TrimPrefix(found.Data[0].Processes[span.ProcessID].ServiceName, "pi-harness-")
			seen[service], seen[span.OperationName], seen[span.SpanID] = true, true, true
		}
		for _, want := range append([]string{"invoke_agent planner", "invoke_agent coder", "invoke_agent reviewer"}, services...) {
			assert.Contains(c, seen, want)
		}
		for _, span := range found.Data[0].Spans {
			for _, parent := range span.References {
				assert.True(c, seen[parent.SpanID], "%s has no parent", span.OperationName)
			}
		}
	})
	t.Logf("Jaeger has %d spans of the task", len(found.Data[0].Spans))
	return text
}

func (in *installation) testREST(t *testing.T) {
	body, err := json.Marshal(map[string]any{"goal": goalToRun("rest", "echo hello > greeting"), "acceptance": []string{"grep -x hello greeting"}})
	require.NoError(t, err)
	var created struct{ ID string }
	require.NoError(t, json.Unmarshal(request(t.Context(), t, "POST", gatewayURL+"/v1/tasks", in.token, string(body)), &created))
	traceOf(t, in.finish(t, created.ID))

	diff, err := in.Tasks.GetDiff(t.Context(), &harnessv1.GetDiffRequest{Id: created.ID})
	require.NoError(t, err)
	assert.Contains(t, string(diff.GetPatch()), "\n+hello\n")
}

func git(t *testing.T, dir string, args ...string) string {
	return run(t, exec.Command("git", append([]string{"-C", dir, "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "credential.helper="}, args...)...))
}

func (in *installation) testCLI(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/greeting", []byte("hello\n"), 0o644))
	git(t, dir, "init", "-q")
	git(t, dir, "add", ".")
	git(t, dir, "commit", "-qm", "Start")

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cli := exec.CommandContext(ctx, built+"/pi-harness", "run", goalToRun("cli", "echo world >> greeting"), "--repo", dir, "--accept", "grep -x world greeting")
	cli.Env = append(os.Environ(), "PI_HARNESS_SERVER="+gatewayURL, "PI_HARNESS_TOKEN="+in.token, "PI_HARNESS_HOME="+t.TempDir())
	run(t, cli)

	branch := git(t, dir, "branch", "--list", "pi-harness/*")
	assert.Equal(t, "hello\nworld", git(t, dir, "show", branch+":greeting"))
	traceOf(t, in.finish(t, strings.TrimPrefix(branch, "pi-harness/")))
}

func (in *installation) testGit(t *testing.T) {
	// The coder writes down everything in its own workspace and environment that could hold a git password.
	// The address of the package proxy has a token in it, for which the result would be refused.
	const look = "{ echo looked-around; env; git config --list; git remote -v; cat .git/config .git/FETCH_HEAD; } 2>&1 | sed 's/@127/ at 127/' | tee found.txt"
	task := in.complete(t, &harnessv1.TaskSpec{Goal: goalToRun("git", look), Source: pushedSource(), Acceptance: []string{"test -s README.md -a -s found.txt"}})

	address, err := url.Parse(fixtureURL + "/git/sample.git")
	require.NoError(t, err)
	address.User = url.UserPassword("harness", "wrong")
	require.Error(t, exec.Command("git", "-c", "credential.helper=", "ls-remote", address.String()).Run(), "the server should want the password")
	address.User = url.UserPassword("harness", in.gitPassword)
	clone := t.TempDir()
	git(t, clone, "clone", "-q", "--branch", "pi-harness/"+task.GetId(), address.String(), ".")
	assert.Equal(t, task.GetResult().GetVerification().GetGitTree(), git(t, clone, "rev-parse", "HEAD^{tree}"))
	assert.Equal(t, git(t, clone, "rev-parse", "origin/main"), git(t, clone, "rev-parse", "HEAD^"))

	var journal, files strings.Builder
	for _, event := range in.events(t, task.GetId()) {
		journal.WriteString(protojson.Format(event))
		if saved := event.GetCheckpointSave(); saved != nil {
			files.WriteString(in.everyFile(t, saved.GetSnapshot()))
		}
	}
	// Each place comes with some text that shows that the search looked at the right thing.
	for _, place := range []struct{ name, text, landmark string }{
		{"the model's requests", string(fromFixture(t, "/requests/git")), "PATH="},
		{"the journal", journal.String(), "PATH="},
		{"the snapshots", files.String(), "PATH="},
		{"the pushed branch", git(t, clone, "log", "--patch"), "PATH="},
		{"the trace", traceOf(t, task), task.GetId()},
		{"the logs", kubectl(t, "logs", "--selector", "app.kubernetes.io/part-of=pi-harness", "--tail", "-1"), `"service":"executor"`},
	} {
		assert.Contains(t, place.text, place.landmark, place.name)
		for _, hidden := range []string{in.gitPassword, base64.StdEncoding.EncodeToString([]byte("harness:" + in.gitPassword)), secret(t, "executor-credential", "credential")} {
			assert.NotContains(t, place.text, hidden, place.name)
		}
	}
	// Masking would hide a password that the command had been given, so ask the command for the variable's length.
	assert.Equal(t, "0 0", in.output(t, "", `echo ${#GIT_PASSWORD} ${#GIT_CONFIG_VALUE_0}`))
	assert.Regexp(t, "^000", in.output(t, "", fetchFromFixture), "commands should have no way to the git server")
}

func (in *installation) everyFile(t *testing.T, id string) string {
	dir := t.TempDir()
	require.NoError(t, snapshot.Restore(t.Context(), in.BlobStore(), dir, "", id, snapshot.Options{}))
	var all []byte
	require.NoError(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(name)
		all = append(all, content...)
		return err
	}))
	return string(all)
}

func (in *installation) testPools(t *testing.T) {
	const which = "for tool in go node; do command -v $tool > /dev/null && echo has $tool; done; echo end; "
	assert.Equal(t, "end", in.output(t, "", which))
	assert.Equal(t, "has go\nend\n42", in.output(t, "go", which+"echo 'package main; func main() { println(6 * 7) }' > main.go; go run main.go"))
	assert.Equal(t, "has node\nend\n42", in.output(t, "node", which+"node -p '6 * 7'"))
}

func (in *installation) testAgent(t *testing.T) {
	task := in.complete(t, &harnessv1.TaskSpec{
		Goal: "Greet.", Pipeline: "solo", Pool: "node", Agents: []string{"qwen"}, Source: pushedSource(), Acceptance: []string{"grep -x hello greeting"},
	})
	assert.NotEmpty(t, task.GetResult().GetPushedCommit())
	assert.Contains(t, string(fromFixture(t, "/effects")), `"qwen":1`)
}

// testSandbox uses the Go pool, whose image has the Python that the tests' commands are written in.
func (in *installation) testSandbox(t *testing.T) {
	server, err := in.Access.GetServer(t.Context(), &harnessv1.GetServerRequest{})
	require.NoError(t, err)
	require.Len(t, server.GetExecutors(), 3)
	for _, executor := range server.GetExecutors() {
		assert.Equal(t, "landlock", executor.GetSandbox(), executor.GetName())
	}
	pod := podsWith(t, "pi-harness/pool=go")[0]
	assert.Equal(t, "CapBnd: 0000000000000000 NoNewPrivs: 1 Seccomp: 2",
		strings.Join(strings.Fields(kubectl(t, "exec", pod, "--", "grep", "-E", "^(CapBnd|NoNewPrivs|Seccomp):", "/proc/1/status")), " "))

	binary, err := os.Open(built + "/sandbox.test")
	require.NoError(t, err)
	defer func() { _ = binary.Close() }()
	upload := kubectlCommand("exec", "--stdin", pod, "--", "sh", "-c", "cat > /tmp/sandbox.test && chmod +x /tmp/sandbox.test")
	upload.Stdin = binary
	run(t, upload)
	// These borrow toolchains or PostgreSQL from the submitter's machine, which a cluster never does, or need npm, which this image lacks.
	const borrowing = "TestPythonEditableInstall|TestNodeWorkspaceLinks|TestGoBuildsWithTheMachinesModules|TestPostgresRunsAsAService|" +
		"TestABuildIsIncremental|TestWhatTheOwnerBuildsLater|TestAnExtensionIsRebuilt|TestGoReadsTheOwnersBuildCache|" +
		"TestChecksInstallFrom|TestAResultsVirtualenv|TestSetupIsDerived|TestABundleIsRebuilt"
	report := "\n" + kubectl(t, "exec", pod, "--", "env", "PI_HARNESS_TEST_TIER=landlock", "/tmp/sandbox.test", "-test.v", "-test.skip", borrowing)
	assert.Contains(t, report, "--- PASS: TestFilesOutsideTheGrantsAreOutOfReach/landlock")
	t.Logf("%d tests passed, and %d skipped themselves", strings.Count(report, "\n--- PASS"), strings.Count(report, "\n--- SKIP"))
}

func testSecretsAreKept(t *testing.T) {
	before := kubectl(t, "get", "secrets", "--output", "jsonpath={..data}")
	again := exec.Command("../../deploy/k8s/create-secrets", "dev", "SCRIPTED_KEY")
	again.Env = append(os.Environ(), "SCRIPTED_KEY="+rand.Text())
	assert.Contains(t, run(t, again), "secret/models kept")
	assert.Equal(t, before, kubectl(t, "get", "secrets", "--output", "jsonpath={..data}"))
}
