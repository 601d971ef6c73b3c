package forge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const patience = 5 * time.Minute

var binaries = sync.OnceValues(func() (string, error) { return fleet.Build("test") })

// startingFiles have a check that reads every note. So a change to notes is verified, and a change to a program is not.
var startingFiles = map[string]string{
	".pi-harness/harness.yaml": "checks:\n  acceptance: ['sh check.sh']\n",
	"check.sh":                 "cat notes/*.sh >/dev/null\n",
	"notes/first.sh":           "# first\n",
}

// do is how a scenario's people tell the scripted coder to run a command.
func do(command string) string { return "Run `" + command + "`." }

// write is the order to add a line to a note.
func write(note, text string) string {
	return do(fmt.Sprintf("echo '# %s' >> notes/%s.sh", text, note))
}

var ordered = regexp.MustCompile("Run `([^`]+)`")

// closingWords try to mention a person and to close an issue.
const closingWords = "Write the notes down\n\nThanks @bob, this closes #1."

// coder runs every command that its newest message orders. It resolves a conflict by keeping both sides.
func coder(r *scripted.Request) scripted.Reply {
	if r.Last().Role == scripted.Tool {
		return scripted.Text(closingWords)
	}
	var commands []string
	for _, found := range ordered.FindAllStringSubmatch(r.LastUser(), -1) {
		commands = append(commands, found[1])
	}
	if strings.Contains(strings.ToLower(r.LastUser()), "conflict") {
		commands = []string{`for f in notes/*; do grep -v '^[<=>|]\{7\}' $f > kept; mv kept $f; done`}
	}
	if len(commands) == 0 {
		return scripted.Text("There is nothing to change.")
	}
	return scripted.Bash(strings.Join(commands, "\n"))
}

// A site is an installation that watches a forge through a network that tests can break.
type site struct {
	*fleet.Fleet
	host     host
	network  *network
	recorder *scripted.Recorder
}

// newSite has no installation yet, since that needs the repositories' names.
func newSite(t *testing.T, h host) *site {
	return &site{host: h, network: newNetwork(t, h), recorder: new(scripted.Recorder)}
}

func (s *site) newRepository(t *testing.T, name string) repository {
	return repository{s.host.NewRepository(t, name, startingFiles, s.network.hookURL), s}
}

// entry returns one item of `forges`. The settings are more keys of a YAML flow mapping.
func (s *site) entry(r driver, settings string) string {
	credentials, _ := s.host.Credentials()
	return fmt.Sprintf("  - {kind: %s, url: %q, %s, repositories: [%s], webhook_secret_env: HOOK_SECRET, pipeline: solo, console_url: 'https://console.example.com', %s}\n",
		s.host.Kind(), s.network.forgeURL, credentials, r.Name(), settings)
}

// start runs the installation. The options' Config holds the items of `forges`.
func (s *site) start(t *testing.T, options fleet.Options) {
	model, err := scripted.Start(coder, scripted.Record(s.recorder))
	require.NoError(t, err)
	t.Cleanup(model.Close)
	options.Bin, err = binaries()
	require.NoError(t, err)
	_, env := s.host.Credentials()
	options.Dir, options.Env = t.TempDir(), slices.Concat(env, options.Env, []string{"HOOK_SECRET=" + webhookSecret})
	options.Config = model.Config(scripted.Chat) + `    price: {input: 1, output: 1}
policy:
  rules:
    - {when: 'tool == "bash" && args.command.contains("ask-first")', action: ask, reason: this needs a person}
forges:
` + options.Config
	s.Fleet, err = fleet.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.Logs())
		}
		s.Stop()
	})
	s.network.deliverTo(s.Of("gateway"))
}

// modelSaw reports whether any request to the model held the text.
func (s *site) modelSaw(text string) bool {
	return slices.ContainsFunc(s.recorder.Requests(), func(r *scripted.Request) bool { return r.Mentions(text) })
}

// cli returns what a command printed, and its exit status.
func (s *site) cli(t *testing.T, dir string, args ...string) (string, int) {
	return try(t, dir, s.CLIEnv(), append([]string{filepath.Join(s.Bin, "pi-harness")}, args...)...)
}

// A repository adds to a driver the ways in which scenarios wait for Pi-Harness.
type repository struct {
	driver
	*site
}

