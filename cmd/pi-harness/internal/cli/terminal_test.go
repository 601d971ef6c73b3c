package cli

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// console is a command running on a pseudo-terminal.
type console struct {
	*testing.T
	command  *exec.Cmd
	keyboard *os.File

	mu     sync.Mutex
	unread string
}

func (s shell) onTerminal(args ...string) *console {
	c := &console{T: s.T, command: s.with("TERM=xterm-256color").command(args...)}
	var err error
	c.keyboard, err = pty.StartWithSize(c.command, &pty.Winsize{Rows: 50, Cols: 120})
	require.NoError(s, err)
	s.Cleanup(func() { _ = c.keyboard.Close() })
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := c.keyboard.Read(buffer)
			c.mu.Lock()
			c.unread += string(buffer[:n])
			c.mu.Unlock()
			if err != nil {
				return
			}
		}
	}()
	return c
}

// expect waits for each text in turn.
func (c *console) expect(texts ...string) {
	c.Helper()
	for _, text := range texts {
		require.EventuallyWithT(c, func(t *assert.CollectT) {
			c.mu.Lock()
			defer c.mu.Unlock()
			require.Contains(t, c.unread, text)
			_, c.unread, _ = strings.Cut(c.unread, text)
		}, time.Minute, 5*time.Millisecond)
	}
}

func (c *console) press(keys string) {
	_, err := c.keyboard.WriteString(keys)
	require.NoError(c, err)
}

func (c *console) status() int {
	_ = c.command.Wait()
	return c.command.ProcessState.ExitCode()
}
