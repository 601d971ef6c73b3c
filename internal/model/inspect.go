package model

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
)

// RequestKind is what a request asks of a provider.
type RequestKind int

// The kinds of request that are forwarded.
const (
	Generation RequestKind = iota
	// Compaction asks the provider to shorten the history. An agent that asks the model for a summary makes a Generation.
	Compaction
	TokenCount
)

// Inspection is what a request that another program wrote holds.
type Inspection struct {
	// API is the protocol, as harness.yaml names it. Model is the one that the request asks for.
	API, Model string
	Kind       RequestKind
	Stream     bool
	// Tools names the tools that the client runs. One in a namespace is NAMESPACE__NAME.
	Tools []string
	// Hosted names what the provider would run, fetch or charge for beyond the model's tokens, such as "web_search".
	Hosted []string
	// Results are all the tool results in the request's messages, oldest first.
	Results []ToolResult
}

// ToolResult is what a client told the model about one call.
type ToolResult struct {
	CallID, Text string
	// IsError is never set in OpenAI's protocols, which have no place for it.
	IsError bool
}

// endpoints are the only paths that are forwarded. Anything may come before them.
var endpoints = []struct {
	suffix, api string
	kind        RequestKind
}{
	{"/chat/completions", config.OpenAIChat, Generation},
	{"/responses", config.OpenAIResponses, Generation},
	{"/responses/compact", config.OpenAIResponses, Compaction},
	{"/responses/input_tokens", config.OpenAIResponses, TokenCount},
	{"/messages", config.AnthropicMessages, Generation},
	{"/messages/count_tokens", config.AnthropicMessages, TokenCount},
	{":streamGenerateContent", config.Gemini, Generation},
	{":generateContent", config.Gemini, Generation},
	{":countTokens", config.Gemini, TokenCount},
}

var geminiModelInPath = regexp.MustCompile(`/models/([^:]+):\w+$`)

func rejected(format string, args ...any) error {
	return failure.New(failure.Logic, failure.ModelRejected, format, args...)
}

// inspectPath fills in what the path alone says.
func inspectPath(path string) (*Inspection, error) {
	path, query, _ := strings.Cut(path, "?")
	for _, e := range endpoints {
		if !strings.HasSuffix(path, e.suffix) {
			continue
		}
		in := &Inspection{API: e.api, Kind: e.kind, Stream: e.suffix == ":streamGenerateContent"}
		if match := geminiModelInPath.FindStringSubmatch(path); match != nil {
			in.Model = match[1]
		}
		if values, _ := url.ParseQuery(query); in.Stream && values.Get("alt") != "sse" {
			return nil, rejected("streamGenerateContent is forwarded only with ?alt=sse")
		}
		return in, nil
	}
	return nil, rejected("the path %.200q is not forwarded: only requests for a reply, a compaction or a token count are", path)
}

// Inspect reads a request without sending it. Its errors are *failure.Error.
func Inspect(req RawRequest) (*Inspection, error) {
	in, err := inspectPath(req.Path)
	if err != nil {
		return nil, err
	}
	if encoding := req.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, rejected("the request is compressed with %.20q; switch off the agent's request compression", encoding)
	}
	var object map[string]any
	if err := json.Unmarshal(req.Body, &object); err != nil || object == nil {
		return nil, rejected("the request's body is not a JSON object")
	}
	body := document{object}
	if in.API != config.Gemini {
		in.Model, in.Stream = body.get("model").text(), body.get("stream").set() && in.Kind != TokenCount
	}
	in.hostedFeatures(body)
	protocols[in.API].inspect(in, body)
	slices.Sort(in.Hosted)
	in.Hosted = slices.Compact(in.Hosted)
	return in, nil
}

// fullName joins a namespace and a name as Claude Code names MCP tools. "functions" is OpenAI's default namespace.
func fullName(namespace, name string) string {
	if namespace == "" || namespace == "functions" {
		return name
	}
	return strings.TrimRight(namespace, "_") + "__" + name
}

func (in *Inspection) addResult(id, text string, isError bool) {
	in.Results = append(in.Results, ToolResult{validText(id), validText(text), isError})
}

