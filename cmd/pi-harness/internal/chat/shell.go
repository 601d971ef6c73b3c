package chat

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/files/secret"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

const (
	// A command's newest output is kept, and the agent gets less of it than the screen.
	keptShellBytes = 64 << 10
	sentShellBytes = 16 << 10
)

// shell runs the user's own command in the checkout, outside the sandbox. Its output goes with the next message.
func (s *screen) shell(command string) {
	stopped, stop := context.WithCancel(s.ctx)
	s.print(spaced(s.page.prose("! ", terminal.Bold, command)))
	s.do("running your command", func(_ context.Context, j *job) error {
		defer stop()
		output := &tool.Tail{}
		cmd := exec.CommandContext(stopped, cmp.Or(os.Getenv("SHELL"), "sh"), "-c", command)
		cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = j.Repository, output, output, time.Second
		// Its own session keeps the command off the chat's terminal, and lets a cancel end its children too.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		err := cmd.Run()
		text := strings.TrimRight(output.Last(keptShellBytes), "\n")
		if err != nil {
			text += fmt.Sprintf("\n(%v)", err)
		}
		j.out.Block("  ", terminal.Dim.Of(text))
		// Masking comes first, so that the cut cannot make a credential unrecognisable.
		text = secret.Mask(text)
		if len(text) > sentShellBytes {
			text = "[its start is cut]\n" + strings.ToValidUTF8(text[len(text)-sentShellBytes:], "")
		}
		j.shellOutput += fmt.Sprintf("\n\nI ran this in my own checkout:\n$ %s\n%s", secret.Mask(command), text)
		return nil
	})
	s.jobs[len(s.jobs)-1].stop = stop
}
