package scripted

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/encoding/json"
)

// Reply is what a script answers. Build one with Text, Call or HTTPError, and change it with its methods.
type Reply struct {
	Text     string
	Thinking string
	Calls    []ToolCall
	// Usage is worked out from the request's and the reply's sizes when it is nil.
	Usage *Usage

	// Delay comes before the first byte. With a Pace, the reply arrives in small pieces that far apart.
	Delay, Pace time.Duration
	// Length stops the reply as the output limit does.
	Length bool
	// Cut ends the stream, without an error, before its closing events.
	Cut bool
	// Error is the body of an HTTP error if there is a Status, and otherwise ends the stream.
	Error  string
	Status int
	Header http.Header
}

// Usage counts tokens. The counts do not overlap.
type Usage struct {
	Input, Output, CacheRead int
	// Only Anthropic's API reports CacheWrite, and only Gemini's counts Reasoning apart from the output.
	CacheWrite, Reasoning int
}

// Args are a call's arguments.
type Args = map[string]any

// Text is a reply with no call.
func Text(text string) Reply { return Reply{Text: text} }

// Call is a reply with one tool call. A string is sent as the arguments' text, even if it is malformed;
// anything else is written as JSON. A free-form tool gets the string as its input.
func Call(tool string, arguments any) Reply { return Reply{}.And(tool, arguments) }

// Bash is a reply that runs one command.
func Bash(command string) Reply { return Call("bash", Args{"command": command}) }

// HTTPError is a refusal. Headers are names and values in turn.
func HTTPError(status int, message string, headers ...string) Reply {
	r := Reply{Status: status, Error: message, Header: http.Header{}}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return r
}

// Steps is a script that gives the replies in turn, by the request's Step, and then repeats the last.
func Steps(replies ...Reply) Script {
	return func(r *Request) Reply { return replies[min(r.Step(), len(replies)-1)] }
}

// ByAgent is a script that hands each request to its agent's script, or else to the one under "".
func ByAgent(scripts map[string]Script) Script {
	return func(r *Request) Reply {
		for _, name := range []string{r.Agent(), ""} {
			if script := scripts[name]; script != nil {
				return script(r)
			}
		}
		return HTTPError(http.StatusBadRequest, fmt.Sprintf("the scripted model has no script for the agent %q", r.Agent()))
	}
}

// And adds another call.
func (r Reply) And(tool string, arguments any) Reply {
	text, ok := arguments.(string)
	if !ok {
		text = string(encode(arguments))
	}
	r.Calls = append(slices.Clip(r.Calls), ToolCall{Name: tool, Arguments: text})
	return r
}

// Saying sets the text that comes before the calls.
func (r Reply) Saying(text string) Reply { r.Text = text; return r }

// Thought adds signed thinking.
func (r Reply) Thought(thinking string) Reply { r.Thinking = thinking; return r }

// After delays the reply.
func (r Reply) After(delay time.Duration) Reply { r.Delay = delay; return r }

// Paced sends the reply in small pieces.
func (r Reply) Paced(pace time.Duration) Reply { r.Pace = pace; return r }

// Using sets the reported token counts.
func (r Reply) Using(input, output int) Reply {
	r.Usage = &Usage{Input: input, Output: output}
	return r
}

// AtLength makes the reply stop on the output limit.
func (r Reply) AtLength() Reply { r.Length = true; return r }

// CutOff ends the stream early.
func (r Reply) CutOff() Reply { r.Cut = true; return r }

// Failing ends the stream with a server error.
func (r Reply) Failing(message string) Reply { r.Error = message; return r }

// callID has the number of a call's reply, and its place in that reply.
const callID = "call_%d_%d"

func (r Reply) filled(request *Request) Reply {
	size := len(r.Text) + len(r.Thinking)
	r.Calls = slices.Clone(r.Calls)
	for i, c := range r.Calls {
		r.Calls[i].ID = cmp.Or(c.ID, fmt.Sprintf(callID, request.Step(), i))
		size += len(c.Name) + len(c.Arguments)
	}
	if r.Usage == nil {
		r.Usage = &Usage{Input: request.Tokens(), Output: size/4 + 1}
	}
	return r
}

// ending picks the protocol's word for how the reply stops.
func (r Reply) ending(end, calls, length string) string {
	switch {
	case r.Length:
		return length
	case len(r.Calls) > 0:
		return calls
	}
	return end
}

func (r Reply) refuse(w http.ResponseWriter) {
	maps.Copy(w.Header(), r.Header)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.Status)
	_, _ = w.Write(encode(r.errorBody()))
}

// errorBody fits every protocol.
func (r Reply) errorBody() object {
	kind := "invalid_request_error"
	switch {
	case r.Status == http.StatusUnauthorized:
		kind = "authentication_error"
	case r.Status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case r.Status == 0 || r.Status >= 500:
		kind = "api_error"
	}
	return object{"type": "error", "error": object{"type": kind, "message": r.Error}}
}

// argumentsObject is for the places where a protocol has no way to send malformed arguments.
func (c ToolCall) argumentsObject() json.RawMessage {
	if !isObject(c.Arguments) {
		return json.RawMessage("{}")
	}
	return json.RawMessage(c.Arguments)
}

func isObject(text string) bool { return strings.HasPrefix(text, "{") && json.Valid([]byte(text)) }

type object = map[string]any

func encode(value any) []byte {
	data, err := json.Append(nil, value, json.SortMapKeys)
	if err != nil {
		panic(fmt.Sprintf("scripted: a script gave a value that is not JSON: %v", err))
	}
	return data
}
