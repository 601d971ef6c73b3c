package jsonrpc

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// methods are those that the specification's examples assume, and one that waits.
func methods(method string, params json.RawMessage) Work {
	return func(ctx context.Context, progress func(string)) (json.RawMessage, error) {
		var list []int
		var named struct{ Minuend, Subtrahend int }
		if json.Unmarshal(params, &named) == nil {
			list = []int{named.Minuend, named.Subtrahend}
		} else {
			_ = json.Unmarshal(params, &list)
		}
		switch method {
		case "subtract":
			return json.Marshal(list[0] - list[1])
		case "sum":
			return json.Marshal(list[0] + list[1] + list[2])
		case "get_data":
			return json.Marshal([]any{"hello", 5})
		case "update", "notify_hello", "notify_sum":
			return nil, nil
		case "wait":
			progress("waiting")
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return nil, Errorf(MethodNotFound, "Method not found")
	}
}

// input stands for a connection whose client stops writing and goes on reading.
func converse(t *testing.T, input io.Reader) *bufio.Scanner {
	client, server := net.Pipe()
	t.Cleanup(func() { _ = client.Close() })
	require.NoError(t, client.SetDeadline(time.Now().Add(time.Minute)))
	go func() {
		defer func() { _ = server.Close() }()
		Serve(t.Context(), server, bufio.NewReader(input), methods)
	}()
	return bufio.NewScanner(client)
}

func answers(t *testing.T, input string) (lines []string) {
	for out := converse(t, strings.NewReader(input)); out.Scan(); {
		lines = append(lines, out.Text())
	}
	return lines
}

func success(id, result string) string {
	return fmt.Sprintf(`{"jsonrpc": "2.0", "id": %s, "result": %s}`, id, result)
}

func failure(id string, code int, message string) string {
	return fmt.Sprintf(`{"jsonrpc": "2.0", "id": %s, "error": {"code": %d, "message": %q}}`, id, code, message)
}

var (
	notJSON   = failure("null", -32700, "Parse error")
	noRequest = failure("null", -32600, "Invalid Request")
)

// examples are section 7 of the JSON-RPC 2.0 specification, in its order.
var examples = [][2]string{
	{`{"jsonrpc": "2.0", "method": "subtract", "params": [42, 23], "id": 1}`, success("1", "19")},
	{`{"jsonrpc": "2.0", "method": "subtract", "params": [23, 42], "id": 2}`, success("2", "-19")},
	{`{"jsonrpc": "2.0", "method": "subtract", "params": {"subtrahend": 23, "minuend": 42}, "id": 3}`, success("3", "19")},
	{`{"jsonrpc": "2.0", "method": "subtract", "params": {"minuend": 42, "subtrahend": 23}, "id": 4}`, success("4", "19")},
	{`{"jsonrpc": "2.0", "method": "update", "params": [1,2,3,4,5]}`, ""},
	{`{"jsonrpc": "2.0", "method": "foobar"}`, ""},
	{`{"jsonrpc": "2.0", "method": "foobar", "id": "1"}`, failure(`"1"`, -32601, "Method not found")},
	{`{"jsonrpc": "2.0", "method": "foobar, "params": "bar", "baz]`, notJSON},
	{`{"jsonrpc": "2.0", "method": 1, "params": "bar"}`, noRequest},
	{`[{"jsonrpc": "2.0", "method": "sum", "params": [1,2,4], "id": "1"}, {"jsonrpc": "2.0", "method" ]`, notJSON},
	{`[]`, noRequest},
	{`[1]`, "[" + noRequest + "]"},
	{`[1,2,3]`, "[" + noRequest + "," + noRequest + "," + noRequest + "]"},
	{
		`[{"jsonrpc": "2.0", "method": "sum", "params": [1,2,4], "id": "1"}, {"jsonrpc": "2.0", "method": "notify_hello", "params": [7]},` +
			`{"jsonrpc": "2.0", "method": "subtract", "params": [42,23], "id": "2"}, {"foo": "boo"},` +
			`{"jsonrpc": "2.0", "method": "foo.get", "params": {"name": "myself"}, "id": "5"}, {"jsonrpc": "2.0", "method": "get_data", "id": "9"}]`,
		"[" + strings.Join([]string{
			success(`"1"`, "7"), success(`"2"`, "19"), noRequest, failure(`"5"`, -32601, "Method not found"), success(`"9"`, `["hello", 5]`),
		}, ",") + "]",
	},
	{`[{"jsonrpc": "2.0", "method": "notify_sum", "params": [1,2,4]}, {"jsonrpc": "2.0", "method": "notify_hello", "params": [7]}]`, ""},
}

func check(t *testing.T, cases [][2]string) {
	for _, c := range cases {
		if lines := answers(t, c[0]+"\n"); c[1] == "" {
			assert.Empty(t, lines, c[0])
		} else if assert.Len(t, lines, 1, c[0]) {
			assert.JSONEq(t, c[1], lines[0], c[0])
		}
	}
}

func TestTheSpecificationsExamples(t *testing.T) { check(t, examples) }

func TestWhatTheExamplesLeaveOut(t *testing.T) {
	check(t, [][2]string{
		{`{"jsonrpc": "2.0", "method": "update", "id": null}`, success("null", "null")},
		{"\ufeff" + `{"jsonrpc": "2.0", "method": "update", "params": null, "id": 1}` + "\r\n\r", success("1", "null")},
		{`{"jsonrpc": "2.0", "method": "update", "id": {}}`, noRequest},
		{`{"jsonrpc": "1.0", "method": "update", "id": 7}`, failure("7", -32600, "Invalid Request")},
		{`{"jsonrpc": "2.0", "Method": "update"}`, noRequest},
		{`null`, noRequest},
		{"\"\xff\"", notJSON},
		{"[1" + strings.Repeat(",1", MaxBatch) + "]", failure("null", TooLarge, "a batch holds at most 100 requests")},
	})
	assert.Contains(t, answers(t, `{"jsonrpc": "2.0", "method": "update", "id": 12345678901234567890123}`)[0], "12345678901234567890123")
}

func TestALineThatIsTooLongLeavesTheConnectionUsable(t *testing.T) {
	lines := answers(t, strings.Repeat("x", MaxLine+5000)+"\n"+examples[0][0])
	require.Len(t, lines, 2)
	assert.Contains(t, lines[0], "-32002")
	assert.JSONEq(t, examples[0][1], lines[1])
}

func TestACancellationIsReadEvenWhenTheConnectionIsFull(t *testing.T) {
	var input strings.Builder
	for id := range maxRunning + 1 {
		fmt.Fprintf(&input, `{"jsonrpc": "2.0", "method": "wait", "id": %d}`+"\n", id)
	}
	input.WriteString(`{"jsonrpc": "2.0", "method": "$/cancelRequest", "params": {"id": 5}}`)
	out, progress, errors := converse(t, strings.NewReader(input.String())), 0, map[int]int{}
	for range maxRunning + 2 {
		require.True(t, out.Scan())
		var message struct {
			ID    int
			Error *Error
		}
		require.NoError(t, json.Unmarshal(out.Bytes(), &message))
		if message.Error != nil {
			errors[message.ID] = message.Error.Code
		} else if assert.Contains(t, out.Text(), `"$/progress"`) {
			progress++
		}
	}
	assert.Equal(t, map[int]int{5: Cancelled, maxRunning: TooLarge}, errors)
	assert.Equal(t, maxRunning, progress)
}

func FuzzParse(f *testing.F) {
	for _, example := range examples {
		f.Add([]byte(example[0]))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		requests, batch := Parse(line)
		require.True(t, len(requests) == 1 || batch && len(requests) > 1)
		for _, request := range requests {
			require.True(t, request.ID != nil || request.Invalid == nil, "an invalid request is always answered")
			if request.ID != nil {
				require.True(t, json.Valid(Response(request.ID, nil, request.Invalid)))
			}
		}
	})
}
