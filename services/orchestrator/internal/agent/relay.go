package agent

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/model"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
)

// mostRawBytes leaves room for the rest of a commit in a message between services.
const mostRawBytes = 20 << 20

// request is an ACP agent's request of its model.
type request struct {
	id  uint64
	raw model.RawRequest
	// endSpan is set once the request has been sent, and finished once reply and err are.
	endSpan  func(*harnessv1.ModelReply, error)
	finished bool
	reply    *model.RawReply
	err      error
}

// takeRequest keeps a request of the main conversation for the session to decide on. Any other goes to the model at once.
func (d *driver) takeRequest(p *process, asked *executorv1.ModelRequest) error {
	r := &request{id: asked.GetId(), raw: model.RawRequest{
		Path: asked.GetPath(), Header: http.Header{}, Body: asked.GetBody(), Granted: d.runtime().HostedTools, Cached: d.session.History.Cached,
	}}
	for name, value := range asked.GetHeaders() {
		r.raw.Header.Set(name, value)
	}
	seen, err := model.Inspect(r.raw)
	if err != nil {
		r.err = err
		d.answerError(p, r)
		return nil
	}
	// A request for a summary may be the only one that shows the results.
	p.findResults(seen)
	if p.isMain(seen) && d.mayBeMainModel(seen) {
		if p.mainTools == nil {
			p.mainTools = seen.Tools
		}
		p.next = r
		return nil
	}
	if !d.now().MaySpend() {
		return errTurnEnded
	}
	return d.relay(p, r, nil)
}

// findResults looks in a request for the results of the calls that the agent was last given.
func (p *process) findResults(seen *model.Inspection) {
	if p.results != nil || len(p.uses) == 0 {
		return
	}
	results := make([]model.ToolResult, len(p.uses))
	for i, use := range p.uses {
		// Some providers number their calls afresh in each reply, so the newest match counts.
		for _, result := range seen.Results {
			if result.CallID == use.GetId() {
				results[i], p.results = result, results
			}
		}
	}
	// Gemini need not give its calls ids.
	if p.results == nil && seen.API == config.Gemini && p.offersMainTools(seen) && len(seen.Results) >= len(p.uses) {
		p.results = seen.Results[len(seen.Results)-len(p.uses):]
	}
}

func (p *process) offersMainTools(seen *model.Inspection) bool {
	return !slices.ContainsFunc(p.mainTools, func(tool string) bool { return !slices.Contains(seen.Tools, tool) })
}

// isMain tells the agent's main conversation from titles, summaries and subagents. Those have no tools or fewer,
// or come while a call of the main conversation is still running.
func (p *process) isMain(seen *model.Inspection) bool {
	lacksTools := len(seen.Tools) == 0 || len(p.uses) == 0 && !p.offersMainTools(seen)
	callsRunning := len(p.uses) > 0 && p.results == nil
	return p.next == nil && seen.Kind == model.Generation && !lacksTools && !callsRunning
}

// mayBeMainModel rules out a title that comes with tools, which asks for another model. A repository's settings can make
// the main conversation ask for another too, but that offers the harness's tools.
func (d *driver) mayBeMainModel(seen *model.Inspection) bool {
	isHarnessTool := func(name string) bool { return d.session.IsHarnessCall(&harnessv1.ToolUse{Name: name}) }
	return seen.Model == d.session.Model.GetModel() || slices.ContainsFunc(seen.Tools, isHarnessTool)
}

// relay sends a request to the session's model, in the background.
func (d *driver) relay(p *process, r *request, onDelta func(text, reasoning string)) error {
	if err := d.mayAsk(); err != nil {
		return err
	}
	if err := d.followHistory(); err != nil {
		return err
	}
	name := d.session.Model.GetName()
	r.endSpan, p.relaying[r] = d.traceChat(p.ctx, d.conversation), true
	go func() {
		defer func() { p.relayed <- r }()
		defer replica.Recover(d.Log, &r.err)
		r.reply, r.err = d.Models.Forward(p.ctx, name, r.raw, onDelta)
		if r.err == nil && r.reply.Reply != nil && len(r.reply.Body) > mostRawBytes {
			tooLong := failure.New(failure.Fatal, failure.ModelRejected, "The model's reply is over %d MB as it was sent, which is too much to journal.", mostRawBytes>>20)
			r.reply, r.err = nil, &model.Incomplete{Err: tooLong, Usage: r.reply.Reply.GetUsage()}
		}
	}()
	return nil
}

func (d *driver) finishRelay(p *process, r *request) {
	delete(p.relaying, r)
	r.finished = true
	r.endSpan(r.parsed(), r.err)
}

// parsed returns the model's reply, or nil if the request failed or only counted tokens.
func (r *request) parsed() *harnessv1.ModelReply {
	if !r.finished || r.err != nil {
		return nil
	}
	return r.reply.Reply
}

// countUnused records what a request has cost, if no step is going to take its reply.
func (d *driver) countUnused(r *request) {
	if reply := r.parsed(); reply != nil {
		d.now().RepliedAside(reply)
	} else if r.finished {
		d.countIncomplete(r.err, false)
	}
}

