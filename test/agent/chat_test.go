package agent

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	ctrlC, ctrlD, ctrlU = "\x03", "\x04", "\x15"
	up, altEnter        = "\x1b[A", "\x1b\r"
)

// console is `pi-harness chat` on a pseudo-terminal.
type console struct {
	*testing.T
	command  *exec.Cmd
	keyboard *os.File

	mu     sync.Mutex
	output string
	// seen is how much of the output's text earlier expectations have used up.
	seen int
}

func chat(t *testing.T, repo, home string, args ...string) *console {
	c := &console{T: t, command: exec.CommandContext(t.Context(), filepath.Join(bin, "pi-harness"), append([]string{"chat"}, args...)...)}
	c.command.Dir, c.command.Env = repo, append(shared.CLIEnv(), "PI_HARNESS_HOME="+home, "TERM=xterm-256color")
	var err error
	c.keyboard, err = pty.StartWithSize(c.command, &pty.Winsize{Rows: 50, Cols: 160})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.keyboard.Close() })
	go func() {
		for buffer, err := make([]byte, 4096), error(nil); err == nil; {
			var n int
			n, err = c.keyboard.Read(buffer)
			c.mu.Lock()
			c.output += string(buffer[:n])
			c.mu.Unlock()
		}
	}()
	c.expect("The agent works on a copy")
	return c
}

func (c *console) raw() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.output
}

// expect waits for each text in turn.
func (c *console) expect(texts ...string) {
	c.Helper()
	for _, text := range texts {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			unread := ansi.Strip(c.raw())[c.seen:]
			if i := strings.Index(unread, text); i >= 0 {
				c.seen += i + len(text)
				break
			}
			require.False(c, time.Now().After(deadline), "waited for %q in:\n%s", text, unread)
		}
	}
}

func (c *console) press(keys string) {
	_, err := c.keyboard.WriteString(keys)
	require.NoError(c, err)
}

func (c *console) say(text string, expected ...string) {
	c.Helper()
	c.press(text + "\r")
	c.expect(expected...)
}

func (c *console) leave() {
	c.press(ctrlU + ctrlD)
	c.expect("--continue")
	require.NoError(c, c.command.Wait())
}

// obliging runs what follows "run ", and otherwise tells all that it has been asked.
func obliging(r *scripted.Request) scripted.Reply {
	_, command, isCommand := strings.Cut(r.LastUser(), "run ")
	switch {
	case r.Agent() == "summariser":
		return scripted.Text("A summary.")
	case r.Last().Role == scripted.Tool:
		return scripted.Text("It **ran**.")
	case isCommand:
		command, _, _ = strings.Cut(command, "\n")
		return scripted.Bash(command)
	}
	var heard []string
	for _, message := range r.Messages[1:] {
		if message.Role == scripted.User && !strings.HasPrefix(message.Text, "The user edited") && !strings.HasPrefix(message.Text, "[Your reply") {
			words := strings.Fields(message.Text)
			heard = append(heard, words[len(words)-1])
		}
	}
	return scripted.Text("Heard (" + strings.Join(heard, ",") + ") over " + r.API)
}

func TestChatShowsChangesAppliesThemAndFinishesWithAVerifiedBranch(t *testing.T) {
	t.Parallel()
	repo, home := repository(t, map[string]string{"f": "one\n2\n3\n4\n5\n"}), t.TempDir()
	c := chat(t, repo, home, "--accept", "grep -q eins f")
	c.say(tag(obliging)+" run sed -i s/one/uno/ f; printf '\\033]0;title'", "✓ bash sed", `\x1b]0;title`, "-one", "+uno", "It ran.")
	assert.NotContains(t, c.raw(), "\x1b]0;title")

	write(t, repo, map[string]string{"f": "one\n2\n3\n4\nmine\n"})
	c.say("/apply", "Applied f")
	assert.Equal(t, "uno\n2\n3\n4\nmine\n", read(t, repo, "f"))
	c.leave()

	c = chat(t, repo, home, "--continue")
	c.expect("✓ bash sed", "It ran.")
	c.say("run sed -i s/uno/eins/ f", "+eins", "It ran.")
	write(t, repo, map[string]string{"f": "un\n2\n3\n4\nmine\n"})
	c.say("/apply", "Applied f", "Your edits to f conflict")
	assert.Regexp(t, `^<<<<<<< .*\nun\n=======\neins\n>>>>>>> .*\n2\n3\n4\nmine\n$`, read(t, repo, "f"))
	write(t, repo, map[string]string{"f": "eins\n2\n3\n4\nmine\n"})
	c.say("/apply", "nothing new to apply")

	c.say("/diff", "-one", "+eins", "1 file changed")
	c.say("/finish", "grep -q eins f", "pi-harness/")
	assert.Equal(t, "eins\n2\n3\n4\nmine\n", execute(t, repo, nil, 0, "sh", "-c", "git show $(git for-each-ref --format='%(refname)' refs/heads/pi-harness):f"))
	c.say("more", "Heard (f,more)")
	c.say("\x1b[200~run printf 'a\tb' | tr '\\11' T\x1b[201~", "aTb")
	c.leave()
}

