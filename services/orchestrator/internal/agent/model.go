package agent

import (
	"context"
	"fmt"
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
	if err := d.mayAsk(); err != nil {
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
	reply, err := d.ask(ctx, d.conversation, d.previewer())
	if err != nil {
		return err
	}
	crashpoint.Reach("session.after_model")
	if err := d.afterModel(ctx, reply); err != nil {
		return err
	}
	d.now().Replied(reply)
	return nil
}

// mayAsk waits for the last reply's commit, which also proves that this worker still owns the session, and checks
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
	d.followed = len(history.Messages)
	return nil
}

func (d *driver) cacheKey() string {
	return model.CacheKey(d.lease.GetLineage(), d.lease.Stream.GetName())
}

func (d *driver) ask(ctx context.Context, conversation *model.Conversation, onDelta func(text, reasoning string)) (*harnessv1.ModelReply, error) {
	end := d.traceChat(ctx)
	reply, err := conversation.Ask(ctx, onDelta)
	end(reply, err)
	return reply, err
}

func (d *driver) previewer() func(text, reasoning string) {
	var texts, reasonings strings.Builder
	sent, step := time.Now(), d.session.Step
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
	conversation, err := d.Models.NewConversation(d.session.Model, session.SummaryPrompt, nil, d.cacheKey())
	if err != nil {
		return fmt.Errorf("ask for a summary: %w", err)
	}
	conversation.Append(&harnessv1.Message{Role: harnessv1.Role_ROLE_USER, Text: plan.Request})
	reply, err := d.ask(ctx, conversation, func(string, string) {})
	if err != nil {
		if reason := failure.Of(err).Reason; reason != failure.ContextOverflow && reason != failure.ModelRejected {
			return err
		}
	}
	d.now().Summarised(plan, reply)
	return nil
}
