package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/model"
	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/meter"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

// previewEvery is faster than anyone reads, and keeps a reply's deltas from being a message each.
const previewEvery = 50 * time.Millisecond

func (d *driver) askModel(ctx context.Context) error {
	if d.session.Agent.GetAcp() {
		return d.askForAgent(ctx)
	}
	if err := d.mayAskAhead(); err != nil {
		return err
	}
	if err := d.beforeModel(ctx); err != nil {
		return err
	}
	if err := d.followHistory(); err != nil {
		return err
	}
	// The last results need no commit of their own if the reply comes at once. Lost, they are just made again.
	d.lease.FlushSoon()
	crashpoint.Reach("session.before_model")
	d.stepBegan = time.Now()
	reply, err := d.ask(ctx, d.conversation, d.previewer(d.session.Step))
	if err != nil {
		cause := context.Cause(ctx)
		d.countIncomplete(err, errors.Is(cause, errUrgentMail) || errors.Is(cause, errOutOfTime))
		return err
	}
	crashpoint.Reach("session.after_model")
	if err := d.afterModel(ctx, reply); err != nil {
		d.now().Incomplete(reply.GetUsage(), "")
		return err
	}
	d.now().Replied(reply)
	return nil
}

// countIncomplete records what a failed request cost, if anything, and perhaps the text that it had streamed.
func (d *driver) countIncomplete(err error, keepText bool) {
	incomplete, billed := errors.AsType[*model.Incomplete](err)
	if !billed {
		return
	}
	// Text that after_model hooks have not passed is never recorded.
	if !keepText || d.session.Start.GetModelHooks() || strings.TrimSpace(incomplete.Text) == "" {
		incomplete.Text = ""
	}
	d.now().Incomplete(incomplete.Usage, incomplete.Text)
}

// countLostRequest estimates the request that the session's last owner had under way when it died. The stored
// state says what that owner was doing, so nothing has to be committed before each request.
func (d *driver) countLostRequest() {
	var lost *model.Conversation
	// An error here means that the model cannot be asked, which the next attempt reports.
	switch effect := d.now().Next().(type) {
	case session.AskModel:
		if d.followHistory() == nil {
			lost = d.conversation
		}
	case session.Summarise:
		lost, _ = d.summaryConversation(effect.Compaction)
	}
	if lost != nil {
		d.now().Incomplete(lost.LostUsage(), "")
	}
}

// mayAskAhead does not wait for the last reply's commit, unless the tenant has a quota, which that commit checks.
func (d *driver) mayAskAhead() error {
	if d.lease.MeterTenant {
		return d.mayAsk()
	}
	return d.lease.StayOneAhead()
}

// mayAsk waits for the last reply's commit, which also proves that this orchestrator still owns the session, and checks
// the tenant's quota.
func (d *driver) mayAsk() error {
	if !d.lease.MeterTenant {
		_, err := d.lease.Sync()
		return err
	}
	receipt, err := d.lease.Commit()
	if err != nil {
		return err
	}
	tenant := d.lease.GetTenant()
	quota := d.Harness.Tenants[tenant]
	ceilings := meter.Of(&harnessv1.Limits{Tokens: quota.Tokens, CostUsd: quota.CostUSD, Steps: quota.Steps})
	if spent := ceilings.Spent(receipt.GetTenantUsage(), meter.Tokens, meter.Cost, meter.Steps); spent != "" {
		return failure.New(failure.Resource, session.TenantQuota,
			"The tenant %s has used this month's quota (%s: %g). The work is saved: resume the task once the quota is raised or the month has turned.",
			tenant, spent, ceilings[spent])
	}
	return nil
}

// followHistory gives the conversation the messages that are new since the last request.
func (d *driver) followHistory() error {
	history := &d.session.History
	if d.conversation == nil || d.edition != history.Edition {
		conversation, err := d.Models.NewConversation(d.session.Model, history.System, history.Tools, d.cacheKey())
		if err != nil {
			return err
		}
		d.conversation, d.edition, d.followed = conversation, history.Edition, 0
	}
	d.conversation.Append(history.Messages[d.followed:]...)
	d.followed, d.conversation.Cached = len(history.Messages), history.Cached
	return nil
}

func (d *driver) cacheKey() string {
	return model.CacheKey(d.lease.GetLineage(), d.lease.Stream.GetName())
}

func (d *driver) ask(ctx context.Context, conversation *model.Conversation, onDelta func(text, reasoning string)) (*harnessv1.ModelReply, error) {
	end := d.traceChat(ctx, conversation)
	reply, err := conversation.Ask(ctx, onDelta)
	end(reply, err)
	return reply, err
}

func (d *driver) previewer(step int32) func(text, reasoning string) {
	var texts, reasonings strings.Builder
	sent := time.Now()
	return func(text, reasoning string) {
		texts.WriteString(text)
		reasonings.WriteString(reasoning)
		if time.Since(sent) < previewEvery {
			return
		}
		bus.PublishPreview(d.NATS, d.lease.Stream.GetTaskId(), &harnessv1.Preview{
			Session: d.lease.Stream.GetName(), Step: step,
			Text: strings.ToValidUTF8(texts.String(), ""), Reasoning: strings.ToValidUTF8(reasonings.String(), ""),
		})
		sent = time.Now()
		texts.Reset()
		reasonings.Reset()
	}
}

func (d *driver) summarise(ctx context.Context, plan session.Compaction) error {
	if err := d.mayAsk(); err != nil {
		return err
	}
	conversation, err := d.summaryConversation(plan)
	if err != nil {
		return err
	}
	reply, err := d.ask(ctx, conversation, func(string, string) {})
	if err != nil {
		d.countIncomplete(err, false)
		if !slices.Contains([]string{failure.ContextOverflow, failure.ModelRejected, failure.ModelRefused}, failure.Of(err).Reason) {
			return err
		}
	}
	d.now().Summarised(plan, reply)
	return nil
}

func (d *driver) summaryConversation(plan session.Compaction) (*model.Conversation, error) {
	conversation, err := d.Models.NewConversation(d.session.Model, session.SummaryPrompt, nil, d.cacheKey())
	if err != nil {
		return nil, fmt.Errorf("ask for a summary: %w", err)
	}
	conversation.Append(&harnessv1.Message{Role: harnessv1.Role_ROLE_USER, Text: plan.Request})
	return conversation, nil
}
