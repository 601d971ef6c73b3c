// Gives Pi a model and tools that exist only as requests to the worker that started it (cmd/pi-harness/internal/piworker).
// Requests are JSON lines on descriptor 4, and their answers come back in order on descriptor 3.
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import {
  type AssistantMessage,
  type AssistantMessageEventStream,
  type ImageContent,
  type TextContent,
  type TranscriptContext,
  createAssistantMessageEventStream,
  getCurrentSystemMessage,
  getCurrentSystemPrompt,
  getCurrentTools,
} from "@earendil-works/pi-ai";
import {
  type ExtensionAPI,
  type ToolDefinition,
  createBashToolDefinition,
  createEditToolDefinition,
  createFindToolDefinition,
  createGrepToolDefinition,
  createLsToolDefinition,
  createReadToolDefinition,
  createWriteToolDefinition,
} from "@earendil-works/pi-coding-agent";

type Content = (TextContent | ImageContent)[];

interface Setup {
  tools: Pick<ToolDefinition, "name" | "description" | "parameters">[];
  contextWindow: number;
  maxTokens: number;
}

interface ToolAnswer {
  content: Content;
  isError: boolean;
  /** What people have said, for the next model request. */
  steering: Content;
}

/** The other sections of Pi's prompt name paths on the worker's disk, which no tool can reach. */
const portableSections = ["preamble", "tools", "rules"];

const requests = new Socket({ fd: 4, readable: false, writable: true });
const waiting: ((line: string) => void)[] = [];
createInterface({ input: new Socket({ fd: 3, readable: true, writable: false }) })
  .on("line", (line) => waiting.shift()?.(line))
  .on("close", () => process.exit(1));

async function request<Answer>(kind: "setup" | "next" | "ask" | "summarise" | "call", body: object = {}): Promise<Answer> {
  const line = new Promise<string>((resolve) => waiting.push(resolve));
  requests.write(`${JSON.stringify({ kind, ...body })}\n`);
  return JSON.parse(await line) as Answer;
}

function ask({ messages }: TranscriptContext): Promise<AssistantMessage> {
  const conversation = messages.filter((message) => message.role !== "system");
  if (getCurrentTools(messages).length === 0) {
    return request("summarise", { system: getCurrentSystemPrompt(messages), messages: conversation });
  }
  const sections = getCurrentSystemMessage(messages)?.sections ?? {};
  return request("ask", { system: portableSections.map((name) => sections[name]).join("\n\n"), messages: conversation });
}

function streamSimple(_model: unknown, context: TranscriptContext): AssistantMessageEventStream {
  const stream = createAssistantMessageEventStream();
  void ask(context).then((message) => {
    const reason = message.stopReason;
    if (reason === "error" || reason === "aborted") {
      stream.push({ type: "error", reason, error: message });
    } else {
      stream.push({ type: "start", partial: message });
      stream.push({ type: "done", reason: reason as "stop" | "length" | "toolUse", message });
    }
    stream.end();
  });
  return stream;
}

export default async function (pi: ExtensionAPI): Promise<void> {
  const { tools, contextWindow, maxTokens } = await request<Setup>("setup");

  // Unlike a prompt, a custom message is never read as a command or a template. An empty one only starts a turn.
  const say = (content: Content): void =>
    pi.sendMessage({ customType: "pi-harness", content, display: true }, { triggerTurn: true, deliverAs: "steer" });

  pi.registerProvider("pi-harness", {
    api: "pi-harness",
    baseUrl: "worker:",
    apiKey: "none",
    streamSimple,
    models: [
      {
        id: "session",
        name: "The session's model",
        reasoning: false,
        input: ["text", "image"],
        cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
        contextWindow,
        maxTokens,
      },
    ],
  });

  const builtIn = [
    createBashToolDefinition(".", { exposeSessionEnvironment: false }),
    createEditToolDefinition("."),
    createFindToolDefinition("."),
    createGrepToolDefinition("."),
    createLsToolDefinition("."),
    createReadToolDefinition("."),
    createWriteToolDefinition("."),
  ];
  for (const tool of tools) {
    const own = builtIn.find(({ name }) => name === tool.name);
    pi.registerTool({
      ...tool,
      label: tool.name,
      promptSnippet: own?.promptSnippet,
      promptGuidelines: own?.promptGuidelines,
      prepareArguments: own?.prepareArguments,
      executionMode: "sequential",
      async execute(id, args) {
        const { content, isError, steering } = await request<ToolAnswer>("call", { id, arguments: args });
        if (steering.length > 0) say(steering);
        return { content, isError, details: undefined };
      },
    });
  }

  const next = async (): Promise<void> => say(await request<Content>("next"));
  pi.on("session_start", next);
  pi.on("agent_settled", next);
}