// answerAside gives the agent the outcome of a request outside its main conversation. Retrying is left to the agent.
func (d *driver) answerAside(p *process, r *request) {
	d.countUnused(r)
	d.write()
	d.lease.Flush()
	if r.err != nil {
		d.answerError(p, r)
		return
	}
	d.answerModel(p, &executorv1.ModelAnswer{
		Id: r.id, Status: http.StatusOK, Raw: rawOf(r.reply), Calls: d.agentsCalls(r.parsed()), Side: true,
	})
}

func (d *driver) answerError(p *process, r *request) {
	if r.reply == nil {
		status := http.StatusBadRequest
		if failure.Of(r.err).Class == failure.Transient {
			status = http.StatusServiceUnavailable
		}
		written := httptest.NewRecorder()
		model.WriteError(written, r.raw.Path, status, failure.Of(r.err).Message)
		r.reply = &model.RawReply{Status: status, ContentType: written.Header().Get("Content-Type"), Body: written.Body.Bytes()}
	}
	d.answerModel(p, &executorv1.ModelAnswer{Id: r.id, Status: int32(r.reply.Status), Raw: rawOf(r.reply), Side: true})
}

func (d *driver) answerModel(p *process, answer *executorv1.ModelAnswer) {
	d.tell(p, &executorv1.RunAgentRequest{Input: &executorv1.RunAgentRequest_ModelAnswer{ModelAnswer: answer}})
}

func rawOf(reply *model.RawReply) *harnessv1.RawReply {
	return &harnessv1.RawReply{ContentType: reply.ContentType, Body: reply.Body}
}

// agentsCalls returns a reply's calls for policy to check. Those of the harness's tools are checked when they are made,
// and keep only their places.
func (d *driver) agentsCalls(reply *harnessv1.ModelReply) []*harnessv1.ToolUse {
	calls := slices.Clone(reply.GetMessage().GetToolUses())
	for i, use := range calls {
		if d.session.IsHarnessCall(use) {
			calls[i] = &harnessv1.ToolUse{}
		}
	}
	return calls
}

// mostRejections bounds the provider's errors in a row that an agent may try to remedy.
const mostRejections = 6

// askForAgent waits for the ACP agent's next request, and gets the open step its reply.
func (d *driver) askForAgent(ctx context.Context) error {
	d.lease.Flush()
	for {
		p, err := d.awaitRequest(ctx)
		if err != nil {
			return err
		}
		r := p.next
		if r.endSpan == nil {
			if err := d.relay(p, r, d.previewer(d.session.Step)); err != nil {
				return err
			}
		}
		if err := d.awaitAgentUntil(ctx, p, func() bool { return r.finished }); err != nil {
			return err
		}
		if r.err == nil {
			reply := r.parsed()
			reply.Raw = rawOf(r.reply)
			// The request now only waits for its answer, and is not to be counted again.
			p.next, p.rejections = &request{id: r.id}, 0
			d.now().Replied(reply)
			return nil
		}
		if d.session.RetriesQuickly(failure.Of(r.err)) {
			d.countUnused(r)
			p.next, p.awaitsRetry = &request{id: r.id, raw: r.raw}, true
			return r.err
		}
		// The agent knows what to do about these: it compacts, or leaves a feature out.
		agentsToRemedy := slices.Contains([]string{failure.ContextOverflow, failure.ModelRejected}, failure.Of(r.err).Reason)
		if r.reply == nil || !agentsToRemedy || p.rejections >= mostRejections {
			return r.err
		}
		p.next, p.rejections, p.rejection = nil, p.rejections+1, r.err
		d.answerAside(p, r)
	}
}

// longestHeldRetry is the longest wait for a provider through which an agent is kept running.
const longestHeldRetry = 30 * time.Second

// awaitRetry sits out a short wait for the provider, since parking would end the agent's background commands and
// subagents. It reports whether the session should look again.
func (d *driver) awaitRetry(until time.Time) bool {
	if d.process == nil || until.IsZero() || time.Until(until) > longestHeldRetry {
		return false
	}
	d.lease.Flush()
	select {
	case <-d.lease.Context().Done():
		return false
	case <-d.Draining.Done():
		return false
	case <-d.lease.Arrived():
	case <-time.After(time.Until(until)):
	}
	return true
}

// awaitRequest returns a process whose main conversation waits for a reply.
func (d *driver) awaitRequest(ctx context.Context) (*process, error) {
	p, err := d.ensureAgent(ctx)
	if err != nil {
		return nil, err
	}
	err = d.awaitAgentUntil(ctx, p, func() bool { return p.next != nil || p.stopReason != nil })
	switch {
	case p.rejections > 0 && p.next == nil && (err == nil || failure.Of(err).Reason == failure.AgentCrashed):
		// The agent has given up on the provider's error.
		return nil, p.rejection
	case err != nil:
		return nil, err
	case p.next == nil:
		return nil, failure.New(failure.Fatal, failure.Configuration,
			"The %s agent stopped (%s) without asking the model %q. Check that its runtime's settings give it that model and address.",
			d.session.Agent.GetRuntime(), *p.stopReason, d.session.Model.GetModel())
	}
	return p, nil
}
