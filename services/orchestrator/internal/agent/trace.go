package agent

import (
	"context"
	"encoding/json"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/worker"
)

// traceChat starts the span of a model request and returns what ends it.
func (d *driver) traceChat(ctx context.Context) func(*harnessv1.ModelReply, error) {
	if d.span == "" {
		return func(*harnessv1.ModelReply, error) {}
	}
	s := d.session
	provider, _, _ := strings.Cut(s.Model.GetApi(), "-")
	_, span := d.Tracing.Tracer(worker.Service).Start(telemetry.Under(ctx, d.span), telemetry.Chat+" "+s.Model.GetModel(),
		trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(
			telemetry.OperationName.String(telemetry.Chat), telemetry.ProviderName.String(provider),
			telemetry.RequestModel.String(s.Model.GetModel()), telemetry.ConversationID.String(s.TaskID+":"+s.Stream),
			telemetry.TaskID.String(s.TaskID), telemetry.Step.Int(int(s.Step))))
	return func(reply *harnessv1.ModelReply, err error) {
		defer span.End()
		if err != nil {
			span.SetAttributes(telemetry.ErrorType.String(failure.Of(err).Reason))
			span.SetStatus(codes.Error, failure.Of(err).Reason)
			return
		}
		usage := reply.GetUsage()
		span.SetAttributes(
			telemetry.InputTokens.Int64(usage.GetInputTokens()+usage.GetCacheReadTokens()+usage.GetCacheWriteTokens()),
			telemetry.OutputTokens.Int64(usage.GetOutputTokens()), telemetry.CacheReadTokens.Int64(usage.GetCacheReadTokens()),
			telemetry.CacheWriteTokens.Int64(usage.GetCacheWriteTokens()),
			telemetry.FinishReasons.StringSlice([]string{strings.ToLower(strings.TrimPrefix(reply.GetStopReason().String(), "STOP_REASON_"))}))
		if d.Tracing.CaptureContent() {
			span.SetAttributes(telemetry.SystemInstructions.String(s.History.System),
				content(telemetry.InputMessages, sinceLastReply(s.History.Messages)...), content(telemetry.OutputMessages, reply.GetMessage()))
		}
	}
}

// sinceLastReply keeps a trace linear in the conversation's length: earlier spans hold the rest.
func sinceLastReply(messages []*harnessv1.Message) []*harnessv1.Message {
	from := len(messages)
	for from > 0 && messages[from-1].GetRole() != harnessv1.Role_ROLE_ASSISTANT {
		from--
	}
	return messages[from:]
}

func content(key attribute.Key, messages ...*harnessv1.Message) attribute.KeyValue {
	list := make([]any, len(messages))
	for i, message := range messages {
		parts := []map[string]string{{"type": "text", "content": message.GetText()}}
		if message.GetRole() == harnessv1.Role_ROLE_TOOL {
			parts[0] = map[string]string{"type": "tool_call_response", "id": message.GetToolUseId(), "response": message.GetText()}
		}
		for _, use := range message.GetToolUses() {
			parts = append(parts, map[string]string{"type": "tool_call", "id": use.GetId(), "name": use.GetName(), "arguments": use.GetArguments()})
		}
		list[i] = map[string]any{"role": strings.ToLower(strings.TrimPrefix(message.GetRole().String(), "ROLE_")), "parts": parts}
	}
	text, _ := json.Marshal(list) // Strings always encode.
	return key.String(string(text))
}

func (d *driver) traceTakeover(restore *harnessv1.CheckpointRestore) {
	if d.span != "" {
		_, span := d.Tracing.Tracer(worker.Service).Start(telemetry.Under(d.lease.Context(), d.span), "takeover", trace.WithAttributes(
			telemetry.TaskID.String(d.session.TaskID), telemetry.Step.Int(int(d.session.Step)), attribute.Int64("pi_harness.epoch", restore.GetEpoch())))
		span.End()
	}
}