func TestChatStreamsSteersInterruptsAndAsks(t *testing.T) {
	t.Parallel()
	c := chat(t, repository(t, map[string]string{"f": ""}), t.TempDir())
	c.say(tag(func(r *scripted.Request) scripted.Reply {
		if len(r.Messages) == 1 {
			return scripted.Text(strings.Repeat("Streaming ", 5000)).Paced(50 * time.Millisecond)
		}
		return obliging(r)
	}), "Streaming")
	c.press(ctrlC)
	c.expect("Interrupted.")

	c.say("run sleep 1000", "•")
	c.press(ctrlC)
	c.expect("✗ bash sleep 1000", "interrupted")

	c.say("run echo ask-first", "this needs a person")
	c.say("no, not today", "✗ bash echo ask-first", "not today", "It ran.")
	c.press(up + "\r")
	c.expect("this needs a person")
	c.press("later" + altEnter)
	c.say("yes sooner", "queued:")
	c.say("y", "✓ bash echo ask-first", "Heard (1000,ask-first,ask-first,sooner)", "Heard (1000,ask-first,ask-first,sooner,later)")
	c.leave()
}

func TestChatForksMovesBetweenBranchesAndTakesCommands(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	write(t, home, map[string]string{"commands/greet.md": "\ufeff---\r\ndescription: Greets.\r\n---\r\nSay hello-$1\r\n"})
	repo := repository(t, map[string]string{".agents/skills/tidy/SKILL.md": "---\ndescription: Tidies.\ndisable-model-invocation: true\n---\nrun echo tidying\n"})
	c := chat(t, repo, home, tag(obliging))
	c.expect("Heard ()")
	c.say("a", "Heard (a)")
	c.say("b", "Heard (a,b)")

	c.say("/fork", "which message?")
	c.press(up + "\r")
	c.expect("── Branch", "Heard (a)")
	c.say("2", "Heard (a,b2)")
	c.say("/tree", "which branch?", "b2")
	c.press(up + "\r")
	c.expect("── Branch", "Heard (a,b)")
	c.say("/model nonesuch", "there is no model")
	c.say("/model "+scripted.Chat, "The model is now")
	c.say("/greet you", "Heard (a,b,hello-you) over "+scripted.Chat)
	c.say("/skill tidy now", "> /skill tidy now", "✓ bash echo tidying", "It ran.")
	c.say("/compact", "Compacted")
	c.say("/nonesuch", "there is no command")
	c.leave()

	c = chat(t, repo, home, "--continue")
	c.expect("hello-you", "Compacted")
	c.say("/new", "A new conversation")
	c.say(tag(obliging), "Heard () over "+scripted.Messages)
	c.leave()
}

func TestChatTakesAFailedTaskUpAgain(t *testing.T) {
	t.Parallel()
	c := chat(t, repository(t, map[string]string{"f": ""}), t.TempDir(), tag(func(r *scripted.Request) scripted.Reply {
		if r.LastUser() == "bad" {
			return scripted.HTTPError(400, "not that")
		}
		return obliging(r)
	}))
	c.expect("Heard ()")
	c.say("bad", "not that", "takes it up again")
	c.say("good", "Heard (bad,good)")
	c.leave()
}

func TestClosingTheTerminalPausesAnIdleChat(t *testing.T) {
	t.Parallel()
	goal := tag(obliging)
	c := chat(t, repository(t, map[string]string{"f": ""}), t.TempDir(), goal)
	c.expect("Heard ()")
	is := func(state harnessv1.TaskState) bool {
		page, err := shared.Client.Tasks.ListTasks(t.Context(), &harnessv1.ListTasksRequest{States: []harnessv1.TaskState{state}})
		return err == nil && slices.ContainsFunc(page.GetTasks(), func(task *harnessv1.Task) bool { return task.GetGoal() == goal })
	}
	require.Eventually(t, func() bool { return is(harnessv1.TaskState_TASK_STATE_WAITING) }, time.Minute, 10*time.Millisecond)
	require.NoError(t, c.command.Process.Signal(syscall.SIGHUP))
	_ = c.command.Wait() // It was cut short, whatever its status.
	assert.True(t, is(harnessv1.TaskState_TASK_STATE_PAUSED))
}
