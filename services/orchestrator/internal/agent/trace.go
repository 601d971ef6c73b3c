package agent

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/model"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
)

// finishReasons are the conventions' words for how a reply stopped.
var finishReasons = map[harnessv1.StopReason]string{
	harnessv1.StopReason_STOP_REASON_END:            "stop",
	harnessv1.StopReason_STOP_REASON_TOOL_USE:       "tool_call",
	harnessv1.StopReason_STOP_REASON_LENGTH:         "length",
	harnessv1.StopReason_STOP_REASON_REFUSAL:        "content_filter",
	harnessv1.StopReason_STOP_REASON_MALFORMED_CALL: "error",
}

// traceChat starts the span of a model request and returns what ends it.
func (d *driver) traceChat(ctx context.Context, conversation *model.Conversation) func(*harnessv1.ModelReply, error) {
	if d.span == "" {
		return func(*harnessv1.ModelReply, error) {}
	}
	s := d.session
	host, port := conversation.Server()
	_, span := d.Tracing.Tracer(replica.Service).Start(telemetry.Under(ctx, d.span), telemetry.Chat+" "+s.Model.GetModel(),
		trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(
			telemetry.OperationName.String(telemetry.Chat), telemetry.ProviderName.String(conversation.Provider()),
			telemetry.ServerAddress.String(host), telemetry.ServerPort.Int(port),
			telemetry.RequestModel.String(s.Model.GetModel()), telemetry.RequestMaxTokens.Int64(s.Model.GetMaxOutputTokens()), telemetry.RequestStream.Bool(true),
			telemetry.ConversationID.String(s.TaskID+":"+s.Stream), telemetry.TaskID.String(s.TaskID), telemetry.Step.Int(int(s.Step))))
	if s.Model.Temperature != nil {
		span.SetAttributes(telemetry.RequestTemperature.Float64(s.Model.GetTemperature()))
	}
	return func(reply *harnessv1.ModelReply, err error) {
		defer span.End()
		if incomplete, billed := errors.AsType[*model.Incomplete](err); billed {
			traceUsage(span, incomplete.Usage)
		}
		if err != nil {
			span.SetAttributes(telemetry.ErrorType.String(failure.Of(err).Reason))
			span.SetStatus(codes.Error, failure.Of(err).Reason)
			return
		}
		traceUsage(span, reply.GetUsage())
		finish := finishReasons[reply.GetStopReason()]
		span.SetAttributes(telemetry.FinishReasons.StringSlice([]string{finish}))
		if response := conversation.Response; response != (model.Response{}) {
			span.SetAttributes(telemetry.ResponseID.String(response.ID), telemetry.ResponseModel.String(response.Model))
		}
		if d.Tracing.CaptureContent() {
			system, messages := conversation.Prompt()
			var input []object
			for _, message := range sinceLastReply(messages) {
				input = append(input, spanMessage(message))
			}
			output := spanMessage(reply.GetMessage())
			output["finish_reason"] = finish
			span.SetAttributes(jsonList(telemetry.SystemInstructions, object{"type": "text", "content": system}),
				jsonList(telemetry.InputMessages, input...), jsonList(telemetry.OutputMessages, output))
		}
	}
}

func traceUsage(span trace.Span, usage *harnessv1.Usage) {
	span.SetAttributes(telemetry.InputTokens.Int64(model.PromptTokens(usage)), telemetry.OutputTokens.Int64(usage.GetOutputTokens()),
		telemetry.CacheReadTokens.Int64(usage.GetCacheReadTokens()), telemetry.CacheWriteTokens.Int64(usage.GetCacheWriteTokens()),
		telemetry.UsageEstimated.Bool(usage.GetEstimatedRequests() > 0))
}

// sinceLastReply keeps a trace linear in the conversation's length: earlier spans hold the rest.
func sinceLastReply(messages []*harnessv1.Message) []*harnessv1.Message {
	from := len(messages)
	for from > 0 && messages[from-1].GetRole() != harnessv1.Role_ROLE_ASSISTANT {
		from--
	}
	return messages[from:]
}

type object = map[string]any

// spanMessage is a message in the conventions' form.
func spanMessage(message *harnessv1.Message) object {
	parts := []object{}
	if reasoning := message.GetReasoning(); reasoning != "" {
		parts = append(parts, object{"type": "reasoning", "content": reasoning})
	}
	if message.GetRole() == harnessv1.Role_ROLE_TOOL {
		parts = append(parts, object{"type": "tool_call_response", "id": message.GetToolUseId(), "response": message.GetText()})
	} else if message.GetText() != "" {
		parts = append(parts, object{"type": "text", "content": message.GetText()})
	}
	for _, use := range message.GetToolUses() {
		call := object{"type": "tool_call", "id": use.GetId(), "name": use.GetName(), "arguments": use.GetArguments()}
		if json.Valid([]byte(use.GetArguments())) {
			call["arguments"] = json.RawMessage(use.GetArguments())
		}
		parts = append(parts, call)
	}
	return object{"role": strings.ToLower(strings.TrimPrefix(message.GetRole().String(), "ROLE_")), "parts": parts}
}

func jsonList(key attribute.Key, items ...object) attribute.KeyValue {
	text, _ := json.Marshal(items) // Strings and valid JSON always encode.
	return key.String(string(text))
}

func (d *driver) traceTakeover(restore *harnessv1.CheckpointRestore) {
	if d.span != "" {
		_, span := d.Tracing.Tracer(replica.Service).Start(telemetry.Under(d.lease.Context(), d.span), "takeover", trace.WithAttributes(
			telemetry.TaskID.String(d.session.TaskID), telemetry.Step.Int(int(d.session.Step)), attribute.Int64("pi_harness.epoch", restore.GetEpoch())))
		span.End()
	}
}
