package chaos

import (
	"context"
	"fmt"
	"sync"

	"github.com/stretchr/testify/assert"

	piharness "github.com/piharness/pi-harness/clients/go"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// startWorkers runs an outside worker on each gateway. The returned function ends them in mid-work, without a word to
// the server, as a kill would.
func (w *world) startWorkers() (kill func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var serving sync.WaitGroup
	for _, gateway := range w.gateways {
		serving.Go(func() {
			assert.NoError(w, gateway.Serve(ctx, piharness.Worker{Agents: []string{"remote"}, Slots: tasksAtOnce, Handle: converse}))
		})
	}
	return func() {
		cancel()
		serving.Wait()
	}
}

// converse is an agent loop whose keys outlive a claim, so that the next worker gets the recorded answers.
func converse(ctx context.Context, job *piharness.Job) error {
	question := &harnessv1.ModelQuestion{Messages: []*harnessv1.Message{{Role: harnessv1.Role_ROLE_USER, Text: job.Assignment.GetBrief()}}}
	for step := 0; ; step++ {
		key := fmt.Sprint(job.Assignment.GetTurn(), ".", step)
		reply, err := job.AskModelOnce(ctx, key, question)
		uses := reply.GetMessage().GetToolUses()
		if err != nil || len(uses) == 0 {
			return err
		}
		question.Messages = append(question.Messages, reply.GetMessage())
		for i, use := range uses {
			result, err := job.CallToolOnce(ctx, fmt.Sprint(key, ".", i), use)
			if err != nil {
				return err
			}
			question.Messages = append(question.Messages, &harnessv1.Message{Role: harnessv1.Role_ROLE_TOOL, ToolUseId: use.GetId(), Text: result.GetOutput()})
		}
	}
}
