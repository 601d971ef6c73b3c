package telemetry

import "go.opentelemetry.io/otel/attribute"

// The OpenTelemetry GenAI conventions are still changing, so all their names are here.
const (
	OperationName      = attribute.Key("gen_ai.operation.name")
	ProviderName       = attribute.Key("gen_ai.provider.name")
	AgentName          = attribute.Key("gen_ai.agent.name")
	ConversationID     = attribute.Key("gen_ai.conversation.id")
	RequestModel       = attribute.Key("gen_ai.request.model")
	RequestMaxTokens   = attribute.Key("gen_ai.request.max_tokens")
	RequestTemperature = attribute.Key("gen_ai.request.temperature")
	RequestStream      = attribute.Key("gen_ai.request.stream")
	ServerAddress      = attribute.Key("server.address")
	ServerPort         = attribute.Key("server.port")
	ResponseID         = attribute.Key("gen_ai.response.id")
	ResponseModel      = attribute.Key("gen_ai.response.model")
	FinishReasons      = attribute.Key("gen_ai.response.finish_reasons")
	ToolName           = attribute.Key("gen_ai.tool.name")
	ToolCallID         = attribute.Key("gen_ai.tool.call.id")
	ErrorType          = attribute.Key("error.type")

	// InputTokens includes the tokens read from and written to the cache.
	InputTokens      = attribute.Key("gen_ai.usage.input_tokens")
	OutputTokens     = attribute.Key("gen_ai.usage.output_tokens")
	CacheReadTokens  = attribute.Key("gen_ai.usage.cache_read.input_tokens")
	CacheWriteTokens = attribute.Key("gen_ai.usage.cache_write.input_tokens")
)

// These hold content. Set them only if Tracing.CaptureContent says so.
const (
	SystemInstructions = attribute.Key("gen_ai.system_instructions")
	InputMessages      = attribute.Key("gen_ai.input.messages")
	OutputMessages     = attribute.Key("gen_ai.output.messages")
	ToolCallArguments  = attribute.Key("gen_ai.tool.call.arguments")
	ToolCallResult     = attribute.Key("gen_ai.tool.call.result")
)

// Values of OperationName. A span's name is one of these, a space, and the agent, model or tool.
const (
	InvokeAgent = "invoke_agent"
	Chat        = "chat"
	ExecuteTool = "execute_tool"
)

// The harness's own attributes.
const (
	TaskID  = attribute.Key("pi_harness.task.id")
	Tenant  = attribute.Key("pi_harness.tenant")
	Session = attribute.Key("pi_harness.session")
	// UsageEstimated marks a model request whose tokens or price are estimates.
	UsageEstimated = attribute.Key("pi_harness.usage.estimated")
	Step           = attribute.Key("pi_harness.step")
)
