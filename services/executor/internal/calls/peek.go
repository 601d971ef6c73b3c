package calls

import (
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/hooks"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

// liveOutput reads the newest lines of a command that is running.
type liveOutput struct {
	callID string
	read   func() string
}

// newEnv returns what a call runs in. The caller holds filesLock.
func (a *attachment) newEnv(req *executorv1.CallRequest) *tools.Env {
	env := &tools.Env{Workspace: a.files, Masker: a.masker, MaskShown: a.maskShown.Load(), CallID: req.CallId, Background: req.Background}
	// Such a hook may withhold or rewrite the output.
	if !a.replica.Hooks.Has(hooks.AfterTool, req.Tool) {
		env.ShowLive = func(read func() string) (done func()) {
			live := &liveOutput{req.CallId, read}
			a.live.Store(live)
			return func() { a.live.CompareAndSwap(live, nil) }
		}
	}
	return env
}

// Peek returns the newest output of a call that is running.
func (d *Dispatcher) Peek(req *executorv1.PeekRequest) (*executorv1.PeekResponse, error) {
	a, err := d.attach(req.Caller)
	if err != nil {
		return nil, err
	}
	a.mu.Unlock()
	response := &executorv1.PeekResponse{}
	if live := a.live.Load(); live != nil && live.callID == req.CallId {
		response.Output = live.read()
	}
	return response, nil
}