func (chat) inspect(in *Inspection, body document) {
	for _, t := range body.loosely("tools").list() {
		if kind := cmp.Or(t.get("type").text(), "function"); kind == "function" || kind == "custom" {
			in.Tools = append(in.Tools, t.get(kind, "name").text())
		} else {
			in.hostedTool(kind)
		}
	}
	for _, message := range body.loosely("messages").list() {
		in.hostedContent(message.get("content"))
		if message.get("role").text() == "tool" {
			in.addResult(message.get("tool_call_id").text(), message.get("content").content(), false)
		}
	}
}

func (p responses) inspect(in *Inspection, body document) {
	p.inspectTools(in, "", body.loosely("tools"))
	for _, item := range body.loosely("input").list() {
		p.inspectTools(in, "", item.get("tools"))
		in.hostedContent(item.get("content"))
		in.hostedContent(item.get("output"))
		switch kind := item.get("type").text(); {
		case kind == "compaction_trigger" && in.Kind == Generation:
			in.Kind = Compaction
		case kind == "item_reference":
			in.Hosted = append(in.Hosted, hostedStorage)
		case strings.HasSuffix(kind, "_output"):
			in.addResult(item.get("call_id").text(), item.get("output").content(), false)
		}
	}
}

func (p responses) inspectTools(in *Inspection, namespace string, tools document) {
	for _, t := range tools.list() {
		switch kind, name := t.get("type").text(), t.get("name").text(); {
		case kind == "namespace":
			p.inspectTools(in, name, t.get("tools"))
		case slices.Contains([]string{"function", "custom", "local_shell", "apply_patch"}, kind), strings.HasPrefix(kind, "computer"),
			kind == "tool_search" && t.get("execution").text() == "client",
			kind == "shell" && t.get("environment", "type").text() == "local":
			in.Tools = append(in.Tools, fullName(namespace, cmp.Or(name, kind)))
		default:
			in.hostedTool(kind)
		}
	}
}

func (a anthropic) inspect(in *Inspection, body document) {
	a.inspectTools(in, body.loosely("tools"))
	if body.get("compaction").set() && in.Kind == Generation {
		in.Kind = Compaction
	}
	for _, message := range body.loosely("messages").list() {
		in.hostedContent(message.get("content"))
		for _, block := range message.get("content").list() {
			a.inspectTools(in, block.get("tool", "definition"))
			if block.get("type").text() == "tool_result" {
				in.addResult(block.get("tool_use_id").text(), block.get("content").content(), block.get("is_error").set())
			}
		}
	}
}

// anthropicClientTool matches the types of tools that the client runs, and the search among the request's own tools.
var anthropicClientTool = regexp.MustCompile(`^(custom$|$|(bash|text_editor|computer|memory|wait|tool_search_tool)_)`)

func (anthropic) inspectTools(in *Inspection, tools document) {
	for _, t := range tools.list() {
		if kind := t.get("type").text(); anthropicClientTool.MatchString(kind) {
			in.Tools = append(in.Tools, t.get("name").text())
		} else {
			in.hostedTool(kind)
		}
	}
}

func (g gemini) inspect(in *Inspection, body document) {
	if counted := body.loosely("generateContentRequest"); counted.set() {
		in.hostedFeatures(counted)
		g.inspect(in, document{map[string]any{"tools": counted.loosely("tools").value, "contents": counted.loosely("contents").value}})
	}
	for _, group := range body.loosely("tools").list() {
		kinds, _ := group.value.(map[string]any)
		for kind, tools := range kinds {
			if looseKey(kind) != "functiondeclarations" {
				in.hostedTool(kind)
				continue
			}
			for _, t := range (document{tools}).list() {
				in.Tools = append(in.Tools, t.get("name").text())
			}
		}
	}
	in.hostedContent(body.loosely("systemInstruction").get("parts"))
	for _, content := range body.loosely("contents").list() {
		in.hostedContent(content.get("parts"))
		for _, part := range content.get("parts").list() {
			if result := part.loosely("functionResponse"); result.set() {
				response := result.get("response")
				text := cmp.Or(response.get("output").text()+response.get("error").text(), jsonText(response.value))
				in.addResult(result.get("id").text(), text, response.get("error").set())
				in.hostedContent(result.get("parts"))
			}
		}
	}
}
