package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const approvalRule = `policy:
  rules:
    - {when: 'tool == "bash" && args.command.contains("held")', action: ask, reason: a person decides}
`

// withModel gives a shell a scripted coder, which runs the command that follows "$ " in its goal.
// A goal with "hang" in it gets no reply, and the channel says when one has been asked.
func withModel(s shell, moreConfig string) (shell, <-chan struct{}) {
	hanging := make(chan struct{}, 16)
	model, err := scripted.Start(func(request *scripted.Request) scripted.Reply {
		if request.Mentions("please hang") {
			hanging <- struct{}{}
			<-request.Context.Done()
		}
		_, command, _ := strings.Cut(request.Brief(), "$ ")
		command, _, _ = strings.Cut(command, "\n")
		return scripted.Steps(scripted.Bash(command), scripted.Text("Done."))(request)
	}, scripted.RequireKey("right"))
	require.NoError(s, err)
	s.Cleanup(model.Close)
	s.write(s.home.ConfigPath(), fmt.Sprintf("models:\n  default: {base_url: %q, model: scripted, api_key_env: MY_KEY}\n%s", model.BaseURL(scripted.Chat), moreConfig))
	return s.with("MY_KEY=right"), hanging
}

func solo(goal string, flags ...string) []string {
	return append([]string{"run", goal, "--pipeline", "solo"}, flags...)
}

func (s shell) task(id string) *harnessv1.Task {
	task := &harnessv1.Task{}
	require.NoError(s, protojson.Unmarshal([]byte(s.ok("show", id, "--json")), task))
	return task
}

func (s shell) events(lines string) []*harnessv1.Event {
	var events []*harnessv1.Event
	for line := range strings.Lines(lines) {
		event := &harnessv1.Event{}
		require.NoError(s, protojson.Unmarshal([]byte(line), event), line)
		events = append(events, event)
	}
	return events
}

func (s shell) newest() string {
	var list struct{ Tasks []struct{ ID string } }
	require.NoError(s, json.Unmarshal([]byte(s.ok("list", "--json")), &list))
	return list.Tasks[0].ID
}