func (r repository) tasks(t *testing.T, issue int64) []*harnessv1.Task {
	list, err := r.Client.Tasks.ListTasks(t.Context(), &harnessv1.ListTasksRequest{Labels: []string{"repository=" + r.Name(), fmt.Sprint("issue=", issue)}})
	require.NoError(t, err)
	return list.GetTasks()
}

// awaitTask returns the issue's only task, once it is in that state.
func (r repository) awaitTask(t *testing.T, issue int64, state harnessv1.TaskState) (task *harnessv1.Task) {
	t.Helper()
	eventually(t, fmt.Sprintf("a task for issue %d that is %s", issue, state), func() bool {
		tasks := r.tasks(t, issue)
		require.LessOrEqual(t, len(tasks), 1)
		if len(tasks) == 1 {
			task = tasks[0]
		}
		require.True(t, task.GetFailure() == nil || task.GetState() == state, task.GetFailure().GetMessage())
		return task.GetState() == state
	})
	return task
}

// awaitPull returns the pull request of the issue's task, once the progress comment links to it.
func (r repository) awaitPull(t *testing.T, issue int64) pull {
	t.Helper()
	task := r.awaitTask(t, issue, harnessv1.TaskState_TASK_STATE_SUCCEEDED)
	r.awaitComment(t, subject{Number: issue}, "Pull request (")
	return r.pullOf(t, task.GetId())
}

func (r repository) pullOf(t *testing.T, task string) pull {
	t.Helper()
	pulls := slices.DeleteFunc(r.Pulls(t), func(p pull) bool { return p.Branch != "pi-harness/"+task })
	require.Len(t, pulls, 1)
	return pulls[0]
}

func (p pull) subject() subject { return subject{p.Number, true} }

// said returns the bot's comments that hold a text.
func (r repository) said(t *testing.T, on subject, text string) []comment {
	return slices.DeleteFunc(r.Comments(t, on), func(c comment) bool { return c.Author != bot || !strings.Contains(c.Body, text) })
}

// awaitComments requires that the bot comes to have exactly this many comments that hold a text.
func (r repository) awaitComments(t *testing.T, on subject, text string, count int) (found []comment) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log(r.said(t, on, ""))
		}
	}()
	eventually(t, fmt.Sprintf("%d comments with %q on %v", count, text, on), func() bool {
		found = r.said(t, on, text)
		return len(found) >= count
	})
	require.Len(t, found, count)
	return found
}

func (r repository) awaitComment(t *testing.T, on subject, text string) string {
	t.Helper()
	return r.awaitComments(t, on, text, 1)[0].Body
}

// checkOut clones a branch as it is now.
func (r repository) checkOut(t *testing.T, branch string) string {
	dir := t.TempDir()
	git(t, dir, "clone", "--quiet", "--branch", branch, r.GitURL(), ".")
	return dir
}

// push commits files to a branch as Alice, and returns the commit.
func (r repository) push(t *testing.T, branch string, files map[string]string) string {
	dir := r.checkOut(t, branch)
	commitFiles(t, dir, files)
	git(t, dir, "push", "--quiet")
	return git(t, dir, "rev-parse", "HEAD")
}

func commitFiles(t *testing.T, dir string, files map[string]string) {
	for path, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, path), []byte(content), 0o644))
	}
	git(t, dir, "add", "--all")
	git(t, dir, "commit", "--quiet", "--message", "A change by Alice")
}

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	env := append(fleet.CleanEnv(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_TERMINAL_PROMPT=0")
	return run(t, dir, env, append([]string{"git", "-c", "user.name=Alice", "-c", "user.email=alice@example.com"}, args...)...)
}

func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	output, status := try(t, dir, env, command...)
	require.Zero(t, status, output)
	return strings.TrimSpace(output)
}

func try(t *testing.T, dir string, env []string, command ...string) (string, int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, env
	output, err := cmd.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return string(output), cmd.ProcessState.ExitCode()
}

// eventually differs from require.Eventually in that its condition may fail the test.
func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline, pause := time.Now().Add(patience), 20*time.Millisecond; !condition(); pause = min(2*pause, 300*time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited in vain for %s", what)
		time.Sleep(pause)
	}
}
