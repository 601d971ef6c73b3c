package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/model"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/placement"
)

// errTurnEnded says that the session has ended its turn during an effect, which so has nothing more to do.
var errTurnEnded = errors.New("the turn has ended")

// process is one run of an ACP agent on an executor. Nothing in it has to last: another can be started from the journal.
// The driver's goroutine owns it.
type process struct {
	stream   executorv1.ExecutorService_RunAgentClient
	ctx      context.Context
	stop     context.CancelFunc
	executor string
	edition  int

	// outputs brings the executor's messages, and is closed once lost says why there are no more.
	outputs chan *executorv1.RunAgentResponse
	lost    error
	// relaying holds the requests that are with the model. Each comes back through relayed.
	relaying map[*request]bool
	relayed  chan *request

	// What the agent or its executor is waiting for us to act on.
	next       *request
	calls      []*executorv1.ToolRequest
	stopReason *string
	saved      *executorv1.AgentSaved
	refusal    *executorv1.StepRefusal

	// mainTools are those that the first request of the main conversation offered.
	mainTools []string
	// step is the last whose reply the agent was given. The rest is about that reply.
	step    int32
	began   time.Time
	uses    []*harnessv1.ToolUse
	results []model.ToolResult
	served  map[string]bool
	// rejections counts the provider's errors in a row that were passed to the agent, and rejection is the last.
	rejections int
	rejection  error
	// awaitsRetry says that the effect has failed only at the provider, and that next can be sent again.
	awaitsRetry bool
}

func (d *driver) runtime() config.Runtime { return d.Harness.Runtimes[d.session.Agent.GetRuntime()] }

// ensureAgent returns a process that has heard all that the session has to tell it.
func (d *driver) ensureAgent(ctx context.Context) (*process, error) {
	if d.process != nil && d.process.edition == d.session.Edition() {
		return d.process, nil
	}
	d.stopAgent()
	d.write()
	d.lease.Flush()
	s, launch := d.session, d.session.Launch()
	start := &executorv1.StartAgent{
		Environment: d.environment(), Policy: s.Agent.GetPolicy(), Runtime: s.Agent.GetRuntime(), Model: s.Model,
		Snapshot: launch.Snapshot, State: launch.State, Prompt: launch.Prompt, Tools: s.Start.GetTools(),
	}
	p, name, err := placement.Do(ctx, d.Fleet, d.place(), func(ctx context.Context, executor executorv1.ExecutorServiceClient) (*process, error) {
		return d.startAgent(ctx, executor, start)
	})
	if err != nil {
		return nil, err
	}
	p.executor, p.edition, d.process = name, launch.Edition, p
	go p.receive()
	return p, nil
}

func (d *driver) startAgent(ctx context.Context, executor executorv1.ExecutorServiceClient, start *executorv1.StartAgent) (_ *process, err error) {
	p := &process{outputs: make(chan *executorv1.RunAgentResponse), relaying: map[*request]bool{}, relayed: make(chan *request)}
	// The process outlives the effect that starts it.
	p.ctx, p.stop = context.WithCancel(d.lease.Context())
	defer context.AfterFunc(ctx, p.stop)()
	p.stream, err = executor.RunAgent(p.ctx)
	if err == nil {
		d.tell(p, &executorv1.RunAgentRequest{Input: &executorv1.RunAgentRequest_Start{Start: start}})
		_, err = p.stream.Recv()
	}
	if err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

func (d *driver) tell(p *process, message *executorv1.RunAgentRequest) {
	message.Caller = d.caller()
	_ = p.stream.Send(message) // Recv gives the reason why a stream has failed.
}

func (p *process) receive() {
	defer close(p.outputs)
	for {
		output, err := p.stream.Recv()
		if err != nil {
			p.lost = err
			return
		}
		select {
		case p.outputs <- output:
		case <-p.ctx.Done():
			p.lost = p.ctx.Err()
			return
		}
	}
}

// stopAgent ends the ACP agent's processes, if there are any, and counts the requests that it had under way.
func (d *driver) stopAgent() {
	p := d.process
	if p == nil {
		return
	}
	d.process = nil
	p.stop()
	for len(p.relaying) > 0 {
		r := <-p.relayed
		d.finishRelay(p, r)
		if r != p.next {
			d.countUnused(r)
		}
	}
	if p.next != nil {
		d.countUnused(p.next)
	}
}

// awaitAgentUntil handles what the agent asks, and what models answer, until done reports true.
func (d *driver) awaitAgentUntil(ctx context.Context, p *process, done func() bool) error {
	for !done() {
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case r := <-p.relayed:
			d.finishRelay(p, r)
			if r != p.next {
				d.answerAside(p, r)
			}
		case output, open := <-p.outputs:
			if !open {
				return lossOf(p.lost)
			}
			err = d.takeOutput(p, output)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lossOf tells an executor that is gone from one that has said why it stopped the agent.
func lossOf(err error) error {
	reason := failure.Of(err).Reason
	if status.Code(err) != codes.Aborted && !slices.Contains([]string{failure.Refused, failure.AgentCrashed, failure.ExecutorFault, failure.Exhausted}, reason) {
		return failure.New(failure.Transient, machine.ExecutorLost, "an executor stopped while it ran the agent")
	}
	return err
}

func (d *driver) takeOutput(p *process, output *executorv1.RunAgentResponse) error {
	switch output := output.GetOutput().(type) {
	case *executorv1.RunAgentResponse_ModelRequest:
		return d.takeRequest(p, output.ModelRequest)
	case *executorv1.RunAgentResponse_ToolRequest:
		p.calls = append(p.calls, output.ToolRequest)
	case *executorv1.RunAgentResponse_StopReason:
		p.stopReason = &output.StopReason
	case *executorv1.RunAgentResponse_Saved:
		p.saved = output.Saved
	case *executorv1.RunAgentResponse_Refusal:
		p.refusal = output.Refusal
	}
	return nil
}