// One server does for all of these, since starting one is most of the cost.
func TestCommandsOnALocalServer(t *testing.T) {
	t.Parallel()
	remote := filepath.Join(t.TempDir(), "remote.git")
	s, hanging := withModel(newShell(t), approvalRule+fmt.Sprintf("git: [{url: %q, push: true}]\n", "file://"+remote))
	scenario := func(name string, test func(s shell)) {
		t.Run(name, func(t *testing.T) {
			s := s
			s.T = t
			test(s)
		})
	}

	scenario("a wrong key is a usage error, and the right one is then applied", func(s shell) {
		got := s.with("MY_KEY=wrong").exits(exitUsage, solo("$ true")...)
		require.Equal(s, 1, strings.Count(got.stdout+got.stderr, "MY_KEY"), got.stdout+got.stderr)
		got = s.exits(exitNotVerified, solo("$ true")...)
		require.Contains(s, got.stderr, "because MY_KEY changed")
		require.Contains(s, got.stdout, "Not verified: nothing was changed.")
	})

	scenario("a run leaves a branch that the other commands describe", func(s shell) {
		s.write(filepath.Join(s.dir, "draft.txt"), "mine\n")
		defer func() { require.NoError(s, os.Remove(filepath.Join(s.dir, "draft.txt"))) }()
		got := s.exits(0, solo("\x1b[2J$ printf 'a\\033[1m\\n' > new.txt", "--accept", "test -f new.txt", "--json")...)
		require.Contains(s, got.stderr, "draft.txt")
		events := s.events(got.stdout)
		id := events[0].GetTaskId()
		require.EqualValues(s, s.task(id).GetLastSeq(), len(events))
		require.Equal(s, got.stdout, s.ok("events", id, "--json"))
		require.Equal(s, got.stdout, s.ok("attach", id[:len(id)-1], "--json"))
		require.Len(s, s.events(s.ok("events", id, "--json", "--follow", "--tool", "bash")), 2)

		require.Equal(s, "a\x1b[1m\n", s.git("show", "pi-harness/"+id+":new.txt"))
		require.Equal(s, "?? draft.txt\n", s.git("status", "--short"))
		require.Contains(s, s.ok("diff", id), "+a\x1b[1m\n", "a piped patch is exact")
		commit := s.git("rev-parse", "pi-harness/"+id)
		s.git("branch", "--delete", "--force", "pi-harness/"+id)
		s.ok("fetch", id)
		require.Equal(s, commit, s.git("rev-parse", "pi-harness/"+id))
		require.Contains(s, s.ok("fetch", id, "--step", "1"), id+"-step-1")
		s.ok("fetch", id, "--bundle", filepath.Join(s.TempDir(), "result.bundle"))

		for want, args := range map[string][]string{
			"test -f new.txt": {"show", id}, "SUCCEEDED": {"list"}, "HEALTH": {"watch"}, "tool.result": {"events", id},
			"wrote  new.txt": {"trace", id}, "Slowest": {"trace", id, "--view", "timeline"}, "✓ bash": {"trace", id, "--view", "tree"},
			"Dearest": {"trace", id, "--view", "cost"}, "Done.": {"trace", id, "--replay"}, "tokens: ": {"stats"}, id: {"__complete", "show", ""},
		} {
			text := s.ok(args...)
			require.Contains(s, text, want)
			require.Equal(s, terminal.Block(text), text)
		}

		fork := strings.TrimSpace(s.ok("fork", id, "--step", "1", "--detach"))
		s.ok("attach", fork)
		s.ok("delete", fork)
		s.exits(exitUsage, "show", fork)
	})

	scenario("with no terminal an approval is exit 3", func(s shell) {
		got := s.exits(exitNeedsPerson, solo("$ touch held", "--accept", "test -f held")...)
		require.Contains(s, got.stderr, "touch held")
		id := s.newest()
		require.Contains(s, s.ok("show", id), "pi-harness approve "+id)
		require.Contains(s, s.exits(exitFailed, "fetch", id).stderr, "has no result")
		s.ok("approve", id)
		s.ok("attach", id)
	})

	scenario("on a terminal, run asks and watch acts", func(s shell) {
		run := s.onTerminal(solo("$ touch held-1", "--accept", "test -f held-1")...)
		run.expect(`"touch held-1"`, "Approve?")
		run.press("maybe\n")
		run.expect("Approve?")
		run.press("y go on\n")
		run.expect("approved by admin: go on", "\x1b[32mSUCCEEDED", "Branch")
		require.Zero(s, run.status())

		replay := s.onTerminal("trace", s.newest(), "--replay")
		replay.expect("touch held-1", "1 of 2")
		replay.press("n")
		replay.expect("Done.")
		replay.press("q")
		require.Zero(s, replay.status())

		// The question goes away when someone else answers it.
		run = s.with("NO_COLOR=1").onTerminal(solo("$ touch held-2", "--accept", "test -f held-2")...)
		run.expect("Approve?")
		watch := s.onTerminal("watch")
		watch.expect("WAITING")
		watch.press("a")
		watch.expect("Press y to approve")
		watch.press("y")
		run.expect(" SUCCEEDED after")
		require.Zero(s, run.status())
		watch.press("q")
		require.Zero(s, watch.status())
	})

	scenario("a spent limit fails, and resume goes on with a higher one", func(s shell) {
		s.exits(exitFailed, solo("$ touch more", "--max-steps", "1", "--accept", "test -e more")...)
		id := s.newest()
		s.ok("resume", id, "--max-steps", "9", "--attach")
		s.git("show", "pi-harness/"+id+":more")
		s.ok("attach", id)
	})

	scenario("Ctrl-C cancels a run and SIGTERM leaves it", func(s shell) {
		for signal, want := range map[syscall.Signal]harnessv1.TaskState{
			syscall.SIGINT: harnessv1.TaskState_TASK_STATE_CANCELLED, syscall.SIGTERM: harnessv1.TaskState_TASK_STATE_RUNNING,
		} {
			process, wait := s.start(solo("please hang")...)
			<-hanging
			require.NoError(s, process.Signal(signal))
			// Wrappers such as timeout send a signal twice. The process may have left already.
			time.Sleep(time.Millisecond)
			_ = process.Signal(signal)
			require.Equal(s, exitInterrupted, wait().status)
			id := s.newest()
			require.Equal(s, want, s.task(id).GetState())
			if signal == syscall.SIGTERM {
				require.Contains(s, s.ok("cancel", id), "CANCELLED")
			}
		}
	})

	scenario("in CI only a verified task has a result.patch", func(s shell) {
		dir := s.TempDir()
		s.exits(exitUsage, solo("$ touch built", "--ci", "--output", dir)...)
		s.ok(solo("$ echo x > built", "--ci", "--output", dir, "--accept", "test -f built")...)
		s.git("apply", "--check", filepath.Join(dir, "result.patch"))
		require.FileExists(s, filepath.Join(dir, "summary.md"))

		s.exits(exitFailed, solo("$ touch held", "--ci", "--output", dir, "--accept", "true", "--deadline", "1s")...)
		require.NoFileExists(s, filepath.Join(dir, "result.patch"))

		process, wait := s.start(solo("please hang", "--ci", "--output", dir, "--accept", "true")...)
		<-hanging
		require.NoError(s, process.Signal(syscall.SIGTERM))
		require.Equal(s, exitInterrupted, wait().status)
		journal, err := os.ReadFile(filepath.Join(dir, "journal.jsonl"))
		require.NoError(s, err)
		events := s.events(string(journal))
		require.Equal(s, harnessv1.TaskState_TASK_STATE_CANCELLED, events[len(events)-1].GetTaskEnd().GetState())
	})

	scenario("a token reaches the server by its address, within its role", func(s shell) {
		var status serverStatus
		require.NoError(s, json.Unmarshal([]byte(s.ok("server", "status", "--json")), &status))
		secret := strings.TrimSpace(s.ok("token", "create", "reader", "--role", "viewer"))
		viewer := s.with("PI_HARNESS_SERVER="+status.URL, "PI_HARNESS_TOKEN="+secret)
		require.Contains(s, viewer.ok("list"), s.newest())
		viewer.exits(exitUsage, solo("$ true")...)
		require.Contains(s, viewer.with("PI_HARNESS_TOKEN=wrong").exits(exitUsage, "list").stderr, "PI_HARNESS_TOKEN")
	})

	scenario("a task on a git URL is pushed, and fetch gives the same commit", func(s shell) {
		s.git("clone", "--quiet", "--bare", ".", remote)
		s.ok(solo("$ touch pushed", "--accept", "test -e pushed", "--git", "file://"+remote, "--push")...)
		id := s.newest()
		s.ok("fetch", id)
		require.Equal(s, s.git("-C", remote, "rev-parse", "pi-harness/"+id), s.git("rev-parse", "pi-harness/"+id))
	})

	scenario("doctor asks the model", func(s shell) {
		report := s.ok("doctor")
		require.Contains(s, report, "scripted over openai-chat answers")
		require.Contains(s, report, "these work in the sandbox: shell, git, listener, terminal")
		require.Contains(s, s.with("MY_KEY=wrong").exits(exitFailed, "doctor").stdout, "MY_KEY")
	})
}

func TestTheDemoSurvivesItsCrashAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	story := newShell(t).with("TMPDIR=" + temporary).ok("demo")
	for _, want := range []string{"scripted", "kill -9", "FAIL  (Almost) done!", "goes back to its agent", "approved", "SUCCEEDED", "+- Punctuation"} {
		require.Contains(t, story, want)
	}
	left, err := filepath.Glob(filepath.Join(temporary, "pi-harness-demo-*"))
	require.NoError(t, err)
	require.Empty(t, left)
}
