package browser

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/desktop/jsonrpc"
	"github.com/piharness/pi-harness/internal/desktop/system"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

type params = map[string]any

// devTools is a running browser. Its protocol is JSON messages, each ended by a NUL.
type devTools struct {
	cmd      *exec.Cmd
	commands *os.File
	stderr   tool.Tail
	gone     chan struct{}

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan reply
}

type reply struct {
	ID     int
	Result json.RawMessage
	Error  *struct{ Message string }
}

func start(command []string) (*devTools, error) {
	d := &devTools{cmd: exec.Command(command[0], command[1:]...), gone: make(chan struct{}), waiting: map[int]chan reply{}}
	itReads, commands, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = itReads.Close() }()
	replies, itWrites, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, commands.Close())
	}
	defer func() { _ = itWrites.Close() }()
	d.commands, d.cmd.Stderr, d.cmd.WaitDelay = commands, &d.stderr, time.Second
	if err = system.GiveDevToolsPipes(d.cmd, itReads, itWrites); err == nil {
		err = d.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the browser: %w", err), commands.Close(), replies.Close())
	}
	go d.read(replies)
	go func() {
		_ = d.cmd.Wait()
		_, _ = commands.Close(), replies.Close()
		close(d.gone)
	}()
	return d, nil
}

func (d *devTools) read(replies *os.File) {
	for in := bufio.NewReader(replies); ; {
		message, err := in.ReadBytes(0)
		if err != nil {
			return
		}
		var r reply
		if json.Unmarshal(message[:len(message)-1], &r) != nil {
			continue
		}
		d.mu.Lock()
		if waiter := d.waiting[r.ID]; waiter != nil {
			waiter <- r
			delete(d.waiting, r.ID)
		}
		d.mu.Unlock()
	}
}

// call sends a command to a tab's session, or with none to the browser. A refusal is a *jsonrpc.Error.
func (d *devTools) call(ctx context.Context, session, method string, args params, result any) error {
	answered := make(chan reply, 1)
	d.mu.Lock()
	d.lastID++
	id := d.lastID
	d.waiting[id] = answered
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.waiting, id)
	}()
	message, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
	}{id, session, method, args})
	if err != nil {
		return err
	}
	_, _ = d.commands.Write(append(message, 0)) // it fails only if the browser is going
	select {
	case r := <-answered:
		if r.Error != nil {
			return jsonrpc.Errorf(jsonrpc.Failed, "the browser says: %s", r.Error.Message)
		} else if result != nil {
			return json.Unmarshal(r.Result, result)
		}
		return nil
	case <-d.gone:
		said, _ := d.stderr.Text(tool.Masker{})
		return fmt.Errorf("the browser has ended: %s", tool.Clean(said[max(0, len(said)-500):]))
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *devTools) ended() bool {
	select {
	case <-d.gone:
		return true
	default:
		return false
	}
}

// stop lets the browser save its profile, which it does when its pipe closes.
func (d *devTools) stop() {
	_ = d.commands.Close()
	defer time.AfterFunc(10*time.Second, func() { _ = d.cmd.Process.Kill() }).Stop()
	<-d.gone
}
