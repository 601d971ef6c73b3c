package workspace

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/piharness/pi-harness/internal/tools/sandbox"
)

// AgentHost is the part of a workspace's sandbox in which an ACP agent runs. It is good until the workspace is closed.
type AgentHost struct {
	// Listener is on the sandbox's loopback.
	Listener net.Listener
	// State reads the folders that hold the agent's conversations. No name or symlink leads out of them.
	State fs.FS

	w      *Workspace
	runner runner
	state  *TempFiles
}

// HostAgent starts the sandbox, and makes each of these folders of its home a link into State.
// The workspace must be new, and have a stable name.
func (w *Workspace) HostAgent(ctx context.Context, stateFolders []string) (*AgentHost, error) {
	r, err := w.serviceRunner(ctx, "")
	if err != nil {
		return nil, err
	}
	state := w.scratch("state", "")
	stateRoot, err := os.OpenRoot(state.Source)
	if err != nil {
		return nil, err
	}
	h := &AgentHost{w: w, runner: r, state: &TempFiles{root: stateRoot}}
	h.State = h.state
	err = h.linkState(stateFolders, state.Target)
	if err == nil {
		h.Listener, err = r.box.Listen()
	}
	if err != nil {
		h.state.Close()
		return nil, err
	}
	return h, nil
}

func (h *AgentHost) linkState(folders []string, target string) error {
	home, err := os.OpenRoot(h.w.scratch("home", "").Source)
	if err != nil {
		return err
	}
	for _, name := range folders {
		name = filepath.Clean(name)
		err = errors.Join(err, h.state.root.MkdirAll(name, 0o700), home.MkdirAll(filepath.Dir(name), 0o755), home.Symlink(filepath.Join(target, name), name))
	}
	return errors.Join(err, home.Close())
}

// WriteSettings writes files into the agent's home.
func (h *AgentHost) WriteSettings(files map[string]string) error {
	return writeFiles(h.w.scratch("home", "").Source, files, 0o600)
}

// WriteState writes files into State.
func (h *AgentHost) WriteState(files map[string]string) error {
	return writeFiles(h.w.scratch("state", "").Source, files, 0o600)
}

// Run returns once the agent and all its processes are gone. No limit on time or output applies to it.
func (h *AgentHost) Run(ctx context.Context, command Command) (sandbox.Result, error) {
	cmd := h.runner.command(command)
	cmd.Service = true
	return h.runner.box.Run(ctx, cmd)
}

// NewPackages lists those that the agent's commands were refused since the last call, for want of an approval.
func (h *AgentHost) NewPackages(ctx context.Context) []string {
	if h.runner.registries == nil {
		return nil
	}
	return h.runner.registries.TakeReport(ctx).New
}

// Close releases the listener and the folders.
func (h *AgentHost) Close() {
	_ = h.Listener.Close()
	h.state.Close()
}

// MarkChanged makes the next Capture or Reset look at the files, which a running agent changes without a call.
func (w *Workspace) MarkChanged() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dirty = w.own
}
