package workload

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"time"
)

// ReplicaHeader lets a request say which process sent it.
const ReplicaHeader = "X-Replica"

// tailBytes holds a request's last result however it is escaped, and the whole of a task's first request.
const tailBytes = 32 << 10

// Model is a scripted model that speaks OpenAI's streaming chat over HTTP/1.1. It receives every byte of a request and
// parses only the end, where the id of the last call names the task and the step.
type Model struct {
	listener net.Listener
	// replies are the corpus's, as JSON.
	replies [][]byte

	mu       sync.Mutex
	tasks    map[int]*Task
	count    int
	nextText int
}

// StartModel listens on loopback.
func StartModel(corpus *Corpus) (*Model, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	m := &Model{listener: listener, tasks: map[int]*Task{}}
	for _, reply := range corpus.Replies {
		m.replies = append(m.replies, quote(reply))
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go m.serve(conn)
		}
	}()
	return m, nil
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // Strings always encode.
	return quoted
}

// URL is the model's base_url.
func (m *Model) URL() string { return "http://" + m.listener.Addr().String() + "/v1" }

// Close stops taking connections.
func (m *Model) Close() { _ = m.listener.Close() }

// Expect makes the model ready for a task, which gets the next texts of the corpus. Call Forget when it is over.
func (m *Model) Expect(script Script) *Task {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.count++
	task := &Task{Script: script, number: m.count, firstText: m.nextText}
	m.tasks[task.number], m.nextText = task, (m.nextText+script.Steps)%Texts
	return task
}

// Forget frees what the model holds for a task.
func (m *Model) Forget(task *Task) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tasks, task.number)
}

var bodies = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func (m *Model) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	reader := bufio.NewReader(conn)
	var events, response []byte
	for {
		size, replica, err := readHead(reader)
		if err != nil {
			return
		}
		status := "200 OK"
		if task, step, err := m.receive(reader, size, replica); err != nil {
			status, events = "400 Bad Request", []byte(err.Error())
		} else {
			if task.Before != nil {
				task.Before(step)
			}
			events = m.reply(events[:0], task, step, size)
		}
		response = fmt.Appendf(response[:0], "HTTP/1.1 %s\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n%s", status, len(events), events)
		if _, err := conn.Write(response); err != nil {
			return
		}
	}
}

func readHead(reader *bufio.Reader) (size int, replica string, err error) {
	for {
		line, err := reader.ReadSlice('\n')
		name, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(": "))
		switch {
		case err != nil || len(name) == 0:
			return size, replica, err
		case bytes.EqualFold(name, []byte("Content-Length")):
			size, _ = leadingNumber(value)
		case bytes.EqualFold(name, []byte(ReplicaHeader)):
			replica = string(value)
		}
	}
}

// receive reads a request's body and records it.
func (m *Model) receive(reader io.Reader, size int, replica string) (*Task, int, error) {
	buffer := bodies.Get().(*[256 << 10]byte)
	defer bodies.Put(buffer)
	var tail []byte
	for left := size; left > 0; left -= len(tail) {
		tail = buffer[:min(left, len(buffer))]
		if len(tail) < left {
			tail = buffer[:min(len(buffer), left-tailBytes)]
		}
		if _, err := io.ReadFull(reader, tail); err != nil {
			return nil, 0, err
		}
	}
	number, step, result := locate(tail[max(0, len(tail)-tailBytes):])
	m.mu.Lock()
	task := m.tasks[number]
	m.mu.Unlock()
	if task == nil {
		return nil, 0, errors.New("the request is of no known task")
	}
	task.mu.Lock()
	defer task.mu.Unlock()
	task.requests = append(task.requests, Request{Time: time.Now(), Step: step, Replica: replica})
	switch {
	case step == 0 || task.Kind == Nothing:
	case len(result) < ResultBytes || !bytes.Contains(result[:64], []byte(heading(task.text(step-1)))):
		task.fault = fmt.Errorf("step %d has the wrong result: %.300s", step, result)
	case size < step*(ReplyBytes+ResultBytes):
		task.fault = fmt.Errorf("step %d has only %d bytes of history", step, size)
	}
	return task, step, task.fault
}

// locate returns a request's task and step, and what follows the id of its last result.
func locate(tail []byte) (task, step int, result []byte) {
	const mark = `"tool_call_id":"t`
	// The last result nearly always starts within the last few kilobytes, and a search from the end is slow.
	for _, window := range [][]byte{tail[max(0, len(tail)-2*ResultBytes):], tail} {
		for found := true; found; {
			_, window, found = bytes.Cut(window, []byte(mark))
			if found {
				task, result = leadingNumber(window)
				step, result = leadingNumber(bytes.TrimPrefix(result, []byte("s")))
			}
		}
		if task != 0 {
			return task, step + 1, result
		}
	}
	_, rest, _ := bytes.Cut(tail, []byte(goalMark))
	task, _ = leadingNumber(rest)
	return task, 0, nil
}

func leadingNumber(text []byte) (n int, rest []byte) {
	for ; len(text) > 0 && '0' <= text[0] && text[0] <= '9'; text = text[1:] {
		n = n*10 + int(text[0]-'0')
	}
	return n, text
}

func (m *Model) reply(b []byte, task *Task, step, size int) []byte {
	const chunk = `data: {"id":"chatcmpl-scripted","object":"chat.completion.chunk","model":"scripted","choices":[{"index":0,"delta":`
	text := m.replies[task.text(step)]
	if step == task.Steps {
		// A few pieces of the corpus read as a tool call written as text, which Pi-Harness does not take for a last word.
		text = m.replies[0]
	}
	b = append(append(b, chunk+`{"role":"assistant","content":`...), text...)
	b = append(b, "}}]}\n\n"...)
	finish := "stop"
	if step < task.Steps {
		tool, arguments := task.Kind.call(task.text(step))
		finish = "tool_calls"
		b = fmt.Appendf(b, chunk+`{"tool_calls":[{"index":0,"id":"t%ds%d","type":"function","function":{"name":"%s","arguments":`, task.number, step, tool)
		b = append(strconv.AppendQuote(b, arguments), "}}]}}]}\n\n"...)
	}
	return fmt.Appendf(b, chunk+`{},"finish_reason":"%s"}],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`+"\n\ndata: [DONE]\n\n", finish, size/4, ReplyBytes/4)
}
