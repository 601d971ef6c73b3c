package agent

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// awaitAgent lets the ACP agent act on the open step's reply, until it calls one of our tools or the step is over.
func (d *driver) awaitAgent(ctx context.Context) error {
	p := d.process
	if p == nil || p.step != d.session.Step {
		var err error
		p, err = d.giveReply(ctx)
		if err != nil {
			return err
		}
	}
	for {
		err := d.awaitAgentUntil(ctx, p, func() bool { return p.refusal != nil || len(p.calls) > 0 || p.next != nil || p.stopReason != nil })
		switch {
		case err != nil:
			return err
		case p.refusal != nil:
			d.refuseStep(p.refusal)
			return nil
		case len(p.calls) == 0:
			return d.saveStep(ctx, p)
		}
		call := p.calls[0]
		result := d.now().Requested(call.GetTool(), call.GetArguments(), call.GetSnapshot(), p.served)
		if result == nil {
			// The session makes the call, and this finds its result next time.
			return nil
		}
		p.calls, p.served[result.GetCallId()] = p.calls[1:], true
		answer := &executorv1.ToolAnswer{Id: call.GetId(), Result: result}
		d.tell(p, &executorv1.RunAgentRequest{Input: &executorv1.RunAgentRequest_ToolAnswer{ToolAnswer: answer}})
	}
}

// giveReply answers the agent's request with the open step's reply, once that is committed.
func (d *driver) giveReply(ctx context.Context) (*process, error) {
	p, err := d.awaitRequest(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := d.lease.Sync(); err != nil {
		return nil, err
	}
	crashpoint.Reach("session.before_tool")
	reply, approvals := d.session.Reply()
	d.answerModel(p, &executorv1.ModelAnswer{
		Id: p.next.id, Status: http.StatusOK, Raw: reply.GetRaw(), Calls: d.agentsCalls(reply), Approvals: approvals,
	})
	p.next, p.step, p.began = nil, d.session.Step, time.Now()
	p.uses, p.results, p.served = reply.GetMessage().GetToolUses(), nil, map[string]bool{}
	return p, nil
}

func (d *driver) refuseStep(refusal *executorv1.StepRefusal) {
	d.stopAgent()
	position := int(refusal.GetPosition())
	if refusal.GetApproval() != "" {
		d.now().HeldAt(position, refusal.GetApproval(), refusal.GetPackages())
	} else {
		d.now().Undone(position, refusal.GetDenial())
	}
}

// saveStep ends the step with a checkpoint of the files and the agent's state. Some agents write that state a moment
// after they ask the model, so the request goes out meanwhile.
func (d *driver) saveStep(ctx context.Context, p *process) error {
	crashpoint.Reach("session.after_tool")
	took := time.Since(p.began)
	reply, _ := d.session.Reply()
	save, calls := &executorv1.SaveAgent{}, d.agentsCalls(reply)
	for i, result := range p.results {
		save.Results = append(save.Results, &harnessv1.ToolResult{
			CallId: result.CallID, Tool: calls[i].GetName(), Output: strings.ToValidUTF8(result.Text, "?"), IsError: result.IsError,
		})
	}
	d.tell(p, &executorv1.RunAgentRequest{Input: &executorv1.RunAgentRequest_Save{Save: save}})
	for _, mail := range d.lease.Mail() {
		d.now().Receive(mail)
	}
	working := p.next != nil
	if working && d.session.GoesStraightOn() {
		// An error comes up again when the next step asks.
		_ = d.relay(p, p.next, d.previewer(d.session.Step+1))
	}
	if err := d.awaitAgentUntil(ctx, p, func() bool { return p.saved != nil || p.refusal != nil }); err != nil {
		return err
	}
	if p.refusal != nil {
		d.refuseStep(p.refusal)
		return nil
	}
	saved := p.saved
	results := make([]*harnessv1.ToolResult, len(p.uses))
	for i := range results {
		results[i] = &harnessv1.ToolResult{Output: "The agent reported no result.", IsError: true}
		if i < len(saved.GetResults()) && saved.GetResults()[i].GetCallId() != "" {
			results[i].Output, results[i].IsError = saved.GetResults()[i].GetOutput(), saved.GetResults()[i].GetIsError()
		}
		results[i].Executor = p.executor
	}
	// The calls are timed together.
	if i := slices.IndexFunc(calls, func(use *harnessv1.ToolUse) bool { return use.GetName() != "" }); i >= 0 {
		results[i].Duration = durationpb.New(took)
	}
	p.saved, saved.State.Working = nil, working
	if !working || p.next.endSpan == nil {
		// Unless the agent goes straight on, what it has under way has to be counted before the turn can end.
		d.settleRequests(ctx, p)
	}
	if !working {
		d.stopAgent()
	}
	d.now().Saved(results, saved.GetSnapshot(), saved.GetFilesChanged(), saved.GetState())
	return nil
}

// asidePatience is how long a turn's end waits for a request such as a title's, so that its cost is known exactly.
const asidePatience = 2 * time.Second

func (d *driver) settleRequests(ctx context.Context, p *process) {
	ctx, cancel := context.WithTimeout(ctx, asidePatience)
	defer cancel()
	for len(p.relaying) > 0 {
		select {
		case r := <-p.relayed:
			d.finishRelay(p, r)
			d.answerAside(p, r)
		case <-ctx.Done():
			d.stopAgent()
		}
	}
}
