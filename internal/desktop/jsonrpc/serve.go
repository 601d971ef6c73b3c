package jsonrpc

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	// MaxLine leaves room for 10 MB in base64.
	MaxLine = 16 << 20
	// maxRunning bounds one connection's lines in progress. More are refused and not held back, so that a
	// cancellation is still read.
	maxRunning = 128
	// A client that takes nothing for this long is dropped.
	writeLimit = 30 * time.Second

	cancelMethod   = "$/cancelRequest"
	progressMethod = "$/progress"
)

// Work computes a request's result. Its progress function tells the client how that is going.
type Work func(ctx context.Context, progress func(message string)) (json.RawMessage, error)

// Handler sees a connection's requests in order, and must not block. The Work that it returns may.
type Handler func(method string, params json.RawMessage) Work

type connection struct {
	net.Conn
	handle  Handler
	writing sync.Mutex

	mu      sync.Mutex
	running map[*call]struct{}
}

type call struct {
	Request
	work   Work
	ctx    context.Context
	cancel context.CancelFunc
}

// Serve answers the requests that it reads from in, which reads conn. It returns once the input or ctx has ended and
// every request is answered.
func Serve(ctx context.Context, conn net.Conn, in *bufio.Reader, handle Handler) {
	c := &connection{Conn: conn, handle: handle, running: map[*call]struct{}{}}
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	var lines sync.WaitGroup
	defer lines.Wait()
	room := make(chan struct{}, maxRunning)
	for more := true; more && ctx.Err() == nil; {
		var line []byte
		line, more = c.readLine(in)
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		requests, batch := Parse(line)
		full := len(room) == maxRunning
		calls := make([]*call, len(requests))
		for i, request := range requests {
			calls[i] = c.accept(ctx, request, full)
		}
		if full {
			c.answer(calls, batch)
			continue
		}
		room <- struct{}{}
		lines.Go(func() {
			defer func() { <-room }()
			c.answer(calls, batch)
		})
	}
}

// readLine refuses a line as soon as it is too long, and returns nothing of it.
func (c *connection) readLine(in *bufio.Reader) (line []byte, more bool) {
	for refused := false; ; {
		part, err := in.ReadSlice('\n')
		if !refused && len(line)+len(part) > MaxLine {
			line, refused = nil, true
			c.write(Response(null, nil, &Error{TooLarge, fmt.Sprintf("a message is at most %d MB: write a large file in parts, with append", MaxLine>>20)}))
		} else if !refused {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err == nil
		}
	}
}

func (c *connection) accept(ctx context.Context, request Request, full bool) *call {
	accepted := &call{Request: request}
	switch {
	case request.Invalid != nil:
	case request.Method == cancelMethod:
		c.cancel(request.Params)
	case full:
		accepted.Invalid = &Error{TooLarge, fmt.Sprintf("a connection has at most %d requests in progress: wait for some answers", maxRunning)}
	default:
		accepted.work = c.handle(request.Method, request.Params)
		accepted.ctx, accepted.cancel = context.WithCancel(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.running[accepted] = struct{}{}
	}
	return accepted
}

func (c *connection) cancel(params json.RawMessage) {
	var target struct{ ID json.RawMessage }
	if json.Unmarshal(params, &target) != nil || target.ID == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for running := range c.running {
		if bytes.Equal(running.ID, target.ID) {
			running.cancel()
		}
	}
}

func (c *connection) answer(calls []*call, batch bool) {
	var responses [][]byte
	size := 0
	for _, call := range calls {
		result, failure := json.RawMessage(nil), call.Invalid
		if call.work != nil {
			if size > 4*MaxLine {
				call.work = func(context.Context, func(string)) (json.RawMessage, error) {
					return nil, Errorf(TooLarge, "not run, since this batch's results are already over %d MB: send it alone", 4*MaxLine>>20)
				}
			}
			result, failure = c.run(call)
		}
		if call.ID != nil {
			responses, size = append(responses, Response(call.ID, result, failure)), size+len(result)
		}
	}
	if batch && len(responses) > 0 {
		c.write(fmt.Appendf(nil, "[%s]", bytes.Join(responses, []byte(","))))
	} else if len(responses) > 0 {
		c.write(responses[0])
	}
}

func (c *connection) run(call *call) (json.RawMessage, *Error) {
	defer func() {
		call.cancel()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.running, call)
	}()
	result, err := call.work(call.ctx, func(message string) {
		if call.ID != nil {
			notice, _ := json.Marshal(map[string]any{"jsonrpc": "2.0", "method": progressMethod, "params": map[string]any{"id": call.ID, "message": message}})
			c.write(notice)
		}
	})
	return result, AsError(call.ctx, err)
}

// AsError gives the error of work under ctx its code. It returns nil for nil.
func AsError(ctx context.Context, err error) *Error {
	var coded *Error
	switch {
	case err == nil || errors.As(err, &coded):
		return coded
	case ctx.Err() != nil:
		return &Error{Cancelled, "the call was cancelled"}
	}
	return &Error{InternalError, err.Error()}
}

func (c *connection) write(message []byte) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = c.SetWriteDeadline(time.Now().Add(writeLimit))
	if _, err := c.Write(append(message, '\n')); err != nil {
		_ = c.Close()
	}
}
