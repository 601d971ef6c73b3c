package ending

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// What a model is told about a reply that is neither a call nor an answer.
const (
	Empty         = "Your reply was empty. Go on with a tool call, or if you have finished, say what you did."
	MalformedCall = "Your tool call was malformed, so nothing was run. Make it again, with valid JSON as its arguments."
	CallAsText    = "Your reply holds a tool call written as text, so nothing was run. Make it as a real tool call, or if you have finished, say so without it."
)

var (
	codeSpans = lazyregexp.New("(?s)```.*?```|`[^`\n]*`")
	// callMarkup is how models' chat templates mark a call. It reaches the text when the server fails to parse it.
	callMarkup = lazyregexp.New(`<(\w+:)?(tool_calls?|function_calls|tool_use)>(\s*[\n{<\[]|\w|$)|<function( name)?=|<(\w+:)?invoke name=|` +
		`\[TOOL_CALLS\]|<[|｜](tool[_▁]call|python_tag|DSML)|\bto=functions\.`)
	// Each of these captures a name, and is a call only if that is a tool's.
	namedCalls = []*regexp.Regexp{
		regexp.MustCompile(`(?s)^(?:print\(|\[)?(?:default_api\.|functions\.)?([\w-]+)\((?:\w+=|\{).*\)\]?$`),
		regexp.MustCompile(`(?s)>\s*</([\w-]+)>$`),
	}
	// These match a call in JSON up to its arguments, and what may follow them at the end of a reply.
	jsonCallStart = lazyregexp.New(`"(?:name|tool|tool_name)"\s*:\s*"([\w.-]+)"\s*,\s*"(?:arguments|parameters|args|input)"\s*:\s*`)
	jsonCallEnd   = lazyregexp.New(`^(?:[\s}\]]|,\s*"\w+"\s*:\s*"[^"]*")*(?:` + "```" + `)?$`)
)

// Flaw says, in words for the model, why a reply is neither a tool call nor a final answer. It returns "" for a valid
// reply.
func Flaw(reply *harnessv1.ModelReply, tools []*harnessv1.ToolSpec) string {
	text := strings.TrimSpace(reply.GetMessage().GetText())
	switch stop := reply.GetStopReason(); {
	case stop == harnessv1.StopReason_STOP_REASON_MALFORMED_CALL:
		return MalformedCall
	case stop != harnessv1.StopReason_STOP_REASON_END || len(reply.GetMessage().GetToolUses()) > 0:
		return ""
	case text == "", strings.HasPrefix(text, "<think>") && strings.HasSuffix(text, "</think>"):
		return Empty
	case holdsCall(text, tools):
		return CallAsText
	}
	return ""
}

func holdsCall(text string, tools []*harnessv1.ToolSpec) bool {
	prose := codeSpans().ReplaceAllString(text, "")
	// Markup that is quoted as code is being talked about, unless it is the whole reply.
	if strings.TrimSpace(prose) == "" && strings.HasPrefix(text, "```") {
		_, text, _ = strings.Cut(strings.TrimSuffix(text, "```"), "\n")
		text = strings.TrimSpace(text)
		prose = text
	}
	if callMarkup().MatchString(prose) || strings.Contains(text, "```tool_code") {
		return true
	}
	isTool := func(name string) bool {
		return slices.ContainsFunc(tools, func(tool *harnessv1.ToolSpec) bool { return tool.GetName() == name })
	}
	return isTool(lastJSONCall(text)) || slices.ContainsFunc(namedCalls, func(pattern *regexp.Regexp) bool {
		match := pattern.FindStringSubmatch(text)
		return match != nil && isTool(match[1])
	})
}

// lastJSONCall returns the name in a JSON call that ends the text, or "". Source code can hold one too, but goes on after it.
func lastJSONCall(text string) string {
	matches := jsonCallStart().FindAllStringSubmatchIndex(text, -1)
	if len(matches) == 0 {
		return ""
	}
	match := matches[len(matches)-1]
	name, rest := text[match[2]:match[3]], text[match[1]:]
	decoder := json.NewDecoder(strings.NewReader(rest))
	if decoder.Decode(new(json.RawMessage)) == nil {
		if jsonCallEnd().MatchString(rest[decoder.InputOffset():]) {
			return name
		}
		return ""
	}
	// Damaged arguments are often why the server could not parse the call.
	if strings.HasPrefix(rest, "{") && strings.HasSuffix(strings.TrimRight(rest, "`] \n"), "}") {
		return name
	}
	return ""
}
