// Package jsonrpc serves JSON-RPC 2.0, one message a line, with batches, cancellation and progress.
//
// Lines are served concurrently, and the members of a batch in order. A bad line gets an error and leaves the
// connection usable.
package jsonrpc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"
)

// The error codes: the specification's, and then ours.
const (
	ParseError     = -32700
	InvalidRequest = -32600
	MethodNotFound = -32601
	InvalidParams  = -32602
	InternalError  = -32603

	Failed      = -32000
	NotAllowed  = -32001
	TooLarge    = -32002
	BreakerOpen = -32003
	Cancelled   = -32800
)

// Error is an error that a client can tell by its code.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error.
func Errorf(code int, format string, a ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, a...)}
}

// Request is a call or a notification.
type Request struct {
	// ID is nil for a notification.
	ID     json.RawMessage
	Method string
	// Params is nil, an object or an array.
	Params json.RawMessage
	// Invalid says why this is no request, and is its whole answer.
	Invalid *Error
}

// MaxBatch is the most requests in one batch.
const MaxBatch = 100

var null = json.RawMessage("null")

func invalid(code int, message string) Request {
	return Request{ID: null, Invalid: &Error{Code: code, Message: message}}
}

// Parse reads one line. Unless it is a batch, there is exactly one request.
func Parse(line []byte) (requests []Request, batch bool) {
	line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
	if !utf8.Valid(line) || !json.Valid(line) {
		return []Request{invalid(ParseError, "Parse error")}, false
	}
	if line[0] != '[' {
		return []Request{parseRequest(line)}, false
	}
	members := json.NewDecoder(bytes.NewReader(line))
	_, _ = members.Token() // the line is valid JSON
	for members.More() {
		if len(requests) == MaxBatch {
			return []Request{invalid(TooLarge, fmt.Sprintf("a batch holds at most %d requests", MaxBatch))}, false
		}
		var member json.RawMessage
		_ = members.Decode(&member)
		requests = append(requests, parseRequest(member))
	}
	if len(requests) == 0 {
		return []Request{invalid(InvalidRequest, "Invalid Request")}, false
	}
	return requests, true
}

func parseRequest(text []byte) Request {
	bad := invalid(InvalidRequest, "Invalid Request")
	// A struct would match names in any case, and the specification does not.
	var fields map[string]json.RawMessage
	if json.Unmarshal(text, &fields) != nil {
		return bad
	}
	r := Request{ID: fields["id"], Params: fields["params"]}
	if r.ID != nil {
		if !startsWith(r.ID, `"n-0123456789`) {
			return bad
		}
		bad.ID = r.ID
	}
	// Some stock clients write null where they have no parameters.
	if bytes.Equal(r.Params, null) {
		r.Params = nil
	}
	if string(fields["jsonrpc"]) != `"2.0"` || !startsWith(fields["method"], `"`) || r.Params != nil && !startsWith(r.Params, "[{") {
		return bad
	}
	_ = json.Unmarshal(fields["method"], &r.Method) // it is a string
	return r
}

func startsWith(value json.RawMessage, oneOf string) bool {
	return len(value) > 0 && bytes.ContainsAny(value[:1], oneOf)
}

// Response encodes the answer to a request. A result must be JSON on one line.
func Response(id, result json.RawMessage, failure *Error) []byte {
	member := `,"result":`
	if failure != nil {
		member = `,"error":`
		result, _ = json.Marshal(failure) // a number and a string
	} else if result == nil {
		result = null
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s%s%s}`, []byte(id), member, []byte(result))
}
